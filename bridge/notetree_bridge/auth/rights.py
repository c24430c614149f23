"""What each role and scope may do."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from notetree_bridge.errors import forbidden


class Role(StrEnum):
    VIEWER = "viewer"
    EDITOR = "editor"
    EVALUATOR = "evaluator"
    ADMIN = "admin"


class Scope(StrEnum):
    NOTES_READ = "notes:read"
    PROPOSALS_WRITE = "proposals:write"
    ATTACHMENTS_READ = "attachments:read"
    METRICS_READ = "metrics:read"


class Action(Enum):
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
    """What a server has beyond reading a note and proposing one. Its settings list them."""

    # Of notes and of proposals.
    LISTS = "lists"
    SEARCH = "search"
    # Backlinks, label text, sections, a project's context, history and citations.
    FINDING = "finding"
    # With summaries, warnings and withdrawing.
    CHANGE_SETS = "change_sets"
    # Listing and reading them, the operations `attach` and `append`, and `sources`.
    ATTACHMENTS = "attachments"


_SCOPES = {
    Action.READ: Scope.NOTES_READ,
    Action.DOWNLOAD: Scope.ATTACHMENTS_READ,
    Action.PROPOSE: Scope.PROPOSALS_WRITE,
    Action.MONITOR: Scope.METRICS_READ,
}

# The hosted Hub's scopes, as ours. There, whoever may write may also read.
# The Hub serves no attachment's bytes, so none of its scopes was given for that.
HOSTED_SCOPES = {
    "vault:read": (Scope.NOTES_READ,),
    "propose": (Scope.PROPOSALS_WRITE,),
    **dict.fromkeys(
        ("vault:write", "vault:admin", "admin"), (Scope.NOTES_READ, Scope.PROPOSALS_WRITE)
    ),
}


def role_of(claim: object) -> Role | None:
    """`member` is the hosted Hub's word for an editor."""
    if claim == "member":
        return Role.EDITOR
    return next((role for role in Role if role == claim), None)


@dataclass(frozen=True, slots=True)
class Caller:
    sub: str
    role: Role
    scopes: frozenset[str] | None = None
    vaults: tuple[str, ...] = ()
    evaluator_may_approve: bool = False
    # None if the token is not bound to some vaults.
    token_vaults: frozenset[str] | None = None

    def may(self, action: Action) -> bool:
        """Return whether the caller may do this. Scopes only narrow a role, and none approves."""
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
        """Return what `/settings` tells callers of themselves. Refuse one who may not ask."""
        self.require(Action.IDENTIFY)
        scopes = None if self.scopes is None else sorted(self.scopes)
        return {"role": self.role, "user_id": self.sub, "scopes": scopes}

    def require(self, action: Action) -> None:
        if not self.may(action):
            narrowed = " with this token's scopes" if self.scopes is not None else ""
            raise forbidden(f"the role {self.role}{narrowed} may not {action.name.lower()}")

    def require_vault(self, vault_id: str) -> None:
        require_vault(vault_id, self.vaults)

    def require_unbound(self, served: Collection[str]) -> None:
        """For what concerns every vault of a server."""
        if self.token_vaults is not None and not self.token_vaults.issuperset(served):
            raise forbidden("this concerns every vault, and the token is bound to some")


def require_vault(vault_id: str, allowed: Collection[str] | None) -> None:
    """None allows any."""
    if allowed is not None and vault_id not in allowed:
        raise forbidden("this account may not use that vault")
