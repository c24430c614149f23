"""Write a note with only some parts of its change applied, optionally in a person's own wording."""

from collections.abc import Container, Mapping

from notetree.diff.model import ChangeKind
from notetree.editing.arrangement import Arrangement
from notetree.editing.partial import (
    PartialBody,
    SectionText,
    with_fields_of,
    with_final_newline,
    with_newlines,
)
from notetree.editing.partial_blocks import PartialBlocks
from notetree.errors import InputError
from notetree.markdown.code_flaws import require_working_code
from notetree.markdown.enclosures import Sign, unmatched_signs
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import parse_note
from notetree.merge.envelope import with_endings
from notetree.records.frontmatter import Frontmatter, own_lines, split_frontmatter
from notetree.text.lines import line_endings, usual_ending, with_lf
from notetree.threeway import Sides
from notetree.vault.note_parts import NEW, OLD, NoteParts, Part


class PartialNote:
    """Builds the text of a note with only some of the changes between two versions applied.

    `made` has the changes to apply, each to one heading, block or field. `wording` has a reviewer's
    own text for some of them. Text outside all such changes, such as the blank lines between
    sections, is as in the version `side` (old or new).
    """

    def __init__(
        self,
        note: NoteParts,
        made: Container[Part],
        blocks: PartialBlocks,
        side: int,
        wording: Mapping[Part, str],
    ) -> None:
        self._note, self._made, self._blocks, self._side = note, made, blocks, side
        self._wording = wording
        # The version whose line endings and BOM the result gets.
        self._model: Note = (
            note.versions[side] if note.versions[side].text else note.versions[1 - side]
        )
        self._newline = usual_ending(self._model.text)

    def text(self) -> str:
        """Return the note's text with only the selected changes applied, as a reviewer worded them.

        Raise `InputError` if its headings or fields would not parse as intended, a rewording
        unbalances a comment or tag, or embedded code such as JSX would break.
        """
        for part, text in self._wording.items():
            if not part.section:
                continue
            proposed = self._note.proposed_text(part) or ""
            if self._unmatched_delimiters(text) != self._unmatched_delimiters(proposed):
                raise InputError(
                    f"your wording of {self._note.name_of(part)} opens or closes a comment or "
                    "a box that the proposed text does not, which would change the text around it"
                )
        head, body, newline = self._frontmatter(), self._body(), self._newline
        if not head and split_frontmatter(body)[0].opening:
            # The top of the body must not turn into fields.
            head = f"---{newline}" * 2
        if body:
            head = with_final_newline(head, newline)
        text, model = head + body, self._model.text
        if len(line_endings(model)) > 1:
            # In a note with mixed line ends, each line keeps its own.
            ended = with_endings(
                with_final_newline(with_lf(text), "\n"), Sides(model, model, model)
            )
            text = ended if text[-1:] in "\r\n" else ended.rstrip("\r\n")
        require_working_code(
            self._note.path, text, *(version.text for version in self._note.versions)
        )
        return self._model.bom + text

    def _unmatched_delimiters(self, text: str) -> dict[Sign, int]:
        """Count the delimiters in `text`, such as `%%` or `<div>`, that lack their other half.

        A closing delimiter such as `-->` counts only if its opener, `<!--`, is somewhere in the
        note as it would be with all proposed changes applied.
        """
        whole = self._note.versions[NEW].text.lower()
        found = unmatched_signs(text).items()
        return {sign: n for sign, n in found if sign.opens or f"<{sign.name.lstrip('<')}" in whole}

    def _side_of(self, parts: list[Part]) -> int:
        """Return which version of a note to take text from, given which of `parts` are applied.

        `parts` are changes between the two versions. Return NEW if all are applied and OLD if none
        is. For a mix or an empty list, return `self._side`, the version that supplies the unchanged
        text.
        """
        made = {part in self._made for part in parts}
        if len(made) != 1:
            return self._side
        return NEW if True in made else OLD

    def _converted(self, text: str, side: int) -> str:
        """Return `text` with the line endings of the note that is being built from two versions.

        `side` says which version, old or new, the text comes from. Text from the version that sets
        those line endings is returned unchanged.
        """
        return (
            text if self._note.versions[side] is self._model else with_newlines(text, self._newline)
        )

    def _frontmatter(self) -> str:
        """Return a note's frontmatter text with only the selected field changes applied.

        Where a reviewer typed their own text for a field, that text is used.
        """
        header, side = self._note.header, self._side_of(self._note.header)
        kept, other = (self._note.versions[version].frontmatter for version in (side, 1 - side))
        keys = [str(p.key) for p in header if p.key and (p in self._made) != (side == NEW)]
        text = self._converted(with_fields_of(kept, other, keys, self._newline), side)
        for part in (part for part in header if part in self._wording):
            current = split_frontmatter(text, toml=True)[0]
            own = self._own_field(part, current)
            text = with_fields_of(current, own, [str(part.key)], self._newline)
        return text

    def _own_field(self, part: Part, current: Frontmatter) -> Frontmatter:
        """Parse the text that a reviewer typed to replace `part`, a change to a frontmatter field.

        It is read as YAML or TOML, like the frontmatter `current`. Blank text gives no fields.
        Raise `InputError` if it holds anything but that one field.
        """
        source = with_final_newline(self._wording[part].strip("\r\n"), "\n")
        own, rest = split_frontmatter(f"{current.opening}{source}{current.closing}", toml=True)
        around = [rest, own.lead, *(own_lines(field.text)[1] for field in own.fields)]
        if (
            "".join(around).strip()
            or own.error
            or [field.key for field in own.fields] not in ([part.key], [])
        ):
            raise InputError(
                f"your wording of {self._note.name_of(part)} must be that one field, "
                "written as in frontmatter, with no line of comment around it"
            )
        return own

    def _body(self) -> str:
        """Return the note's text after the frontmatter, with only the selected changes applied.

        Raise `InputError` if its headings would not parse as intended.
        """
        note = self._note
        chosen = (node for node, part in note.headings.items() if part in self._made)
        made = {node for node in chosen if node in note.placed or not note.versions_of(node)[NEW]}
        arrangement = Arrangement(note.matching, note.placed, made)
        moved = {
            entry.node
            for entry in note.diff.outline
            if any(change.kind is ChangeKind.SECTION_MOVED for change in entry.changes)
        }
        nodes = (note.matching.new.root, *arrangement.parent)
        body = PartialBody(arrangement, moved, {n: self._section(n) for n in nodes}, self._newline)
        if any(part.path == note.path and part.section for part in self._wording):
            body.require_headings()
        else:
            body.require_outline()
        return body.text

    def _section(self, node: Section) -> SectionText:
        """Return the heading, level and body of section `node`, with only selected changes applied.

        Where a reviewer typed their own text for the section, its heading or a block, that is used.
        """
        note, versions = self._note, self._note.versions_of(node)
        heading = note.headings.get(node)
        own = note.sections.get(node) or ([heading] if heading else [])
        side = self._side_of(own)
        heading_side = self._side_of([heading]) if heading else side
        titled = versions[heading_side]
        assert titled, "a section that is arranged has the version that its heading is taken from"
        source = self._converted(titled.heading_source, heading_side)
        wording = {
            block: "" if number else self._wording[part].strip("\r\n")
            for part in own
            if part in note.blocks and part in self._wording
            for number, block in enumerate(note.blocks[part].new_nodes)
        }
        is_mixed = any((part in self._made) != (side == NEW) for part in own if part != heading)
        if wording or is_mixed or not versions[side]:
            body = self._blocks.body(node, self._newline, is_new=side == NEW, wording=wording)
        else:
            body = self._converted((versions[side] or titled).body, side)
        if heading in self._wording and heading in own:
            source = self._own_lines(heading)
        whole = own[0].section if own else None
        if whole and whole in self._wording:
            text = self._own_lines(whole)
            # The text may start with the section's own heading, at its level or with its words.
            for first in parse_note(f"\n{text}").sections[:1]:
                is_own = first.level == titled.level or first.heading == titled.heading
                if is_own and text.startswith(first.heading_source):
                    source, text = first.heading_source, text.removeprefix(first.heading_source)
            lead = body[: len(body) - len(body.lstrip("\r\n"))]
            body = lead + text.lstrip("\r\n") if text.strip() else ""
        return SectionText(source, titled.level, body, side == NEW)

    def _own_lines(self, part: Part) -> str:
        """Return the text that a reviewer typed to replace the proposed change `part`.

        It gets the note's line endings and a final newline. Blank text gives "".
        """
        text = with_newlines(self._wording[part].strip("\r\n"), self._newline)
        return with_final_newline(text, self._newline) if text.strip() else ""
