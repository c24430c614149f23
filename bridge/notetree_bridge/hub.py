"""A self-hosted server's parts, and what its API and its pages both ask of them."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import permutations
from pathlib import Path

import structlog
from anyio import CapacityLimiter, to_thread

from notetree.errors import NotetreeError
from notetree_bridge.auth.directory import Directory
from notetree_bridge.auth.rights import Caller
from notetree_bridge.errors import not_found
from notetree_bridge.lineage import LineageClient
from notetree_bridge.muse_setting import MuseSetting
from notetree_bridge.proposals.approval import Approvals
from notetree_bridge.proposals.lookups import Lookups
from notetree_bridge.proposals.wire import Verdict
from notetree_bridge.settings import ServerSettings
from notetree_bridge.store.database import Database
from notetree_bridge.store.outbox import Outbox
from notetree_bridge.store.proposals import ProposalStore
from notetree_bridge.store.records import Proposal
from notetree_bridge.store.revocations import Revocations
from notetree_plugin.file_filter import FileFilter
from notetree_plugin.merge_settings import load_field_rules
from notetree_plugin.settings import load_settings
from notetree_plugin.vault import Vault


class Hub:
    def __init__(self, settings: ServerSettings, roots: Mapping[str, Path]) -> None:
        self.settings = settings
        self.vaults = {
            vault_id: Vault(root, FileFilter(load_settings(root).closed_folders))
            for vault_id, root in roots.items()
        }
        for one, other in permutations(self.vaults, 2):
            if self.vaults[one].root.is_relative_to(self.vaults[other].root):
                raise NotetreeError(
                    f"the vault '{one}' lies within '{other}', whose readers would see it",
                    "INVALID_SETTINGS",
                )
        for root in roots.values():
            load_field_rules(root)
        settings.data_folder(roots.values())
        self.muse = MuseSetting()
        self.database = Database(settings)
        self.store = ProposalStore(self.database)
        self.directory = Directory(settings, Revocations(self.database).is_revoked)
        self.lineage = LineageClient(self.muse.lineage)
        self._approvals = Approvals(
            self.store, self.vaults, lambda: self.lineage.settings is not None
        )
        self._lookups = Lookups(Outbox(self.database), self.lineage, self._chores)
        # Approvals queue for a vault's lock. They must not take every thread from the readers.
        self._deciders = CapacityLimiter(8)
        try:
            for vault_id, vault in self.vaults.items():
                self.store.register_vault(vault_id, vault.root)
            self._approvals.recover()
        except Exception:
            self.database.close()
            raise

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self.lineage:
            worker = asyncio.create_task(self._lookups.run())
            try:
                yield
            finally:
                worker.cancel()
                with suppress(asyncio.CancelledError):
                    await worker
                self.database.close()

    def vault(self, caller: Caller, vault_id: str) -> Vault:
        caller.require_vault(vault_id)
        if vault_id not in self.vaults:
            raise not_found("that vault is not served here")
        return self.vaults[vault_id]

    def proposal(self, caller: Caller, proposal_id: str) -> Proposal:
        if not proposal_id.isprintable() or (found := self.store.get(proposal_id)) is None:
            raise not_found("Proposal not found")
        self.vault(caller, found.vault_id)
        return found

    async def approve(self, caller: Caller, proposal_id: str, verdict: Verdict) -> Proposal:
        """Waits briefly for the ref. Nothing that Muse does can make it wait longer, or fail."""
        proposal = await to_thread.run_sync(self.proposal, caller, proposal_id)
        lookup = await to_thread.run_sync(
            self._approvals.approve, proposal, verdict, caller.sub, limiter=self._deciders
        )
        _log("approved", proposal, caller)
        if lookup:
            await asyncio.wait(
                [self._lookups.start(lookup)], timeout=self.settings.notetree_lineage_wait_ms / 1000
            )
        return await to_thread.run_sync(self.proposal, caller, proposal_id)

    def discard(self, caller: Caller, proposal_id: str) -> Proposal:
        self._approvals.discard(proposal := self.proposal(caller, proposal_id), caller.sub)
        _log("discarded", proposal, caller)
        return self.proposal(caller, proposal_id)

    def change_muse_url(self, caller: Caller, url: str) -> None:
        self.muse.change(url)
        self.lineage.settings = self.muse.lineage
        structlog.get_logger().info("the Muse URL was changed", account=caller.sub)

    def _chores(self) -> None:
        self.muse.reload()
        self.lineage.settings = self.muse.lineage
        # A replica that died mid-approval may never start again.
        self._approvals.recover()


def _log(what: str, proposal: Proposal, caller: Caller) -> None:
    structlog.get_logger().info(
        what, proposal_id=proposal.id, vault_id=proposal.vault_id, account=caller.sub
    )
