"""The MCP servers: one on a local vault, and one in front of a hub."""
