import os
import sys

# `python -m` puts the working directory first, where a pulled file could stand in for a library.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():  # noqa: PTH109 - before any import
    del sys.path[0]

from notetree_cli.app import main

main()
