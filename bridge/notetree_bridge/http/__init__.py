"""The HTTP servers: the self-hosted one, the gateway and the adapter."""
