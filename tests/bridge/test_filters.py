"""Filters on any frontmatter field, and the refusal of unknown ones."""

import json

import pytest

from support import write

ROOF = f"""---
Status: In Progress
owner: "[[People/Ann|Annie]]"
helpers: [[Bob]]
crew: ["[[Cy#Work]]", "[Di](People/Di%20Lee.md)"]
paid: True
price: 4.50
balance: -5
release: "1.10"
due: 2031-04-30T09:00
source: https://example.org/a?b=c
og:type: article
place: {{town: Ely}}
tags: home, "#x"
language: C++
grade: A-
title: Slates, and nails
blocked: []
network: ICP
summary: {"long " * 30}one
---
Mend the roof.
"""
WALL = "---\nstatus: accepted\npaid: false\nlanguage: C\nrelease: '1.1'\n---\nMend the wall.\n"


@pytest.fixture
def api(serve, here):
    write(here, {"Roof.md": ROOF, "Wall.md": WALL, "Bare.md": "Mend the status: accepted\n"})
    return serve()


def paths(api, **filters):
    """Return what fits, on which all three routes must agree."""
    replies = (
        api.get("/notes", params=filters).raise_for_status().json()["notes"],
        api.get("/context", params=filters).raise_for_status().json()["notes"],
        api.post("/search", json={"query": "mend", **filters}).raise_for_status().json()["results"],
    )
    listed, *others = (sorted(one["path"] for one in reply) for reply in replies)
    assert others == [listed, listed]
    return listed


def test_a_value_fits_as_people_spell_it(api):
    for field in (
        *("status:in-progress", "STATUS: In progress", 'status:"in progress"'),
        *("owner:ann", "owner:[[Ann]]", "owner:[[People/Ann]]", "owner:Annie"),
        *("helpers:bob", "helpers:[[People/Bob]]", "crew:[[Cy]]", "crew:Di Lee"),
        *("paid:true", "price:4.5", "price:4.50", "balance:-5", "release:1.10"),
        *("due:2031-04-30", "due:2031-04", "due:2031", "due:2031-04-30T09:00"),
        *("source:https://example.org/a?b=c", "og:type:article", "place.town:ely"),
        *("tags:#home", "language:c++", "grade:a-", "blocked:", f"summary:{'long ' * 30}one"),
    ):
        assert paths(api, field=field) == ["Roof.md"], field


def test_a_value_that_only_looks_alike_does_not_fit(api):
    for field in (
        *("status:progress", "status:", "owner:[[Pets/Ann]]", "balance:5", "price:45", "grade:A"),
        *("due:2031-04-03", "title:slates", "language:C#", f"summary:{'long ' * 30}two", "no:a"),
    ):
        assert paths(api, field=field) == [], field
    for field in ("status:accepted", "paid:FALSE", "language:C", "release:1.1"):
        assert paths(api, field=field) == ["Wall.md"], field


def test_all_fields_must_fit_and_an_edit_counts_at_once(api, here):
    assert paths(api, field=["paid:true", "owner:ann"], tag="home") == ["Roof.md"]
    assert paths(api, field=["paid:true", "status:accepted"]) == []
    write(here, {"Wall.md": WALL.replace("false", "true")})
    assert paths(api, field=["paid:true", "status:accepted"]) == ["Wall.md"]


def test_an_unknown_filter_is_refused_with_what_to_write(api):
    for reply in (
        api.get("/notes?status=accepted"),
        api.get("/context?status=accepted"),
        api.post("/search", json={"query": "mend", "status": "accepted"}),
        api.post("/search?status=accepted", json={"query": "mend"}),
        api.get("/notes?field=status"),
    ):
        assert (reply.status_code, "status:accepted" in reply.json()["error"]) == (400, True)
    assert "Did you mean tag?" in api.get("/notes?tags=home").json()["error"]
    assert "tag is given twice" in api.get("/notes?tag=home&tag=x").json()["error"]
    for body in (
        {"vault_id": "other"},
        {"field": {"a": "b"}},
        {"\ud800": 1},
        {"field": ["a:b"] * 33},
    ):
        assert api.post("/search", content=json.dumps({"query": "a", **body})).status_code == 400


def test_what_knowtations_clients_send_is_honoured(api):
    assert paths(api, network="icp", vault_id="default") == ["Roof.md"]
    assert paths(api, payment_status="settled") == []
    body = {"query": "wall", "mode": "semantic", "snippet_chars": 4}
    assert len(api.post("/search", json=body).json()["results"][0]["snippet"]) <= 6
