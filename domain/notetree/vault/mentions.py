"""Find the text that still names what a change moves, where it is no link that we can follow.

No tool's syntax is known here. A name is judged by what stands around it, and a path by the file
that it fits best. Paths are compared as addresses: `plain`, and without their extensions.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum
from posixpath import basename, commonpath, dirname, join, normpath, splitext
from typing import NamedTuple

from notetree.markdown.links import path_beside
from notetree.markdown.parse import is_note_path
from notetree.text.spellings import WORD, name_pattern, plain
from notetree.vault.change import Change
from notetree.vault.link_index import LinkIndex

# How many characters on each side of a name are looked at.
_REACH = 200
# The number or date that a site leaves out of an address, as in `01-intro`.
_NUMBER = re.compile(r"(?<![^/])\d[\d._-]*[ ._-]+(?=[^\W\d])")
_FOLDER_PAGES = ("index", "_index", "readme")
# What makes a bare name, here `@`, look like a reference. The text has `_NAME` in its place.
_NAME = "\x01"
_SURROUNDINGS = (
    r"""(["'])@(?:\1|#)|[}:]`@`""",  # "a", {doc}`a`
    r"<@>|\]\(@[)#]|(?:\[\[|\|)@(?:#|\]\])|\[\[@\|",  # <a>, [label](a), [[label|a]], [[a|label]]
    r"\{[{%][^{}]*@|^\W*\{\w+\} @|\w[:=]@",  # {% link a %}, {include} a, file:a
    r"^\s*(?:[-*!] ?)?(?:[^\s:=]+ ?(?:::?|=) *|\[.*\]: )?@\s*$",  # a whole line, key: a
    r"^[\s-]*[\w-]+(?:: \[|:: )(?:.*, *)?@ *(?:[],]|$)",  # key: [a, b], key:: a, b
)
_SET_APART = re.compile("|".join(_SURROUNDINGS).replace("@", _NAME))
# The end of a longer name. Chinese and Japanese put no space before a name.
_WORD_BEFORE = re.compile(r"[^\W_\u2e80-\u9fff]\Z|[^\W_][-_.]\Z")
_RELATIVE_PATH = re.compile(r"(?m)(?<![\w./@-])(?:[\w-]*+[./][\w./-]*\w|^[\w-]++$)")


class Evidence(IntEnum):
    """How much a mention looks like a reference."""

    WORD = 1
    # A name that is set apart, or a path that could also be another file's.
    NAME = 2
    # A path that fits the old one, and no other.
    PATH = 3


class _Moved(NamedTuple):
    address: str
    # The extensions with which it may be written.
    suffixes: Collection[str] = ("",)
    is_folder: bool = False
    # If it keeps its name, that name as a plain word is as true as it was.
    keeps_name: bool = False


class MentionSearch:
    """Searches files, as they are after a change, for what that change moves.

    Paths start at the vault, which is `folder` in its repository. `paths` are all that will be
    there, also those that no link can reach.
    """

    def __init__(
        self, change: Change, old: LinkIndex, new: LinkIndex, paths: Collection[str], folder: str
    ) -> None:
        self._change, self._new, self._folder = change, new, folder
        self._files = set(map(self._address, paths))
        self._folders = {above for address in self._files for above in _folders_of(address)}
        self._endings = {end for one in self._files | self._folders for end in _endings(one)}
        self._names = [
            (name_pattern(name), moved)
            for moved in self._moved()
            for name in {basename(moved.address), _NUMBER.sub("", basename(moved.address))}
        ]
        # The notes that lose a heading or an id, by its letters and digits.
        self._lost_anchors = defaultdict(set)
        for path in change.files.keys() & new.paths:
            if (was := change.old_path(path)) in old.paths:
                for key in _anchor_keys(old, was) - _anchor_keys(new, path):
                    self._lost_anchors[key].add(path)

    def lines(self, path: str, text: str) -> dict[int, Evidence]:
        """Return the numbers of the lines that have a mention, each with its best evidence."""
        # Most files have no mention, and their links need not be followed.
        if not any(self._mentions(path, text := plain(text))):
            return {}
        text = self._without_links(path, text)
        starts = [found.end() for found in re.finditer("\n", text)]
        found = sorted(self._mentions(path, text), key=lambda one: one[1])
        return {bisect_right(starts, offset) + 1: evidence for offset, evidence in found}

    def _address(self, path: str) -> str:
        return splitext(plain(normpath(join(self._folder, path))))[0]

    def _moved(self) -> Iterator[_Moved]:
        """Yield what goes away. Files that move together are looked for by their folder."""
        gone = {path: "" for path, file in self._change.files.items() if file.after is None}
        gone |= self._change.renames
        shared = commonpath([*gone]) if len(gone) > 1 else ""
        for path, now in gone.items():
            if shared and basename(path) == basename(now):
                continue
            address, (stem, suffix) = self._address(path), splitext(path)
            # A file that only gets another extension keeps its other spellings.
            others = [] if stem == splitext(now)[0] else ["", *[".html"] * is_note_path(path)]
            keeps_name = basename(stem) == basename(splitext(now)[0])
            yield _Moved(address, [suffix.lower(), *others], keeps_name=keeps_name)
            if ".html" in others and basename(address) in _FOLDER_PAGES and "/" in address:
                yield _Moved(dirname(address), keeps_name=True)
        for folder in _folders_of(f"{shared}/" if shared else next(iter(gone), "")):
            if folder == shared or not self._new.files.is_folder(folder):
                yield _Moved(dirname(self._address(f"{folder}/file")), is_folder=True)

    def _without_links(self, path: str, text: str) -> str:
        """Blot out the destination of each link that is known to lead somewhere."""
        lines, unplaced = text.split("\n"), []
        links = self._new.links(path) if path in self._new.paths else ()
        for link in sorted(links, key=lambda one: -len(one.destination)):
            goal = self._new.follow(link, path)
            if not goal or (link.anchor and not goal.anchor and goal.path in self._change.files):
                continue
            if 0 < link.line <= len(lines):
                lines[link.line - 1] = _blotted(lines[link.line - 1], link.destination)
            else:
                unplaced.append(link.destination)
        text = "\n".join(lines)
        for destination in unplaced:
            text = _blotted(text, destination)
        # To an editor, what follows the bar is only a label. Dendron has the note there.
        return text.replace("\0|", "\0 ") if self._new.dialect.is_editor else text

    def _mentions(self, path: str, text: str) -> Iterator[tuple[int, Evidence]]:
        """Yield the offset and the evidence of each mention in `plain` text."""
        for pattern, moved in self._names:
            for found in pattern.finditer(text):
                if evidence := self._of_name(path, moved, *_around(text, *found.span())):
                    yield found.start(), evidence
        for found in re.finditer("(?<=[^\n#])#", text) if self._lost_anchors else ():
            if evidence := self._of_anchor(path, *_around(text, *found.span())):
                yield found.start(), evidence
        # A file that goes to another folder may itself include or import its old neighbours.
        file, now = self._change.files.get(path), self._address(path)
        was = self._address(
            file.sources[0] if file and file.sources else self._change.old_path(path)
        )
        for found in _RELATIVE_PATH.finditer(text) if dirname(was) != dirname(now) else ():
            old, new = (splitext(path_beside(one, found[0]))[0] for one in (was, now))
            known = self._folders if old in self._folders and found[0][0] == "." else self._files
            if old in known and new not in known:
                yield found.start(), Evidence.PATH if "/" in found[0] else Evidence.NAME

    def _of_name(self, path: str, moved: _Moved, before: str, after: str) -> Evidence | None:
        """Judge the name of what moved, by the text that stands before and after it."""
        extension = found[0] if (found := re.match(r"\.[a-z\d]+", after)) else ""
        goes_on = r"[-_]\w" if moved.is_folder else r"[-_]\w|/(?!index\.html)[\w*]"
        is_part = _WORD_BEFORE.search(before[-2:]) or re.match(goes_on, after)
        if is_part or extension not in moved.suffixes:
            return None
        is_path = extension or before.endswith("/") or after.startswith("/")
        if not (is_path or _SET_APART.search(before + _NAME + after)):
            return None if moved.keeps_name else Evidence.WORD
        name = basename(moved.address)
        # `Templates/Book Template` is another file than `Book`.
        longer = (name + after[: word.end()] for word in WORD.finditer(after.partition("/")[0]))
        if not extension and any(one in self._endings for one in longer):
            return None
        fit = self._fit(path, before + name, moved.address)
        # `docs/` more often means that folder than its index page.
        is_plain_folder = moved.address in self._folders and not before.endswith("/")
        is_beside = dirname(self._address(path)) == dirname(moved.address)
        is_doubtful = not extension and (is_plain_folder or not (is_path or is_beside))
        return fit and (min(fit, Evidence.NAME) if is_doubtful else fit)

    def _of_anchor(self, path: str, before: str, after: str) -> Evidence | None:
        """Judge a `#`, by the page that stands before it and the heading or id after it."""
        page, key = re.sub(r"\.(?:\w*md\w*|html)\Z|/\Z", "", before), ""
        for word in WORD.finditer(after):
            key += word[0]
            if re.match(r"[-_]+[^\W_]", after[word.end() :]):
                continue
            for note in self._lost_anchors.get(key, ()):
                if not re.search(r"[\w?)]\Z", page):
                    # Settings may keep a heading apart from its note, as a bookmark does.
                    elsewhere = Evidence.WORD if is_note_path(path) else Evidence.NAME
                    return Evidence.PATH if path == note else elsewhere
                if after[0] != " " and self._fit(path, page, self._address(note)):
                    return Evidence.PATH
        return None

    def _fit(self, path: str, text: str, address: str) -> Evidence | None:
        """Judge whether the path with which `text` ends means `address`, or another file."""
        # The name may have spaces, but any other space is taken for the path's start.
        lead = text.removesuffix(basename(address))
        written = re.split(r"""[\s"'`(<\[|={]""", lead)[-1] + text[len(lead) :]
        was, now = self._address(self._change.old_path(path)), self._address(path)
        reached, is_relative = path_beside(now, written), written.startswith(("./", "../"))
        if is_relative:
            # A link in a comment of source code leads to a page, not to the module beside it.
            is_from_here = is_note_path(path) or not text.endswith(f"]({written}")
        else:
            # An editor's queries name files from the vault's root, and a site's pages from theirs.
            is_rooted = self._new.dialect.is_editor or self._address(f"{written}.md") == address
            is_from_here = is_note_path(path) and not is_rooted
        is_there = reached in self._files or (is_relative and reached in self._folders)
        if is_from_here and is_there and reached != address:
            return None
        if path_beside(was, written) == address:
            return Evidence.PATH
        own = {*_endings(address), *_endings(_NUMBER.sub("", address))}
        for start in re.finditer(r"(?<![\w.-])", text):
            if (ending := text[start.start() :]) in own:
                is_alone = ending == address or "/" in ending or ending not in self._endings
                return Evidence.PATH if is_alone else Evidence.NAME
            if ending in self._endings:
                return None
        return Evidence.NAME


def _around(text: str, start: int, end: int) -> tuple[str, str]:
    """Return what stands before and after a span, on its line."""
    before, after = text[max(0, start - _REACH) : start], text[end : end + _REACH]
    return before.rpartition("\n")[2], after.partition("\n")[0]


def _blotted(text: str, destination: str) -> str:
    """Blot out a link's destination once, where it looks most like one."""
    for opening in ("[[", "(", '("', "<", '"', ""):
        if (form := opening + plain(destination)) in text:
            return text.replace(form, "\0", 1)
    return text


def _anchor_keys(index: LinkIndex, path: str) -> Counter[str]:
    names = (name for anchor in index.anchors(path) for name in {anchor.name, anchor.slug})
    return Counter("".join(WORD.findall(plain(name))) for name in names)


def _folders_of(path: str) -> Iterable[str]:
    return (path[: slash.start()] for slash in re.finditer("/", path))


def _endings(address: str) -> Iterable[str]:
    return (address[start.end() :] for start in re.finditer(r"\A|/", address))
