"""A kind of sampler: how it is called, and the cases that it is tried on."""

import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from workbench.validation.auditing.cases import Case, follows, small_calls
from workbench.validation.auditing.inputs import Inputs, Vector
from workbench.validation.laws.reading import read_law, read_laws
from workbench.validation.laws.structured.base import Structure

_FIRST_DRAWS, _DRAWS = 2_000_000, 200_000


def _exact(parameter: Any, inputs: Inputs) -> Any:
    if isinstance(parameter, numbers.Integral | str) or parameter is None:
        return parameter
    is_number = isinstance(parameter, numbers.Real)
    return inputs.exact(float(parameter)) if is_number else inputs.vector(parameter)


@dataclass(frozen=True)
class Kind:
    """What `audit` needs to judge samplers fn(*parameters, size) that follow law(*parameters).

    `ordinary` and `extreme` list tuples of parameters. A pass needs every ordinary one; a sampler
    may refuse an extreme one. Floats are first rounded to the audit's dtype, and lists become
    arrays of its library. `law` returns a law as `check` takes it, with all its parameters set.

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
    #: More cases, for what a law and its parameters cannot say.
    cases: Callable[[Inputs], Iterable[Case]] | None = None
    #: Parameters for a first call. If its values are narrower than the dtype, so are the inputs.
    probe: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if (self.ordinary or self.extreme or not self.cases) and not callable(self.law):
            raise TypeError(f"law must be a function of the parameters, but is {self.law!r}")
        if not (self.ordinary or self.cases):
            raise ValueError("ordinary must list at least one tuple of parameters")
        for each in (*self.ordinary, *self.extreme):
            if not isinstance(each, tuple):
                raise TypeError(f"parameters must be tuples, such as ({each!r},), and not {each!r}")

    def plan(self, inputs: Inputs) -> Iterator[Case]:
        """The cases, in the order in which they run."""
        for index, given in enumerate([*self.ordinary, *self.extreme]):
            assert self.law is not None
            parameters = tuple(_exact(each, inputs) for each in given)
            law = self.law(*(p.values if isinstance(p, Vector) else p for p in parameters))
            if not (has_rows := isinstance(read := read_law(law), Structure)):
                read_laws(read, inputs.grid)  # a bad law is the caller's fault, not the sampler's
            name = f"{self.name}({', '.join(map(repr, given))})"
            level = "core" if index < len(self.ordinary) else "extreme"
            yield follows(name, parameters, law, _DRAWS if index else _FIRST_DRAWS, level=level)
            if not index and not has_rows:
                yield from small_calls(parameters, law)
        yield from self.cases(inputs) if self.cases else ()
