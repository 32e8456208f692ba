"""Check the arguments of `audit`, and write them out again as the call that repeats one case."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds import KINDS
from workbench.validation.auditing.waivers import read_accepted
from workbench.validation.battery.exact import read_alpha
from workbench.validation.calling.inputs import Inputs
from workbench.validation.programs.program import library_for
from workbench.validation.programs.sampler import ProgramSampler
from workbench.validation.programs.source import in_language
from workbench.validation.values.arguments import read_seed, require_call, whole_number
from workbench.validation.values.wording import literal

_MOST_SIZE = 2**27
_MOST_DRAWS = 10**10
#: Only a kind that lists one of these among its `own_options` takes it.
_OPTIONS_OF_SOME_KINDS = {
    "noise_shape": "a dropout",
    "seeded": "a sampler of tokens",
    "reference": "a sampler of tokens",
}


class _UsualSeconds(float):
    """The type of the default `seconds`, which tells it from an equal number that was given."""


#: A default audit gets this long on an idle machine, and longer on a busy one.
USUAL_SECONDS = _UsualSeconds(10)


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """The keywords of `audit`, as they were given. A witness writes them in this order."""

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
    seconds: float | None = USUAL_SECONDS
    draws: int | None = None
    accept: Sequence[str] = ()
    case: str | None = None
    sizes: Sequence[int] | None = None
    seeded: bool = False
    reference: Callable[..., Any] | None = None


class AuditRequest:
    """The arguments of `audit`, checked and read before the sampler is first called.

    `command_for(case)` writes the shell command that runs one case. If it is given, reports show
    that in place of a call in Python.
    """

    def __init__(
        self,
        kind: str | Kind,
        fn: Callable[..., Any],
        options: AuditOptions,
        command_for: Callable[[str], str] | None = None,
    ) -> None:
        self._command_for = command_for
        if not isinstance(kind, Kind) and kind not in list(KINDS):
            raise ValueError(f"kind must be one of {', '.join(KINDS)}, or a Kind, but is {kind!r}")
        if not callable(fn):
            raise TypeError(f"fn must be a function, but is {fn!r}")
        self.kind = kind if isinstance(kind, Kind) else KINDS[kind]
        self.fn = fn
        self.options = options
        #: The effort. Both are None in the fixed plan, and else one of them is.
        self.draws = _read_draws(options)
        self.seconds = None if self.draws else _read_seconds(options.seconds)
        #: Seconds that the user gave are a deadline. The default ones allow for the machine's load.
        self.has_deadline = not isinstance(options.seconds, _UsualSeconds)
        self.accepted = read_accepted(options.accept)
        _check_sizes(options)
        self.alpha = read_alpha(options.alpha)
        self.library = library_for(fn, options.rng_library)

        for option, meant_for in _OPTIONS_OF_SOME_KINDS.items():
            is_given = getattr(options, option) is not getattr(AuditOptions, option)
            if is_given and option not in self.kind.own_options:
                raise TypeError(f"{option} is for {meant_for}, but kind is {self.kind.name!r}")
        if options.reference is not None and not callable(options.reference):
            raise TypeError(f"reference must be a function, but is {options.reference!r}")
        is_repeatable = bool(self.library or options.seeded)
        if options.seed is not None and not is_repeatable:
            if isinstance(fn, ProgramSampler):
                raise TypeError("a seed needs rng or seed in the program's signature")
            raise TypeError("seed needs rng_library=, whose generator fn then gets as fn(rng, ...)")
        self.seed = read_seed(options.seed, needed=is_repeatable)
        arguments = f"{self.kind.call}, seeds, steps" if options.seeded else self.kind.call
        if arguments and isinstance(fn, ProgramSampler):
            fn.expect([name.strip() for name in arguments.split(",")])
        elif arguments:
            require_call(fn, "fn", arguments, rng=bool(self.library), offered=self.kind.keywords)

        self.inputs = Inputs(
            library=options.arrays,
            dtype=options.dtype,
            device=options.device,
            mode=options.mode,
            inplace=options.inplace,
            closed=options.closed,
            noise_shape=options.noise_shape,
            seeded=options.seeded,
            reference=options.reference,
        )
        # The audit may later narrow the inputs' dtype, but a witness must state the one given.
        self._given_dtype = self.inputs.name

    def source(self, case: str, sizes: Sequence[int]) -> str:
        """Write the call of `audit` that runs this case alone, in calls of these sizes.

        Options that have their default values are left out, and so is the effort.
        """
        if self._command_for:
            return in_language("sh", self._command_for(case))
        options = replace(
            self.options,
            dtype=self._given_dtype,
            device=self.options.device and str(self.options.device),
            noise_shape=self.inputs.noise_shape,
            seed=self.seed,
            seconds=AuditOptions.seconds,
            draws=None,
            accept=self.accepted,
            case=case,
            sizes=None,
            reference=None,
        )
        keywords = [
            f"{option.name}={getattr(options, option.name)!r}"
            for option in fields(options)
            if getattr(options, option.name) != option.default
        ]
        if self.options.reference:
            keywords.append("reference=reference")
        if sizes:
            keywords.append(f"sizes={literal(list(sizes))}")
        is_built_in = KINDS.get(self.kind.name) is self.kind
        kind = repr(self.kind.name) if is_built_in else "kind"
        return f"wb.audit({kind}, fn, {', '.join(keywords)})"


def _read_seconds(seconds: Any) -> float | None:
    if seconds is None:
        return None
    if not (isinstance(seconds, numbers.Real) and 0 < float(seconds) < math.inf):
        raise ValueError(f"seconds must be a positive number or None, but is {seconds!r}")
    return float(seconds)


def _read_draws(options: AuditOptions) -> int | None:
    if options.draws is None:
        return None
    if not isinstance(options.seconds, _UsualSeconds | None):
        raise TypeError("draws and seconds each set the effort, so give only one of them")
    return whole_number("draws", options.draws, 1, _MOST_DRAWS)


def _check_sizes(options: AuditOptions) -> None:
    if options.sizes is None:
        return
    if options.case is None:
        raise TypeError("sizes are those of one case's calls, so they need case=")
    if not options.sizes or not all(type(n) is int and 0 < n <= _MOST_SIZE for n in options.sizes):
        raise ValueError(f"sizes must list whole numbers from 1 to {_MOST_SIZE:,}")
