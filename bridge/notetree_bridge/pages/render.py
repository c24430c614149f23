"""Render the HTML templates. Values are escaped, and the only style is our inline style sheet."""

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
    """Render the Jinja template called `template` with `values`, and return the HTML."""
    return _environment().get_template(template).render(values, policy=security_policy(template))


@cache
def security_policy(template: str) -> str:
    """Return the Content-Security-Policy for a template, which allows only our inline style sheet.

    A proposal's page may also show images from `data:` URLs.
    """
    digest = b64encode(sha256(_style().encode()).digest()).decode()
    images = "; img-src data:" if template == "proposal.html" else ""
    return f"default-src 'none'; style-src 'sha256-{digest}'{images}"


def _style() -> str:
    """Return the CSS that is inlined into every page."""
    sheets = (files(__package__).joinpath(name) for name in ("style.css", "rendered.css"))
    return "".join(sheet.read_text(encoding="utf-8") for sheet in sheets)


def _shown(value: object) -> object:
    """Return a template's output `value` with control and invisible characters spelled out.

    So no text can pass for another. Markup, and values that are not strings, are left unchanged.
    """
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return "\n".join(map(printable, value.split("\n")))


@cache
def _environment() -> Environment:
    """Return the cached Jinja environment, with escaping on and the helpers that templates call."""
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
