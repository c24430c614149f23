"""Turn a token into a caller, by the Hub's files of roles and vault access. Failing closed."""

from collections.abc import Callable
from typing import Any

import structlog

from notetree_bridge.auth.listing import Form, Listing
from notetree_bridge.auth.rights import Caller, Role, role_of
from notetree_bridge.auth.tokens import Claims, unauthorized, verify
from notetree_bridge.errors import ApiError, forbidden
from notetree_bridge.settings import ServerSettings

DEFAULT_VAULT = "default"
ROLES_FILE = "hub_roles.json"


def _role(written: object) -> Role | None:
    return role_of(written.strip().lower()) if isinstance(written, str) else None


def _vault_ids(written: object) -> tuple[str, ...] | None:
    ids = written.split(",") if isinstance(written, str) else written
    return tuple(str(one).strip() for one in ids) if isinstance(ids, list) else None


def _flag(written: object) -> bool | None:
    return written if isinstance(written, bool) else None


def _partial_vaults(written: object) -> tuple[str, ...] | None:
    """The vaults in which it lists folders or projects."""
    if isinstance(written, tuple) and all(isinstance(rules, tuple) for _, rules in written):
        return tuple(vault.strip() for vault, rules in written if any(dict(rules).values()))
    return None


_ROLES = Form(ROLES_FILE, "roles", _role, '{"roles": {"ID": "viewer, editor, evaluator or admin"}}')
_VAULTS = Form("hub_vault_access.json", None, _vault_ids, '{"ID": ["default", "work"]}')
# These two come with a Hub's data folder. They only take rights away.
_APPROVERS = Form("hub_evaluator_may_approve.json", "evaluator_may_approve", _flag, '{"ID": false}')
_PARTS = Form("hub_scope.json", None, _partial_vaults, '{"ID": {"VAULT": {"folders": ["a"]}}}')


class Directory:
    """The files are read for each request, so a change to them counts at once."""

    def __init__(self, settings: ServerSettings, is_revoked: Callable[[Claims], bool]) -> None:
        self._settings, self._is_revoked = settings, is_revoked
        self._folder, self.keys = settings.data_folder(), settings.keys()
        self._warn()

    def caller(self, token: str) -> Caller:
        claims = verify(self.keys, token)
        if self._is_revoked(claims):
            raise unauthorized("the token is revoked")
        role = self._role(claims)
        may_approve = role is Role.EVALUATOR and self._evaluator_may_approve(claims.sub)
        return Caller(claims.sub, role, claims.scopes, self._vaults(claims), may_approve)

    def _role(self, claims: Claims) -> Role:
        if claims.sub in self._settings.admins:
            return Role.ADMIN
        if not (roles := Listing(self._folder, _ROLES)).exists:
            return claims.role
        return roles.value(claims.sub) or (
            Role.VIEWER if Role.VIEWER in roles.values_near(claims.sub) else Role.EDITOR
        )

    def _evaluator_may_approve(self, sub: str) -> bool:
        return self._settings.hub_evaluator_may_approve and (
            Listing(self._folder, _APPROVERS).value(sub) is not False
        )

    def _vaults(self, claims: Claims) -> tuple[str, ...]:
        listing = Listing(self._folder, _VAULTS)
        if (allowed := listing.value(claims.sub)) is None:
            near = listing.values_near(claims.sub)
            allowed = (DEFAULT_VAULT,) if all(DEFAULT_VAULT in ids for ids in near) else ()
        allowed = tuple(one for one in allowed if claims.vaults is None or one in claims.vaults)
        partial = Listing(self._folder, _PARTS).value(claims.sub) or ()
        whole = tuple(one for one in allowed if one not in partial)
        if allowed and not whole:
            raise forbidden(f"{_PARTS.file} gives this account parts, and vaults are served whole")
        return whole

    def _warn(self) -> None:
        """Of what an operator may not expect."""
        log = structlog.get_logger()
        forms: tuple[Form[Any], ...] = (_ROLES, _VAULTS, _APPROVERS, _PARTS)
        for form in forms:
            try:
                listing = Listing(self._folder, form)
                if count := listing.unclear_count:
                    log.warning(
                        "entries are doubled or not understood, and shut out whom they name",
                        file=form.file,
                        count=count,
                    )
                if listing.exists and form is _ROLES and listing.value("*") is not Role.VIEWER:
                    log.warning(
                        "an unlisted account is an editor, even if its token says viewer; "
                        'to prevent that, add "*": "viewer"',
                        file=form.file,
                    )
            except ApiError as error:
                log.error(str(error), file=form.file)
        if len(self.keys) > 1:
            log.warning("a previous key is accepted; remove it once its tokens are replaced")
