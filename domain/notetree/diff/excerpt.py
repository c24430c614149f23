"""Cut a word diff down to its changed lines and a little text around them."""

from notetree.diff.words import Segment

Line = list[Segment]

# Notes often keep a paragraph on one line, so context is limited within lines too.
_CONTEXT_CHARACTERS = 70


def excerpt(segments: list[Segment]) -> list[Line | None]:
    """Each changed line with its neighbours in the paragraph. None stands for lines left out."""
    lines = _lines(segments)
    changed = {k for k, line in enumerate(lines) if any(s.operation != "equal" for s in line)}
    shown: list[Line | None] = []
    skipped = ""
    for k, line in enumerate(lines):
        text = "".join(segment.text for segment in line).strip()
        if k in changed or (text and {k - 1, k + 1} & changed):
            if shown and skipped:
                shown.append(None if skipped.strip() else [])
            shown.append(_shortened(line, k in changed or k + 1 in changed, k in changed))
            skipped = ""
        else:
            skipped += f"{text}\n"
    # Blank lines that came or went with a paragraph add nothing at the edges.
    visible = [k for k, line in enumerate(shown) if line and any(s.text.strip("\n") for s in line)]
    return shown[visible[0] : visible[-1] + 1] if visible else shown


def _lines(segments: list[Segment]) -> list[Line]:
    lines: list[Line] = [[]]
    for operation, text in segments:
        first, *rest = text.split("\n")
        if operation != "equal" and rest and not text.strip():
            lines[-1].append(Segment(operation, "¶"))
        elif first:
            lines[-1].append(Segment(operation, first))
        lines += [[Segment(operation, part)] if part else [] for part in rest]
    return lines


def _shortened(line: Line, before_change: bool, has_change: bool) -> Line:
    shortened = []
    for k, (operation, text) in enumerate(line):
        if operation == "equal" and len(text) > 3 * _CONTEXT_CHARACTERS:
            head = text[:_CONTEXT_CHARACTERS].rsplit(" ", 1)[0]
            tail = text[-_CONTEXT_CHARACTERS:].split(" ", 1)[-1]
            keeps_head = k > 0 or not before_change
            keeps_tail = k < len(line) - 1 or (before_change and not has_change)
            text = (f"{head} " if keeps_head else "") + "…" + (f" {tail}" if keeps_tail else "")
        elif operation != "equal" and not text.strip():
            text = text.replace(" ", "·").replace("\t", "⇥")
        shortened.append(Segment(operation, text))
    return shortened
