"""The routes for monitoring: `/ready`, and `/metrics` for Prometheus."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from notetree_bridge.clock import now_ms
from notetree_bridge.errors import ApiError
from notetree_bridge.http.callers import Monitor
from notetree_bridge.hub import Hub
from notetree_bridge.store.records import ProposalStatus

router = APIRouter(tags=["health"])


@router.get("/ready")
def ready(request: Request) -> dict[str, bool]:
    """Answer 200 if the server can work, and 503 if not.

    It cannot if the database or a vault is missing, or if a git operation such as a merge is
    unfinished in a vault. Whether Muse answers makes no difference.
    """
    hub: Hub = request.app.state.hub
    if not hub.database.is_present():
        raise ApiError(503, "UNAVAILABLE", "the database cannot be used now")
    for vault_id, vault in hub.vaults.items():
        vault.require_present()
        if cause := hub.why_paused(vault_id):
            raise ApiError(503, "UNAVAILABLE", f"nothing can be approved: {cause}")
    return {"ok": True}


@router.get("/metrics", response_class=Response)
def metrics(visit: Monitor) -> Response:
    """Return counts of proposals, lookups and unindexed notes over all vaults, for Prometheus."""
    visit.caller.require_unbound(visit.hub.vaults)
    return Response(generate_latest(_Collector(visit.hub)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True, slots=True)
class _Collector:
    """The Prometheus collector of the server's counters and gauges."""

    hub: Hub

    def collect(self) -> Iterator[Metric]:
        """Yield the server's current metrics, such as open proposals and pending lookups."""
        store, backlog, now = self.hub.store, self.hub.outbox.backlog(), now_ms()
        yield CounterMetricFamily(
            "notetree_approvals", "Proposals approved.", store.count(ProposalStatus.APPROVED)
        )
        lookups = CounterMetricFamily(
            "notetree_lookups", "Lookups that this process made.", labels=["outcome"]
        )
        for outcome, count in self.hub.lookups.outcomes.items():
            lookups.add_metric([outcome], count)
        yield lookups
        for name, meaning, value in (
            (
                "open_proposals",
                "Proposals that wait for review.",
                store.count(ProposalStatus.PROPOSED),
            ),
            ("pending_lookups", "Approvals that wait for a ref.", backlog.pending),
            (
                "oldest_pending_lookup_age_seconds",
                "Time since the earliest of them was approved, or 0.",
                (now - (backlog.oldest_ms or now)) / 1000,
            ),
            ("unwritten_logs", "Approvals whose log is still owed.", backlog.unwritten_logs),
            (
                "unindexed_notes",
                "Notes that the index has yet to read.",
                sum(index.count("unread") for index in self.hub.indexes.values()),
            ),
        ):
            yield GaugeMetricFamily(f"notetree_{name}", meaning, value)
