"""Tell what a change has broken in the code of an MDX, Quarto or R Markdown note."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from posixpath import splitext

from notetree.errors import InputError
from notetree.markdown.embedded import Code, code_in, runs_code

_CHUNK = r"[^`]*`+(?:r |\{\w)|\{\{<"
# For each kind of note, matches the start of the code that it runs. MDX does not run `{#id}`.
_RUNS = {".mdx": r"import|export|\{(?!#)|<[A-Z]|<[^>]*\{", ".qmd": _CHUNK, ".rmd": _CHUNK}
# Strings and comments, whose words are not variables or props.
_NO_NAMES = r"""(?s)"[^"]*"|'[^'\n]*'|/\*.*?\*/"""
_CHUNK_LABEL = r"""(?x) \A\s*`+\{\w+[ ,]+ (?:label[ ]*=[ ]*)? ['"]? ([\w.-]++) (?![ ]*=)
    | \n\s*\#\|[ ]*label:[ ]* ['"]? ([\w.-]+)"""
_EXPORTED = r"\Aexport +(?:async +)?(?:(?:const|let|var|function|class) +|(?=default))([\w$]+)"
# Only so many of the innermost open tags and divs are tracked, which bounds the work.
_DEEPEST = 100
_VOID_TAGS = ("br", "hr", "img", "input", "source", "col", "meta", "link", "wbr", "embed")
# A comment, an address in angle brackets, or a tag that is never closed.
_NO_MDX = rf"<!--|<https?://|<(?:{'|'.join(_VOID_TAGS)})\b[^<>]*+(?<!/)>"


def nested(pieces: Sequence[Code]) -> Iterator[tuple[Code, tuple[Code, ...] | None]]:
    """Yield each piece with the tags and divs that are open after it.

    A piece that closes anything but the innermost open one is yielded with None.
    """
    stack: tuple[Code, ...] = ()
    for code in pieces:
        name, is_paired = _wrapper_name(code), True
        if name and (code.text.startswith("</") or not code.text.strip(": \t\r")):
            is_paired = bool(stack) and _wrapper_name(stack[-1]) == name
            stack = stack[:-1] if is_paired else stack
        elif name:
            stack = (*stack[-_DEEPEST:], code)
        yield code, stack if is_paired else None


def _wrapper_name(code: Code) -> str | None:
    """Return the name that an opening tag or div shares with its closing one."""
    if code.kind == "div":
        return ":::"
    is_self_closing = code.text.endswith("/>") and code.text != "</>"
    if code.kind != "tag" or is_self_closing:
        return None
    name = re.split(r"[\s>]", code.text.lstrip("</"))[0]
    return None if name in _VOID_TAGS else f"<{name}>"


def lines_of_code(text: str) -> Counter[str]:
    return Counter(line for code in code_in(text) for line in code.text.split("\n") if line)


def new_flaws(results: Iterable[str], sources: Sequence[str]) -> list[str]:
    """Describe what is broken in some texts, but in none of the `sources` they were made from."""
    read = [[*code_in(text)] for text in sources]
    names = {name for code in chain.from_iterable(read) for name in _defined_by(code)}
    had = Counter[str]()
    for pieces in read:
        had |= _flaws(pieces, names)
    return [flaw for text in results for flaw in _flaws([*code_in(text)], names) - had]


def require_working_code(path: str, result: str, *sources: str) -> None:
    """Refuse a new text for a note if its code has a flaw that none of the `sources` has."""
    if runs_code(path) and (flaws := new_flaws([result], sources)):
        raise InputError(f"that would break the code in {path}: {flaws[0]}")


def require_same_language(passage: str, source: str, target: str) -> None:
    """Refuse to move a passage between two kinds of note if only one would run a part of it."""
    suffixes = {splitext(path)[1].lower() for path in (source, target)}
    patterns = [_RUNS[suffix] for suffix in suffixes if suffix in _RUNS and len(suffixes) > 1]
    if any(re.match(pattern, code.text) for pattern in patterns for code in code_in(passage)):
        raise InputError(f"the text holds code that would not mean the same in {target}")
    if len(suffixes) > 1 and target.lower().endswith(".mdx") and re.search(_NO_MDX, passage):
        raise InputError(f"the text holds HTML that MDX rejects, so it cannot go to {target}")


def _flaws(pieces: Sequence[Code], known_names: set[str]) -> Counter[str]:
    """Count a note's flaws. Only `known_names` need an import, as a site supplies others."""
    defined = Counter(name for code in pieces for name in _defined_by(code))
    flaws = Counter({f"'{name}' would be defined twice": n - 1 for name, n in defined.items()})
    still_open: tuple[Code, ...] = ()
    for code, stack in nested(pieces):
        still_open = still_open if stack is None else stack
        flaws["a tag or a ::: would close nothing"] += stack is None
        flaws["a bracket would stay open"] += not code.is_closed
        for name, count in Counter(_options_of(code)).items():
            flaws[f"the option '{name}' would be set twice"] += count - 1
        for name in _used_by(code) & known_names - defined.keys():
            flaws[f"'{name}' would be used where it is not imported or defined"] = 1
    flaws["a tag or a ::: would stay open"] = len(still_open)
    return +flaws


def _defined_by(code: Code) -> list[str]:
    """Return the names that a statement imports or exports, or the label of a chunk or a div."""
    if code.kind != "statement":
        pattern = _CHUNK_LABEL if code.kind == "fence" else r"\A[\s:]*\{#([\w-]+)()"
        return ["#" + "".join(found) for found in re.findall(pattern, code.text)]
    if code.text.startswith("import"):
        return re.findall(r"([\w$]+)\s*(?=[,}]|\bfrom\s*['\"])", code.text)
    return re.findall(_EXPORTED, code.text)


def _used_by(code: Code) -> set[str]:
    """Return the words of some JavaScript or JSX that may be variables."""
    if code.kind not in ("tag", "expression", "statement") or code.text.startswith("import"):
        return set()
    return set(re.findall(r"(?<![\w$])[\w$]++(?!=)", re.sub(_NO_NAMES, "", code.text)))


def _options_of(code: Code) -> list[str]:
    """Return the names of a chunk's `#|` options, or of a tag's props."""
    if code.kind == "tag":
        return re.findall(r"\s([\w-]+)=", re.sub(_NO_NAMES, "", code.text))
    return re.findall(r"(?m)^[ \t]*#\| ?([\w.-]+):", code.text)
