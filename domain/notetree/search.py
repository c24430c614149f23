"""Extract what the search index holds of a note, and turn a query into terms to look up.

A note is found by its words, by its facets (tags, projects and the like) and by its links' labels.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from notetree.markdown.conventions import HASHTAG
from notetree.markdown.model import BlockKind, Note, Origin, Section
from notetree.markdown.parse import title_of
from notetree.records.rules import PROVENANCE_KEYS, set_members
from notetree.records.values import texts
from notetree.text.words import nfc, words

# For each facet, the frontmatter keys that hold its values.
_FACETS = {
    "tag": ("tags", "tag"),
    "project": ("project", "projects"),
    "entity": ("entity", "entities"),
    "category": ("categories", "category"),
    "topic": ("topics", "topic"),
    "term": ("terms", "term"),
    "chain": ("causal_chain_id",),
    "episode": ("episode_id",),
}
FACET_NAMES = tuple(_FACETS)
_FACET_OF_KEY = {key: facet for facet, keys in _FACETS.items() for key in keys}
_NO_TAGS = (BlockKind.CODE, BlockKind.MATH, BlockKind.HTML)
# These scripts put no space between words: Thai, Lao, Burmese, Khmer, kana and Han. Korean does,
# but joins its particles to them.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]+"
)
# Accents; the vowel marks of Hebrew and Arabic, which writers often leave out; and the selectors
# of a sign's shape, as after an emoji.
_MARKS = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670"
    "\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
_STROKED = dict(zip("łøđħŧı♯", "lodhti#", strict=True))
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")
# The signs that end `C++`, `C#` or `Disney+`, but not those in `a+b`, `Ctrl+C` or `Note#Heading`.
_SIGNS = r"(?:\+\+(?![^\W\d]|\+)|[+#](?![\w+#^]))"
_SIGNED_LETTER = re.compile(rf"(?<=(?<![^\W_])[A-Za-z]){_SIGNS}")
_SIGNED_WORD = re.compile(rf"(?<![^\W_])[^\W_]++{_SIGNS}")
_DOTTED_WORD = re.compile(r"\.(?<!\.\.)[A-Za-z][A-Za-z0-9]++")
_SIGN_NAMES = str.maketrans({"+": "plus", "#": "sharp"})
# A quick test that spares most texts the patterns above.
_MAY_HAVE_SIGN = re.compile(r"[+#](?<=\w.)(?![\w^])")
# Stop words: a question has many of these, and they say nothing about its subject.
_FILLERS = frozenset(
    re.findall(
        r"\S+",
        """a about an and any are as at be by can can't could did do does doesn't don't for from get
        had has have how i i'm if in into is isn't it it's its me my of on or our please should so
        some that the their them there these they this to us want was way we were what what's when
        where which who why will with would you your""",
    )
)
_MAX_CONTEXT = 300
# The most characters that a stemmer may have cut off a word.
_LONGEST_ENDING = 4


class IndexedSection(NamedTuple):
    """The text of one section, normalised for the full-text index.

    `position` counts the note's sections from 0, the preamble. `context` holds the note's title and
    the headings of the section's ancestors.
    """

    position: int
    heading: str
    text: str
    context: str


class LinkLabel(NamedTuple):
    """A searchable text attached to a link or an embedded file: a label, alt text, caption or name.

    `section` contains the link, and `target` is its destination.
    """

    section: Section
    # link_label, alt_text, title, caption or attachment_name.
    kind: str
    text: str
    origin: Origin
    target: str


def indexed_sections(note: Note) -> Iterator[IndexedSection]:
    """Yield the text of each section of `note`, normalised for the full-text index.

    The note's name, aliases, folder and frontmatter values are indexed with its preamble, the text
    before the first heading. If that is blank and the first heading has level 1, they go with that
    section instead, and the preamble is skipped.
    """
    sections, contexts = [*note.walk()], dict[tuple[str, ...], str]()
    is_titled = not note.preamble.strip() and [section.level for section in sections[1:2]] == [1]
    folder, _, name = note.path.rpartition(".")[0].rpartition("/")
    title = " ".join(dict.fromkeys((name, title_of(note))))
    first = 1 if is_titled else 0
    for position, section in enumerate(sections[first:], first):
        # Link labels are in the body already. A file's name may be percent-encoded there, so its
        # decoded form is added.
        parts = section.body.split() if _ESCAPE.search(section.body) else ()
        names = [unquote(word.rpartition("/")[2]) for word in parts if "%" in word]
        heading, text = [section.heading], [section.body, *names]
        if position == first:
            heading += [title, *(facet.value for facet in note.facets if facet.field == "aliases")]
            text += [field_text(note), folder]
        if (above := section.heading_path[:-1]) not in contexts:
            contexts[above] = _indexed(" ".join((title, *above))[:_MAX_CONTEXT])
        own = _indexed("\n".join(heading)), _indexed("\n".join(text))
        yield IndexedSection(position, *own, contexts[above])


def field_text(note: Note) -> str:
    """Return the values of a note's frontmatter fields, one per line, for searching.

    The fields in which the server records who proposed and approved a change are left out.
    """
    fields = (field for field in note.frontmatter.fields if field.key not in PROVENANCE_KEYS)
    return "\n".join(text for field in fields for text in texts(field.value))


def searchable(text: str) -> str:
    """Return `text` normalised for the full-text index: without accents, and with separate words.

    Each emoji becomes a word. So does each character of a script without spaces, such as Chinese,
    which is then searched for as a phrase. A single letter keeps its symbols: `C++` and `C#` become
    `Cplusplus` and `Csharp`. Case is folded only in non-ASCII text, as the index ignores case
    anyway.
    """
    if not text.isascii():
        text = _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
        # This is many times as fast as `translate`.
        for stroked, plain in _STROKED.items():
            text = text.replace(stroked, plain)
        text = _EMOJI.sub(lambda found: f" emoji{ord(found[0])} ", nfc(text))
        text = _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text)
    if _MAY_HAVE_SIGN.search(text):
        return _SIGNED_LETTER.sub(lambda signs: f"{_spelled(signs[0])} ", text)
    return text


def index_spelling(term: str) -> str:
    """Return a search term as the full-text index spells it, such as without accents.

    Symbols in a name are spelled out, so that they can be searched for: `.NET` is `NET0dot`.
    """
    spelled = searchable(term)
    bare = spelled.strip(" *,;:!?()").rstrip(".")
    is_signed = _DOTTED_WORD.fullmatch(bare) or _SIGNED_WORD.fullmatch(bare)
    return _spelled(bare) if is_signed else spelled


def symbol_spellings(phrase: str) -> list[str]:
    """Return the search index's spelling of each word in `phrase` with symbols, such as `.NET`.

    `learn .NET` gives `["NET0dot"]`. A phrase of only one word gives an empty list.
    """
    parts = phrase.split()
    return [
        index_spelling(word)
        for word in parts
        if len(parts) > 1 and index_spelling(word) != searchable(word)
    ]


def index_words(text: str) -> list[str]:
    """Return the words of `text`, normalised and split as the full-text search index does.

    Each Chinese character is a word, for example, and so is a Thai vowel or tone mark.
    """
    found = []
    for part in searchable(text).split():
        is_mark = len(part) == 1 and unicodedata.category(part) in ("Mn", "Mc")
        found += [part] if is_mark else words(part)
    return found


def _indexed(text: str) -> str:
    """Return `text` normalised for the index, plus an extra spelling of each word with symbols.

    So `.NET` and `Notepad++` are found both with their symbols and without.
    """
    text = searchable(text)
    parts = text.split() if _MAY_HAVE_SIGN.search(text) else ()
    signed = [word for w in parts if "+" in w or "#" in w for word in _SIGNED_WORD.findall(w)]
    signed += _DOTTED_WORD.findall(text)
    return " ".join((text, *map(_spelled, dict.fromkeys(signed)))) if signed else text


def _spelled(word: str) -> str:
    """Return `word` with its symbols spelled out: `.NET` as `NET0dot`, and `C#` as `Csharp`."""
    return f"{word[1:]}0dot" if word[0] == "." else word.translate(_SIGN_NAMES)


def terms_of(query: str, *, as_phrase: bool) -> list[str]:
    """Split a search query into its words and its "quoted phrases".

    Quotes are the only operator. With `as_phrase`, the whole query is one term. Terms with nothing
    searchable in them are dropped.
    """
    query = re.sub("[\0\ud800-\udfff]", " ", query)
    parts = [query] if as_phrase else re.findall(r'"[^"]*"|[^\s"]+', query)
    terms = (part.replace('"', " ").strip() for part in parts)
    return [term for term in terms if re.search(r"[^\W_]", searchable(term))]


def is_question(query: str) -> bool:
    """Return whether `query` ends with `?`, or starts with an English question word like "how"."""
    return bool(re.search(r"(?i)\A\s*(?:how|what|where|when|which|who|why|can)\b|\?\s*\Z", query))


def significant_terms(query: str) -> list[str]:
    """Return the terms of `query` for a loose search, in which a note need match only one term.

    Stop words such as `how` and `my` are dropped, unless the query has no other words. Text in a
    script without spaces gives each pair of neighbouring characters. A quoted phrase stays one
    term.
    """

    def in_pairs(found: re.Match[str]) -> str:
        """Split matched text of a script without spaces into overlapping pairs of characters.

        The pairs are returned as one string, with spaces between them. A quoted phrase is
        unchanged.
        """
        if (run := found[0]).startswith('"'):
            return run
        return f" {' '.join(run[start : start + 2] for start in range(max(len(run) - 1, 1)))} "

    terms = terms_of(re.sub(f'"[^"]*"|{_UNSPACED.pattern}', in_pairs, nfc(query)), as_phrase=False)
    terms = [*dict.fromkeys(term.rstrip("?!.,;:") for term in terms)]
    significant = [term for term in terms if term.lower().replace("\u2019", "'") not in _FILLERS]
    return significant or terms


def snippet(text: str, terms: list[str], length: int) -> str:
    """Return up to `length` characters of `text`, on one line, around a match of one of `terms`.

    If no term is there, the terms are tried with their endings cut off, and then the start of the
    text is used. `…` marks each end that was cut.
    """
    text = " ".join(text.split())
    stems = (
        term[: max(len(term) - cut, 3)].rstrip("*")
        for cut in range(_LONGEST_ENDING + 1)
        for term in terms
    )
    found = next(filter(None, (re.search(re.escape(s), text, re.IGNORECASE) for s in stems)), None)
    start = max(min((found.start() if found else 0) - length // 3, len(text) - length), 0)
    end = start + length
    opening = "…" if start else ""
    closing = "…" if end < len(text) else ""
    return opening + text[start:end] + closing


def facet_key(value: str) -> str:
    """Return the normalised form by which a tag, project or other facet value is compared.

    `Home Farm`, `home-farm`, `#home-farm` and `[[Home farm]]` give the same key, in any script. The
    symbols of `C++`, `C#` and `.NET` are kept.
    """
    name = re.sub(r"\A\[\[(?:[^|]*/)?([^|]*?)(?:\|.*)?\]\]\Z", r"\1", value.strip())
    folded = unicodedata.normalize("NFKC", name).casefold().replace("♯", "#")
    kept = rf"((?<=[^\W_]){_SIGNS}|(?<![^/#])\.(?=[a-z]))"
    parts = re.split(kept, folded)
    parts[::2] = (re.sub(r"[\0-.:-@\[-`{-\x7f\s\ud800-\udfff]+", "-", part) for part in parts[::2])
    return "".join(parts).strip("-/")


def facet_keys(note: Note) -> set[tuple[str, str]]:
    """Return the values by which a search can filter the note, as pairs like `("tag", "a/b")`.

    They come from frontmatter and `#tags` in the text, and are normalised. A note in `projects/X/`
    has the project X, unless its frontmatter names one. As in Obsidian, the tag `#a/b` gives both
    `a/b` and `a`.
    """
    values = [
        (_FACET_OF_KEY[field.key.lower()], member)
        for field in note.frontmatter.fields
        if field.key.lower() in _FACET_OF_KEY
        for member in set_members(field.value) or ()
    ]
    top, *below = note.path.split("/")
    if top.lower() == "projects" and len(below) > 1 and "project" not in dict(values):
        values.append(("project", below[0]))
    blocks = (block for section in note.walk() for block in section.blocks if "#" in block.text)
    prose = (re.sub(r"`[^`]*`|\[\[.*?\]\]", "_", b.text) for b in blocks if b.kind not in _NO_TAGS)
    values += [("tag", tag) for text in prose for tag in re.findall(f"{HASHTAG}{_SIGNS}?", text)]
    keys = {(facet, facet_key(value)) for facet, value in values}
    parents = {
        (facet, key[: slash.start()])
        for facet, key in keys
        if facet == "tag"
        for slash in re.finditer("/", key[:_MAX_CONTEXT])
    }
    return {(facet, key) for facet, key in keys | parents if key}


def link_labels(note: Note) -> Iterator[LinkLabel]:
    """Yield the label, title, alt text, caption and file name of each link or embed in `note`.

    They come in the order of the text. An attachment's name is marked as inferred, since nobody
    wrote it as a label.
    """
    for section in note.walk():
        shown = {id(media.link): media for media in section.media}
        links = section.links if section.level else (*note.field_links, *section.links)
        for link in links:
            media = shown.get(id(link))
            is_alt = media and media.is_shown
            found = [
                ("alt_text" if is_alt else "link_label", link.label, link.origin),
                ("title", link.title, link.origin),
            ]
            if media:
                found.append(("caption", media.caption, media.caption_origin))
                if not link.target.startswith("data:"):
                    found.append(("attachment_name", unquote(media.file_name), Origin.INFERRED))
            for kind, text, origin in found:
                if text:
                    yield LinkLabel(section, kind, text, origin, link.destination[:_MAX_CONTEXT])
