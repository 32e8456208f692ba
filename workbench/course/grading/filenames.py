"""People's names as the names of files."""

import re
from collections.abc import Iterable


def is_reserved(stem: str) -> bool:
    """Whether Windows keeps this name for a device."""
    return bool(re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", stem.lower()))


def file_names(names: Iterable[str]) -> list[str]:
    """Safe on any system, and different even where case is ignored."""
    taken: dict[str, str] = {}
    for name in names:
        own = stem = re.sub(r"[^\w@+-]+", "_", name).strip("_-")[:60] or "student"
        if is_reserved(stem):
            own = f"{stem}_"
        number = 1
        while own.casefold() in taken:
            own = f"{stem}-{(number := number + 1)}"
        taken[own.casefold()] = own
    return list(taken.values())
