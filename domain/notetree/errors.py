"""The errors that notetree raises on purpose, with a class for each kind that callers distinguish.

Code that skips a bad file catches `InputError`. A broken repository, a failed write and a conflict
are not `InputError`s, so they still stop that code.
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
    """The base class of every error that notetree raises on purpose.

    The message names the cause for people, and never quotes a note's text. `code` is for programs.
    """

    code: ErrorCode = "INVALID_INPUT"

    def __init__(self, message: str, code: ErrorCode | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code

    def about(self, subject: object) -> Self:
        """Prefix the message with `subject`, such as a file's name, and return this error."""
        self.args = (f"{subject}: {self}",)
        return self

    def adding(self, remark: str) -> Self:
        """Append `remark` to the message in parentheses, and return this error."""
        self.args = (f"{self} ({remark})",)
        return self


class InputError(NotetreeError):
    """Raised when a given file, name or value is invalid or cannot be used."""


class UnknownFormatError(InputError):
    """Raised for an intact file of a format that notetree does not read.

    In a vault, such a file is treated as an attachment.
    """


class NotTextError(InputError):
    """Raised when a file cannot be read as a note's text, as when it is binary."""

    code = "NOT_TEXT"


class ReadError(InputError):
    """Raised when the operating system fails or refuses to read a file or a folder."""

    code = "IO_ERROR"


class BusyError(ReadError):
    """Raised when a file is unreadable for the moment, as while another program has locked it."""


class LimitError(InputError):
    """Raised when input exceeds a limit on size, depth or work."""

    code = "LIMIT_EXCEEDED"


class TooLargeError(LimitError):
    """Raised when a file exceeds the size limit, and so is refused without being read."""


class InvalidPathError(InputError):
    """Raised for a path that is not allowed in a vault, such as an absolute one."""

    code = "INVALID_PATH"


class NotFoundError(InputError):
    """Raised when a named thing, such as a note, a section or a revision, does not exist."""

    code = "NOT_FOUND"


class AmbiguousError(InputError):
    """Raised when a name, such as a note's or a section's, has several matches instead of one."""

    code = "AMBIGUOUS"


class UsageError(NotetreeError):
    """Raised when a command or a function is called with arguments that make no sense."""

    code = "USAGE_ERROR"


class SettingsError(NotetreeError):
    """Raised when a settings file or a configured value is invalid."""

    code = "INVALID_SETTINGS"


class ConflictError(NotetreeError):
    """Raised when the current state of the vault or the repository does not allow an operation."""

    code = "CONFLICT"


class UnavailableError(NotetreeError):
    """Raised when the vault cannot be used for the moment, so that a retry may succeed."""

    code = "UNAVAILABLE"


class WriteError(NotetreeError):
    """Raised when the operating system fails or refuses to write a file.

    `cause` says why and what to do about it, without naming a path.
    """

    code = "IO_ERROR"

    def __init__(self, name: object, cause: str) -> None:
        super().__init__(f"cannot write {name}: {cause}")
        self.cause = cause


class RepositoryError(NotetreeError):
    """Raised when version control (git or Muse) fails, or when its stored data is damaged."""

    code: ErrorCode = "REPOSITORY_ERROR"


class NoRepositoryError(RepositoryError):
    """Raised when a folder is in no repository that can be opened.

    Some commands carry on without a repository.
    """


class UnsupportedRepositoryError(NoRepositoryError):
    """Raised when a repository exists, but is of a kind or version that notetree cannot use."""

    code = "UNSUPPORTED_REPOSITORY"


def without_position(message: str) -> str:
    """Return an error message without its " near line 3, column 7".

    Output that must reveal nothing of a note's text gives no line numbers.
    """
    return re.sub(r" near line \d+(?:, column \d+)?", "", message)
