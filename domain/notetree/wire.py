"""The base class of the JSON models. `import notetree` skips it, as pydantic starts slowly."""

from pydantic import BaseModel, ConfigDict


class WireModel(BaseModel):
    """The base class of notetree's JSON models, which are immutable and refuse unknown keys.

    A field's trailing underscore is dropped in JSON, so that `schema_` avoids pydantic's own
    `schema`.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=lambda name: name.removesuffix("_"),
        serialize_by_alias=True,
    )
