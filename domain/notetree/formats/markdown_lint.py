"""Lint one Markdown note by itself: frontmatter, link labels, block ids and conflict markers."""

import re
from collections.abc import Iterator
from contextlib import suppress

from notetree.errors import InputError
from notetree.formats.format import Finding, Scan, Severity, conflict_finding, mixed_filter_finding
from notetree.markdown.dialects import Dialect
from notetree.markdown.links import PLACEHOLDER
from notetree.markdown.model import Block, BlockKind, Note, Section
from notetree.markdown.parse import parse_note
from notetree.markdown.scan import SCRIPT, NoteScan, label_key
from notetree.merge.fences import data_fences
from notetree.records.frontmatter import Frontmatter, split_frontmatter
from notetree.text.lines import split_lines, with_lf
from notetree.tree.node import HeadingPath

_LABEL = re.compile(r"[ \t>]*\[([^\]]+)\]:")
_MARKER = re.compile(r"(<{7,}|>{7,})(?: .*)?\s*")


def scan_note(text: str, dialect: Dialect) -> Scan:
    """Lint the Markdown `text`, and return its findings together with its links and anchors."""
    scan = NoteScan(text, dialect)
    findings = [*_frontmatter(scan.frontmatter), *_second_frontmatter(scan), *_ids_and_labels(scan)]
    if "filters" in text:
        findings += _mixed_filters(with_lf(text), scan)
    # These lints need a full parse, so it is skipped unless the note could have such a finding.
    if scan.definitions or _may_have_markers(text):
        note = parse_note(text)
        findings += [*_doubled_labels(note, scan), *_markers(note)]
    return Scan(
        findings,
        scan.links,
        scan.heading_paths,
        scan.anchors,
        has_all_anchors=not scan.has_other_anchors,
        titles=scan.titles,
        has_own_address=scan.has_own_address,
    )


def _frontmatter(frontmatter: Frontmatter) -> Iterator[Finding]:
    """Yield a finding if the frontmatter has a duplicate key or does not parse.

    Scripts and placeholders of templates, such as `<% … %>`, are tolerated. If a line starts with
    `<%*` or `{%`, nothing is checked at all.
    """
    # A template's script may choose between lines, so a duplicate key need not be a mistake.
    if re.search(r"(?m)^[ \t]*+(?:<%[-_]?\*|\{%)", frontmatter.source):
        return
    if "<%" in frontmatter.source:
        # Replace each script with a unique placeholder that spans the same number of lines.
        unscripted = re.sub(
            SCRIPT, lambda code: f"<%{code.start()}" + "\n" * code[0].count("\n"), frontmatter.text
        )
        frontmatter = split_frontmatter(unscripted, toml=True)[0]
    error = frontmatter.error or ""
    line = int(near[1]) if (near := re.search(r" near line (\d+)", error)) else 1
    keys = [field.key for field in frontmatter.fields]
    if "doubled key" in error:
        yield Finding("doubled-key", Severity.ERROR, error, line=line)
    elif len(set(keys)) < len(keys):
        yield Finding("doubled-key", Severity.ERROR, "the frontmatter has a doubled key", line=1)
    elif error and not PLACEHOLDER.search(frontmatter.source):
        yield Finding("invalid-frontmatter", Severity.ERROR, error, line=line)


def _second_frontmatter(scan: NoteScan) -> Iterator[Finding]:
    """Yield a finding if a second frontmatter block directly follows the first.

    That happens when a tool that adds fields puts a new block on top of the existing block.
    """
    body = scan.body.lstrip()
    is_fenced = scan.frontmatter.opening and body.startswith(("---", "+++"))
    second = split_frontmatter(body, toml=True)[0] if is_fenced else None
    # Text between two horizontal rules starts with a blank line, or does not parse as fields.
    if second and second.values and not second.source[0].isspace():
        line = 1 + len(split_lines(scan.frontmatter.text + scan.body.removesuffix(body)))
        message = "this is a second frontmatter block, and only the first one counts"
        yield Finding("invalid-frontmatter", Severity.ERROR, message, line=line)


