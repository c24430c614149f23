"""`ApiError`, an error with an HTTP status, and helpers that make one from other errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import AfterValidator
from pydantic_core import ErrorDetails

from notetree.errors import (
    BusyError,
    InputError,
    NotetreeError,
    ReadError,
    SettingsError,
    UnsupportedRepositoryError,
    WriteError,
)

_STATUSES = {
    "INVALID_PATH": 400,
    "INVALID_INPUT": 400,
    "AMBIGUOUS": 400,
    "NOT_FOUND": 404,
    "CONFLICT": 409,
    "LIMIT_EXCEEDED": 413,
    "NOT_TEXT": 422,
    "UNAVAILABLE": 503,
}


class ApiError(Exception):
    """An error that becomes an HTTP reply: a status, a code such as `NOT_FOUND`, and a message.

    The message and `details` are sent to the caller, so they must hold no note text, secret or path
    of the host.
    """

    def __init__(self, status: int, code: str, message: str, **details: object) -> None:
        super().__init__(message)
        self.status, self.code, self.details = status, code, details


def as_api_error(error: NotetreeError) -> ApiError:
    """Convert one of notetree's errors to an `ApiError` with the fitting HTTP status.

    An error caused by the request keeps its message. A fault of the server, such as an unreadable
    file, gets a general message, since the original might name files of the host.
    """
    if isinstance(error, WriteError):
        return cannot_store(error.cause)
    if error.code in _STATUSES:
        code = "BAD_REQUEST" if error.code == "INVALID_INPUT" else error.code
        return ApiError(_STATUSES[error.code], code, str(error))
    if isinstance(error, UnsupportedRepositoryError):
        return ApiError(409, "CONFLICT", "this version of Muse's repository is not supported")
    # The messages of other errors may name files of the host, so they are not passed on.
    if isinstance(error, BusyError):
        cause = "a file that this needs cannot be read just now, and may be locked; try again"
    elif isinstance(error, ReadError):
        cause = "the server cannot read a file that this needs; check its permissions"
    elif isinstance(error, SettingsError):
        cause = "a file of settings cannot be used; the server's log says why"
    else:
        return ApiError(500, "RUNTIME_ERROR", f"the server could not do this ({error.code})")
    return ApiError(503, "UNAVAILABLE", f"{cause} ({error.code})")


def cannot_store(cause: str) -> ApiError:
    """Return the 507 error for a write that failed on the server, such as on a full disk."""
    return ApiError(507, "WRITE_FAILED", f"the server cannot write: {cause}")


def bad_request(message: str) -> ApiError:
    """Return a 400 error with `message`."""
    return ApiError(400, "BAD_REQUEST", message)


def forbidden(message: str) -> ApiError:
    """Return a 403 error with `message`."""
    return ApiError(403, "FORBIDDEN", message)


def not_found(message: str = "Not found") -> ApiError:
    """Return a 404 error with `message`."""
    return ApiError(404, "NOT_FOUND", message)


def described(problem: ErrorDetails) -> str:
    """Return a message for a pydantic validation error, as `field.path: problem`.

    The path is cut short, so that it does not echo deeply nested keys that the caller sent.
    """
    place = problem["loc"][: 4 if problem["loc"][:1] == ("operations",) else 2]
    return f"{'.'.join(map(str, place)) or 'the body'}: {problem['msg']}"


def _storable(text: str) -> str:
    """Return `text`, or raise `ValueError` for a NUL or lone surrogate, which databases refuse."""
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("it must be text, with no NUL or lone surrogate")
    return text


# A string in a request, which fails validation unless a database can store it.
Text = Annotated[str, AfterValidator(_storable)]


@contextmanager
def as_bad_request() -> Iterator[None]:
    """Turn an `InputError` raised inside the block into a 400 error with the same message."""
    try:
        yield
    except InputError as error:
        raise bad_request(str(error)) from None
