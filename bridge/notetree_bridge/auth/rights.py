"""What each role and scope may do."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from notetree_bridge.errors import forbidden


class Role(StrEnum):
    """An account's role, which decides whether it may read, propose, approve or administer."""

    VIEWER = "viewer"
    EDITOR = "editor"
    EVALUATOR = "evaluator"
    ADMIN = "admin"


class Scope(StrEnum):
    """A permission that a token can be limited to. Scopes narrow a role, and never add to it."""

    NOTES_READ = "notes:read"
    PROPOSALS_WRITE = "proposals:write"
    ATTACHMENTS_READ = "attachments:read"
    METRICS_READ = "metrics:read"


class Action(Enum):
    """Something that a caller needs a right to do, such as reading or approving."""

    # Asking what one's own token may do.
    IDENTIFY = auto()
    READ = auto()
    # Reading the bytes of attachments.
    DOWNLOAD = auto()
    PROPOSE = auto()
    APPROVE = auto()
    ADMINISTER = auto()
    # Reading `/metrics`.
    MONITOR = auto()


class Feature(StrEnum):
    """An optional ability of a server, beyond reading and proposing one note.

    `GET /settings` lists a server's features, so that a client knows which routes it has.
    """

    # Listing notes and proposals.
    LISTS = "lists"
    SEARCH = "search"
    # Backlinks, label text, sections, a project's context, history and citations.
    FINDING = "finding"
    # Proposals of several operations, with summaries and warnings, and withdrawing a proposal.
    CHANGE_SETS = "change_sets"
    # Listing and reading attachments, the operations `attach` and `append`, and `sources`.
    ATTACHMENTS = "attachments"


_SCOPES = {
    Action.READ: Scope.NOTES_READ,
    Action.DOWNLOAD: Scope.ATTACHMENTS_READ,
    Action.PROPOSE: Scope.PROPOSALS_WRITE,
    Action.MONITOR: Scope.METRICS_READ,
}

# Maps each scope of the hosted Knowtation Hub to our scopes. There, whoever may write may also
# read. The Hub serves no attachment's bytes, so none of its scopes allows that here.
HOSTED_SCOPES = {
    "vault:read": (Scope.NOTES_READ,),
    "propose": (Scope.PROPOSALS_WRITE,),
    **dict.fromkeys(
        ("vault:write", "vault:admin", "admin"), (Scope.NOTES_READ, Scope.PROPOSALS_WRITE)
    ),
}


def role_of(claim: object) -> Role | None:
    """Return the `Role` that a token's `claim` names, or None. `member` also means editor.

    That word is used by tokens from Knowtation's hosted notes service.
    """
    if claim == "member":
        return Role.EDITOR
    return next((role for role in Role if role == claim), None)


@dataclass(frozen=True, slots=True)
class Caller:
    """An authenticated account (`sub`), with its role, its token's scopes and its vaults.

    `scopes` is None if the token has all the rights of the role.
    """

    sub: str
    role: Role
    scopes: frozenset[str] | None = None
    vaults: tuple[str, ...] = ()
    evaluator_may_approve: bool = False
    # The vaults that the token itself is limited to, or None if it has no such limit.
    token_vaults: frozenset[str] | None = None

    def may(self, action: Action) -> bool:
        """Return whether the caller's role and scopes both allow `action`.

        A token that is limited to scopes can never approve or administer, as no scope covers those.
        Anyone may ask who they are, except with a token that only reads metrics.
        """
        if action is Action.IDENTIFY:
            # The answer names the vaults and the Muse server, which a scraper need not know.
            return self.scopes != frozenset({Scope.METRICS_READ})
        if self.scopes is not None and _SCOPES.get(action) not in self.scopes:
            return False
        return self.role is Role.ADMIN or {
            Action.READ: True,
            Action.DOWNLOAD: True,
            Action.PROPOSE: self.role is not Role.VIEWER,
            Action.APPROVE: self.role is Role.EVALUATOR and self.evaluator_may_approve,
        }.get(action, False)

    def identity(self) -> dict[str, object]:
        """Return the caller's role, id and scopes for `GET /settings`.

        Raise a 403 for a token that may only read metrics.
        """
        self.require(Action.IDENTIFY)
        scopes = None if self.scopes is None else sorted(self.scopes)
        return {"role": self.role, "user_id": self.sub, "scopes": scopes}

    def require(self, action: Action) -> None:
        """Raise a 403 unless the caller may do `action`."""
        if not self.may(action):
            narrowed = " with this token's scopes" if self.scopes is not None else ""
            raise forbidden(f"the role {self.role}{narrowed} may not {action.name.lower()}")

    def require_vault(self, vault_id: str) -> None:
        """Raise a 403 unless the caller may use the vault `vault_id`."""
        require_vault(vault_id, self.vaults)

    def require_unbound(self, served: Collection[str]) -> None:
        """Raise a 403 if the caller's token is limited to only some of the `served` vaults.

        Actions that affect the whole server call this.
        """
        if self.token_vaults is not None and not self.token_vaults.issuperset(served):
            raise forbidden("this concerns every vault, and the token is bound to some")


def require_vault(vault_id: str, allowed: Collection[str] | None) -> None:
    """Raise a 403 unless `vault_id` is in `allowed`. If `allowed` is None, every vault is."""
    if allowed is not None and vault_id not in allowed:
        raise forbidden("this account may not use that vault")
