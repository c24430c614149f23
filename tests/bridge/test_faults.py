"""Whatever Muse does, an approval answers 200 and the proxy stays inside its bounds."""

import gzip
import json
import socket
import struct
import threading
import tracemalloc
from functools import cache

import pytest
from structlog.testing import capture_logs

from servers import bearer, eventually

MIB = 1024 * 1024
PROXY = "/operator/muse/proxy"


def answer(status, body=b"", **headers):
    return lambda request: request.reply(status, body, **headers)


def ref(value):
    return answer(200, {"external_ref": value})


def reset(request):
    request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    request.connection.close()


def drip(start):
    def behave(request):
        request.wfile.write(start)
        while not request.server.closing.wait(0.1):
            request.wfile.write(b"x")

    return behave


def huge(request):
    request.reply(200, b'{"external_ref": "r", "pad": "', Content_Length=200 * MIB)
    for _ in range(200 * 16):
        request.wfile.write(b"x" * 65_536)


@cache
def bomb():
    return gzip.compress(b'{"external_ref": "r"}' + b" " * 200 * MIB, 6)


# What Muse does; then the record's lineage and ref; then the proxy's status.
FAULTS = {
    "refused": (None, "pending", None, 502),
    "reset": (reset, "pending", None, 502),
    "hang": (lambda request: request.server.hang(request), "pending", None, 502),
    "headers dripped": (drip(b"HTTP/1.1 200 OK\r\nX: "), "pending", None, 502),
    "body dripped": (drip(b"HTTP/1.1 200 OK\r\n\r\n"), "pending", None, 502),
    **{str(status): (answer(status, b"no"), "pending", None, status) for status in (500, 401, 404)},
    "invalid json": (answer(200, b"{"), "pending", None, 200),
    "empty body": (answer(200), "pending", None, 200),
    "204": (answer(204), "none", None, 200),
    "empty object": (answer(200, {}), "none", None, 200),
    "numeric ref": (ref(7), "none", None, 200),
    "control character": (ref("a\nb"), "none", None, 200),
    "513 characters": (ref("a" * 513), "none", None, 200),
    "256 astral": (ref("😀" * 256), "resolved", "😀" * 256, 200),
    "257 astral": (ref("😀" * 257), "none", None, 200),
    "next line": (ref("a\x85b"), "resolved", "a\x85b", 200),
    "bidi override": (ref("a\u202eb"), "resolved", "a\u202eb", 200),
    "lone surrogate": (ref("a\ud800"), "none", None, 200),
    "echoes the key": (
        lambda r: r.reply(200, {"external_ref": r.headers["authorization"]}),
        "none",
        None,
        200,
    ),
    "html": (
        answer(200, b"<script>x()</script>", Content_Type="text/html", Set_Cookie="a=b"),
        "pending",
        None,
        200,
    ),
    "gzip": (
        answer(200, gzip.compress(b'{"external_ref":"r"}'), Content_Encoding="gzip"),
        "resolved",
        "r",
        200,
    ),
    "200 MiB": (huge, "none", None, 502),
    "gzip bomb": (
        lambda request: request.reply(200, bomb(), Content_Encoding="gzip"),
        "none",
        None,
        502,
    ),
    "redirect": (answer(302, Location="/private"), "pending", None, 302),
    "redirect to another port": (
        lambda r: r.reply(302, Location=r.server.elsewhere),
        "pending",
        None,
        302,
    ),
    "redirect loop": (
        lambda request: request.reply(302, Location=request.path),
        "pending",
        None,
        302,
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_fault_matrix(muse, serve, here, fault):
    behave, lineage, stored, status = FAULTS[fault]
    muse.behave = behave
    if behave is None:
        muse.close()
    if fault == "gzip bomb":
        # Made now, so that making it counts against neither the deadline nor the peak.
        bomb()
    with socket.create_server(("127.0.0.1", 0)) as other, capture_logs() as logs:
        muse.elsewhere, api = f"http://127.0.0.1:{other.getsockname()[1]}/", serve()
        proposal = api.propose(path="a.md", body="Private words.")
        tracemalloc.start()
        assert api.approve(proposal).status_code == 200
        reply = api.get(PROXY, params={"path": "/knowtation/v1/x"}, headers={"Cookie": "mine=1"})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        eventually(lambda: api.record(proposal)["lineage"] == lineage)
        eventually(
            lambda: (
                stored or any("[knowtation:muse-bridge] the lookup" in log["event"] for log in logs)
            )
        )
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert peak < 30 * MIB
    assert api.record(proposal).get("external_ref") == stored
    assert "Private words." in (here / "a.md").read_text()
    assert reply.status_code == status
    assert "html" not in reply.headers["content-type"]
    assert "sandbox" in reply.headers["content-security-policy"]
    assert not {"location", "set-cookie"} & reply.headers.keys()
    assert not any(secret in str(logs) + reply.text for secret in ("the-muse-key", "Private"))
    for request in muse.requests:
        assert request.path.startswith("/knowtation/v1/")
        assert (request.headers["authorization"], request.headers["cookie"]) == (
            "Bearer the-muse-key",
            None,
        )


@pytest.mark.parametrize("sent_first", [b"", b"HTTP/1.1 200 OK\r\n", b"HTTP/1.1 200 OK\r\n\r\n{"])
def test_approve_is_answered_while_muse_still_hangs(muse, serve, monkeypatch, sent_first):
    monkeypatch.setenv("MUSE_LINEAGE_TIMEOUT_MS", "60000")
    answered, order = threading.Event(), []

    def hang_until_answered(request):
        request.wfile.write(sent_first)
        answered.wait(60)
        order.append("Muse let go")

    muse.behave, api = hang_until_answered, serve()
    record = api.approve(api.propose(body="x")).json()
    eventually(lambda: muse.requests)
    order.append("approve was answered")
    answered.set()
    eventually(lambda: len(order) > 1)
    assert order[:2] == ["approve was answered", "Muse let go"]
    # No lookup had ended by then, not even by its timeout.
    assert (record["status"], record["lineage_detail"]["attempts"]) == ("approved", 0)


@pytest.mark.parametrize(
    ("behave", "error"),
    [
        (answer(200, b"<html>Private</html>", Content_Type="text/html"), "NOT_JSON"),
        (answer(409, {"reason": "CHANGE_MISSING", "error": "Private"}), "CHANGE_MISSING"),
        (answer(409, {"reason": "Private", "code": "PRIVATE"}), "HTTP_409"),
        (answer(502, {"reason": ["Private"]}), "HTTP_502"),
        (reset, "UNREACHABLE"),
    ],
)
def test_a_record_says_why_its_ref_is_late_in_our_words(muse, serve, behave, error):
    muse.behave, api = behave, serve()
    api.approve(proposal := api.propose(body="x"))
    eventually(lambda: api.record(proposal)["lineage_detail"]["attempts"])
    record = api.record(proposal)
    assert (record["lineage"], record["lineage_detail"]["error"]) == ("pending", error)
    assert record["lineage_detail"]["next_at"] > record["updated_at"]
    muse.behave = ref("late")
    record = api.post(f"/proposals/{proposal}/lineage").json()
    assert (record["external_ref"], record["lineage_detail"]["error"]) == ("late", None)
    assert record["lineage_detail"]["next_at"] is None


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("/%6bnowtation/v1/./é x?a=%2F#f", "/base/knowtation/v1/%C3%A9%20x?a=%2F"),
        ("/knowtation/v1//a%2fb/.", "/base/knowtation/v1//a%2fb/"),
        ("/knowtation/v1/.\t./.\t./private", None),
        ("/knowtation/v1/%25252e%25252e/x", None),
        (["/knowtation/v1/a", "/knowtation/v1/b"], None),
        ([], None),
    ],
)
def test_what_is_checked_is_what_is_sent(muse, serve, monkeypatch, path, sent):
    monkeypatch.setenv("MUSE_URL", f"{muse.url}/base/")
    assert serve().get(PROXY, params={"path": path}).status_code == (200 if sent else 400)
    assert [request.path for request in muse.requests] == ([sent] if sent else [])


