import copy
import json

import pytest
from hypothesis import given
from pydantic import ValidationError

from notetree import NotetreeError, contracts
from support import DATA, markup, outside_rows, read_rows

BUILDERS = {
    "outline": contracts.note_outline,
    "tree": contracts.document_tree,
    "sections": contracts.section_source,
    "facets": contracts.metadata_facets,
}


def check_vector(case):
    for name, build in BUILDERS.items():
        if case.get("error"):
            with pytest.raises(NotetreeError, match="Invalid path"):
                build(case["path"], case["markdown"])
        else:
            wire = build(case["path"], case["markdown"]).model_dump(mode="json", by_alias=True)
            # Compared as text, since the order of keys is part of the contract.
            assert json.dumps(wire) == json.dumps(case.get("want", case)[name]), case["name"]


@pytest.mark.parametrize("case", read_rows(DATA / "edge-cases.jsonl.xz"), ids=lambda c: c["name"])
def test_edge_vectors(case):
    check_vector(case)


def test_commonmark_vectors():
    cases = outside_rows("contracts/commonmark.jsonl.xz")
    assert len(cases) == 655
    for case in cases:
        check_vector(case)


def test_the_cap_counts_the_body_in_utf16_units():
    at_cap = "# A\n" + "😀" * 4 + "x" * 999_988
    assert contracts.note_outline("a.md", f"---\ntitle: T\n---\n{at_cap}\n\n").title == "T"
    for name in ("outline", "tree", "sections"):
        with pytest.raises(NotetreeError, match="1,000,000"):
            BUILDERS[name]("a.md", at_cap + "x")
    assert contracts.metadata_facets("a.md", at_cap + "x").path == "a.md"


@pytest.mark.parametrize("path", [" /a.md", "\ufeff\\a.md", "./C:/a.md", "a\\..\\..\\b.md", ".. "])
@pytest.mark.parametrize("build", BUILDERS.values())
def test_one_path_rule_for_all(build, path):
    with pytest.raises(NotetreeError, match="Invalid path"):
        build(path, "# A")


@pytest.mark.parametrize("build", BUILDERS.values())
def test_models_reject_unknown_fields(build):
    model = build("a.md", "# A")
    assert type(model).model_validate(model.model_dump()) == model
    with pytest.raises(ValidationError):
        type(model).model_validate({**model.model_dump(), "body": "text"})


def test_a_tree_from_an_outline_is_bounded_and_leaves_its_input_alone():
    markdown = "# A\n### B\n## C\n"
    outline = contracts.note_outline("a.md", markdown).model_dump()
    assert contracts.document_tree_from_outline(outline) == contracts.document_tree(
        "a.md", markdown
    )
    outline["headings"] *= 200
    given_as = copy.deepcopy(outline)
    tree = contracts.document_tree_from_outline(outline)
    assert (tree.truncated, len(tree.root.children), outline) == (True, 167, given_as)


@pytest.mark.parametrize(
    "outline",
    [
        [],
        {"path": "../a.md", "headings": []},
        {"path": "a.md", "headings": [], "body": "text"},
        {"path": "a.md", "headings": [{"level": 7, "text": "A", "id": "x"}]},
        {"path": "a.md", "headings": [{"level": 1, "text": "A" * 1_000_001, "id": "x"}]},
    ],
)
def test_a_bad_outline_is_refused(outline):
    with pytest.raises(NotetreeError):
        contracts.document_tree_from_outline(outline)


@given(markup, markup)
def test_any_text_gives_every_contract(yaml, body):
    for build in BUILDERS.values():
        assert build("a.md", f"---\n{yaml}\n---\n{body}").model_dump()["path"] == "a.md"
