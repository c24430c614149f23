- id: notetree-check
  name: notetree check
  description: Check notes, mind maps and project graphs.
  entry: notetree check
  language: python
  files: '(?i)\.(md|markdown|smm|json)$'
  require_serial: true
