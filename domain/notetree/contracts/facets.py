"""Knowtation's `metadata_facets` contract, which is built from a note's frontmatter and path."""

from typing import Literal

from notetree.contracts.source import split_note
from notetree.paths import vault_path
from notetree.records import javascript
from notetree.records.values import NULL, Scalar, Value
from notetree.wire import WireModel

MAX_MEMBERS = 100
MAX_VALUE_LENGTH = 256


class Facets(WireModel):
    """The values by which a note is filtered, as slugs and dates from its frontmatter."""

    project: str | None
    tags: list[str]
    date: str | None
    updated: str | None
    causal_chain_id: str | None
    entity: list[str]
    episode_id: str | None


class InferredFacets(WireModel):
    """What a note's path says about it: its folder. `source_type` is always null."""

    folder: str | None
    source_type: None = None


class MetadataFacets(WireModel):
    """A note's project, tags, dates, entities and folder. `truncated` says that one was cut."""

    schema_: Literal["knowtation.metadata_facets/v0"] = "knowtation.metadata_facets/v0"
    path: str
    facets: Facets
    inferred: InferredFacets
    truncated: bool


def metadata_facets(path: str, markdown: str) -> MetadataFacets:
    """Return the values by which the note at `path`, with the text `markdown`, can be filtered.

    They are its project, tags, dates, entities, causal chain id, episode id and folder, as the
    notes server Knowtation gives them. Without a `project` field, a path such as
    `projects/NAME/a.md` gives the project.
    """
    cleaned = vault_path(path)
    fields, _ = split_note(markdown)
    project = fields.get("project", NULL)
    if project == NULL and cleaned.startswith("projects/"):
        project = Scalar("str", cleaned.split("/")[1])
    caps = _Caps()
    facets = Facets(
        project=caps.slug(project),
        tags=caps.slugs(fields.get("tags", NULL)),
        date=caps.date(fields.get("date", NULL)),
        updated=caps.date(fields.get("updated", NULL)),
        causal_chain_id=caps.slug(fields.get("causal_chain_id", NULL)),
        entity=caps.slugs(fields.get("entity", NULL)),
        episode_id=caps.slug(fields.get("episode_id", NULL)),
    )
    return MetadataFacets(
        path=cleaned + "/" if path.endswith(("/", "\\")) else cleaned,
        facets=facets,
        inferred=InferredFacets(folder=cleaned.rpartition("/")[0] or None),
        truncated=caps.truncated,
    )


class _Caps:
    """Turns frontmatter values into slugs and dates, cut to the size limits of an API reply.

    `truncated` becomes True once a value or a list has had to be shortened.
    """

    truncated = False

    def slug(self, value: Value) -> str | None:
        """Return the frontmatter `value` as a slug, cut to the length limit, or None if empty.

        A slug has only a-z, digits and hyphens: `My Plan (v2)!` gives `my-plan-v2`.
        """
        return self._cut(javascript.slug(javascript.to_string(value))).rstrip("-") or None

    def slugs(self, value: Value) -> list[str]:
        """Return slugs, such as `my-plan`, of the members of a list or a comma-separated string.

        Only the first 100 members are used, and `truncated` is set if there are more. Empty slugs
        are left out.
        """
        if not isinstance(value, list):
            value = [Scalar("str", part) for part in javascript.to_string(value).split(",")]
        self.truncated |= len(value) > MAX_MEMBERS
        return [slug for member in value[:MAX_MEMBERS] if (slug := self.slug(member))]

    def date(self, value: Value) -> str | None:
        """Return a timestamp in ISO format, None for null, and any other value as text.

        The text is cut to the length limit.
        """
        if isinstance(value, Scalar) and value.type == "timestamp":
            return javascript.iso_date(value)
        return None if value == NULL else self._cut(javascript.to_string(value))

    def _cut(self, text: str) -> str:
        """Return `text` cut to the length limit, and set `truncated` if it was longer."""
        self.truncated |= javascript.length(text) > MAX_VALUE_LENGTH
        return javascript.truncate(text, MAX_VALUE_LENGTH)
