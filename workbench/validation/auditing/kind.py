"""`Kind`: how a family of samplers is called, and the cases that they are tried on.

A kind gets its cases in either or both of two ways. It can give a law and lists of parameters, from
which `Kind.plan` makes one case for each tuple. Or it can give a function that builds any cases.
The inputs that the search tries come in the same two ways: from the law and a range for each
parameter, or from a function that builds any `Space`.
"""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, NoReturn

import numpy as np

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import (
    Case,
    Level,
    Trial,
    case_of_draw,
    sized_case,
    small_call_cases,
)
from workbench.validation.auditing.ranges import FIRST_BATCH, NO_LAW, Point, Quantity, Range, Space
from workbench.validation.auditing.stated_ranges import parameter_names, read_ranges
from workbench.validation.calling.inputs import Inputs, Vector
from workbench.validation.calling.sampler import (
    Draw,
    ForcedOnlyInput,
    SamplerUnderTest,
    Skip,
    WrongAnswer,
)
from workbench.validation.laws.base import NotNormalised
from workbench.validation.laws.continuous import HEAVY_FLOAT
from workbench.validation.laws.families import is_continuous
from workbench.validation.laws.reading import read_law, sound_laws
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.laws.tables import LabelLaw
from workbench.validation.values.grids import Recording

#: The first tuple of parameters gets the most draws, to show faults that all parameters share.
_FIRST_DRAWS = 2_000_000
_LATER_DRAWS = 200_000
#: A row holds many values, so a law of rows gets a tenth of the draws, but at least this many.
_LEAST_ROWS = 4
#: No audit makes enough draws to meet an event of this chance.
_NEGLIGIBLE_CHANCE = 1e-20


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


def _is_same(rounded: Any, given: Any, inputs: Inputs) -> bool:
    """Say whether a case's parameter is what this given one becomes in the audit's dtype."""
    other = _round_parameter(given, inputs)[0]
    if isinstance(rounded, Vector) and isinstance(other, Vector):
        return np.array_equal(rounded.values, other.values)
    return type(rounded) is type(other) and rounded == other


def _hinges_on_rounding(law: Any, inputs: Inputs) -> bool:
    """Say whether single floats carry so much of a continuous law that their rounding shows.

    Sound samplers differ in their last bit. A 16-bit normal, say, may round z and then round
    loc + scale * z again. The listed cases use values at which that cannot matter, and the search
    keeps away from such laws altogether. The values that a law merges at an end do not count.
    """
    if not is_continuous(law):
        return False
    rounded = sound_laws(law, Recording(inputs.grid.dtype))[0]
    values = rounded.lower_quantile(np.linspace(0.05, 0.95, 7))
    below, above = rounded.below(values), rounded.above(values)
    return bool(((1 - below - above > 2 * HEAVY_FLOAT) & (below > 0) & (above > 0)).any())


@np.errstate(over="ignore")  # The float after the largest one is infinite.
def _overflows(law: Any, inputs: Inputs) -> bool:
    """Say whether a continuous law may give values too large for the dtype, as a lognormal may."""
    if not is_continuous(law):
        return False
    exact = sound_laws(law, Recording(np.dtype(np.float64)))[0]
    largest = np.array([inputs.format.largest])
    return bool(exact.below(-largest)[0] + exact.above(largest)[0] > _NEGLIGIBLE_CHANCE)


def _case_of_wrong_law(name: str, given: tuple[Any, ...], fault: NotNormalised) -> Case:
    """Make a case that fails whatever is drawn, since its law is itself at fault."""

    def call(sampler: SamplerUnderTest, size: int) -> NoReturn:
        sampler.last_call = f"law({', '.join(map(repr, given))})"
        raise WrongAnswer(fault.code, f"{fault}.")

    return case_of_draw(name, Draw(call, law=None), draws=1)._replace(parameters=given)


def _skip(reason: Skip, trial: Trial) -> None:
    """Stand in for a case that cannot be built, so that the report lists it with the reason."""
    raise reason


