"""Render two versions of a table as one HTML table, with changed rows, columns and cells marked."""

from html import escape

from notetree.errors import InputError
from notetree.render.display import Cell, DisplayBlock, RunRole, text_of_runs
from notetree.render.interleave import Clues, Fate, OverlayStep, interleaved, move_remarks
from notetree.render.text_html import compared_html, remarks_html, text_html
from notetree.text.lines import printable
from notetree.text.words import chunks

# These widths are in characters, and rendered.css has a rule for each. A column is given room for
# its longest word. A changed table that then has no room is drawn row by row instead.
_COLUMN_WIDTHS = (4, 8, 12, 16)
_TABLE_WIDTHS = (30, 45, 60, 75, 90)
_CELL_PADDING = 2
_LONGEST_LABEL = 30
# The combined table may have this many times the cells of both versions. Moves alone give two.
_MOST_GROWTH = 8


def table_html(old: DisplayBlock | None, new: DisplayBlock | None) -> tuple[str, bool]:
    """Return one HTML table that shows both `old` and `new`, and whether it marks any change.

    One of the versions may be None. Raise InputError if they differ so much in shape that the
    combined table would be mostly empty.
    """
    return _Table(old, new).html()


class _Table:
    """Matches the rows and columns of two versions of a table, and renders one HTML table."""

    def __init__(self, old: DisplayBlock | None, new: DisplayBlock | None) -> None:
        self._old, self._new = (block.rows if block else [] for block in (old, new))
        self._old_alignments, self._alignments = (b.alignments if b else () for b in (old, new))
        self._columns = interleaved(_column_clues(self._old), _column_clues(self._new))
        # Rows are matched by their cells in the columns that both versions have.
        shared = [(i, j) for fate, i, j in self._columns if fate in (Fate.KEPT, Fate.ARRIVED)]
        body = interleaved(
            _row_clues(self._old[1:], [i for i, _ in shared if i is not None]),
            _row_clues(self._new[1:], [j for _, j in shared if j is not None]),
        )
        if old and new:
            fate = Fate.KEPT
        elif old:
            fate = Fate.REMOVED
        else:
            fate = Fate.ADDED
        self._rows = [OverlayStep(fate, 0 if old else None, 0 if new else None)]
        self._rows += [OverlayStep(fate, _below_header(i), _below_header(j)) for fate, i, j in body]
        self._row_moves = move_remarks(self._rows, ("up", "down"))
        self._column_moves = move_remarks(self._columns, ("left", "right"))
        cells = sum(map(len, self._old + self._new))
        if len(self._rows) * len(self._columns) > _MOST_GROWTH * cells:
            raise InputError("the two versions of a table are too unlike to be rendered")

    def html(self) -> tuple[str, bool]:
        """Return (HTML, whether it marks a change) for one `<table>` that shows a table's diff."""
        labels = [*map(self._label, self._columns)]
        widths = [*map(self._width, self._columns)]
        rows, is_marked = [], False
        for position, row in enumerate(self._rows):
            cells, is_changed = [], False
            for number, column in enumerate(self._columns):
                html, mark = self._cell(row, column)
                # A column's remarks go in its header, and a row's in its first cell.
                remarks = self._column_remarks(number) if position == 0 else []
                if number == 0:
                    remarks.append(self._row_moves[position])
                if not mark and any(remarks):
                    mark = "changed"
                is_changed |= bool(mark)
                html += remarks_html(remarks)
                classes = " ".join(filter(None, (mark, self._alignment(column))))
                known = f' class="{classes}"' if classes else ""
                cells.append(
                    f'<td{known} data-label="{labels[number]}">{html}</td>'
                    if position
                    else f'<th{known} data-width="{widths[number]}">{html}</th>'
                )
            mark = row.css_class(is_changed)
            rows.append((f'<tr class="{mark}">' if mark else "<tr>") + "".join(cells) + "</tr>")
            is_marked |= bool(mark)
        needed = sum(widths) + _CELL_PADDING * len(widths)
        width = next((str(limit) for limit in _TABLE_WIDTHS if needed <= limit), "more")
        opening = f'<table data-width="{width}">' if is_marked else "<table>"
        return f"{opening}{''.join(rows)}</table>", is_marked

    def _cell(self, row: OverlayStep, column: OverlayStep) -> tuple[str, str]:
        """Return (inner HTML, CSS class) for the cell at `row` and `column` in a table's diff.

        The class says whether the cell was added, removed, moved or changed, and is "" otherwise.
        """
        old = None if row.old is None or column.old is None else self._old[row.old][column.old]
        new = None if row.new is None or column.new is None else self._new[row.new][column.new]
        fates = {row.fate, column.fate}
        if row.is_gone or column.is_gone:
            if old is None or Fate.ARRIVED in fates:
                # Neither version has a cell at this place.
                return "", ""
            return text_html(old, "del"), Fate.REMOVED if new is None else Fate.LEFT
        if old is None or new is None:
            return text_html(new or [], "ins"), Fate.ADDED
        html, is_changed = compared_html(old, new)
        if Fate.ARRIVED in fates:
            return html, Fate.ARRIVED
        return html, "changed" if is_changed else ""

    def _column_remarks(self, number: int) -> list[str]:
        """Return remarks such as "moved left" or "aligned right" for a column in a table's diff.

        `number` is the column's index. The first remark is about a move, and is "" if none is to be
        shown.
        """
        column = self._columns[number]
        remarks = [self._column_moves[number]]
        if not (column.is_gone or column.old is None or column.new is None):
            was, now = self._old_alignments[column.old], self._alignments[column.new]
            if was != now:
                remarks.append("no longer aligned" if now == "none" else f"aligned {now}")
        return remarks

    def _alignment(self, column: OverlayStep) -> str:
        """Return the CSS class, such as "align-right", for a table column in a rendered diff.

        The class follows the table's new version. It is "" if the column was removed or is not
        aligned.
        """
        alignment = "none" if column.new is None else self._alignments[column.new]
        return "" if alignment == "none" else f"align-{alignment}"

    def _texts(self, column: OverlayStep) -> list[str]:
        """Return the plain text of each cell of a diffed table's `column`: new cells, then old."""
        sides = (self._new, column.new), (self._old, column.old)
        return [_visible(row[k]) for rows, k in sides if k is not None for row in rows]

    def _label(self, column: OverlayStep) -> str:
        """Return the header text of `column`, shortened and escaped for an HTML attribute."""
        header = self._texts(column)[0]
        if len(header) > _LONGEST_LABEL:
            header = header[:_LONGEST_LABEL] + "…"
        return escape(printable(header))

    def _width(self, column: OverlayStep) -> int:
        """Return the narrowest preset width, in characters, that fits the longest word in `column`.

        If none fits, return the widest.
        """
        longest = max(map(len, chunks(" ".join(self._texts(column)))), default=0)
        return next((width for width in _COLUMN_WIDTHS if longest <= width), _COLUMN_WIDTHS[-1])


def _visible(cell: Cell) -> str:
    """Return the text of `cell` without Markdown syntax, such as the stars around bold."""
    return text_of_runs([run for run in cell if run.role is RunRole.TEXT])


def _below_header(position: int | None) -> int | None:
    """Return `position` + 1: a table's body row index, with the header counted. None gives None."""
    return None if position is None else position + 1


def _clues(cells: list[Cell]) -> Clues:
    """Return the texts by which a table's row or column is recognised in another version.

    These are the text of each of its `cells`, the first one as its name, and all of them joined.
    """
    texts = tuple(map(text_of_runs, cells))
    return Clues(texts, texts[0] if texts else "", " ".join(texts))


def _column_clues(rows: list[list[Cell]]) -> list[Clues]:
    """Return for each column of the table `rows` the texts that identify it across versions.

    These are its header, the text of each cell, and all of them joined.
    """
    return [_clues([*column]) for column in zip(*rows, strict=True)]


def _row_clues(rows: list[list[Cell]], columns: list[int]) -> list[Clues]:
    """Return for each of a table's `rows` the texts that identify it across versions.

    Only the cells at the indexes `columns` are used, or all cells if that is empty.
    """
    return [_clues([row[k] for k in columns] or row) for row in rows]
