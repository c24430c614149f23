"""The errors that notetree raises on purpose, with a class for each kind that callers tell apart.

Code that passes over a bad file catches `InputError`. A broken repository, a failed write and a
conflict are no `InputError`, so they still stop it.
"""

import re
from typing import Literal, Self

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

    code: ErrorCode = "INVALID_INPUT"

    def __init__(self, message: str, code: ErrorCode | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code

    def about(self, subject: object) -> Self:
        """Put `subject`, such as a file's name, in front of the message, and return this error."""
        self.args = (f"{subject}: {self}",)
        return self

    def adding(self, remark: str) -> Self:
        """Put `remark` after the message, in brackets, and return this error."""
        self.args = (f"{self} ({remark})",)
        return self


class InputError(NotetreeError):
    """A file, a name or a value cannot be used as it is."""


class UnknownFormatError(InputError):
    """The file is sound, but of no format that we read. In a vault it is an attachment."""


class NotTextError(InputError):
    code = "NOT_TEXT"


class ReadError(InputError):
    """The system would not let a file or a folder be read."""

    code = "IO_ERROR"


class BusyError(ReadError):
    """A file cannot be read just now, as while another program has locked it."""


class LimitError(InputError):
    code = "LIMIT_EXCEEDED"


class TooLargeError(LimitError):
    """The file was refused unread."""


class InvalidPathError(InputError):
    code = "INVALID_PATH"


class NotFoundError(InputError):
    code = "NOT_FOUND"


class AmbiguousError(InputError):
    code = "AMBIGUOUS"


class UsageError(NotetreeError):
    code = "USAGE_ERROR"


class SettingsError(NotetreeError):
    code = "INVALID_SETTINGS"


class ConflictError(NotetreeError):
    """The vault or the repository is in a state that does not allow this now."""

    code = "CONFLICT"


class UnavailableError(NotetreeError):
    """The vault cannot be used now, and may be again later."""

    code = "UNAVAILABLE"


class WriteError(NotetreeError):
    """The system would not let a file be written. `cause` says why and what to do, with no path."""

    code = "IO_ERROR"

    def __init__(self, name: object, cause: str) -> None:
        super().__init__(f"cannot write {name}: {cause}")
        self.cause = cause


class RepositoryError(NotetreeError):
    """Git or Muse failed, or what they have stored is damaged."""

    code: ErrorCode = "REPOSITORY_ERROR"


class NoRepositoryError(RepositoryError):
    """There is no repository here that can be opened. Some commands do without one."""


class UnsupportedRepositoryError(NoRepositoryError):
    code = "UNSUPPORTED_REPOSITORY"


def without_position(message: str) -> str:
    """Body-free output tells no line numbers."""
    return re.sub(r" near line \d+(?:, column \d+)?", "", message)
