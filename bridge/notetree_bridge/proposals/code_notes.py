"""Stop proposals from writing into MDX, Quarto and R Markdown notes, which are run as code.

Code can be anywhere in such a note, even in its frontmatter, and a reviewer would read it as prose.
"""

import re
from collections import Counter
from collections.abc import Iterable
from posixpath import splitext

from notetree.markdown.embedded import runs_code
from notetree.paths import invalid_path
from notetree_bridge.proposals.edits import decoded_or_none
from notetree_bridge.store.records import FileEdit

RUNS_CODE = (
    "an .mdx, .qmd or .Rmd note is run as code when its site is built, "
    "so a proposal can only rename it or repair its links"
)
# Characters with which a repaired link could add code. The `<` of `[a](<b c.md>)` is harmless.
_SIGNS = r"""[`{}"'\n]|(?<!\]\()<"""


def require_no_code_written(edits: Iterable[FileEdit]) -> None:
    """Raise if a proposal's `edits` create, edit or delete a note that is run as code.

    Those are MDX, Quarto and R Markdown notes. Two changes are allowed: a rename that keeps the
    suffix, and a repair of links that adds no characters of code, such as braces or backticks.
    """
    for edit in edits:
        old, new = (splitext(path or "")[1].lower() for path in (edit.old_path, edit.path))
        if edit.is_noop or not (runs_code(old) or runs_code(new)):
            continue
        if edit.is_stamped or old != new:
            raise invalid_path(RUNS_CODE)
        had, has = (
            Counter(re.findall(_SIGNS, decoded_or_none(d) or ""))
            for d in (edit.base, edit.proposed)
        )
        if has - had:
            raise invalid_path(
                "the new name would be written into a note that is run as code; "
                "choose one without quotes, braces, backticks or <"
            )
