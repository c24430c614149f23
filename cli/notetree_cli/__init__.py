"""The `notetree` command: parse arguments, call, print."""
