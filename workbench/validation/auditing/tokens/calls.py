"""Calling a token sampler on a batch of rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.endings import WrongAnswer
from workbench.validation.auditing.subject import Subject, received
from workbench.validation.auditing.tokens.conventions import Settings
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import literal

Integers: TypeAlias = NDArray[np.int64]
#: A seed and a step for each row.
Places: TypeAlias = tuple[Integers, Integers]
#: Steps stay below this, since a sampler may reach one by drawing for all before it.
STEPS = 64
_MOST_QUOTED = 16


class Scene(NamedTuple):
    """A few rows of logits, exact in the dtype, that take turns in a batch."""

    logits: Floats
    settings: Settings = Settings()
    drafts: Floats | None = None  # for a speculative step, with a row for each of the above

    @property
    def matrices(self) -> list[Floats]:
        return [self.logits] if self.drafts is None else [self.logits, self.drafts]

    def turns(self, size: int) -> Integers:
        return np.arange(size) % len(self.logits)

    def source(self, subject: Subject, size: int) -> str:
        """The call for `size` copies of the first row."""
        rows = (f"[{literal(matrix[0].tolist())}] * {size}" for matrix in self.matrices)
        arrays = (subject.inputs.array_source("asarray", each) for each in rows)
        return subject.written(*arrays, *map(repr, self.settings))

    def _quoted(self, subject: Subject, size: int, places: Places | None) -> str:
        def rows(matrix: Floats) -> str:
            is_short = matrix.size <= 2 * _MOST_QUOTED
            shown = matrix.round(3).tolist() if is_short else f"{matrix.shape[1]:,} logits"
            return f"{size:,} {subject.inputs.name} row{'s' * (size > 1)} of {shown}"

        more = () if places is None else ("seeds", "steps")
        return subject.written(*map(rows, self.matrices), *map(repr, self.settings), *more)

    def draw(self, subject: Subject, turns: Integers, places: Places | None = None) -> Integers:
        """A token for each row named in `turns`, as it came. The sampler may change its inputs."""
        inputs, size = subject.inputs, turns.size
        given = [*(inputs.make(matrix[turns]) for matrix in self.matrices), *self.settings]
        given += map(inputs.make_integers, places or ())
        result = subject.call(self._quoted(subject, size, places), lambda: subject.fn(*given))
        return received(result, (size, 1) if getattr(result, "ndim", 1) == 2 else (size,)).ravel()

    def tokens(self, subject: Subject, turns: Integers, places: Places | None = None) -> Integers:
        """`draw`, whose results must be in the vocabulary."""
        drawn, last = self.draw(subject, turns, places), self.logits.shape[1] - 1
        if (outside := drawn[~((drawn >= 0) & (drawn <= last) & (drawn == drawn // 1))]).size:
            text = f"It returned {outside[0]}, but the tokens are 0 to {last}."
            raise WrongAnswer("impossible-value", text)
        return drawn.astype(np.int64)


def fresh_places(subject: Subject, name: str) -> Callable[[int], Places]:
    """Gives seeds that never repeat, with room for a neighbour after each, and fit in an int32."""
    rng = np.random.default_rng(subject.seed_of(name))
    unused = int(rng.integers(STEPS, 2**28))

    def places(size: int) -> Places:
        nonlocal unused
        unused += 2 * size
        return unused - 2 * np.arange(size, 0, -1), rng.integers(STEPS - 1, size=size)

    return places


def drawer(subject: Subject, name: str, scene: Scene) -> Callable[[Integers], NDArray[Any]]:
    """Draws tokens for turns, with fresh seeds if the sampler takes any."""
    places = fresh_places(subject, name) if subject.inputs.seeded else lambda size: None
    return lambda turns: scene.tokens(subject, turns, places(turns.size))
