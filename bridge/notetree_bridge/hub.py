"""`Hub`, which holds a self-hosted server's components and the operations of its API and pages."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, aclosing, asynccontextmanager, closing
from functools import partial
from pathlib import Path

import structlog
from anyio import CapacityLimiter, to_thread

from notetree.errors import UnavailableError
from notetree_bridge.auth.directory import Directory
from notetree_bridge.auth.rights import Action, Caller
from notetree_bridge.background import Job, in_thread, repeating
from notetree_bridge.clock import now_ms
from notetree_bridge.errors import ApiError, bad_request, not_found
from notetree_bridge.lineage import LineageClient, LineageSettings
from notetree_bridge.muse_setting import MuseSetting, save_commit_option
from notetree_bridge.proposals.approval import Approvals, why_paused
from notetree_bridge.proposals.audience import Audience, require_not_withheld
from notetree_bridge.proposals.base_texts import KnownVersions
from notetree_bridge.proposals.drafting import stored_key
from notetree_bridge.proposals.lookups import Lookups, ids_with_valid_commit
from notetree_bridge.proposals.reverting import draft_revert
from notetree_bridge.proposals.review import QueueBadges, Review, review
from notetree_bridge.proposals.wire import MAX_REASON, Verdict
from notetree_bridge.search.history import VaultHistory
from notetree_bridge.served_vaults import ServedVaults
from notetree_bridge.settings import ServerSettings
from notetree_bridge.store.batches import Batches
from notetree_bridge.store.database import Database
from notetree_bridge.store.outbox import Outbox
from notetree_bridge.store.proposals import ProposalStore
from notetree_bridge.store.records import Decision, Lineage, Proposal, ProposalStatus
from notetree_bridge.store.revocations import Revocations, log_revocation
from notetree_bridge.store.saved_settings import SavedSettings
from notetree_bridge.store.sessions import Sessions
from notetree_plugin.disk.vault import Vault
from notetree_plugin.git.state import APPROVALS_PATIENCE, git_state


class Hub:
    """The state of a self-hosted server: its vaults, indexes, database and background jobs.

    The HTTP API and the review pages both call it to read, approve, discard and revert proposals.
    """

    def __init__(
        self,
        settings: ServerSettings,
        roots: Mapping[str, Path],
        own_adapter: LineageSettings | None = None,
        served: ServedVaults | None = None,
    ) -> None:
        """Open the server's database, and the vaults in `roots` unless already open as `served`.

        With `notetree serve --commit`, a service in this same process commits approved proposals.
        `own_adapter` has its URL and API key, and is None otherwise.
        """
        self.settings, self._own_adapter = settings, own_adapter
        with ExitStack() as opened:
            self._served = served or opened.enter_context(closing(ServedVaults(settings, roots)))
            self.vaults, self.indexes = self._served.vaults, self._served.indexes
            self._assemble(opened)
            self._opened = opened.pop_all()

    def _assemble(self, opened: ExitStack) -> None:
        """Open the database, build the components that use it, and finish interrupted approvals.

        What must be closed later is added to `opened`.
        """
        self.database = opened.enter_context(closing(Database(self.settings)))
        self.store, self.outbox = ProposalStore(self.database), Outbox(self.database)
        self.muse = MuseSetting(SavedSettings(self.database), self._own_adapter)
        self._revocations, self._last_revocation_ms = Revocations(self.database), now_ms()
        self.directory = Directory(self.settings, self._revocations.is_revoked)
        self.sessions = Sessions(self.database, self.directory.keys)
        self.batches = Batches(self.database)
        self.lineage = LineageClient(self.muse.lineage)
        self.lookups = Lookups(self.outbox, self.lineage)
        self.histories = {vault_id: VaultHistory(vault) for vault_id, vault in self.vaults.items()}
        self.earlier = {name: KnownVersions(history) for name, history in self.histories.items()}
        self.standings = QueueBadges(self.store, self.indexes)
        self.audience = Audience(self.store, self.indexes, self.histories)
        self._approvals = Approvals(
            self.store,
            self.indexes,
            self._needs_lookup,
            self.settings.data_folder(),
        )
        # One decision runs at a time in each vault. Those that wait use no thread, so threads stay
        # free for readers.
        self._decision_queues = {vault_id: CapacityLimiter(1) for vault_id in self.vaults}
        self.batch_lock = asyncio.Lock()
        known = self.store.roots()
        for vault_id, vault in self.vaults.items():
            self.store.register_vault(vault_id, vault.root)
            is_same_folder = known.get(vault_id) == vault.root
            if is_same_folder and self.store.count(ProposalStatus.APPROVED, vault_id):
                vault.is_never_empty = True
        save_commit_option(SavedSettings(self.database), self._own_adapter is not None)
        self._approvals.recover()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the server's background jobs during the block, and then close everything."""
        jobs: dict[str, Job] = {
            "lookups": self.lookups.start_due,
            "settings": partial(in_thread, self._notice_changes),
            # Finish approvals that another replica left half done, as it may never start again.
            "recovery": partial(in_thread, self._approvals.recover),
            "journals": partial(in_thread, self._approvals.tidy_journals),
        }
        jobs |= {f"index of {name}": partial(self._update_index, name) for name in self.vaults}
        jobs |= {
            f"history of {name}": partial(in_thread, history.prepare)
            for name, history in self.histories.items()
        }
        with self._opened:
            async with self.lineage, aclosing(self.lookups), repeating(jobs):
                yield

    def vault(self, caller: Caller, vault_id: str) -> Vault:
        """Return the vault `vault_id`.

        Raise a 403 if `caller` may not use it, or a 404 if it is not served here.
        """
        caller.require_vault(vault_id)
        if vault_id not in self.vaults:
            raise not_found("that vault is not served here")
        self._served.notice_mount(vault_id)
        return self.vaults[vault_id]

    def proposal(self, caller: Caller, proposal_id: str, with_text: bool = True) -> Proposal:
        """Return a proposal, with any text withheld that `caller` may not see.

        Unless `with_text` is set, its notes' texts are not loaded. Raise a 404 if there is no such
        proposal, or a 403 if `caller` may not use its vault.
        """
        found = proposal_id.isprintable() and self.store.get(proposal_id, with_text=with_text)
        if not found:
            raise not_found("Proposal not found")
        self.vault(caller, found.vault_id)
        return self.audience.as_seen_by(caller, [found])[0]

    def review(self, caller: Caller, proposal: Proposal) -> Review:
        """Return what approving `proposal` would change, with the warnings for `caller`."""
        index = self.indexes[proposal.vault_id]
        return review(index, proposal, is_for_approver=caller.may(Action.APPROVE))

    def require_own_or(self, action: Action, caller: Caller, proposal_id: str) -> None:
        """Raise a 403 unless `caller` may do `action`, or is the author of the proposal.

        An author passes only while they have the right to propose.
        """
        if not caller.may(action):
            found = proposal_id.isprintable() and self.store.get(proposal_id, with_text=False)
            if not (found and found.proposed_by == caller.sub and caller.may(Action.PROPOSE)):
                caller.require(action)

    async def approve(
        self, caller: Caller, proposal_id: str, verdict: Verdict, *, waits: bool = True
    ) -> Proposal:
        """Approve a proposal, write its changes to the vault, and return the updated proposal.

        `verdict` has the reviewer's choices, such as which changes to approve. If needed, a lookup
        of the approval's commit id is started, and with `waits` it is awaited for a bounded time. A
        slow or failed lookup cannot prolong that wait, or fail the approval.
        """
        proposal, started = await self._without_text(caller, proposal_id), time.monotonic()
        require_not_withheld(proposal)
        lookup = await to_thread.run_sync(
            self._approvals.approve,
            proposal,
            verdict,
            caller.sub,
            limiter=self._decision_queues[proposal.vault_id],
        )
        _log("approved", proposal, caller)
        if lookup:
            # An approval asks git at most twice, and that time counts towards the wait.
            spent = min(time.monotonic() - started, 2 * APPROVALS_PATIENCE)
            seconds = self.settings.notetree_lineage_wait_ms / 1000 - spent
            await asyncio.wait(
                [self.lookups.start(lookup)], timeout=max(seconds, 0) if waits else 0
            )
        return await to_thread.run_sync(self.proposal, caller, proposal_id)

    async def discard(self, caller: Caller, proposal: Proposal, reason: str | None) -> Proposal:
        """Discard an open proposal, with an optional `reason`, and return the updated proposal."""
        if len(reason or "") > MAX_REASON:
            raise bad_request(f"a reason has at most {MAX_REASON:,} characters")
        await to_thread.run_sync(
            self._approvals.discard,
            proposal,
            caller.sub,
            (reason or "").strip() or None,
            limiter=self._decision_queues[proposal.vault_id],
        )
        _log("discarded", proposal, caller)
        return await to_thread.run_sync(self.proposal, caller, proposal.id)

    async def reopen(self, caller: Caller, proposal_id: str) -> None:
        """Make a discarded proposal open again."""
        proposal = await self._without_text(caller, proposal_id)
        queue = self._decision_queues[proposal.vault_id]
        await to_thread.run_sync(self._approvals.reopen, proposal, caller.sub, limiter=queue)
        _log("reopened", proposal, caller)

    def revert(self, caller: Caller, proposal_id: str, key: str | None) -> Proposal:
        """Store and return a new open proposal that would undo the approved proposal `proposal_id`.

        `key` is an idempotency key: a second call with the same key returns the same proposal.
        """
        caller.require(Action.READ)
        approved = self.proposal(caller, proposal_id)
        require_not_withheld(approved)
        if approved.texts is None:
            # A revert would bring back text that an admin has purged, so only an admin may.
            caller.require(Action.ADMINISTER)
        key = key and stored_key(approved.vault_id, caller, f"revert {approved.id} {key}")
        index, data = self.indexes[approved.vault_id], self.settings.data_folder()
        made = self.store.by_key(key) or self.store.add(
            draft_revert(approved, index, data, caller.sub, key or None)
        )
        _log("a revert was proposed", approved, caller)
        return made

    async def ask_for_ref(self, caller: Caller, proposal_id: str) -> Proposal:
        """Look up an approved proposal's commit id again, and return the updated proposal.

        No lookup is made if the approver supplied the id, or if the known commit is on the current
        branch and has the approved change. Raise a 400 if the proposal is not approved, or a 409 if
        lookups are turned off and the approver supplied no id.
        """
        proposal = await self._without_text(caller, proposal_id)
        if proposal.status != ProposalStatus.APPROVED:
            raise bad_request("only an approved proposal has a ref")
        if proposal.lineage != Lineage.CLIENT:
            if self.lineage.settings is None:
                raise ApiError(409, "CONFLICT", "the bridge is off, so there is nobody to ask")
            _log("a ref was asked for again", proposal, caller)
            root = self.vaults[proposal.vault_id].root
            held = await in_thread(ids_with_valid_commit, root, [proposal])
            if proposal.id not in held:
                await self.lookups.ask_again(proposal)
        return await to_thread.run_sync(self.proposal, caller, proposal_id)

    def change_muse_url(self, caller: Caller, url: str) -> None:
        """Save and use the `url` of the service that gives the commit ids of approved proposals.

        "" turns those lookups off. Raise if `caller` is restricted to only some of the vaults.
        """
        caller.require_unbound(self.vaults)
        self.muse.change(url, [vault.root for vault in self.vaults.values()])
        self._use_muse_url(account=caller.sub)

    def why_paused(self, vault_id: str) -> str | None:
        """Return why nothing can be approved in a vault now, such as a stopped merge, or None."""
        try:
            self.vaults[vault_id].require_present()
        except UnavailableError as error:
            return str(error)
        stopped = git_state(self.vaults[vault_id].root).stopped
        return stopped and why_paused(stopped)

    def _needs_lookup(self, decision: Decision) -> bool:
        """Return whether the server must look up the commit id of an approved proposal.

        It need not if lookups are turned off, or if the approver supplied the id in `decision`. But
        under `serve --commit` it asks even with a supplied id, since that request is what makes the
        commit.
        """
        is_wanted = self._own_adapter is not None or not decision.client_ref
        return is_wanted and self.lineage.settings is not None

    async def _without_text(self, caller: Caller, proposal_id: str) -> Proposal:
        """Load a proposal for `caller` in a worker thread, without its note texts."""
        return await to_thread.run_sync(
            partial(self.proposal, caller, proposal_id, with_text=False)
        )

    async def _update_index(self, vault_id: str) -> None:
        """Bring a vault's search index up to date, in short steps.

        Stop early if a proposal is being approved, discarded or reopened in that vault. Indexing
        would slow that down, as both need the interpreter's lock.
        """
        while not self._decision_queues[vault_id].borrowed_tokens:
            if not await in_thread(self._served.index_some, vault_id):
                return

    def _use_muse_url(self, account: str | None) -> None:
        """Switch to the changed URL of the service that gives approved proposals' commit ids.

        The change is logged with the `account` that made it, which is None for another process.
        """
        self.lineage.settings = self.muse.lineage
        structlog.get_logger().info(
            "the Muse URL was changed", account=account, enabled=self.muse.lineage is not None
        )

    def _notice_changes(self) -> None:
        """Log newly revoked tokens, and reload the URL where approvals' commit ids are looked up.

        The revocations and the URL can be changed from outside this process: by another replica of
        the server, a command or the settings file.
        """
        if self.muse.reload():
            self._use_muse_url(account=None)
        for subject, at_ms in self._revocations.since(self._last_revocation_ms).items():
            self._last_revocation_ms = max(self._last_revocation_ms, at_ms)
            log_revocation(subject)


def _log(what: str, proposal: Proposal, caller: Caller) -> None:
    """Log the event `what`, with the ids of the proposal, its vault and the caller."""
    structlog.get_logger().info(
        what, proposal_id=proposal.id, vault_id=proposal.vault_id, account=caller.sub
    )
