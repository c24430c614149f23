"""Facets: the frontmatter fields whose values are sets, and what a note's path implies."""

from notetree.markdown.frontmatter import Frontmatter
from notetree.markdown.model import Facet, Origin
from notetree.markdown.yaml_values import Scalar, Value, as_wikilink
from notetree.text.words import nfc

SET_FIELDS = ("tags", "aliases", "entity", "categories", "topics", "terms")


def set_members(value: Value) -> list[str] | None:
    """A list's members, or a scalar's parts between commas. None for any other shape."""
    if isinstance(value, dict) or (isinstance(value, Scalar) and value.type == "invalid"):
        return None
    if link := as_wikilink(value):
        return [link]
    if isinstance(value, Scalar):
        parts: list[str | None] = list(value.text.split(","))
    else:
        parts = [m.text if isinstance(m, Scalar) else as_wikilink(m) for m in value]
    if None in parts:
        return None
    return list(dict.fromkeys(nfc(part.strip()) for part in parts if part and part.strip()))


def facets_of(frontmatter: Frontmatter, path: str) -> tuple[Facet, ...]:
    facets = [
        Facet(field.key, member, Origin.AUTHORED)
        for field in frontmatter.fields
        if field.key in SET_FIELDS
        for member in set_members(field.value) or ()
    ]
    *folders, _ = path.split("/")
    project = frontmatter.values.get("project")
    if isinstance(project, Scalar) and project.text:
        facets.append(Facet("project", project.text, Origin.AUTHORED))
    elif len(folders) > 1 and folders[0] == "projects":
        facets.append(Facet("project", folders[1], Origin.INFERRED))
    if folders:
        facets.append(Facet("folder", "/".join(folders), Origin.INFERRED))
    return tuple(facets)
