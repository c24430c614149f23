"""The files that say which paths are ignored, filtered or closed to agents."""

ATTRIBUTES, CLOSING_SETTINGS = ".gitattributes", "config/local.yaml"
LISTS_OF_PATTERNS = (".gitignore", ATTRIBUTES)
RULE_FILES = (*LISTS_OF_PATTERNS, ".museignore", ".notetree.yaml", CLOSING_SETTINGS)


def is_named(path: str, *names: str) -> bool:
    """Say whether a path ends in one of some names, at any depth."""
    return f"/{path}".endswith(tuple(f"/{name}" for name in names))
