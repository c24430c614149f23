"""Special."""

# The files
ATTRIBUTES, CLOSING_SETTINGS = ".gitattributes", "config/local.yaml"
LISTS_OF_PATTERNS = (".gitignore", ATTRIBUTES)
RULE_FILES = (*LISTS_OF_PATTERNS, ".museignore", ".notetree.yaml", CLOSING_SETTINGS)

# Each pattern means the same in `.gitignore` and in `.museignore`, for a vault at any depth.
UNSHARED_PATTERNS = (
    # The open and recent files, and the last search. This takes in `workspace-mobile.json` and a
    # sync tool's copies, but not `workspaces.json`, which holds the layouts that a person saved.
    "**/.obsidian*/workspace",
    "**/.obsidian*/workspace[!s]*",
    # A plugin's settings, where it keeps its API keys; then backups and a sync tool's copies.
    "**/.obsidian*/plugins/*/data.json*",
    "**/.obsidian*/plugins/*/data[ .]*.json",
)
# Keys, and the system's own files. Muse leaves these out by itself.
BUILT_IN_PATTERNS = (
    *(".env", ".env.*", ".envrc", "*.pem", "*.key", "*.p12", "*.pfx"),
    *(".DS_Store", "Thumbs.db"),
)


def is_named(path: str, *names: str) -> bool:
    """Say whether a path ends in one of some names, at any depth."""
    return f"/{path}".endswith(tuple(f"/{name}" for name in names))
