"""Obsidian's bases: `.base` files of YAML that define views of notes.

They merge like frontmatter.
"""

import re
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from notetree.errors import InputError
from notetree.formats.format import File, Finding, LintContext, Scan, mixed_filter_finding
from notetree.formats.markdown import whole_file_conflict
from notetree.markdown.events import to_bytes
from notetree.markdown.model import LinkKind, Note
from notetree.markdown.parse import parse_note
from notetree.merge.envelope import with_envelope, without_envelope
from notetree.merge.markers import without_markers
from notetree.merge.note import merge_markdown
from notetree.merge.options import MergeOptions, Take
from notetree.records.filters import mixed_groups
from notetree.records.frontmatter import Frontmatter, comments_of, split_frontmatter
from notetree.records.yaml_reader import InvalidYamlError, read_mapping
from notetree.threeway import MergeResult, Reason, Sides, changed, is_trivial_merge

if TYPE_CHECKING:
    from notetree.markdown.dialects import Dialect
    from notetree.markdown.links import WrittenLink
    from notetree.markdown.queries import Span
    from notetree.markdown.retargeting import Retarget

_FENCE = "---\n"
_TOP_KEY = r"(?m)^\ufeff?[\"']?(?:views|filters|formulas|properties|summaries|display)[\"']? *:"


class BasesFormat:
    """The `Format` for Obsidian's `.base` files, which define table views of notes in YAML."""

    noun = "a base"
    codes = ("mixed-filter",)

    def recognizes(self, file: File) -> bool:
        """Return whether `file` ends in `.base`, and is blank or has a key such as `views`.

        The content matters because other programs use the suffix too, as in `Dockerfile.base`.
        """
        is_named = file.path.lower().endswith(".base")
        return is_named and (not file.text.strip() or re.search(_TOP_KEY, file.text) is not None)

    def read(self, file: File) -> Note:
        """Parse an Obsidian `.base` file as a note: YAML keys are fields, and comments the body."""
        yaml, note = _parsed(file.text), parse_note("", file.path)
        comments = "".join(f"{comment}\n" for comment in comments_of(yaml))
        root = replace(note.root, fields=yaml.fields, body=comments)
        return replace(note, root=root, source=file.text)

    def read_at(self, file: File, moment: datetime) -> None:
        """Return None, as an Obsidian `.base` file does not record its own history."""
        return

    def merge(self, files: Sides[File], options: MergeOptions) -> MergeResult:
        """Merge three versions of an Obsidian `.base` file (YAML), in the same way as frontmatter.

        The text has no conflict markers, so Obsidian can open it. Unresolved conflicts are still
        reported, and the text has this device's side of each.
        """
        texts = Sides(*(file.text for file in files))
        if is_trivial_merge(*texts):
            return MergeResult(changed(*texts))
        notes = Sides(_fenced(texts.base), *(_parsed(text).text for text in texts[1:]))
        result = _merge_fenced(notes, options)
        text = result.text
        if not result.clean:
            text = _merge_fenced(notes, options._replace(take=Take.OURS)).text
        yaml = _parsed(text.removesuffix(_FENCE)).source
        start = _FENCE if without_envelope(texts[options.preferred]).startswith(_FENCE) else ""
        return replace(result, text=with_envelope(start + yaml, texts, ends_in_marker=False))

    def scan(self, file: File, context: LintContext) -> Scan:
        """Lint an Obsidian `.base` file, and return the findings together with its links.

        The only findings are filter groups that mix `and`, `or` and `not` keys, which Obsidian
        rejects. Raise `InputError` if the YAML is invalid.
        """
        findings = [*map(mixed_filter_finding, mixed_groups(_parsed(file.text).values))]
        return Scan(findings, [*_links(to_bytes(file.text)).values()], heading_paths=[()])

    def scan_change(self, old: File, new: File) -> list[Finding]:
        """Return no findings, as a diff has no special warnings for Obsidian `.base` files."""
        return []

    def retargeted(self, file: File, dialect: "Dialect", retarget: "Retarget") -> str:
        """Return an Obsidian `.base` file's text, with new targets in its `link("…")` calls.

        `retarget` is given each link, and returns the new link or None to keep it. If the new names
        would break the YAML or a call, return the text unchanged.
        """
        # Imported only now, as the merge driver has no use for links.
        from notetree.markdown.queries import count_base_links
        from notetree.markdown.retargeting import as_written, spliced

        links = _links(source := to_bytes(file.text))
        edits = {
            span: as_written(new, source, span)
            for span, link in links.items()
            if (new := retarget(link)) and new != link
        }
        text = spliced(source, edits)
        before, after = (
            count_base_links(without_envelope(version)) for version in (file.text, text)
        )
        return text if before == after else file.text


FORMAT = BasesFormat()


def _links(source: bytes) -> dict["Span", "WrittenLink"]:
    """Return the links of the `link("…")` calls in `source`, the text of an Obsidian `.base` file.

    Each is keyed by the byte span of its name. External URLs and template placeholders are skipped.
    """
    # Imported only now, as the merge driver has no use for links.
    from notetree.markdown.links import PLACEHOLDER, LinkRole, WrittenLink, is_outside
    from notetree.markdown.queries import link_calls

    links, line, counted = {}, 1, 0
    for span, name in link_calls(source, 0, len(source)):
        line, counted = line + source.count(b"\n", counted, span[0]), span[0]
        if not (is_outside(name, LinkKind.WIKI) or PLACEHOLDER.search(name)):
            target, _, anchor = name.partition("#")
            links[span] = WrittenLink(LinkKind.WIKI, target, anchor, line, role=LinkRole.QUERY)
    return links


def _merge_fenced(notes: Sides[str], options: MergeOptions) -> MergeResult:
    """Merge three versions of an Obsidian `.base` file, each wrapped in `---` like frontmatter.

    Obsidian rejects a filter group that mixes `and`, `or` and `not` keys. If the merge would create
    such a group, as its fallback of merging by lines can, return one conflict over the whole file.
    """

    def faults(text: str) -> int:
        """Count the filter groups in an Obsidian Bases `text` that mix `and`, `or` and `not` keys.

        Obsidian rejects such a group.
        """
        return len(list(mixed_groups(split_frontmatter(text)[0].values)))

    marked = merge_markdown(*notes, options._replace(take=None))
    worst = max(map(faults, without_markers(marked.text)[1:]))
    base, ours, theirs = map(faults, notes)
    if worst > max(ours, theirs, ours + theirs - base):
        return whole_file_conflict(notes, options, Reason.BROKEN_RULE)
    return merge_markdown(*notes, options) if options.take else marked


def _fenced(text: str) -> str:
    """Wrap `text`, the YAML of an Obsidian `.base` file, in `---` lines to make it frontmatter.

    An opening `---` is not doubled. A BOM is removed, and CRLF becomes LF.
    """
    return _FENCE + without_envelope(text).removeprefix(_FENCE) + _FENCE


def _parsed(text: str) -> Frontmatter:
    """Parse `text`, the YAML of an Obsidian `.base` file, as if it were a note's frontmatter.

    Raise `InputError` unless it is one valid YAML mapping.
    """
    try:
        read_mapping(without_envelope(text))
    except InvalidYamlError as error:
        raise InputError(f"it has {error} near line {error.line + 1}") from None
    yaml, rest = split_frontmatter(_fenced(text))
    if rest:
        raise InputError("it holds more than one YAML document")
    return yaml
