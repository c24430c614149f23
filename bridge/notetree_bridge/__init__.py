"""notetree's servers, with their proposals, search, review pages, MCP tools and commit lookups."""
