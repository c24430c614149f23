"""Turn a token into a caller, by the Hub's files of roles and vault access. Failing closed."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

import structlog

from notetree_bridge.auth.account_file import AccountFile, FileFormat, may_mean
from notetree_bridge.auth.rights import Caller, Role, role_of
from notetree_bridge.auth.tokens import Claims, unauthorized, verify
from notetree_bridge.errors import ApiError, forbidden
from notetree_bridge.settings import ServerSettings
from notetree_plugin.disk.file_filter import folded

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
    if not isinstance(written, tuple):
        return None
    for _, rules in written:
        if not isinstance(rules, tuple) or dict(rules).keys() - {"folders", "projects"}:
            return None
    return tuple(vault.strip() for vault, rules in written if any(parts for _, parts in rules))


_ROLES = FileFormat(
    ROLES_FILE, "roles", _role, '{"roles": {"ID": "viewer, editor, evaluator or admin"}}'
)
_VAULTS = FileFormat("hub_vault_access.json", None, _vault_ids, '{"ID": ["default", "work"]}')
# These two come with a Hub's data folder. They only take rights away.
_APPROVERS = FileFormat(
    "hub_evaluator_may_approve.json", "evaluator_may_approve", _flag, '{"ID": false}'
)
_PARTS = FileFormat(
    "hub_scope.json", None, _partial_vaults, '{"ID": {"VAULT": {"folders": ["a"]}}}'
)


class Directory:
    """The files are read for each request, so a change to them counts at once."""

    def __init__(self, settings: ServerSettings, is_revoked: Callable[[Claims], bool]) -> None:
        self._settings, self._is_revoked = settings, is_revoked
        self._folder, self.keys = settings.data_folder(), settings.keys()
        self._warn()

    def caller(self, token: str) -> Caller:
        return self.admitted(verify(self.keys, token))

    def admitted(self, claims: Claims) -> Caller:
        if self._is_revoked(claims):
            raise unauthorized("the token is revoked")
        role = self._role(claims)
        may_approve = role is Role.EVALUATOR and self._evaluator_may_approve(claims.sub)
        vaults = self._vaults(claims)
        return Caller(claims.sub, role, claims.scopes, vaults, may_approve, claims.vaults)

    def _role(self, claims: Claims) -> Role:
        if claims.sub in self._settings.admins:
            return Role.ADMIN
        if not (roles := AccountFile(self._folder, _ROLES)).exists:
            return claims.role
        return roles.value(claims.sub) or (
            Role.VIEWER if Role.VIEWER in roles.limits(claims.sub) else Role.EDITOR
        )

    def _evaluator_may_approve(self, sub: str) -> bool:
        return self._settings.hub_evaluator_may_approve and all(
            AccountFile(self._folder, _APPROVERS).limits(sub)
        )

    def _vaults(self, claims: Claims) -> tuple[str, ...]:
        access, parts = AccountFile(self._folder, _VAULTS), AccountFile(self._folder, _PARTS)
        if (allowed := access.value(claims.sub)) is None:
            limits = access.limits(claims.sub)
            allowed = (DEFAULT_VAULT,) if all(DEFAULT_VAULT in ids for ids in limits) else ()
        allowed = tuple(one for one in allowed if claims.vaults is None or one in claims.vaults)
        whole = tuple(one for one in allowed if not _has_only_part(parts, claims.sub, one))
        if allowed and not whole:
            raise forbidden(f"{_PARTS.name} gives this account parts, and vaults are served whole")
        return whole

    def _warn(self) -> None:
        """Of what an operator may not expect."""
        log = structlog.get_logger()
        formats: tuple[FileFormat[Any], ...] = (_ROLES, _VAULTS, _APPROVERS, _PARTS)
        for file_format in formats:
            try:
                file = AccountFile(self._folder, file_format)
            except ApiError as error:
                log.error(str(error), file=file_format.name)
                continue
            if numbers := file.faulty_entries:
                log.warning(
                    "entries are doubled or not understood, and shut out whom they name",
                    file=file_format.name,
                    entries=numbers,
                )
            if file_format is _ROLES and file.exists and file.value_for_everyone is not Role.VIEWER:
                log.warning(
                    "an unlisted account is an editor, even if its token says viewer; "
                    'to prevent that, add "*": "viewer"',
                    file=file_format.name,
                )
        if len(self.keys) > 1:
            log.warning("a previous key is accepted; remove it once its tokens are replaced")


def _has_only_part(parts: AccountFile[tuple[str, ...]], account: str, vault_id: str) -> bool:
    """Also if the file has the vault where the account belongs, and the account inside it."""
    patterns = (folded(name) for names in parts.limits(account) for name in names)
    return any(fnmatchcase(folded(vault_id), pattern) for pattern in patterns) or any(
        may_mean(name, account) for name in parts.value(vault_id) or () if name != DEFAULT_VAULT
    )
