"""The entry point of `python -m notetree_cli`, which git's hooks and difftool run."""

import os
import sys

# `python -m` searches the working directory first, so a pulled file could replace a library.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():  # noqa: PTH109 - before any import
    del sys.path[0]

from notetree_cli.app import main

main()