def _ids_and_labels(scan: NoteScan) -> Iterator[Finding]:
    """Yield a finding for each duplicate `^block-id`, and each undefined footnote or link label."""

    def error(code: str, message: str, line: int, written: str) -> Finding:
        """Return an error finding at `line`, under the heading path of that line's section."""
        heading_path = scan.heading_paths[scan.section_at(line)]
        return Finding(code, Severity.ERROR, message, heading_path, line=line, written=written)

    seen = set()
    for line, level, name, _ in scan.anchors:
        if name.startswith("^") and not level:
            if name.lower() in seen:
                message = "this block id is given twice, and links reach only one of the blocks"
                yield error("doubled-label", message, line, name)
            seen.add(name.lower())
    for label, line in scan.undefined_labels():
        what = "footnote" if label.startswith("^") else "link label"
        yield error("broken-link", f"this {what} is not defined", line, f"[{label}]")


def _doubled_labels(note: Note, scan: NoteScan) -> Iterator[Finding]:
    """Yield a finding for each footnote or link label that the note defines a second time.

    Definitions in a template's script, and comments written as `[//]: # (text)`, are exempt.
    """
    labels: set[str] = set()
    for section, block, line in _blocks(note):
        is_definition = block.kind in (BlockKind.DEFINITION, BlockKind.FOOTNOTE)
        if (
            is_definition
            and not scan.starts_in_script(line)
            and (found := _LABEL.match(block.text))
        ):
            label = label_key(found[1])
            # `[//]: # (text)` is a way to write a comment.
            if label in labels and not re.match(r"\s*(?:#|<>)(?:\s|\Z)", block.text[found.end() :]):
                what = "footnote" if block.kind is BlockKind.FOOTNOTE else "link"
                message = f"this {what} label is defined twice, and only one definition counts"
                yield Finding(
                    "doubled-label", Severity.ERROR, message, section.heading_path, line=line
                )
            labels.add(label)


def conflict_findings_in(body: str, heading_path: HeadingPath) -> Iterator[Finding]:
    """Yield a finding for each merge conflict whose markers are in the Markdown text `body`.

    That is the text of one node in a JSON file, such as a canvas's card. So the findings are
    located at `heading_path`, with no line number.
    """
    if not _may_have_markers(body):
        return
    for finding in _markers(parse_note(body)):
        yield finding._replace(heading_path=heading_path, line=None)


def _may_have_markers(text: str) -> bool:
    """Return whether `text` contains `<<<<<<<` or `>>>>>>>` anywhere. This is a quick pre-check."""
    return "<<<<<<<" in text or ">>>>>>>" in text


def _blocks(note: Note) -> Iterator[tuple[Section, Block, int]]:
    """Yield (section, block, first line's number) for each block and heading of `note`."""
    line = 1 + len(split_lines(note.frontmatter.text))
    for section in note.walk():
        for block in (Block(BlockKind.HEADING, section.heading_source, 0), *section.blocks):
            yield section, block, line
            line += len(split_lines(block.text))


def _markers(note: Note) -> Iterator[Finding]:
    """Yield one finding for each merge conflict whose markers are in `note`.

    Inside a code block the markers may be an example, so there the finding is only a warning.
    """
    head = (note.root, Block(BlockKind.BLANK, note.frontmatter.text, 0), 1)
    is_open = False
    for section, block, start in (head, *_blocks(note)):
        for line, text in enumerate(split_lines(block.text), start):
            if found := _MARKER.fullmatch(text):
                closes_reported_conflict = is_open and found[1][0] == ">"
                is_open = found[1][0] == "<"
                if closes_reported_conflict:
                    continue
                finding = conflict_finding(section.heading_path, line)
                if block.kind is BlockKind.CODE:
                    finding = finding._replace(severity=Severity.WARNING)
                yield finding


def _mixed_filters(text: str, scan: NoteScan) -> Iterator[Finding]:
    """Yield an error for each filter group that mixes operators in an Obsidian `base` fence.

    Obsidian rejects a group that has, for example, both an `and` key and an `or` key.
    """
    for fence in data_fences(text):
        if fence.language != "base":
            continue
        with suppress(InputError):
            for fault in fence.faults():
                line = text.count("\n", 0, fence.span.start)
                yield mixed_filter_finding(fault, scan.heading_paths[scan.section_at(line)], line)
