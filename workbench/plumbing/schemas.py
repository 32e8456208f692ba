"""Checking stored JSON against a schema, so that a damaged file is refused as it is loaded.

A schema is a `msgspec.Struct` whose annotations say what each field may hold. Reports, timings and
assignments have one each. The standard `json` module still parses and writes the files, and
msgspec only checks the parsed values, so that a loaded value is exactly the one that was saved.

The schemas of reports and of timings are imported only to load a file. Code that only samples,
judges or records therefore runs where msgspec is not installed, as `tools/run_on_gpu.py` may.
"""

import re
import reprlib
from typing import Any, Self

import msgspec

#: msgspec ends a message with the place of the fault, as in "... - at `$.findings[0].status`".
_PLACE_OF_FAULT = re.compile(r" - at (?:`key` in )?`\$(.*)`$")


class StoredText(str):
    """Text that can be printed. JSON can spell half of a surrogate pair, which cannot."""

    def __new__(cls, value: object) -> Self:
        if not isinstance(value, str) or value.encode(errors="replace").decode() != value:
            raise ValueError(f"Expected text, got {reprlib.repr(value)}")
        return super().__new__(cls, value)


class StoredLine(str):
    """One line of text, with no control characters."""

    def __new__(cls, value: object) -> Self:
        if not isinstance(value, str) or not value.isprintable():
            raise ValueError(f"Expected a line of text, got {reprlib.repr(value)}")
        return super().__new__(cls, value)


def require_fit(value: Any, schema: type[msgspec.Struct], place: str = "") -> None:
    """Raise a ValueError that names the first field of `value` that does not fit `schema`.

    If `value` is only a part of a file, `place` says which part, such as "findings[2].details".

    >>> class Point(msgspec.Struct):
    ...     x: float
    >>> require_fit({"x": "far"}, Point, "points[2]")
    Traceback (most recent call last):
    ValueError: points[2].x: Expected `float`, got `str`
    """
    try:
        # The hook builds each type that msgspec does not know, such as the two above.
        msgspec.convert(value, schema, dec_hook=lambda wanted, found: wanted(found))
    except msgspec.ValidationError as error:
        cause = str(error)
        if match := _PLACE_OF_FAULT.search(cause):
            cause = cause[: match.start()]
            place = (place + match[1]).removeprefix(".")
        raise ValueError(f"{place}: {cause}" if place else cause) from None
