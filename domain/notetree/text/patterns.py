"""Regular expressions that compile on first use."""

import re
from typing import Any, AnyStr, cast


class _Deferred:
    def __init__(self, source: str | bytes) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        # Kept on the instance, so that later uses cost no more than a compiled pattern's.
        found = getattr(re.compile(self._source), name)
        setattr(self, name, found)
        return found


def pattern(source: AnyStr) -> re.Pattern[AnyStr]:
    """The merge driver starts once for each file, and most notes need few of our patterns."""
    return cast("re.Pattern[AnyStr]", _Deferred(source))
