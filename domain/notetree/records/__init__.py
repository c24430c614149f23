"""Keyed values (YAML, TOML, JSON and `key:: value`): read them, merge them and splice them.

read    `frontmatter` finds the block; `yaml_reader` and `toml_reader` give its `values` and their
        spans; `entries` cuts it at those spans. `json_text` and `inline` do the other two kinds
merge   `merge` decides by a table of policies, with `rules` for keys and `lists` for members.
        `filters` says where the filter of a base can only be taken whole
write   `splice` writes a merge with the sides' bytes, and `edit` a client's changes
check   `check` compares a result with its inputs
"""
