"""Detect what an edit or a merge would break in the code of an MDX, Quarto or R Markdown note.

Examples are an unclosed tag, a doubled import, and a component that has lost its import.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from posixpath import splitext

from notetree.errors import InputError
from notetree.markdown.embedded import Code, code_in, runs_code

# The start of code that Quarto and R Markdown run: "```{r}", "`r x`" or a "{{< shortcode".
_CHUNK = r"[^`]*`+(?:r |\{\w)|\{\{<"
# By file suffix, matches the start of code that such a note runs. For MDX that is `import`,
# `export`, `{x}`, `<Tabs` or `<a href={x}`, but not a heading's `{#id}`.
_RUNS = {".mdx": r"import|export|\{(?!#)|<[A-Z]|<[^>]*\{", ".qmd": _CHUNK, ".rmd": _CHUNK}
# Strings and comments, whose words are not variables or props.
_NO_NAMES = r"""(?s)"[^"]*"|'[^'\n]*'|/\*.*?\*/"""
# Captures `plot` in "```{r plot}", "```{r, label='plot'}" and "#| label: plot".
_CHUNK_LABEL = r"""(?x) \A\s*`+\{\w+[ ,]+ (?:label[ ]*=[ ]*)? ['"]? ([\w.-]++) (?![ ]*=)
    | \n\s*\#\|[ ]*label:[ ]* ['"]? ([\w.-]+)"""
# Captures `x` in `export const x` and `export function x`, and `default` in `export default`.
_EXPORTED = r"\Aexport +(?:async +)?(?:(?:const|let|var|function|class) +|(?=default))([\w$]+)"
# Only so many of the innermost open tags and divs are tracked, which bounds the work.
_DEEPEST = 100
_VOID_TAGS = ("br", "hr", "img", "input", "source", "col", "meta", "link", "wbr", "embed")
# HTML that MDX rejects: `<!-- comment`, `<https://example.org>`, or `<br>` without its slash.
_NO_MDX = rf"<!--|<https?://|<(?:{'|'.join(_VOID_TAGS)})\b[^<>]*+(?<!/)>"


def nested(pieces: Sequence[Code]) -> Iterator[tuple[Code, tuple[Code, ...] | None]]:
    """Yield each piece of code with the stack of JSX tags and `:::` divs that are open after it.

    The stack is None for a closing tag or div that does not match the innermost open one.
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
    """Return the name by which a JSX tag or a `:::` div is paired with its other half.

    Both `<Tabs id="a">` and `</Tabs>` give "<Tabs>", and any div gives ":::". Return None for code
    that encloses nothing, such as `<br>`, `<Icon />` or an import.
    """
    if code.kind == "div":
        return ":::"
    is_self_closing = code.text.endswith("/>") and code.text != "</>"
    if code.kind != "tag" or is_self_closing:
        return None
    name = re.split(r"[\s>]", code.text.lstrip("</"))[0]
    return None if name in _VOID_TAGS else f"<{name}>"


def lines_of_code(text: str) -> Counter[str]:
    """Count how often each non-empty line of embedded code (JSX, imports, fences) is in `text`."""
    return Counter(line for code in code_in(text) for line in code.text.split("\n") if line)


def new_flaws(results: Iterable[str], sources: Sequence[str]) -> list[str]:
    """Return a message for each flaw in the embedded code of `results` that no source text has.

    `sources` are the texts from which the results were made. A flaw is, say, an unclosed tag.
    """
    source_code = [[*code_in(text)] for text in sources]
    names = {name for code in chain.from_iterable(source_code) for name in _defined_by(code)}
    known_flaws = Counter[str]()
    for pieces in source_code:
        known_flaws |= _flaws(pieces, names)
    return [flaw for text in results for flaw in _flaws([*code_in(text)], names) - known_flaws]


def require_working_code(path: str, result: str, *sources: str) -> None:
    """Raise InputError if an edit would break a note's embedded code, as by an unclosed JSX tag.

    `result` is the new text for `path`, and `sources` are the texts that it was made from, whose
    flaws are tolerated. Only MDX, Quarto and R Markdown notes are checked.
    """
    if runs_code(path) and (flaws := new_flaws([result], sources)):
        raise InputError(f"that would break the code in {path}: {flaws[0]}")


def require_same_language(passage: str, source: str, target: str) -> None:
    """Raise InputError if `passage` would change meaning by moving between two kinds of note.

    `source` and `target` are the notes' paths, and nothing is checked if they have one extension.
    Otherwise these are refused:
    - code that either note would run, as an MDX, Quarto or R Markdown file
    - HTML that MDX rejects, if `target` is an `.mdx` file
    """
    suffixes = {splitext(path)[1].lower() for path in (source, target)}
    patterns = [_RUNS[suffix] for suffix in suffixes if suffix in _RUNS and len(suffixes) > 1]
    if any(re.match(pattern, code.text) for pattern in patterns for code in code_in(passage)):
        raise InputError(f"the text holds code that would not mean the same in {target}")
    if len(suffixes) > 1 and target.lower().endswith(".mdx") and re.search(_NO_MDX, passage):
        raise InputError(f"the text holds HTML that MDX rejects, so it cannot go to {target}")


def _flaws(pieces: Sequence[Code], known_names: set[str]) -> Counter[str]:
    """Count the flaws, such as unclosed tags, in a note's `pieces` of code, by message.

    The pieces are its JSX, imports, fences and the like. A name that is used but not defined is a
    flaw only if it is in `known_names`, because the site generator may supply other names.
    """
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
    """Return the names that `code` imports or exports, or the `#label` of a code fence or a div."""
    if code.kind != "statement":
        pattern = _CHUNK_LABEL if code.kind == "fence" else r"\A[\s:]*\{#([\w-]+)()"
        return ["#" + "".join(found) for found in re.findall(pattern, code.text)]
    if code.text.startswith("import"):
        return re.findall(r"([\w$]+)\s*(?=[,}]|\bfrom\s*['\"])", code.text)
    return re.findall(_EXPORTED, code.text)


def _used_by(code: Code) -> set[str]:
    """Return the words in a piece of JavaScript or JSX that may refer to variables.

    An import, or another kind of code such as a fenced block, gives none.
    """
    if code.kind not in ("tag", "expression", "statement") or code.text.startswith("import"):
        return set()
    return set(re.findall(r"(?<![\w$])[\w$]++(?!=)", re.sub(_NO_NAMES, "", code.text)))


def _options_of(code: Code) -> list[str]:
    """Return the names of a JSX tag's `name=` props, or of a code fence's `#| name:` options."""
    if code.kind == "tag":
        return re.findall(r"\s([\w-]+)=", re.sub(_NO_NAMES, "", code.text))
    return re.findall(r"(?m)^[ \t]*#\| ?([\w.-]+):", code.text)
