# Copy this to config/local.yaml, or name your file in KNOWTATION_CONFIG.
# It is the same file that Knowtation reads. notetree passes over Knowtation's own keys,
# and refuses a key that neither knows.

# The vault that the get-* commands and serve read. KNOWTATION_VAULT_PATH and --vault take precedence.
vault_path: examples/vault/before

# Folders that are never opened: one name, path or quoted glob each, at any depth and in any case.
# Without this key, get-* refuses these three and diff skips only node_modules.
ignore: [templates, meta, node_modules]

muse:
  # Where `notetree serve` looks up refs. MUSE_URL takes precedence, and an admin can change this.
  url: http://127.0.0.1:3334
