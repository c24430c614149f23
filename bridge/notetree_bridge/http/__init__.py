"""The HTTP apps and their routes: the self-hosted server, the gateway, the adapter and MCP."""
