"""Read, merge and write keyed values: YAML, TOML, JSON and `key:: value` lines.

- Reading: `frontmatter`, `yaml_reader`, `toml_reader` and `json_text` parse text into `values`, and
  `entries` keeps each value's source.
- Merging: `merge` decides each value, helped by `rules`, `lists` and `filters`. `inline` merges
  `key:: value` lines, and `check` verifies a result.
- Writing: `splice` writes a merge by reusing the source text, and `edit` writes a client's changes.
"""
