"""Read, merge and write keyed values: YAML, TOML, JSON and `key:: value`.

read    `frontmatter` finds the block; `yaml_reader` and `toml_reader` give its `values` and their
        spans; `entries` cuts it at those spans. `json_text` and `inline` do the other two kinds
merge   `merge` decides by a table of policies, with `rules` for keys and `lists` for members.
        `filters` says where the filter of a base can only be taken whole
write   `splice` writes a merge by reusing the source text, and `edit` writes a client's changes
check   `check` compares a result with its inputs
"""
