"""Set the encoding of standard input, output and error when they are redirected."""

import io
import os
import sys


def use_utf8_in_pipes() -> None:
    """Use UTF-8 and plain newlines for each standard stream that is a pipe or a file.

    Windows would use a code page that lacks most scripts. PYTHONIOENCODING overrides the encoding.
    """
    encoding = None if os.environ.get("PYTHONIOENCODING") else "utf-8"
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            newline = None if stream is sys.stdin else "\n"
            stream.reconfigure(encoding=encoding, errors=stream.errors, newline=newline)
