- id: notetree-check
  name: notetree check
  description: Check notes, canvases, bases, mind maps and project graphs.
  entry: notetree check --tracked
  language: python
  files: '(?i)\.(md|markdown|mdx|qmd|rmd|canvas|base|smm|json)$'
  require_serial: true
  # Otherwise warnings would be shown only beside an error.
  verbose: true
