"""The names of files that need special care, such as `.gitignore` and files with secrets."""

# Rule files say which paths are ignored, filtered by git or closed to agents.
ATTRIBUTES, CLOSING_SETTINGS = ".gitattributes", "config/local.yaml"
LISTS_OF_PATTERNS = (".gitignore", ATTRIBUTES)
RULE_FILES = (*LISTS_OF_PATTERNS, ".museignore", ".notetree.yaml", CLOSING_SETTINGS)

# A plugin's settings, where it keeps its API keys; then backups and a sync tool's copies.
_PLUGIN_DATA = ("**/.obsidian*/plugins/*/data.json*", "**/.obsidian*/plugins/*/data[ .]*.json")
_KEY_FILES = (".env", ".env.*", ".envrc", "*.pem", "*.key", "*.p12", "*.pfx")
# Obsidian's files that should stay on one device, and out of every repository. Each pattern means
# the same in `.gitignore` and in `.museignore`, for a vault at any depth.
UNSHARED_PATTERNS = (
    # The open and recent files, and the last search. This includes `workspace-mobile.json` and a
    # sync tool's copies, but not `workspaces.json`, which holds the layouts that a person saved.
    "**/.obsidian*/workspace",
    "**/.obsidian*/workspace[!s]*",
    *_PLUGIN_DATA,
)
# Secrets, and the operating system's own files. Muse ignores these by default.
BUILT_IN_PATTERNS = (*_KEY_FILES, ".DS_Store", "Thumbs.db")
_MORE_KEY_FILES = (".env~", "*.env", "id_rsa", "id_ecdsa", "id_ed25519")
# A sync adds no file with such a name until its owner says so.
SECRET_PATTERNS = (*UNSHARED_PATTERNS, *_KEY_FILES, *_MORE_KEY_FILES)


def is_named(path: str, *names: str) -> bool:
    """Return whether `path` is one of `names` in any folder, as `a/.gitignore` is `.gitignore`."""
    return f"/{path}".endswith(tuple(f"/{name}" for name in names))
