"""The server's latency and memory with 50,000 notes beside 1,000, and its start on a real vault."""

import argparse
import random
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.link_speed import run_check
from benchmarks.reporting import report_figure, report_ratio
from benchmarks.server_speed import one_round, server, timed
from benchmarks.timing import commit_all

_SIZES, _CALLS, _SET, _ROUNDS = (50_000, 1000), 40, 1000, 5
_VOCABULARY, _SECTIONS, _WORDS = 30_000, 5, 50
# Each is in so many sections, whatever the vault's size.
_PLANTED = 40


def _path(number: int) -> str:
    return f"folder {number % 50}/note {number}.md"


def _make_vault(root: Path, size: int) -> None:
    """Words follow Zipf's law. Each section links to a heading of another note."""
    chance = random.Random(1)
    words = [
        "".join(chance.choices("abcdefghilmnoprstu", k=chance.randint(3, 9)))
        for _ in range(_VOCABULARY)
    ]
    words[0], words[300] = "commonest", "middling"
    weights = [*accumulate(1 / rank for rank in range(1, _VOCABULARY + 1))]
    (root / ".obsidian").mkdir(parents=True)
    for number in range(size):
        text = f"---\ntags: [tag{number % 20}]\nproject: p{number % 100}\n---\n# Note {number}\n"
        for part in range(_SECTIONS):
            text += f"\n## Part {part}\n\n"
            text += " ".join(chance.choices(words, cum_weights=weights, k=_WORDS))
            text += f" [[note {(number + 1 + part * 37) % size}#Part {part}]]\n"
        text += "\nA walnut.\n" * (number % (size // _PLANTED) == 0)
        (file := root / _path(number)).parent.mkdir(exist_ok=True)
        file.write_text(text)
    commit_all(root)


def _search(client: httpx.Client, query: str, **facets: str) -> httpx.Response:
    return client.post("/search", json={"query": query, "match": "all_terms", **facets})


def _requests(client: httpx.Client) -> dict[str, Callable[[], httpx.Response]]:
    rename = {"op": "move", "from": f"{_path(7)}#Part 1", "to": "#Renamed"}
    made = client.post("/proposals", json={"operations": [rename]}).raise_for_status().json()
    route = f"proposals/{made['proposal_id']}"
    token = client.headers["Authorization"].split()[1]
    client.post(client.base_url.join("/review/sign-in"), data={"token": token})
    page = client.base_url.join(f"/review/{route}")
    return {
        "diff of a renamed heading": partial(client.get, f"/{route}/diff"),
        "its review page": partial(client.get, page),
        "search, a rare word": partial(_search, client, "walnut"),
        "search, a middling word": partial(_search, client, "middling"),
        "search, the commonest word": partial(_search, client, "commonest"),
        "search, two words": partial(_search, client, "commonest middling"),
        "search, a word and a tag": partial(_search, client, "commonest", tag="tag3"),
        "search, two words and a tag": partial(_search, client, "commonest middling", tag="tag3"),
    }


def _approval(client: httpx.Client) -> float:
    return one_round(client)[1]


def _large_set(client: httpx.Client, size: int) -> float:
    tagging = [
        {"op": "write", "path": _path(n), "add": {"tags": [f"t{size}"]}} for n in range(size)
    ]
    create, reply = timed(partial(client.post, "/proposals", json={"operations": tagging}))
    route = f"/proposals/{reply.json()['proposal_id']}/approve"
    return create + timed(partial(client.post, route))[0]


def _await_index(ask: Callable[[], httpx.Response]) -> httpx.Response:
    while (reply := ask()).status_code == httpx.codes.SERVICE_UNAVAILABLE:
        time.sleep(0.2)
    return reply.raise_for_status()


@contextmanager
def _peak() -> Iterator[Callable[[], int]]:
    """Give the most memory that one server and its child processes have held at a time."""
    sizes, ended = [0], threading.Event()

    def sample() -> None:
        while not ended.wait(0.5):
            for child in psutil.Process().children():
                with suppress(psutil.Error):
                    # The libraries that they share are counted once.
                    own = (one.memory_full_info().uss for one in child.children(recursive=True))
                    sizes.append(child.memory_info().rss + sum(own))

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield lambda: max(sizes)
    finally:
        ended.set()
        sampler.join()


def after_a_start(vault: Path) -> None:
    """Time a server from its launch to its first hit, on a copy of a vault with its history."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(shutil.copytree(vault, f"{scratch}/vault", symlinks=True))
        if not (root / ".git").is_dir():
            commit_all(root)
        checks, searches = [], []
        for _ in range(_ROUNDS):
            shutil.rmtree(root / ".git" / "notetree", ignore_errors=True)
            started = time.perf_counter()
            with server(Path(scratch), 0) as client:
                _await_index(partial(_search, client, "note"))
                searches.append(time.perf_counter() - started)
            started = time.perf_counter()
            run_check(root)
            checks.append(time.perf_counter() - started)
    report_ratio(
        "from a start to the first search / the first check",
        min(searches),
        min(checks),
        at_most=2,
    )


def large_beside_small() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(size)) for size in _SIZES]
        for folder, size in zip(folders, _SIZES, strict=True):
            _make_vault(folder / "vault", size)
        with server(folders[1], 2) as small, server(folders[0], 2) as large, _peak() as held:
            started = time.perf_counter()
            for name, ask in (("search", partial(_search, query="walnut")), ("backlinks", _links)):
                for client in (small, large):
                    _await_index(partial(ask, client))
                print(f"The larger server had {name} after {time.perf_counter() - started:.0f} s.")
            requests = _requests(large), _requests(small)
            for name in requests[0]:
                _compare(name, [[timed(s[name])[0] for s in requests] for _ in range(_CALLS)])
            _compare("approve", [[_approval(large), _approval(small)] for _ in range(_CALLS)])
            report_figure("peak memory of the larger server", held() // 10**6, "MB", at_most=500)
            fast, slow = (_large_set(large, size) for size in (_SET // 10, _SET))
            report_ratio("create and approve a set of 1,000 / 100 files", slow, fast, at_most=15)
            waiting = [(_proposed(large), _proposed(small)) for _ in range(_CALLS)]
        with server(folders[1], 0) as small, server(folders[0], 0) as large:
            _await_index(partial(_links, small))
            times = [
                [timed(partial(large.post, one))[0], timed(partial(small.post, other))[0]]
                for one, other in waiting
            ]
            _compare("approve, while it is indexed", times)


def _links(client: httpx.Client) -> httpx.Response:
    return client.get("/backlinks", params={"path": _path(0)})


def _proposed(client: httpx.Client) -> str:
    """Propose a new note, and return the route that approves it."""
    made = client.post("/proposals", json={"body": "# A new note\n"}).raise_for_status().json()
    return f"/proposals/{made['proposal_id']}/approve"


def _compare(name: str, times: list[list[float]]) -> None:
    slow, fast = map(median, zip(*times, strict=True))
    report_ratio(f"{name}: 50,000 / 1,000 notes", slow, fast, at_most=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vault", type=Path, nargs="?", help="to time only a start, on these notes")
    if vault := parser.parse_args().vault:
        after_a_start(vault)
    else:
        large_beside_small()


if __name__ == "__main__":
    main()
