"""Find text that still mentions what a change moves, outside the links that notetree can repair.

Nearly every occurrence of the old name counts as a mention. The text around it only decides its
rank, so a wrong guess merely changes the order of the report. Texts and paths are normalised by
`plain` before they are compared, and paths start at the repository's root.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from functools import reduce
from itertools import chain
from posixpath import basename, dirname, join, normpath, splitext
from typing import NamedTuple

from notetree.markdown.links import as_folder_page, path_beside
from notetree.markdown.parse import is_note_path
from notetree.markdown.sites import UrlLayout
from notetree.paths import moved_path
from notetree.text.spellings import WORD, name_pattern, plain
from notetree.vault.change import VaultChange
from notetree.vault.link_index import LinkIndex

# How many characters on each side of a name are looked at.
_REACH = 200
# The number, date or language that a site leaves out of a name: `01-intro`, `setup.fr`.
_LEFT_OUT = re.compile(r"\A\d[\d._-]*[ ._-]+(?=[^\W\d])|\.[a-z]{2}(?:-[a-z]{2,4})?\Z")
# Dendron writes `#soil` for the note `tags.soil`, and `@ann` for `user.ann`.
_SHORTHAND = re.compile(r"\A(?:tags|user)\.")
_FOLDER_PAGES = ("index", "_index", "readme")
# The ways in which a bare name is set apart from prose. `@` stands for the name.
_SURROUNDINGS = (
    r"""(["'])@(?:\1|#)|[}:]`@`""",  # "a", {doc}`a`
    r"<@>|\]\(@[)#]|(?:\[\[|\|)@(?:#|\]\])|\[\[@\|",  # <a>, [label](a), [[label|a]], [[a|label]]
    r"\{[{%][^{}]*@|^\W*\{\w+\} @|\w[:=]@",  # {% link a %}, {include} a, file:a
    r"^\s*(?:[-*!] ?)?(?:[^\s:=]+ ?(?:::?|=) *|\[.*\]: )?@\s*$",  # a whole line, key: a
    r"^[\s-]*[\w-]+(?:: \[|:: )(?:.*, *)?@ *(?:[],]|$)",  # key: [a, b], key:: a, b
)
_SET_APART = re.compile("|".join(_SURROUNDINGS).replace("@", "\x01"))
_BEFORE_PATH = re.compile(r"""[\s"'`(<\[|={]""")
_PATH = re.compile(r"(?<![\w./@~-])[\w./-]*[\w/]")
_QUOTED_PATH = re.compile(r"""(?<=["'`<])[\w./-]++ [\w./ -]++(?=["'`>])""")
# A link such as `[up](../)`, which leads to a folder's page without naming it.
_DOTS = re.compile(r"""(?<=[("'])\.\.?(?:/\.\.)*/?(?=[)"'#])""")


class Rank(IntEnum):
    """How likely a mention of a moved file is to be a real reference. Higher is likelier."""

    WORD = 1
    DOUBTFUL = 2
    LIKELY = 3


class _OldPath(NamedTuple):
    """A path that a move makes outdated, and that other files are searched for."""

    path: str
    # The extensions with which a reference may end.
    suffixes: Collection[str] = ("",)
    # Whether the bare name in a note's prose counts as a mention. It is False if the note or folder
    # keeps its name, or if `path` ends in only part of the name: "think" is no mention of
    # `think.pdf`.
    counts_in_prose: bool = False


class MentionSearch:
    """Finds leftover mentions of the paths and headings that `change` moves or removes.

    The given paths are relative to the vault, which is the folder `vault` in its repository.
    `paths` lists all files after the change. `folders` maps each folder that moves as a whole to
    its new path.
    """

    def __init__(
        self,
        change: VaultChange,
        folders: Mapping[str, str],
        old: LinkIndex,
        new: LinkIndex,
        paths: Collection[str],
        vault: str,
    ) -> None:
        self._change, self._new, self._vault = change, new, vault
        self._moved_folders = {self._plain(was): self._plain(now) for was, now in folders.items()}
        # Each folder, and each file with and without its extension.
        self._existing: set[str] = set()
        for path in map(self._plain, paths):
            above = (path[: slash.start()] for slash in re.finditer("/", path))
            self._existing.update((path, splitext(path)[0]), above)
        self._endings = {end for path in self._existing for end in _endings(path)}
        self._folders_without_page: set[str] = set()
        self._old_paths = [old_path for old_path in self._paths_to_find() if old_path.path]
        lost: set[str] = set()
        for path in change.files.keys() & new.paths:
            if (was := change.old_path(path)) in old.paths:
                lost.update(_anchor_names(old, was) - _anchor_names(new, path))
        anchors = "|".join(map(name_pattern, sorted(lost - {""})))
        # Prose is not searched for a heading, as "Summary" is in every other note.
        self._anchors = anchors and re.compile(rf"""[#=:"'`<][_^]?(?:{anchors})""")

    def lines(self, path: str, text: str) -> dict[int, Rank]:
        """Return the lines of a file that may still use a moved file's or heading's old name.

        Each line number maps to how likely its strongest mention is to be a real reference. `text`
        is the content of the file `path` after the move. Links that work are ignored.
        """
        text = plain(text)
        # Most files have no mention, and their links need not be followed.
        if not any(self._mentions(path, text)):
            return {}
        text = self._without_links(path, text)
        starts = [found.end() for found in re.finditer("\n", text)]
        found = sorted(self._mentions(path, text), key=lambda mention: mention[1])
        return {bisect_right(starts, offset) + 1: rank for offset, rank in found}

    def _plain(self, path: str) -> str:
        """Return the vault path `path` relative to the repository, normalised for comparison."""
        return plain(normpath(join(self._vault, path)))

    def _paths_to_find(self) -> Iterator[_OldPath]:
        """Yield the paths that a move makes outdated, so that other files can be searched for them.

        They are the old paths of the moved folders if there are any. Otherwise they are those of
        the renamed or deleted files, mostly without their extensions. Shorter forms that a website
        may use are included, such as the folder of an `index.md`.
        """
        for was, now in self._moved_folders.items():
            yield from _spellings(was, ("",), basename(was) != basename(now))
        if self._moved_folders:
            return
        removed = {path: "" for path, file in self._change.files.items() if file.after is None}
        for path, new_path in {**removed, **self._change.renames}.items():
            was, now = self._plain(path), splitext(new_path)[0]
            if splitext(path)[0] == now:
                # Only the extension changes, so the name without it stays true.
                yield _OldPath(was, counts_in_prose=True)
                continue
            stem, suffix = splitext(was)
            is_renamed = is_note_path(path) and basename(splitext(path)[0]) != basename(now)
            yield from _spellings(stem, ("", suffix, ".html"), is_renamed)
            if is_note_path(path) and basename(stem).partition(".")[0] in _FOLDER_PAGES:
                self._folders_without_page.add(dirname(was) or ".")
                yield from _spellings(dirname(was), ("",), counts_in_prose=False)

    def _without_links(self, path: str, text: str) -> str:
        """Return `text`, the content of `path`, with a NUL for each working link's destination.

        The `|` of `[[Note|label]]` becomes a space, so that the label is read as prose.
        """
        lines, unplaced = text.split("\n"), []
        links = self._new.links(path) if path in self._new.paths else ()
        for link in sorted(links, key=lambda link: -len(link.destination)):
            goal = self._new.follow(link, path)
            if not goal or (link.anchor and not goal.anchor and goal.path in self._change.files):
                continue
            if 0 < link.line <= len(lines):
                lines[link.line - 1] = _blotted(lines[link.line - 1], link.destination)
            else:
                unplaced.append(link.destination)
        text = reduce(_blotted, unplaced, "\n".join(lines))
        # In `[[Note|label]]` the bar is removed, so that the label is read as prose.
        return text.replace("\0|", "\0 ")

    def _mentions(self, path: str, text: str) -> Iterator[tuple[int, Rank]]:
        """Yield each place in `text` that may refer to a file or heading that was moved or renamed.

        A result is (offset, how likely it is to be a real reference). `text` is the normalised
        content of the file `path`. If the file, or text in it, came from another folder, relative
        paths that the move may have broken are yielded too.
        """
        here = self._plain(path)
        yield from self._of_names(here, text)
        if self._anchors:
            for found in self._anchors.finditer(text):
                yield found.start(), Rank.DOUBTFUL if found[0][0] == "#" else Rank.WORD
        if self._folders_without_page:
            for found in _DOTS.finditer(text):
                if path_beside(here, found[0]) in self._folders_without_page:
                    yield found.start(), Rank.DOUBTFUL
        sources = file.sources if (file := self._change.files.get(path)) else ()
        for origin in map(self._plain, {self._change.old_path(path), *sources}):
            if dirname(origin) != dirname(here):
                yield from self._of_relative_paths(origin, here, text)
                if is_note_path(path) and self._new.dialect.at(path).layout is UrlLayout.FOLDERS:
                    was, now = as_folder_page(origin), as_folder_page(here)
                    yield from self._of_relative_paths(was, now, text)

    def _of_names(self, here: str, text: str) -> Iterator[tuple[int, Rank]]:
        """Yield each place where `text` may use the old name of a moved or removed file or folder.

        A result is (offset, how likely it is to be a real reference). `here` is the path of the
        file that `text` is from. Unlikely places are skipped, such as `Book` in `Book Template` if
        a file has that longer name.
        """
        for old in self._old_paths:
            name = basename(old.path)
            # Looking for each word is far quicker than the pattern, and rules out most files.
            if not all(word in text for word in WORD.findall(name)):
                continue
            for found in re.finditer(name_pattern(name), text):
                before, after = _around(text, found)
                extension = re.match(r"\.[a-z\d]+", after)
                suffix = extension[0] if extension else ""
                # `Book Template` is no mention of `Book`, if a file has that longer name.
                rests = (after[: word.end()] for word in WORD.finditer(after.partition("/")[0]))
                if any(name + rest in self._endings for rest in rests if rest not in old.suffixes):
                    continue
                if suffix or "/" in (before[-1:], after[:1]) or _is_set_apart(text, found):
                    written = _BEFORE_PATH.split(before)[-1] + name
                    is_exact = old.path in (written, path_beside(here, written))
                    fits_another = written.lstrip("./") in self._endings
                    is_sure = suffix in old.suffixes and (is_exact or not fits_another)
                    yield found.start(), Rank.LIKELY if is_sure else Rank.DOUBTFUL
                elif old.counts_in_prose or not is_note_path(here):
                    yield found.start(), Rank.WORD

    def _of_relative_paths(self, origin: str, here: str, text: str) -> Iterator[tuple[int, Rank]]:
        """Yield each relative path in `text` that leads elsewhere now that the text has moved.

        It moved from the file `origin` to the file `here`. The path of an included file is an
        example. A result is (offset, how likely it is to be a real reference).
        """
        for found in chain(_PATH.finditer(text), _QUOTED_PATH.finditer(text)):
            written = found[0]
            is_relative = written.startswith(("./", "../"))
            # An editor reads any other path from the root of the vault.
            if not is_relative and (self._new.dialect.is_editor or written not in self._endings):
                continue
            old_target = path_beside(origin, written)
            for was, now in self._moved_folders.items():
                old_target = moved_path(old_target, was, now)
            if old_target == path_beside(here, written):
                continue
            if not (is_relative or old_target in self._existing):
                continue
            if "/" in written or "." in written or _is_set_apart(text, found):
                yield found.start(), Rank.LIKELY if old_target in self._existing else Rank.DOUBTFUL


def _spellings(path: str, suffixes: Collection[str], counts_in_prose: bool) -> Iterator[_OldPath]:
    """Yield the spellings under which text may still mention a moved file's old `path`.

    They are the path itself and its short forms: a site may serve `01-intro` as `intro`, for
    example. `suffixes` are the extensions with which a mention may end. `counts_in_prose` says
    whether the bare name in a sentence is a mention.
    """
    yield _OldPath(path, suffixes, counts_in_prose)
    if (short := _LEFT_OUT.sub("", basename(path))) not in ("", basename(path)):
        yield _OldPath(join(dirname(path), short), suffixes)
    if (short := _SHORTHAND.sub("", basename(path))) not in ("", basename(path)):
        yield _OldPath(join(dirname(path), short), suffixes, counts_in_prose)


def _around(text: str, found: re.Match[str]) -> tuple[str, str]:
    """Return (text before, text after) the match `found` on its line, each of limited length."""
    start, end = found.span()
    before, after = text[max(0, start - _REACH) : start], text[end : end + _REACH]
    return before.rpartition("\n")[2], after.partition("\n")[0]


def _is_set_apart(text: str, found: re.Match[str]) -> bool:
    """Return whether the matched name is quoted, bracketed or otherwise marked off from prose."""
    return bool(_SET_APART.search("\x01".join(_around(text, found))))


def _blotted(text: str, destination: str) -> str:
    """Return `text` with one link to `destination` blanked out, by replacing it with a NUL.

    An occurrence after an opening such as `[[` or `(` is preferred, and the opening goes too. If
    there is no occurrence, `text` is unchanged.
    """
    for opening in ("[[", "(", '("', "<", '"', ""):
        if (form := opening + plain(destination)) in text:
            return text.replace(form, "\0", 1)
    return text


def _anchor_names(index: LinkIndex, path: str) -> Counter[str]:
    """Count the normalised names and slugs of the headings and ids in the note `path`."""
    return Counter(
        plain(name) for anchor in index.anchors(path) for name in {anchor.name, anchor.slug}
    )


def _endings(path: str) -> Iterator[str]:
    """Yield every trailing part of `path`: `a/b/c`, `b/c` and `c` for `a/b/c`."""
    return (path[start.end() :] for start in re.finditer(r"\A|/", path))
