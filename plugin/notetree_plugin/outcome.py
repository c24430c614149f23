"""What `solve` reports, for git and Muse alike."""

from typing import NamedTuple


class Outcome(NamedTuple):
    path: str
    solved: bool
    message: str
