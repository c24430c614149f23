"""Ask Muse where an approval is in version history. These names are the public interface."""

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
