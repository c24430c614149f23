"""What the line about a merge quotes, and what it must keep to itself."""

import json

import pytest

from notetree.formats.registry import merge_bytes
from notetree.merge.answers import OwnText
from notetree.merge.note import answered
from notetree.merge.options import MergeOptions, Take
from notetree.render.merge_summary import merge_report, outcome_summary, summary
from notetree.threeway import Sides
from notetree.tree.node import OURS, THEIRS
from notetree.vault.files import FileOutcome
from support import node

WOODS = ("oak", "ash", "elm")
PLAN = "# Plan\n\nBuy WOOD today.\n"
APP, DATA = ".obsidian/daily-notes.json", ".obsidian/plugins/a/data.json"
CARD = {"id": "a", "type": "text", "text": "Buy WOOD.", "x": 0, "y": 0, "width": 9, "height": 9}


def merged(path, *texts, **options):
    """One text stands for three, with another wood in each."""
    texts = texts if texts[1:] else [texts[0].replace("WOOD", wood) for wood in WOODS]
    return merge_bytes(Sides(*(t.encode() for t in texts)), path, MergeOptions(**options))[1]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (PLAN, '1 conflict in Plan: "Buy ash today." against "Buy elm today."'),
        ("WOOD\n", '1 conflict: "ash" against "elm"'),
        ('---\nwood: "WOOD"\n---\n', '1 conflict in field wood: "ash" against "elm"'),
        (
            "We went to town early and bought some WOOD for the new fence by the pond.\n",
            '1 conflict: "…and bought some ash for the new…" against '
            '"…and bought some elm for the new…"',
        ),
        ("a\x1b WOOD\n", '1 conflict: "a\\x1b ash" against "a\\x1b elm"'),
    ],
)
def test_a_conflict_is_quoted(text, line):
    assert summary(merged("a.md", text)) == line


@pytest.mark.parametrize("device", [OURS, THEIRS])
@pytest.mark.parametrize("take", [Take.OURS, Take.THEIRS])
@pytest.mark.parametrize(
    ("path", "text", "said"),
    [
        ("a.md", PLAN, '"Buy {} today." over "Buy {} today." in Plan'),
        ("a.md", "---\nwood: WOOD\n---\n", 'wood "{}" over "{}"'),
        ("a.base", "views: []\nfilters: WOOD\n", 'filters "{}" over "{}"'),
        (APP, '{"folder": "WOOD"}', 'folder "{}" over "{}"'),
        (APP, '{"template": "a\\nWOOD"}', 'template "{}" over "{}"'),
        ("a.canvas", json.dumps({"nodes": [CARD]}), 'text "Buy {}." over "Buy {}." in a'),
        ("a.smm", json.dumps(node("R", note="WOOD")), 'note "{}" over "{}" in R'),
    ],
)
def test_a_choice_quotes_what_was_kept_first(path, text, said, take, device):
    own, other = WOODS[device], WOODS[OURS + THEIRS - device]
    result = merged(path, text, take=take, device=device)
    assert summary(result).endswith(
        "kept this device's " + said.format(own, other)
        if take is Take.OURS
        else "kept the other side's " + said.format(other, own)
    )
    outcome = FileOutcome(b"", result)
    assert not any(wood in outcome_summary(outcome, quotes=False) for wood in WOODS)


def test_a_setting_that_was_decided_for_the_user_is_named():
    result = merged(APP, "{}", '{"folder": "Daily"}', '{"folder": "Journal"}')
    assert summary(result) == 'merged; kept this device\'s folder "Daily" over "Journal"'
    assert summary(result, quotes=False) == "merged; kept this device's field folder"


@pytest.mark.parametrize(
    ("take", "line"),
    [
        (None, '1 conflict in A: a deletion against "Buy elm today."'),
        (Take.OURS, 'kept this device\'s deletion of "Buy elm today." in A'),
        (Take.THEIRS, 'kept the other side\'s "Buy elm today." over a deletion in A'),
        (Take.BOTH, 'kept both sides\' text "Buy elm today." in A, which one had deleted'),
    ],
)
def test_a_deletion_reads_as_one(take, line):
    texts = ("# A\n\nStay.\n" + end for end in ("\nBuy oak today.\n", "", "\nBuy elm today.\n"))
    assert summary(merged("a.md", *texts, take=take)).endswith(line)


def test_a_deleted_card_is_quoted():
    texts = (json.dumps({"nodes": cards}) for cards in ([CARD], [], [CARD | {"text": "Elm."}]))
    assert 'deletion of "Elm."' in summary(merged("a.canvas", *texts, take=Take.OURS))


def test_a_reworded_conflict_is_quoted():
    result = answered(merged("a.md", "WOOD\n"), Sides("", "", ""), [OwnText("Fir")], MergeOptions())
    assert summary(result) == 'merged; reworded "ash" and "elm"'
    assert summary(result, quotes=False) == "merged (reworded)"


def test_three_places_are_quoted_and_the_json_names_their_section_once():
    text = "# A\n" + "".join(f"\nBuy {k} WOOD.\n\nStay {k}.\n" for k in range(5))
    result = merged("a.md", text, take=Take.OURS)
    for line in (summary(result), summary(merged("a.md", text))):
        assert (line.count("ash"), line.endswith("; and more")) == (3, True)
    assert merge_report(result)["resolutions"] == [
        {"rule": "kept-ours", "heading_path": ["A"], "field": None}
    ]


def test_encoded_data_is_described():
    line = summary(merged("a.md", f"![](data:image/png;base64,{'WOOD9Z' * 40})\n"))
    assert "encoded data" in line
    assert "9Z" not in line


@pytest.mark.parametrize("take", [None, Take.THEIRS])
@pytest.mark.parametrize(
    ("path", "text"),
    [
        (DATA, '{"login": "WOOD"}'),
        (DATA, '{"login": "a\\nWOOD"}'),
        (APP, '{"login": {"apiKey": "WOOD"}}'),
        ("a.md", "---\nlogin_token: WOOD\n---\n"),
        ("a.md", "---\nlogin:\n  password: WOOD\n---\n"),
    ],
)
def test_of_a_secret_only_the_key_is_named(path, text, take):
    line = summary(merged(path, text, take=take))
    assert "field login" in line
    assert not any(wood in line for wood in WOODS)
