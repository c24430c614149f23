# Copy this to config/local.yaml, or name your file in KNOWTATION_CONFIG.
# It is the same file that Knowtation reads. notetree passes over the keys that it does not use.

# The vault that the get-* commands read. KNOWTATION_VAULT_PATH and --vault take precedence.
vault_path: examples/vault/before

# Folders that are never opened, by name, at any depth and in any case.
# Without this key, get-* refuses these three and diff skips only node_modules.
ignore: [templates, meta, node_modules]