def test_exactly_the_cap_passes(muse, serve, monkeypatch):
    monkeypatch.setenv("MUSE_PROXY_MAX_BYTES", "1024")
    api, statuses = serve(), []
    for size in (1024, 1025):
        muse.behave = answer(200, b"x" * size)
        statuses.append(api.get(PROXY, params={"path": "/knowtation/v1/x"}).status_code)
    assert statuses == [200, 502]


def test_with_the_bridge_off_the_proxy_is_not_there(serve):
    api = serve()
    assert api.get(PROXY, headers=bearer("editor")).status_code == 403
    assert (
        api.get(PROXY).json()
        == api.get("/nothing").json()
        == {"error": "Not found", "code": "NOT_FOUND"}
    )
    assert api.post(PROXY).status_code == 405
    assert api.approve(api.propose(body="x")).json()["lineage"] == "off"


def test_only_the_approvers_ref_spares_the_lookup(muse, serve):
    api = serve()
    record = api.approve(api.propose(body="x", external_ref="made"), external_ref="given").json()
    assert (record["external_ref"], record["lineage"], muse.requests) == ("given", "client", [])
    for proposed, given in [("made", None), ("made", "a\0b"), ("a" * 513, 5)]:
        api.approve(proposal := api.propose(body="x", external_ref=proposed), external_ref=given)
        eventually(lambda proposal=proposal: api.record(proposal)["lineage"] == "resolved")
        assert api.record(proposal)["external_ref"] == "muse:abc"


