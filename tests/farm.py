"""A small vault, a proposal for it, and the ways in which a person moves its text."""

from servers import session
from support import files_in, unstamped

HENS = "## Hens\n\nThe brown hens lay four eggs on most days.\n\nA fox was seen near the coop.\n"
BEES = "## Bees\n\nTwo hives stand by the old hedge.\n\nHoney is taken in late August.\n"
FARM = f"# Farm\n\n{HENS}\n{BEES}"
HOME = "# Home\n\nThe kitchen needs a new coat of paint.\n"
VAULT = {"Farm.md": FARM, "Home.md": HOME, "old/Shed.md": "# Shed\n\nThe roof leaks.\n"}
MINE = "\n## Goats\n\nThey ate the washing.\n"
HEDGE = "Two hives stand by the old hedge.\n"
MOVES = {
    "to a new note": {"Farm.md": f"# Farm\n\n{HENS}", "Bees.md": BEES},
    "as a new note": {"Farm.md": f"# Farm\n\n{HENS}\n[[Bees]]\n", "Bees.md": BEES[9:]},
    "to another note": {"Farm.md": f"# Farm\n\n{HENS}", "Home.md": f"{HOME}\n{BEES}"},
    "a block": {"Farm.md": FARM.replace(f"{HEDGE}\n", ""), "Home.md": f"{HOME}\n{HEDGE}"},
    "a split": {"Farm.md": None, "Hens.md": HENS, "Bees.md": BEES},
    "a join": {"Farm.md": None, "Home.md": f"{HOME}\n{HENS}\n{BEES}"},
}


def notes_in(root):
    """Return the text of each note below `root`, without provenance keys, approval logs or
    settings.
    """
    paths = (path for path in files_in(root) if not path.startswith(("approvals/", "config/")))
    return {path: unstamped(root / path) for path in paths}


def move(source, to):
    return {"op": "move", "from": source, "to": to}


def replace(old, new, path="Farm.md"):
    return {"op": "replace", "path": path, "old": old, "new": new}


def propose(api, old="Two", new="Three", *, is_set=False):
    """Propose to replace `old` with `new` in Farm.md, as a change set if `is_set`. Return the
    proposal's id.
    """
    if is_set:
        return api.propose(operations=[replace(old, new)])
    return api.propose(path="Farm.md", body=FARM.replace(old, new))


def diff_of(api, proposal):
    return api.get(f"/proposals/{proposal}/diff").raise_for_status().json()


def settled(api, proposal, **way):
    """Approve `proposal` with each conflict resolved as `way` says, and return the reply."""
    conflicts = diff_of(api, proposal)["conflicts"]
    assert conflicts
    return api.approve(proposal, resolutions={one["id"]: way for one in conflicts})


def is_marked(api):
    """Return whether the review queue marks any proposal as conflicting."""
    return ">conflict<" in api.get(f"{api.origin}/review", headers=session(api)).text


def by_hand(root, old, new):
    """Rename the file `old` to `new`, as a person would without notetree."""
    (root / new).parent.mkdir(parents=True, exist_ok=True)
    (root / old).rename(root / new)
