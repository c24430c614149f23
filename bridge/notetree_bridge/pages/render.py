"""Fill a template. Everything is escaped, and nothing but our one style sheet may load."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from notetree.render.lost import lost_notes, lost_summary, unchecked_sentences
from notetree.render.rows import exchanges, note_rows, note_summary, vault_summary
from notetree.text.lines import counted, printable
from notetree_bridge.lineage.reasons import explained
from notetree_bridge.pages.attachments import shown_attachments


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values, policy=security_policy(template))


@cache
def security_policy(template: str) -> str:
    """Return a page's policy. Only a proposal's page has images, and those lie in the page."""
    digest = b64encode(sha256(_style().encode()).digest()).decode()
    images = "; img-src data:" if template == "proposal.html" else ""
    return f"default-src 'none'; style-src 'sha256-{digest}'{images}"


def _style() -> str:
    sheets = (files(__package__).joinpath(name) for name in ("style.css", "rendered.css"))
    return "".join(sheet.read_text(encoding="utf-8") for sheet in sheets)


def _shown(value: object) -> object:
    """Controls and invisible characters are spelled out, so that no text can pass for another."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return "\n".join(map(printable, value.split("\n")))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (note_rows, note_summary, exchanges, vault_summary, counted, explained)
    lost_helpers = (lost_notes, lost_summary, unchecked_sentences)
    environment.globals |= {
        "style": Markup(_style()),
        **{
            function.__name__: function for function in (*helpers, *lost_helpers, shown_attachments)
        },
    }
    return environment
