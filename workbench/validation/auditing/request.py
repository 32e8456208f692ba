"""The arguments of `audit`: checked, and written again as the call that repeats one case."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds import KINDS
from workbench.validation.battery.exact import read_alpha
from workbench.validation.calling.inputs import Inputs
from workbench.validation.forcing import read_library
from workbench.validation.values.arguments import read_seed, require_call
from workbench.validation.values.wording import literal

_MOST_SIZE = 2**27


@dataclass(frozen=True)
class AuditOptions:
    dtype: Any = "float32"
    arrays: str = "numpy"
    device: Any = None
    mode: str = "upscale_in_train"
    inplace: bool = False
    closed: bool = False
    noise_shape: Sequence[int | None] | None = None
    rng_library: str | None = None
    seed: int | None = None
    alpha: float = 1e-6
    seconds: float | None = 10.0
    case: str | None = None
    sizes: Sequence[int] | None = None
    seeded: bool = False


class AuditRequest:
    def __init__(self, kind: str | Kind, fn: Callable[..., Any], options: AuditOptions) -> None:
        if not isinstance(kind, Kind) and kind not in list(KINDS):
            raise ValueError(f"kind must be one of {', '.join(KINDS)}, or a Kind, but is {kind!r}")
        if not callable(fn):
            raise TypeError(f"fn must be a function, but is {fn!r}")
        seconds: Any = options.seconds
        is_positive = isinstance(seconds, numbers.Real) and 0 < float(seconds) < math.inf
        if seconds is not None and not is_positive:
            raise ValueError(f"seconds must be a positive number or None, but is {seconds!r}")
        if (sizes := options.sizes) is not None:
            if options.case is None:
                raise TypeError("sizes are those of one case's calls, so they need case=")
            if not sizes or not all(type(n) is int and 0 < n <= _MOST_SIZE for n in sizes):
                raise ValueError(f"sizes must list whole numbers from 1 to {_MOST_SIZE:,}")
        self.kind = kind if isinstance(kind, Kind) else KINDS[kind]
        self.fn, self.options, self.alpha = fn, options, read_alpha(options.alpha)
        self.library = read_library(options.rng_library)
        if options.seeded and not self.kind.may_be_seeded:
            raise TypeError(f"seeded is for a sampler of tokens, but kind is {self.kind.name!r}")
        is_repeatable = bool(self.library or options.seeded)
        if options.seed is not None and not is_repeatable:
            raise TypeError("seed needs rng_library=, whose generator fn then gets as fn(rng, ...)")
        self.seed = read_seed(options.seed, needed=is_repeatable)
        if options.noise_shape is not None and self.kind.name != "dropout":
            raise TypeError(f"noise_shape is for a dropout, but kind is {self.kind.name!r}")
        if arguments := self.kind.call + ", seeds, steps" * bool(options.seeded):
            require_call(fn, "fn", arguments, rng=bool(self.library))
        self.seconds = seconds and float(seconds)
        self.inputs = Inputs(
            options.arrays,
            options.dtype,
            options.device,
            options.mode,
            options.inplace,
            options.closed,
            options.noise_shape,
            options.seeded,
        )
        self._dtype = self.inputs.name  # before a probe narrows it

    def source(self, case: str, sizes: Sequence[int]) -> str:
        given = vars(self.options) | {
            "dtype": self._dtype,
            "case": case,
            "seed": self.seed,
            "noise_shape": self.inputs.noise_shape,
            "seconds": AuditOptions.seconds,
        }
        given |= {"sizes": None, "device": self.options.device and str(self.options.device)}
        kind = repr(self.kind.name) if KINDS.get(self.kind.name) is self.kind else "kind"
        changed = [
            f"{f.name}={given[f.name]!r}"
            for f in fields(AuditOptions)
            if given[f.name] != f.default
        ]
        changed += [f"sizes={literal(list(sizes))}"] if sizes else []
        return f"wb.audit({kind}, fn, {', '.join(changed)})"
