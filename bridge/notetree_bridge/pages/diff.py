"""A diff as one self-contained page."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from notetree.diff.model import VaultDiff
from notetree.diff.view import note_rows, note_summary, vault_summary
from notetree.text.printable import printable


def diff_page(diff: VaultDiff, title: str) -> str:
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = lambda text: "\n".join(map(printable, text.split("\n")))
    return environment.get_template("diff.html").render(
        title=title,
        summary=vault_summary(diff),
        notes=[(note, note_summary(note), note_rows(note)) for note in diff.notes],
        warnings=diff.warnings,
        style=Markup(style),
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
    )
