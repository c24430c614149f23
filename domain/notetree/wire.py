"""What all JSON contracts share. `import notetree` does not load this: pydantic starts slowly."""

import json
import re

from pydantic import BaseModel, ConfigDict

_SURROGATE = re.compile("[\ud800-\udfff]")


class WireModel(BaseModel):
    """A trailing underscore keeps a field such as `schema_` clear of pydantic's own names."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=lambda name: name.removesuffix("_"),
        serialize_by_alias=True,
    )


def to_json(value: object) -> str:
    """One compact line. Only lone surrogates are escaped, since UTF-8 cannot carry them."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def without_position(message: str) -> str:
    """Body-free output tells no line numbers."""
    return re.sub(r" near line \d+(?:, column \d+)?", "", message)
