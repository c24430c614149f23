"""The Hub's JSON Web Tokens."""

import hashlib
import time
import uuid
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import jwt

from notetree.text.lines import printable
from notetree_bridge.errors import ApiError

# The operator's secret is shared with the Hub, so its length is not ours to refuse.
SHORT_KEY = "The HMAC key is"


@dataclass(frozen=True, slots=True)
class Claims:
    sub: str
    role: object
    # None if the token has no scopes, and so has all the rights of its role.
    scopes: frozenset[str] | None
    issued_ms: int
    # Names the token in a revocation, and does not let anyone use it.
    fingerprint: str


def mint(secret: str, sub: str, role: str, scopes: Sequence[str], seconds: int) -> str:
    now = time.time()
    claims = {"sub": sub, "name": sub, "role": role, "iat": int(now), "exp": int(now) + seconds}
    # Whole seconds cannot tell a token minted just after a revocation from one just before.
    claims |= {"jti": str(uuid.uuid4()), "iat_ms": int(now * 1000)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", SHORT_KEY)
        return jwt.encode(claims | ({"scope": " ".join(scopes)} if scopes else {}), secret, "HS256")


def bearer_token(header: str | None) -> str:
    scheme, _, token = (header or "").partition(" ")
    if scheme != "Bearer" or not token.strip():
        raise unauthorized("send a token as Authorization: Bearer")
    return token.strip()


def verify(secret: str, token: str) -> Claims:
    try:
        claims = jwt.decode(
            token, secret, ["HS256", "HS384", "HS512"], {"verify_iat": False, "verify_aud": False}
        )
    except (jwt.PyJWTError, ValueError, TypeError):
        raise unauthorized("the token is invalid or has expired") from None
    sub = claims.get("sub")
    if not isinstance(sub, str) or not is_account(sub):
        raise unauthorized("the token names no account")
    issued = claims.get("iat_ms") or (isinstance(claims.get("iat"), int) and claims["iat"] * 1000)
    # The signature has several spellings, so only what is signed identifies the token.
    signed = token.rpartition(".")[0].encode()
    return Claims(
        sub,
        claims.get("role"),
        _scopes(claims),
        issued if isinstance(issued, int) else 0,
        hashlib.sha256(signed).hexdigest(),
    )


def claimed_scopes(token: str) -> frozenset[str] | None:
    """Unverified, so only good for allowing less."""
    try:
        return _scopes(jwt.decode(token, options={"verify_signature": False}))
    except (jwt.PyJWTError, ValueError):
        return None


def is_account(name: str) -> bool:
    """It goes into headers, notes and logs."""
    return 0 < len(name) <= 512 and name == printable(name).strip() and "\t" not in name


def unauthorized(message: str) -> ApiError:
    return ApiError(401, "UNAUTHORIZED", message)


def _scopes(claims: dict[str, object]) -> frozenset[str] | None:
    """A claim in a form that we do not know allows nothing."""
    if not {"scope", "scopes"} & claims.keys():
        return None
    given = claims.get("scope", claims.get("scopes"))
    names = given.split() if isinstance(given, str) else given if isinstance(given, list) else []
    return frozenset(map(str, names))