@pytest.mark.parametrize(
    ("answer", "lineage"),
    [((204,), "none"), ((503,), "pending"), ((409, {"reason": "CHANGE_MISSING"}), "pending")],
)
def test_the_proposers_ref_stays_while_the_lookup_gives_none(muse, serve, answer, lineage):
    muse.behave, api = lambda request: request.reply(*answer), serve()
    api.approve(proposal := api.propose(body="x", external_ref="made"))
    eventually(lambda: api.record(proposal)["lineage_detail"]["error"])
    record = api.record(proposal)
    assert (record["external_ref"], record["lineage"]) == ("made", lineage)
    muse.behave = lambda request: request.reply(200, {"external_ref": "found"})
    assert api.post(f"/proposals/{proposal}/lineage").json()["external_ref"] == "found"
    told = [event["external_ref"] for event in api.get("/events").json()["events"]]
    assert told == [None, None, "found"]


def test_a_failed_lookup_is_retried_and_then_given_up(any_database, muse, serve, monkeypatch):
    muse.behave, api = answer(503), serve()
    proposal = api.propose(body="x")
    assert api.approve(proposal).json()["lineage"] == "pending"
    muse.behave = ref("late")
    eventually(lambda: api.record(proposal).get("external_ref") == "late")
    muse.behave = answer(503)
    monkeypatch.setattr("notetree_bridge.proposals.lookups._WEEK_MS", 500)
    api.approve(proposal := api.propose(body="y"))
    eventually(lambda: api.record(proposal)["lineage"] == "none")


def test_the_lineage_command_shows_settings_and_tries_a_lookup(muse, notetree):
    shown = notetree("lineage", "p1")
    assert (shown.code, "muse:abc" in shown.out, "the-muse-key" in shown.out) == (0, True, False)
    muse.behave = answer(500)
    failed = notetree("lineage", "p1", "--json")
    assert (failed.code, json.loads(failed.out)["reason"]) == (1, "status 500")
