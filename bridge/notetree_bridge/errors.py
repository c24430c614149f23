"""A refusal with its HTTP status."""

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
    """The message and `details` go to the caller. They hold no body text, secret or host path."""

    def __init__(self, status: int, code: str, message: str, **details: object) -> None:
        super().__init__(message)
        self.status, self.code, self.details = status, code, details


def as_api_error(error: NotetreeError) -> ApiError:
    if isinstance(error, WriteError):
        return cannot_store(error.cause)
    if error.code in _STATUSES:
        code = "BAD_REQUEST" if error.code == "INVALID_INPUT" else error.code
        return ApiError(_STATUSES[error.code], code, str(error))
    if isinstance(error, UnsupportedRepositoryError):
        return ApiError(409, "CONFLICT", "this version of Muse's repository is not supported")
    # The others may name files of the host.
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
    return ApiError(507, "WRITE_FAILED", f"the server cannot write: {cause}")


def bad_request(message: str) -> ApiError:
    return ApiError(400, "BAD_REQUEST", message)


def forbidden(message: str) -> ApiError:
    return ApiError(403, "FORBIDDEN", message)


def not_found(message: str = "Not found") -> ApiError:
    return ApiError(404, "NOT_FOUND", message)


def described(problem: ErrorDetails) -> str:
    """What is wrong with a request, and where. Below a key of the caller's own, it says no more."""
    place = problem["loc"][: 4 if problem["loc"][:1] == ("operations",) else 2]
    return f"{'.'.join(map(str, place)) or 'the body'}: {problem['msg']}"


def _storable(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("it must be text, with no NUL or lone surrogate")
    return text


# In a request, a string that is refused unless a database can take it.
Text = Annotated[str, AfterValidator(_storable)]


@contextmanager
def as_bad_request() -> Iterator[None]:
    """Turn the domain's refusal of a choice into a 400."""
    try:
        yield
    except InputError as error:
        raise bad_request(str(error)) from None
