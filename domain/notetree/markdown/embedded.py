"""Find the code that MDX, Quarto and R Markdown notes have among their prose.

The kinds of code are:

    statement    import Tabs from '@theme/Tabs'
    tag          <Tabs groupId="os">
    expression   {/* a comment */}
    fence        ```{r plot}
    inline       `r nrow(beds)`
    div          ::: {.callout-tip}

The code is not parsed. Brackets and quotes are followed only to find where each piece ends.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

CODE_SUFFIXES = (".mdx", ".qmd", ".rmd")

# The start of `import Tabs from 'x'`, `import {a} from 'x'` or `export const x`.
_STATEMENT = r"""(?:import[ ]+(?:type[ ]+)?(?:['"{*]|[\w$]+\s*(?:,|from\s+['"]))
    | export[ ]+(?:[{*]|(?:default|const|let|var|function|class|async)\b))"""
# Finds the start of the next piece of code, and names its kind by a group. Escapes, HTML comments
# and ordinary code spans (`ticks`) are matched only so that they are skipped.
_START = rf"""(?mx) \\. | <!--(?s:.*?)(?:-->|\Z)
    | (?P<fence> ^[ \t>]*+(?:[-+*][ ]|\d+[.)][ ])?(?P<signs>`{{3,}}+|~{{3,}}+)[^`\n]*$
        (?s:.*?) (?:^[ \t>]*+(?P=signs)[`~]*+[ \t\r]*$|\Z) )
    | (?P<inline> `(?:r[ ]|\{{\w+\}}[ ])[^`]++` )
    | (?<!`)(?P<ticks>`++) (?:[^`\n]++|\n(?!\s*\n)|`++)+? (?P=ticks)(?!`)
    | (?P<div> ^[ \t]*+:::.* ) | (?P<statement> ^{_STATEMENT} ) | (?P<expression> \{{ )
    | (?P<tag> </?(?:[A-Za-z][\w.-]*+(?=[\s>]|/>)|(?=>)) )"""
# The tokens that decide where JavaScript or JSX ends: braces, `>`, and a code fence. Comments and
# strings are matched only so that the brackets in them are skipped.
_TOKEN = r"""(?mx) (?P<fence> \n[ \t>]*+(?:```|~~~) ) | \\. | (?<![\w:])//.*
    | /\*(?s:.*?)(?:\*/|\Z) | `(?:\\(?s:.)|[^`\\])*+`
    | (?<![\w)}])(?:'(?:\\.|[^'\\\n])*+' | "(?:\\.|[^"\\\n])*+")
    | (?P<opens> [{] ) | (?P<closes> [}] ) | (?P<tag> > )"""
# A statement ends before a blank line, another statement, or a line that looks like Markdown.
_STATEMENT_END = r"| (?P<statement> (?=\r?\n(?:[ \t\r]*$|import[ ]|export[ ]|[-#=*])|\Z) )"
# The JavaScript whose lines can look like Markdown: an export, a comment and a template string.
# It is looked for in every note, so it must have a form that prose does not have by chance.
_SCRIPT_SIGNS = ("export ", "{/*", "{`")
_SCRIPT = r"""(?sx) export[ ]+
    (?: (?:const|let|var)[ ]+[\w$]+ (?::[^=\n]+)? [ ]*=[ ]* (?:[\w$.]*[`({\[<]|\w+[ ](?:=>|\())
        | (?:default[ ]+)?(?:async[ ]+)?function[ ]*[\w$]*\( | default[ ]+[({\[][ \r]*\n
    ) .* [`)}\];>][ \r]*
    | \{/\* (?:(?!\*/).)*+ \*/\} | \{` (?:\\.|[^`\\])*+ `\} | <[A-Z] .* =\{` .*"""
# Matches a JavaScript comment or string. One that was left open must not match, so a comment may
# not hold the start of another, and a backtick that opens `code` in prose closes no template.
_QUOTED = r"""(?x) /\*(?s:(?!\{/\*).)*?\*/ | (?<![\w:])//.* | '[^'\n]*' | "[^"\n]*"
    | `(?:\\(?s:.) | \$\{(?:[^{}\n]|\{[^{}\n]*\})*+\} | [^`\\])*+`(?![\w`])"""
# Signs that a script ran on into prose, once its comments and strings are removed: a heading, an
# unindented paragraph, or the start of a template or a comment.
_PROSE = r"\n#+ |\n[-=]+\r?\n|\n\r?\n[^\s<)}\]]|`|\{/\*"


class Code(NamedTuple):
    """A piece of code in a note, such as an import, a JSX tag or a fence, at the offset `start`.

    `is_closed` is False if a bracket or a tag's `>` is missing, so that no end was found.
    """

    # "fence", "inline", "div", "statement", "expression" or "tag".
    kind: str
    text: str
    start: int
    is_closed: bool = True


def runs_code(path: str) -> bool:
    """Return whether `path` is an MDX, Quarto or R Markdown note, whose code runs in a build."""
    return path.lower().endswith(CODE_SUFFIXES)


def code_in(text: str) -> Iterator[Code]:
    """Yield each piece of code in `text`: fences, inline R, `:::` lines, imports, JSX and `{…}`.

    JavaScript or JSX that is never closed extends to the next fence, or to the end of the text.
    """
    position, start = 0, re.compile(_START)
    while found := start.search(text, position):
        kind, position, is_closed = found.lastgroup, found.end(), True
        if kind in ("statement", "expression", "tag"):
            position, is_closed = _end_of(kind, text, found.start())
        if kind and kind != "ticks":
            yield Code(kind, text[found.start() : position], found.start(), is_closed)


def _end_of(kind: str, text: str, start: int) -> tuple[int, bool]:
    """Return (end offset, whether it is closed) for the JavaScript or JSX at `start` in `text`.

    `kind` is "statement", "expression" or "tag". Unclosed code ends at the next code fence, or at
    the end of the text.
    """
    tokens, depth = _TOKEN, 0
    # The group of the token that ends this kind of code.
    last = "closes" if kind == "expression" else kind
    if kind == "statement":
        tokens = _TOKEN.replace("[{]", r"[{(\[]").replace("[}]", r"[})\]]") + _STATEMENT_END
    for token in re.compile(tokens).finditer(text, start):
        depth += (token.lastgroup == "opens") - (token.lastgroup == "closes")
        if token.lastgroup == "fence":
            return token.start(), False
        if token.lastgroup == last and depth <= 0:
            return token.end(), True
    return len(text), False


def scripts_in(text: str) -> list[range]:
    """Return the character ranges of multi-line MDX JavaScript that could be misread as Markdown.

    Such a script contains a blank line, or a line that looks like a heading or a list item. An
    unfinished snippet does not count, even if a bracket in later prose happens to close it.
    """
    if not any(sign in text for sign in _SCRIPT_SIGNS):
        return []
    return [
        range(code.start, code.start + len(code.text))
        for code in code_in(text)
        if code.is_closed and re.search(r"\n\s*[\n#*=-]", code.text)
        if re.fullmatch(_SCRIPT, code.text) and "\n<<<<<<<" not in code.text
        if not re.search(_PROSE, re.sub(_QUOTED, " ", code.text))
        # A script in the middle of a sentence, or in indented code, is only an example.
        if re.fullmatch(r" {,3}|\s*<.*>", text[text.rfind("\n", 0, code.start) + 1 : code.start])
    ]
