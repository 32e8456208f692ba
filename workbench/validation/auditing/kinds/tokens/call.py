"""Calling a token sampler on a batch that is made from a few rows of logits.

A batch is given by its *row indices*, which say which of those few rows stands at each place. With
two rows, the indices [0, 1, 0, 1] make a batch of four in which the rows take turns.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Trial
from workbench.validation.auditing.kinds.tokens.conventions import FilterSettings
from workbench.validation.calling.sampler import SamplerUnderTest, WrongAnswer, received
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import literal

Integers: TypeAlias = NDArray[np.int64]
#: A seeded sampler also takes these two arrays, with a seed and a step for each row of the batch.
SeedsAndSteps: TypeAlias = tuple[Integers, Integers]
#: Steps stay below this, since a sampler may reach a step by drawing for all those before it.
STEP_LIMIT = 64
#: A case's seeds start below this, which leaves room in an int32 to count on and to add 2**30.
_FIRST_SEED_LIMIT = 2**28
#: A message quotes a matrix of logits only if it has no more entries than this.
_MOST_QUOTED_LOGITS = 32


class LogitsInput(NamedTuple):
    """A few rows of logits that are exact in the audit's dtype, and the settings to use on them."""

    logits: Floats
    settings: FilterSettings = FilterSettings()
    #: For speculative sampling: the draft model's logits, with a row for each row of `logits`.
    drafts: Floats | None = None

    @property
    def matrices(self) -> list[Floats]:
        """The arrays of logits that the sampler takes, in the order of its arguments."""
        return [self.logits] if self.drafts is None else [self.logits, self.drafts]

    def alternating_rows(self, size: int) -> Integers:
        """Give the row indices of a batch of this size in which the rows take turns."""
        return np.arange(size) % len(self.logits)

    def source(self, sampler: SamplerUnderTest, size: int) -> str:
        """Write the call for `size` copies of the first row as Python source, for a witness."""
        lists = (f"[{literal(matrix[0].tolist())}] * {size}" for matrix in self.matrices)
        arrays = (sampler.inputs.array_source("asarray", each) for each in lists)
        return sampler.written(*arrays, *map(repr, self.settings))

    def _describe_call(self, sampler: SamplerUnderTest, size: int, *, seeded: bool) -> str:
        def describe(matrix: Floats) -> str:
            is_short = matrix.size <= _MOST_QUOTED_LOGITS
            shown = matrix.round(3).tolist() if is_short else f"{matrix.shape[1]:,} logits"
            noun = "rows" if size > 1 else "row"
            return f"{size:,} {sampler.inputs.name} {noun} of {shown}"

        seeding = ("seeds", "steps") if seeded else ()
        return sampler.written(*map(describe, self.matrices), *map(repr, self.settings), *seeding)

    def unchecked_tokens(
        self, sampler: SamplerUnderTest, rows: Integers, seeding: SeedsAndSteps | None = None
    ) -> Integers:
        """Make one call on the batch with these row indices, and give its results as they came.

        The sampler may change its inputs, and may return a column in place of a vector.
        """
        inputs = sampler.inputs
        arguments = [*(inputs.make(matrix[rows]) for matrix in self.matrices), *self.settings]
        arguments += map(inputs.make_integers, seeding or ())
        text = self._describe_call(sampler, rows.size, seeded=seeding is not None)
        result = sampler.call(text, lambda: sampler.fn(*arguments))
        shape = (rows.size, 1) if getattr(result, "ndim", 1) == 2 else (rows.size,)
        return received(result, shape).ravel()

    def tokens(
        self, sampler: SamplerUnderTest, rows: Integers, seeding: SeedsAndSteps | None = None
    ) -> Integers:
        """Make the same call as `unchecked_tokens`, and require each result to be a token."""
        results = self.unchecked_tokens(sampler, rows, seeding)
        last = self.logits.shape[1] - 1
        is_token = (results >= 0) & (results <= last) & (results == results // 1)
        if not is_token.all():
            text = f"It returned {results[~is_token][0]}, but the tokens are 0 to {last}."
            raise WrongAnswer("impossible-value", text)
        return results.astype(np.int64)


def fresh_seeding(sampler: SamplerUnderTest, case_name: str) -> Callable[[int], SeedsAndSteps]:
    """Make a function that gives so many new seeds, each with a random step.

    No seed comes twice. The seeds lie two apart, so that the neighbours of each are unused, and the
    steps leave room for one more step.
    """
    rng = np.random.default_rng(sampler.seed_of(case_name))
    next_seed = int(rng.integers(STEP_LIMIT, _FIRST_SEED_LIMIT))

    def take(size: int) -> SeedsAndSteps:
        nonlocal next_seed
        seeds = next_seed + 2 * np.arange(size)
        next_seed += 2 * size
        return seeds, rng.integers(STEP_LIMIT - 1, size=size)

    return take


def token_source(
    sampler: SamplerUnderTest, case_name: str, logits_input: LogitsInput
) -> Callable[[Integers], Integers]:
    """Make a function from row indices to tokens, which gives a seeded sampler fresh seeds."""
    if not sampler.inputs.seeded:
        return lambda rows: logits_input.tokens(sampler, rows)
    take_seeding = fresh_seeding(sampler, case_name)
    return lambda rows: logits_input.tokens(sampler, rows, take_seeding(rows.size))


def gather_tokens(
    trial: Trial, name: str, logits_input: LogitsInput, demand: Demand, *, one_row_a_call: bool
) -> tuple[Integers, Integers]:
    """Draw the named case's tokens, from rows that take turns. Give each token's row, and it."""
    draw = token_source(trial.sampler, name, logits_input)

    def rows_and_tokens(size: int) -> Integers:
        rows = logits_input.alternating_rows(size)
        batches = rows[:, None] if one_row_a_call else [rows]
        tokens = np.concatenate([draw(batch) for batch in batches])
        return np.stack([rows, tokens], axis=1)

    rows, tokens = trial.budget.gather(rows_and_tokens, demand).T
    return rows, tokens
