"""The one error that notetree raises on purpose."""

import re
from typing import Literal

ErrorCode = Literal[
    "AMBIGUOUS",
    "CONFLICT",
    "IGNORED",
    "INVALID_INPUT",
    "INVALID_PATH",
    "INVALID_SETTINGS",
    "IO_ERROR",
    "LIMIT_EXCEEDED",
    "MISSING_DEPENDENCY",
    "NOT_FOUND",
    "NOT_TEXT",
    "REPOSITORY_ERROR",
    "UNAVAILABLE",
    "UNSUPPORTED_REPOSITORY",
    "USAGE_ERROR",
]


class NotetreeError(Exception):
    """A refusal. The message names the cause and holds no note text; `code` is for programs."""

    def __init__(self, message: str, code: ErrorCode = "INVALID_INPUT") -> None:
        super().__init__(message)
        self.code: ErrorCode = code


class UnknownFormatError(NotetreeError):
    """The file is sound, but of no format that we read. In a vault it is an attachment."""


class TooLargeError(NotetreeError):
    """The file was refused unread."""


def without_position(message: str) -> str:
    """Body-free output tells no line numbers."""
    return re.sub(r" near line \d+(?:, column \d+)?", "", message)
