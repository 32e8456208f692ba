"""Summaries made of other summaries."""

from typing import Any


class Sums(dict[Any, Any]):
    """`earlier + later` adds the entries that both have, and keeps the others."""

    def __add__(self, later: "Sums") -> "Sums":
        return Sums(self | {key: self[key] + x if key in self else x for key, x in later.items()})