@dataclass(frozen=True)
class Kind:
    """Tells `audit` how to judge samplers fn(*parameters, size) that follow law(*parameters).

    `ordinary` and `extreme` list tuples of parameters. A pass needs every ordinary one; a sampler
    may refuse an extreme one. Floats are first rounded to the audit's dtype, and lists become
    arrays of its library. `law` returns a law of numbers or rows, as `check` takes it.

    `ranges` says where to search: a pair (low, high) for each parameter, or None for one that keeps
    its first ordinary value. A mapping from the parameters' names to pairs says the same. By
    default each number is searched between its listed values, and `ranges=()` searches nothing.

    >>> import numpy as np, workbench as wb
    >>> from scipy import stats
    >>> geometric = Kind("geometric", stats.geom, ordinary=[(0.5,), (0.01,)], extreme=[(1e-6,)])
    >>> wb.audit(geometric, np.random.default_rng(0).geometric, draws=1_000_000).verdict
    'pass'
    """

    name: str
    law: Callable[..., Any] | None = None
    ordinary: Sequence[tuple[Any, ...]] = ()
    extreme: Sequence[tuple[Any, ...]] = ()
    _: KW_ONLY
    ranges: Sequence[Any] | Mapping[str, Any] | None = None
    #: Numbers that follow from the searched parameters, and whose windows are searched too.
    quantities: Sequence[Quantity] = ()
    #: Builds more to search, for what a law and its parameters cannot express.
    spaces: Callable[[Inputs], Iterable[Space]] | None = None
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
    #: Keywords that its cases pass if `fn` has parameters of these names, such as "training".
    keywords: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if (self.ordinary or self.extreme or not self.cases) and not callable(self.law):
            raise TypeError(f"law must be a function of the parameters, but is {self.law!r}")
        if not (self.ordinary or self.cases):
            raise ValueError("ordinary must list at least one tuple of parameters")
        for each in (*self.ordinary, *self.extreme):
            if not isinstance(each, tuple):
                raise TypeError(f"parameters must be tuples, such as ({each!r},), and not {each!r}")
        self._read_ranges()  # Bad ranges are refused here, where the user wrote them.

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

    def _case(
        self, name: str, given: tuple[Any, ...], parameters: tuple[Any, ...], law: Any, draws: int
    ) -> Case:
        if isinstance(law, RowLaw):
            draws = max(min(draws, law.default_draws) // 10, _LEAST_ROWS)
        demand = Demand(draws, scale=self.cost(*given) if self.cost else 1)
        mistakes = {cause: wrong_law(*given) for cause, wrong_law in self.mistakes.items()}
        return sized_case(name, parameters, law, demand, mistakes=mistakes)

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
            except NotNormalised as fault:
                yield _case_of_wrong_law(name, given, fault)._replace(level=level)
                continue
            draws = _FIRST_DRAWS if index == 0 else _LATER_DRAWS
            yield self._case(name, given, parameters, law, draws)._replace(level=level)
            if index == 0 and not isinstance(law, RowLaw):
                yield from small_call_cases(parameters, law)
        if self.cases:
            yield from self.cases(inputs)

    def _read_ranges(self) -> list[Range | None]:
        names = parameter_names(self.arguments, self.law)
        return read_ranges(self.ranges, names, self.ordinary, self.extreme)

    def _searched_case(self, inputs: Inputs, name: str, given: tuple[Any, ...]) -> Case:
        """Build the case of parameters that the search has chosen, or raise `Skip`."""
        try:
            parameters, law = self._parameters_and_law(given, inputs)
            if _hinges_on_rounding(law, inputs):
                raise Skip("out-of-range", f"{inputs.name} is too coarse for this law.")
            if _overflows(law, inputs):
                raise Skip("out-of-range", f"{inputs.name} cannot hold this law's largest values.")
            return self._case(name, given, parameters, law, FIRST_BATCH)._replace(is_searched=True)
        except NotNormalised as fault:
            return _case_of_wrong_law(name, given, fault)
        except Skip:
            raise
        except Exception as error:  # The law is the user's, and may refuse parameters in any way.
            raise Skip(NO_LAW, f"{given} cannot be judged: {error}") from None

    def _space_of_ranges(self, inputs: Inputs) -> Space | None:
        """Make the space of the parameters that have ranges. The others keep their first values."""
        ranges = self._read_ranges()
        searched = {place: each for place, each in enumerate(ranges) if each}
        if not searched:
            return None
        first = self.ordinary[0] if self.ordinary else (None,) * len(ranges)

        def build(name: str, *point: float) -> Case:
            given = list(first)
            for (place, each), x in zip(searched.items(), point, strict=True):
                # Whole values are passed as floats if the listed ones are.
                given[place] = x if each.whole and not isinstance(first[place], float) else float(x)
            return self._searched_case(inputs, name, tuple(given))

        def point_of(parameters: tuple[Any, ...]) -> Point | None:
            is_here = len(parameters) == len(first) and all(
                math.isfinite(x) if place in searched else _is_same(x, first[place], inputs)
                for place, x in enumerate(parameters)
            )
            return tuple(parameters[place] for place in searched) if is_here else None

        return Space(list(searched.values()), build, self.quantities, point_of)

    def search_spaces(self, inputs: Inputs) -> list[Space]:
        """List all that an audit of this kind searches."""
        of_ranges = self._space_of_ranges(inputs)
        return [*([of_ranges] if of_ranges else []), *(self.spaces(inputs) if self.spaces else [])]

    def searched_case(self, name: str, inputs: Inputs) -> Case | None:
        """Build the case of a name such as "search: mean=8.1", or give None for any other name."""
        for space in self.search_spaces(inputs):
            if point := space.point_named(name):
                try:
                    return space.case_at(point, name)
                except Skip as reason:
                    raise ValueError(f"case {name!r} cannot be run. {reason}") from None
        return None

    def case_named(self, name: str, inputs: Inputs) -> Case | None:
        """Build the listed or searched case that a report's row is named for."""
        listed = next((case for case in self.plan(inputs) if case.name == name), None)
        return listed or self.searched_case(name, inputs)
