"""Keyed values (YAML, TOML, JSON and `key:: value`): read them, splice them and merge them."""
