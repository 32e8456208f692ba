"""`Kind`: how a family of samplers is called, and the cases that they are tried on.

A kind gets its cases in either or both of two ways. It can give a law and lists of parameters, from
which `Kind.plan` makes one case for each tuple. Or it can give a function that builds any cases.
"""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, Level, Trial, sized_case, small_call_cases
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import ForcedOnlyInput, Skip
from workbench.validation.laws.reading import read_law, sound_laws
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.laws.tables import LabelLaw
from workbench.validation.values.grids import Recording

#: The first tuple of parameters gets the most draws, to show faults that all parameters share.
_FIRST_DRAWS = 2_000_000
_LATER_DRAWS = 200_000
#: A row holds many values, so a law of rows gets a tenth of the draws, but at least this many.
_LEAST_ROWS = 4


def _round_parameter(given: Any, inputs: Inputs) -> tuple[Any, Any]:
    """Round a parameter to the audit's dtype, and give it as the sampler and as the law take it.

    Both get the rounded value, so that the sampler is not blamed for the rounding. Raises `Skip` if
    rounding changes a value by more than half, as it does in an overflow or an underflow.
    """
    if isinstance(given, numbers.Integral | str) or given is None:
        return given, given
    vector = inputs.vector(given)
    if not np.allclose(vector.values, given, rtol=0.5, atol=0):
        raise Skip("out-of-range", f"{inputs.name} cannot hold {given!r}.")
    if isinstance(given, numbers.Real):
        return float(vector.values), float(vector.values)
    # Rounded probabilities no longer sum to exactly 1, which a law may insist on.
    are_probabilities = np.min(given) >= 0 and math.isclose(np.sum(given), 1)
    return vector, vector.values / (vector.values.sum() if are_probabilities else 1)


def _skip(reason: Skip, trial: Trial) -> None:
    """Stand in for a case that cannot be built, so that the report lists it with the reason."""
    raise reason


@dataclass(frozen=True)
class Kind:
    """Tells `audit` how to judge samplers fn(*parameters, size) that follow law(*parameters).

    `ordinary` and `extreme` list tuples of parameters. A pass needs every ordinary one; a sampler
    may refuse an extreme one. Floats are first rounded to the audit's dtype, and lists become
    arrays of its library. `law` returns a law of numbers or rows, as `check` takes it.

    >>> import numpy as np, workbench as wb
    >>> from scipy import stats
    >>> geometric = Kind("geometric", stats.geom, ordinary=[(0.5,), (0.01,)], extreme=[(1e-6,)])
    >>> wb.audit(geometric, np.random.default_rng(0).geometric, seconds=None).verdict
    'pass'
    """

    name: str
    law: Callable[..., Any] | None = None
    ordinary: Sequence[tuple[Any, ...]] = ()
    extreme: Sequence[tuple[Any, ...]] = ()
    _: KW_ONLY
    #: What `fn` takes, as in "loc, scale, size". An error quotes it if `fn` takes something else.
    arguments: str = ""
    #: Maps the words for each usual mistake to a function, like `law`, for the law that it gives.
    mistakes: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    #: Takes the parameters, and gives what a draw's cost may grow with, such as a binomial's n.
    #: A case that would not fit in the time is skipped.
    cost: Callable[..., float] | None = None
    #: Builds more cases, for what a law and its parameters cannot express.
    cases: Callable[[Inputs], Iterable[Case]] | None = None
    #: Builds more inputs to force words through. Those with few classes also get their exact rates.
    edges: Callable[[Inputs], Iterable[ForcedOnlyInput]] | None = None
    #: Parameters for a call that is made before any case. If its results have a narrower dtype
    #: than the audit's, the cases' inputs are made exact in that narrower dtype.
    probe: tuple[float, ...] | None = None
    #: Which of `audit`'s keywords `noise_shape`, `seeded` and `reference` its cases understand.
    own_options: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if (self.ordinary or self.extreme or not self.cases) and not callable(self.law):
            raise TypeError(f"law must be a function of the parameters, but is {self.law!r}")
        if not (self.ordinary or self.cases):
            raise ValueError("ordinary must list at least one tuple of parameters")
        for each in (*self.ordinary, *self.extreme):
            if not isinstance(each, tuple):
                raise TypeError(f"parameters must be tuples, such as ({each!r},), and not {each!r}")

    @property
    def call(self) -> str:
        """The arguments of `fn` as text, or "" if they are not known."""
        if self.arguments or not self.ordinary:
            return self.arguments
        parameters = [f"parameter {index + 1}" for index in range(len(self.ordinary[0]))]
        return ", ".join([*parameters, "size"])

    def _parameters_and_law(
        self, given: tuple[Any, ...], inputs: Inputs
    ) -> tuple[tuple[Any, ...], Any]:
        """Round the parameters to the audit's dtype, and build the law that they should give."""
        assert self.law is not None
        pairs = [_round_parameter(each, inputs) for each in given]
        law = read_law(self.law(*(for_law for _, for_law in pairs)))
        if isinstance(law, LabelLaw):
            raise TypeError("an audit judges numbers, so law cannot have labels; use class indices")
        if not isinstance(law, RowLaw):
            # A bad law is the caller's fault. This raises for one before the sampler can be blamed.
            sound_laws(law, Recording(np.dtype(np.int64)))
        return tuple(for_sampler for for_sampler, _ in pairs), law

    def plan(self, inputs: Inputs) -> Iterator[Case]:
        """Yield the cases, in the order in which they run."""
        for index, given in enumerate([*self.ordinary, *self.extreme]):
            name = f"{self.name}({', '.join(map(repr, given))})"
            # A pass needs every ordinary tuple, which is what the level "core" means.
            level: Level = "core" if index < len(self.ordinary) else "extreme"
            try:
                parameters, law = self._parameters_and_law(given, inputs)
            except Skip as reason:
                yield Case(name, partial(_skip, reason), level=level)
                continue
            draws = _FIRST_DRAWS if index == 0 else _LATER_DRAWS
            if isinstance(law, RowLaw):
                draws = max(min(draws, law.default_draws) // 10, _LEAST_ROWS)
            demand = Demand(draws, scale=self.cost(*given) if self.cost else 1)
            mistakes = {cause: wrong_law(*given) for cause, wrong_law in self.mistakes.items()}
            yield sized_case(name, parameters, law, demand, level=level, mistakes=mistakes)
            if index == 0 and not isinstance(law, RowLaw):
                yield from small_call_cases(parameters, law)
        if self.cases:
            yield from self.cases(inputs)
