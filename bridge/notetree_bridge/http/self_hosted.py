"""Assemble the app of the self-hosted server from its routes."""

from fastapi import FastAPI

from notetree_bridge.http import (
    attachments,
    finding,
    monitoring,
    notes,
    operator,
    proposals,
    review,
    review_batch,
    review_queue,
    review_site,
)
from notetree_bridge.http.base import finish_app, make_app
from notetree_bridge.http.limits import Limits
from notetree_bridge.hub import Hub


def self_hosted_app(hub: Hub) -> FastAPI:
    """Return the app of `notetree serve --vault`, with the HTTP API and the review pages."""
    app = make_app("notetree", hub.running)
    app.state.hub, app.state.limits = hub, Limits(hub.settings)
    # `/notes/facets` must come before the route of a note, and `review_site` takes what is left.
    api = (finding, notes, attachments, proposals, operator, monitoring)
    pages = (review, review_queue, review_batch, review_site)
    for routes in (*api, *pages):
        app.include_router(routes.router)
    return finish_app(app)
