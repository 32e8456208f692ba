"""The rows of logits, and the other inputs, that every plan for a token sampler is built from."""

import numpy as np
from numpy.typing import ArrayLike

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.kinds.tokens.call import LogitsInput
from workbench.validation.auditing.kinds.tokens.conventions import FilterSettings
from workbench.validation.calling.inputs import Inputs
from workbench.validation.values.sample import Floats

MASKED = -np.inf
#: Most rows have this length, since some libraries compile for each shape.
SHORT_ROW = 12
#: A row of this length shows a sampler that looks only at its likeliest few thousand tokens.
WIDE_ROW = 8191
#: A row of this length has tokens whose numbers do not fit in 16 bits.
VOCABULARY = 66_001
#: A call on wide rows holds no more logits than this.
MOST_LOGITS_IN_A_CALL = 2**22
#: This is named if extreme words make a speculative sampler give an impossible token.
RARE_CAUSE_IF_SPECULATIVE = (
    "an acceptance test that lets u = 0 pass a ratio of 0, or a draw at an end of its range"
)


def _default_drafts(logits: Floats) -> Floats:
    """Make drafts that are like their targets, but differ enough to be rejected often.

    Within each four tokens by rank, the logits are passed round. The target's second token gets the
    largest of the four, and its first token gets the smallest.
    """
    order = np.argsort(-logits, axis=1, kind="stable")
    ranks = np.arange(logits.shape[1])
    draft_order = order[:, np.lexsort(((ranks - 1) % 4, ranks // 4))]
    drafts = np.empty_like(logits)
    np.put_along_axis(drafts, draft_order, np.take_along_axis(logits, order, axis=1), axis=1)
    return drafts


def exact_rows(inputs: Inputs, logits: ArrayLike) -> Floats:
    """Round one row or several to the dtype, and give them as a matrix."""
    rows = np.atleast_2d(np.asarray(logits, np.float64))
    return np.where(np.isfinite(rows), inputs.grid.snap(rows), rows)


def exact_input(
    inputs: Inputs,
    logits: ArrayLike,
    settings: FilterSettings,
    *,
    speculative: bool,
    drafts: ArrayLike | None = None,
) -> LogitsInput:
    """Round the logits to the dtype, and add drafts only for a speculative sampler."""
    rows = exact_rows(inputs, logits)
    if not speculative:
        return LogitsInput(rows, settings)
    draft_rows = _default_drafts(rows) if drafts is None else exact_rows(inputs, drafts)
    return LogitsInput(rows, settings, draft_rows)


def random_rows(
    count: int, tokens: int = SHORT_ROW, levels: ArrayLike = (0, 2, -2, 5, -5)
) -> Floats:
    """Make rows that are flat and steep, at each of these levels. They are always the same ones."""
    rng = np.random.default_rng([count, tokens])
    spreads = np.resize([1, 2, 0.5, 1.5, 3, 0.75, 1.25], count)
    rows: Floats = spreads[:, None] * rng.normal(size=(count, tokens))
    rows += np.resize(levels, count)[:, None]
    return rows


def long_tail() -> Floats:
    """Make a whole vocabulary, where four likely tokens lie far apart and hold half of the mass."""
    tail = np.log(0.4 / VOCABULARY) + np.linspace(-1, 1, VOCABULARY)
    tail[[-1, 0, 40_000, 65_600]] = np.log([0.2, 0.15, 0.1, 0.08])
    return np.asarray(tail)


def cold_temperatures(inputs: Inputs) -> dict[str, float]:
    """Give the temperatures that a sampler may refuse, by the names of their cases."""
    # Divided by 2**-20, ordinary logits would overflow float16.
    near_zero = 2.0**-10 if inputs.name == "float16" else 2.0**-20
    return {"temperature near 0": near_zero, "temperature 0": 0.0}


def wide_demand(tokens: int, draws: int, least: int = 0) -> Demand:
    """Ask for draws from rows of so many tokens, in calls that fit in memory."""
    return Demand(draws, scale=tokens, largest_call=MOST_LOGITS_IN_A_CALL // tokens, least=least)
