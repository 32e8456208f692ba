"""A kind of sampler: how it is called, and the cases that it is tried on."""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, Level, Trial, follows, small_calls
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import ForcedOnlyInput, Skip
from workbench.validation.laws.reading import read_law, sound_laws
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.laws.tables import LabelLaw
from workbench.validation.values.grids import Recording

_FIRST_DRAWS, _DRAWS = 2_000_000, 200_000


def _exact(given: Any, inputs: Inputs) -> tuple[Any, Any]:
    """A parameter in the audit's dtype, for the sampler and for its law."""
    if isinstance(given, numbers.Integral | str) or given is None:
        return given, given
    vector = inputs.vector(given)
    if not np.allclose(vector.values, given, rtol=0.5, atol=0):
        raise Skip("out-of-range", f"{inputs.name} cannot hold {given!r}.")
    if isinstance(given, numbers.Real):
        return float(vector.values), float(vector.values)
    are_probabilities = np.min(given) >= 0 and math.isclose(np.sum(given), 1)
    return vector, vector.values / (vector.values.sum() if are_probabilities else 1)


def _skip(reason: Skip, trial: Trial) -> None:
    raise reason


@dataclass(frozen=True)
class Kind:
    """What `audit` needs to judge samplers fn(*parameters, size) that follow law(*parameters).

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
    #: What `fn` takes, as in "loc, scale, size", for the message when it does not.
    arguments: str = ""
    #: The laws, by their causes, that usual mistakes would give. Each takes the parameters too.
    mistakes: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    #: What a draw's cost may grow with, from the parameters. A case that would not fit is skipped.
    cost: Callable[..., float] | None = None
    #: More cases, for what a law and its parameters cannot say.
    cases: Callable[[Inputs], Iterable[Case]] | None = None
    #: More inputs for forced words. Those with few classes also get their exact rates.
    edges: Callable[[Inputs], Iterable[ForcedOnlyInput]] | None = None
    #: Parameters for a first call. If its values are narrower than the dtype, so are the inputs.
    probe: tuple[float, ...] | None = None
    #: Whether its cases can pass a seed and a step for each row, as `seeded=True` asks.
    may_be_seeded: bool = False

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
        """The arguments of `fn`, if they are known."""
        if self.arguments or not self.ordinary:
            return self.arguments
        return ", ".join([*(f"parameter {i + 1}" for i in range(len(self.ordinary[0]))), "size"])

    def _read(self, given: tuple[Any, ...], inputs: Inputs) -> tuple[tuple[Any, ...], Any]:
        """The parameters and their law. A bad law is the caller's fault, and not the sampler's."""
        assert self.law is not None
        pairs = [_exact(each, inputs) for each in given]
        law = read_law(self.law(*(for_law for _, for_law in pairs)))
        if isinstance(law, LabelLaw):
            raise TypeError("an audit judges numbers, so law cannot have labels; use class indices")
        if not isinstance(law, RowLaw):
            sound_laws(law, Recording(np.dtype(np.int64)))
        return tuple(for_sampler for for_sampler, _ in pairs), law

    def plan(self, inputs: Inputs) -> Iterator[Case]:
        """The cases, in the order in which they run."""
        for index, given in enumerate([*self.ordinary, *self.extreme]):
            name = f"{self.name}({', '.join(map(repr, given))})"
            level: Level = "core" if index < len(self.ordinary) else "extreme"
            try:
                parameters, law = self._read(given, inputs)
            except Skip as reason:
                yield Case(name, partial(_skip, reason), level)
                continue
            draws = _DRAWS if index else _FIRST_DRAWS
            if isinstance(law, RowLaw):
                draws = max(min(draws, law.default_draws) // 10, 4)
            demand = Demand(draws, scale=self.cost(*given) if self.cost else 1)
            suspects = {cause: wrong(*given) for cause, wrong in self.mistakes.items()}
            yield follows(name, parameters, law, demand, level=level, suspects=suspects)
            if not index and not isinstance(law, RowLaw):
                yield from small_calls(parameters, law)
        yield from self.cases(inputs) if self.cases else ()
