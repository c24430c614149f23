"""Make and verify JSON Web Tokens, in the form that a Knowtation Hub uses."""

import hashlib
import hmac
import time
import uuid
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import jwt

from notetree.text.lines import printable
from notetree_bridge.auth.rights import HOSTED_SCOPES, Role, role_of
from notetree_bridge.clock import now_ms
from notetree_bridge.errors import ApiError

# The start of PyJWT's warning about a short key. We silence it, because the key may be shared with
# a Knowtation Hub and so is not ours to choose.
SHORT_KEY = "The HMAC key is"
LINK_MINUTES = 15
_LINK = "sign-in link"
_ALGORITHMS = ("HS256", "HS384", "HS512")
# The `type` of the tokens that the hosted Hub gives to programs.
_MCP, _AGENT = "mcp_access", "agent_access"


@dataclass(frozen=True, slots=True)
class Claims:
    """What a verified token says: its account (`sub`), role, limits and lifetime."""

    sub: str
    role: Role
    # None if the token has no scopes, and so has all the rights of its role.
    scopes: frozenset[str] | None
    # None if the token is not bound to certain vaults.
    vaults: frozenset[str] | None
    issued_ms: int
    # A hash that identifies the token in a revocation, and cannot be used as a token.
    fingerprint: str
    # None if it never expires.
    expires_ms: int | None
    # The key that signed it.
    key: str = field(repr=False)


def mint(secret: str, sub: str, role: str, scopes: Sequence[str], seconds: int) -> str:
    """Return a new token for the account `sub`, signed with `secret`, that expires in `seconds`.

    It has the `role`, and is limited to `scopes` unless that is empty.
    """
    now = time.time()
    claims = {"sub": sub, "name": sub, "role": role, "iat": int(now), "exp": int(now) + seconds}
    # Whole seconds cannot tell a token minted just after a revocation from one just before.
    claims |= {"jti": str(uuid.uuid4()), "iat_ms": int(now * 1000)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", SHORT_KEY)
        return jwt.encode(claims | ({"scope": " ".join(scopes)} if scopes else {}), secret, "HS256")


def mint_link(secret: str, sub: str, role: str, scopes: Sequence[str], seconds: int) -> str:
    """Return the code for a link that signs a browser in as `sub`, with `role` and `scopes`.

    The code is a token that expires in `seconds`. It is signed with a key derived from `secret`, so
    the API does not accept it.
    """
    return mint(keyed(secret, _LINK), sub, role, scopes, seconds)


def verify_link(keys: tuple[str, ...], code: str) -> Claims:
    """Return the claims in a sign-in link's `code`, or raise a 401 if it is invalid or too old.

    This does not check whether the link was used before. The store of sessions does.
    """
    by_link_key = {keyed(key, _LINK): key for key in keys}
    with suppress(ApiError):
        claims = verify(tuple(by_link_key), code)
        if now_ms() - claims.issued_ms < LINK_MINUTES * 60_000:
            return replace(claims, key=by_link_key[claims.key])
    raise unauthorized("that link has expired, or is for a server with another data folder")


def keyed(key: str, text: str) -> str:
    """Return the HMAC-SHA256 of `text` under `key`, in hex."""
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


def bearer_token(header: str | None) -> str:
    """Return the token in an `Authorization: Bearer` header, or raise a 401 if there is none."""
    scheme, _, token = (header or "").partition(" ")
    if scheme != "Bearer" or not token.strip():
        raise unauthorized("send a token as Authorization: Bearer")
    return token.strip()


def verify(keys: tuple[str, ...], token: str) -> Claims:
    """Return a token's claims, or raise a 401 unless it is valid and signed by one of `keys`.

    To be valid, it must be unexpired and name a well-formed account id.
    """
    key, claims = _decoded(keys, token)
    sub = claims.get("sub")
    if not isinstance(sub, str) or not is_account(sub):
        raise unauthorized("the token names no account")
    issued = claims.get("iat_ms") or (isinstance(claims.get("iat"), int) and claims["iat"] * 1000)
    # One signature can be encoded in several ways, so the token is identified without it.
    signed = token.rpartition(".")[0].encode()
    return Claims(
        sub,
        _role(claims),
        _scopes(claims),
        _vaults(claims),
        issued if isinstance(issued, int) else 0,
        hashlib.sha256(signed).hexdigest(),
        int(claims["exp"]) * 1000 if "exp" in claims else None,
        key,
    )


def claimed_limits(token: str) -> tuple[frozenset[str] | None, frozenset[str] | None]:
    """Return the scopes and the vault ids that a token claims, without verifying its signature.

    Each is None if the token has no such limit, or cannot be decoded. As they are unverified, use
    them only to allow less.
    """
    try:
        claims = jwt.decode(token, options={"verify_signature": False})
    except (jwt.PyJWTError, ValueError):
        return None, None
    return _scopes(claims), _vaults(claims)


def names_in(claim: object) -> frozenset[str]:
    """Return the names in a token's claim, which is a list or a space-separated string.

    Any other value gives the empty set, and so allows nothing.
    """
    if isinstance(claim, str):
        return frozenset(claim.split())
    return frozenset(map(str, claim)) if isinstance(claim, list) else frozenset()


def is_account(name: str) -> bool:
    """Return whether `name` is a valid account id.

    An id is written into headers, notes and logs, so it must be 1 to 512 printable characters, with
    no space at either end.
    """
    return 0 < len(name) <= 512 and name == printable(name).strip() and "\t" not in name


def unauthorized(message: str) -> ApiError:
    """Return a 401 error with `message`."""
    return ApiError(401, "UNAUTHORIZED", message)


def _decoded(keys: tuple[str, ...], token: str) -> tuple[str, dict[str, Any]]:
    """Return the first of `keys` that verifies `token`, and the token's claims, or raise a 401."""
    for key in keys:
        with suppress(jwt.PyJWTError, ValueError, TypeError):
            return key, jwt.decode(
                token, key, _ALGORITHMS, {"verify_iat": False, "verify_aud": False}
            )
    raise unauthorized("the token is invalid or has expired")


def _role(claims: dict[str, Any]) -> Role:
    """Return the role that a token's claims name, or viewer if they name no known role.

    A token with no role claim is an editor's if it has a scope that Knowtation's hosted notes
    service issues. Such tokens are for programs that act for a member.
    """
    if "role" not in claims and not HOSTED_SCOPES.keys().isdisjoint(_scope_names(claims)):
        return Role.EDITOR
    return role_of(claims.get("role")) or Role.VIEWER


def _scopes(claims: dict[str, Any]) -> frozenset[str] | None:
    """Return a token's scopes under notetree's names, or None if it is not limited by scopes.

    An agent's or MCP token is always limited: with no scope claim, it gets the empty set.
    """
    if not {"scope", "scopes"} & claims.keys() and claims.get("type") not in (_MCP, _AGENT):
        return None
    names = _scope_names(claims)
    return frozenset(scope for name in names for scope in HOSTED_SCOPES.get(name, (name,)))


def _scope_names(claims: dict[str, Any]) -> frozenset[str]:
    """Return the names in a token's `scope` or `scopes` claim, as they are written."""
    return names_in(claims.get("scope", claims.get("scopes")))


def _vaults(claims: dict[str, Any]) -> frozenset[str] | None:
    """Return the ids of the vaults that a token is limited to, or None if it has no such limit.

    An agent's token is always limited: without a `vault_ids` claim, it gets the empty set.
    """
    is_bound = "vault_ids" in claims or claims.get("type") == _AGENT
    return names_in(claims.get("vault_ids")) if is_bound else None
