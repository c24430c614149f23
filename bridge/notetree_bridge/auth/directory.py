"""Turn a token into a caller, by the Hub's files of roles and vault access. Failing closed."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import structlog

from notetree_bridge.auth.rights import Caller, Role, role_of
from notetree_bridge.auth.tokens import Claims, unauthorized, verify
from notetree_bridge.errors import forbidden
from notetree_bridge.settings import ServerSettings

DEFAULT_VAULT = "default"
ROLES_FILE = "hub_roles.json"


class Directory:
    """The files are read for each request, so a change to them counts at once."""

    def __init__(self, settings: ServerSettings, is_revoked: Callable[[Claims], bool]) -> None:
        self._settings, self._is_revoked = settings, is_revoked
        self._folder, self.secret = settings.data_folder(), settings.secret()

    def caller(self, token: str) -> Caller:
        claims = verify(self.secret, token)
        if self._is_revoked(claims):
            raise unauthorized("the token is revoked")
        may_approve = self._settings.hub_evaluator_may_approve == "1"
        return Caller(
            claims.sub, self._role(claims), claims.scopes, self._vaults(claims.sub), may_approve
        )

    def _role(self, claims: Claims) -> Role:
        if claims.sub in self._settings.admins:
            return Role.ADMIN
        if (listed := _read(self._folder / ROLES_FILE)) is None:
            return role_of(claims.role) or Role.VIEWER
        roles = listed.get("roles", listed)
        if isinstance(roles, dict) and (role := role_of(roles.get(claims.sub, Role.EDITOR))):
            return role
        raise forbidden(f"{ROLES_FILE} gives this account no valid role")

    def _vaults(self, sub: str) -> tuple[str, ...]:
        allowed = (_read(self._folder / "hub_vault_access.json") or {}).get(sub, [DEFAULT_VAULT])
        return tuple(map(str, allowed)) if isinstance(allowed, list) else ()


def _read(path: Path) -> dict[str, Any] | None:
    try:
        if isinstance(found := json.loads(path.read_bytes()), dict):
            return found
    except (OSError, ValueError):
        if not (path.exists() or path.is_symlink()):
            return None
    structlog.get_logger().error(
        "a file of rights is unreadable, and admits nobody", file=path.name
    )
    raise forbidden(f"{path.name} is unreadable, and admits nobody")
