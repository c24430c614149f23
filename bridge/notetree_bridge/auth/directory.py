"""Turn a token into a `Caller` with a role and vaults, by the access files in the data folder.

If one of those files is invalid, access is refused.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import structlog
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, TypeAdapter

from notetree.errors import SettingsError
from notetree_bridge.auth.account_file import NO_ID, AccountFile, FileFormat, resembles
from notetree_bridge.auth.rights import Caller, Role, role_of
from notetree_bridge.auth.tokens import Claims, unauthorized, verify
from notetree_bridge.errors import ApiError, forbidden
from notetree_bridge.settings import ServerSettings
from notetree_plugin.disk.file_filter import folded

DEFAULT_VAULT = "default"
ROLES_FILE = "hub_roles.json"

_Role = Annotated[Role, BeforeValidator(lambda word: role_of(str(word).strip().lower()))]
_VaultId = Annotated[
    str, Field(coerce_numbers_to_str=True, pattern=r"^[^*?,;\[]*$"), AfterValidator(str.strip)
]
_VaultIds = Annotated[
    list[_VaultId], BeforeValidator(lambda ids: [ids] if isinstance(ids, str) else ids)
]
# An account's entry in `hub_scope.json`, parsed to the set of vaults in which it is limited to some
# folders or projects.
_Parts = Annotated[
    dict[_VaultId, dict[Literal["folders", "projects"], list[str]]],
    AfterValidator(
        lambda vaults: {folded(vault) for vault in vaults if any(vaults[vault].values())}
    ),
]
_lesser = partial(min, key=[Role.VIEWER, Role.EDITOR, Role.EVALUATOR, Role.ADMIN].index)

_ROLES: FileFormat[Role] = FileFormat(
    ROLES_FILE,
    TypeAdapter(_Role),
    _lesser,
    '{"roles": {"ID": "viewer, editor, evaluator or admin"}}',
    "roles",
)
_VAULTS: FileFormat[list[str]] = FileFormat(
    "hub_vault_access.json",
    TypeAdapter(_VaultIds),
    lambda ids, limit: [vault for vault in ids if vault in limit],
    '{"ID": ["default", "work"]}',
)
# These two files may come with a Knowtation Hub's data folder. They only take rights away.
_MAY = "evaluator_may_approve"
_APPROVERS = FileFormat(f"hub_{_MAY}.json", TypeAdapter(StrictBool), min, '{"ID": false}', _MAY)
_PARTS: FileFormat[Any] = FileFormat(
    "hub_scope.json", TypeAdapter(_Parts), set.union, '{"ID": {"VAULT": {"folders": ["a"]}}}'
)


class Directory:
    """Authenticates tokens, and looks up each account's role and vaults in the JSON access files.

    The files are read for each request, so a change to them takes effect at once.
    """

    def __init__(self, settings: ServerSettings, is_revoked: Callable[[Claims], bool]) -> None:
        self._settings, self._is_revoked = settings, is_revoked
        self._folder, self.keys = settings.data_folder(), settings.keys()
        try:
            for file_format in list[FileFormat[Any]]((_ROLES, _VAULTS, _APPROVERS, _PARTS)):
                AccountFile(self._folder, file_format)
        except ApiError as error:
            raise SettingsError(f"cannot use the access files in {self._folder}: {error}") from None
        if len(self.keys) > 1:
            structlog.get_logger().warning(
                "a previous key is accepted; remove it once its tokens are replaced"
            )

    def caller(self, token: str) -> Caller:
        """Verify `token` and return its `Caller`: the account, with its role and vaults.

        Raise a 401 if the token is invalid or revoked, or a 403 if the account is refused.
        """
        return self.admitted(verify(self.keys, token))

    def admitted(self, claims: Claims) -> Caller:
        """Return the `Caller`, with its role and vaults, for the `claims` of a verified token.

        Raise a 401 if the token is revoked, or a 403 if the access files refuse the account.
        """
        if self._is_revoked(claims):
            raise unauthorized("the token is revoked")
        role = self._role(claims)
        may_approve = (
            role is Role.EVALUATOR
            and self._settings.hub_evaluator_may_approve
            and AccountFile(self._folder, _APPROVERS).value(claims.sub, unlisted=True)
        )
        vaults = self._vaults(claims)
        return Caller(claims.sub, role, claims.scopes, vaults, may_approve, claims.vaults)

    def _role(self, claims: Claims) -> Role:
        """Return an account's role, from the list of admins, else the roles file, else its token.

        If the roles file exists but does not list the account, the role is at most editor.
        """
        if claims.sub in self._settings.admins:
            return Role.ADMIN
        if not (roles := AccountFile(self._folder, _ROLES)).exists:
            return claims.role
        # An admin who is taken off the list must not stay one by an old token.
        return roles.value(claims.sub, _lesser(claims.role, Role.EDITOR))

    def _vaults(self, claims: Claims) -> tuple[str, ...]:
        """Return the ids of the vaults that both the access files and the token let an account use.

        A vault in which `hub_scope.json` limits the account to some folders is left out, as this
        server serves only whole vaults. Raise a 403 if all the account's vaults are left out for
        that reason.
        """
        listed = AccountFile(self._folder, _VAULTS).value(claims.sub, [DEFAULT_VAULT])
        allowed = [vault for vault in listed if claims.vaults is None or vault in claims.vaults]
        parts = AccountFile(self._folder, _PARTS)
        for vault_id in allowed:
            inside = (parts.entries.get(vault_id) or set()) - {DEFAULT_VAULT}
            if any(NO_ID.fullmatch(name) or resembles(name, claims.sub) for name in inside):
                raise parts.refusal(
                    vault_id, "did you mean the account first, and its vault in it?"
                )
        partial_vaults = parts.value(claims.sub, set())
        whole = tuple(vault for vault in allowed if folded(vault) not in partial_vaults)
        if allowed and not whole:
            raise forbidden(f"{_PARTS.name} gives this account parts, and vaults are served whole")
        return whole
