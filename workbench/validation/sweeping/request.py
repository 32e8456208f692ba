"""The arguments of `sweep`: checked, and written again as its call."""

import math
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.validation.forcing import needed_library
from workbench.validation.laws.labels import LabelLaw
from workbench.validation.laws.reading import is_normal_family, read_law, read_laws
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.values.arguments import require_call
from workbench.validation.values.grids import FloatGrid, Recording


class SweepRequest:
    def __init__(
        self,
        draw: Callable[..., Any],
        law: Any,
        rng_library: str,
        rounding: Any,
        closed: bool,
        seconds: float,
    ) -> None:
        if not callable(draw):
            raise TypeError("draw must be a function draw(rng, size); for values, call wb.check")
        self.draw, self.library = draw, needed_library(rng_library)
        require_call(draw, "draw", "size", rng=True)
        if not (isinstance(seconds, numbers.Real) and 0 < float(seconds) < math.inf):
            raise ValueError(f"seconds must be a positive number, but is {seconds!r}")
        self.seconds: float = float(seconds)
        self.recording: Recording = Recording.read(rounding, closed)
        self.law: Any = read_law(law)
        if is_normal_family(self.law):
            raise TypeError("a sweep fits nothing, so give the law in full, as in norm(0, 1)")
        if isinstance(self.law, LabelLaw):
            raise TypeError("a sweep judges numbers, so law cannot have labels; use class indices")
        if not isinstance(self.law, RowLaw):
            read_laws(self.law, replace(self.recording, dtype=np.dtype(np.int64)))
        if isinstance(self.recording.stated, FloatGrid):
            rounding = str(self.recording.stated)
        given = {"rng_library": rng_library, "rounding": rounding, "closed": bool(closed)}
        #: Those that were given, which `check` takes too.
        self.options: dict[str, Any] = {name: value for name, value in given.items() if value}

    @property
    def source(self) -> str:
        return f"wb.sweep(fn, law, {', '.join(f'{k}={v!r}' for k, v in self.options.items())})"
