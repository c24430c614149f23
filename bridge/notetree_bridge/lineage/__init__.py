"""Ask Muse, or our adapter, which commit holds an approval. These names are public."""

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
