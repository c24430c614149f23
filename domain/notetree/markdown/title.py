"""What to call a note."""

from notetree.markdown.model import Note
from notetree.markdown.yaml_values import Scalar


def title_of(note: Note, *, by_heading: bool = True) -> str:
    """Its `title` field, else its first top heading, else its file's name."""
    title = note.frontmatter.values.get("title")
    if isinstance(title, Scalar) and title.text:
        return title.text
    headings = (section.heading for section in note.sections if by_heading and section.level == 1)
    name = note.path.rpartition("/")[2]
    return next(headings, name.rpartition(".")[0] or name)
