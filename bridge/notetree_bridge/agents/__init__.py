"""The MCP servers for agents: one on a local vault, and one in front of a hub.

A *hub* is the HTTP server that has the notes: notetree's own, a Knowtation Hub, or the bare store
behind Knowtation's hosted Hub.
"""
