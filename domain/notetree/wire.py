"""What all JSON contracts share. `import notetree` does not load this: pydantic starts slowly."""

from pydantic import BaseModel, ConfigDict


class WireModel(BaseModel):
    """A trailing underscore keeps a field such as `schema_` clear of pydantic's own names."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=lambda name: name.removesuffix("_"),
        serialize_by_alias=True,
    )
