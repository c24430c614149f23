"""Version control that understands Markdown notes."""

from notetree.errors import NotetreeError
from notetree.markdown.parse import parse_note

__version__ = "0.1.0"
