"""What the queue's search finds a proposal by."""

from notetree_bridge.store.proposals import Filter
from support import write

FIELDS = {"größe": "Zoë", "place": {"disk": "C:\\bees"}, "said": 'a "hive"', "rate": 97.5}


def found(api, words):
    wanted = Filter(vault_id="default", words=tuple(words.split()))
    return [one.id for one in api.hub.store.page(wanted, 0, 0, 50).proposals]


def test_the_keys_and_values_of_fields_are_found(any_database, serve, here):
    write(here, {"a.md": "---\ntags: [wasps]\n---\nText.\n"})
    api, write_a = serve(), {"op": "write", "path": "a.md"}
    both = [
        api.propose(path="a.md", frontmatter=FIELDS),
        api.propose(operations=[write_a | {"frontmatter": FIELDS}]),
    ]
    lists = api.propose(
        operations=[write_a | {"add": {"aliases": ["crème"]}, "remove": {"tags": ["wasps"]}}]
    )
    for words in ("größe", "ZOë", "größe: Zoë", "größe:Zoë", "disk", "c:\\bees", '"hive"', "97.5"):
        assert found(api, words) == both, words
    for words in ("aliases", "crème", "tags wasps"):
        assert found(api, words) == [lists], words
    for words in ("u00eb", "z_ë", "z%ë"):
        assert found(api, words) == [], words


def test_an_id_is_found_whole_or_by_its_start_and_also_once_purged(any_database, serve, notetree):
    api = serve()
    proposal, _ = (api.propose(path="a.md", body="New.") for _ in range(2))
    api.approve(proposal)
    notetree("purge", "--all")
    log, address = api.record(proposal)["approval_log_path"], f"/review/proposals/{proposal}?q=a"
    for word in (proposal, proposal.upper(), proposal[:8], f"proposal:{proposal}", log, address):
        assert found(api, word) == [proposal], word
    assert found(api, proposal[:7]) == found(api, proposal[-12:]) == []
