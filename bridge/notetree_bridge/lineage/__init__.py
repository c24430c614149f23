"""The public client that asks Muse, or our adapter, which commit holds an approval."""

from notetree_bridge.lineage.client import (
    LineageClient,
    Lookup,
    ProxyError,
    ProxyReply,
    normalize_external_ref,
)
from notetree_bridge.lineage.settings import LineageSettings

__all__ = [
    "LineageClient",
    "LineageSettings",
    "Lookup",
    "ProxyError",
    "ProxyReply",
    "normalize_external_ref",
]
