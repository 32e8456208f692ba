"""The search over a token sampler's settings, for which tokens must be draws with one law.

Sound samplers differ in their conventions, but on most rows all the conventions keep the same
tokens. So we look among some random rows for one whose law no convention and no rounding changes.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from workbench.validation.auditing.budget import Demand
from workbench.validation.auditing.cases import Case, case_of_draw
from workbench.validation.auditing.kinds.tokens.call import Integers, token_source
from workbench.validation.auditing.kinds.tokens.conventions import (
    CONVENTIONS,
    FilterSettings,
    TokenRanking,
)
from workbench.validation.auditing.kinds.tokens.logits import (
    MOST_LOGITS_IN_A_CALL,
    SHORT_ROW,
    exact_input,
    exact_rows,
    random_rows,
)
from workbench.validation.auditing.kinds.tokens.reference import Reference
from workbench.validation.auditing.ranges import Range, Space
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import Draw, SamplerUnderTest, Skip, Stream
from workbench.validation.values.sample import Floats

_CANDIDATES = 32
#: Rows grow by this factor until top-k cuts them. Their lengths are few, since JAX compiles each.
_GROWTH = 4
#: A token costs a whole row of logits, so an input's first batch is smaller than other kinds'.
_FIRST_BATCH = 20_000
_RANGES = (
    Range("temperature", 0.05, 10.0, ordinary=(0.5, 2), plural="temperatures"),
    Range("top_k", 1, 100, whole=True),
    Range("top_p", 0.05, 0.99),
    Range("min_p", 0.001, 0.9),
)


def _agreed_laws(
    inputs: Inputs, rows: Floats, settings: FilterSettings
) -> Iterator[tuple[int, Floats]]:
    """Yield each row's index and law, if all the conventions agree on it however they round."""
    conventions = {
        each._replace(order=tuple(step for step in each.order if step in settings.in_use))
        for each in CONVENTIONS
    }
    for index, logits in enumerate(rows):
        ranking = TokenRanking(logits, inputs.format.epsilon)
        counts = (
            ranking.count_kept(settings, each, lean) for each in conventions for lean in (-1, 1)
        )
        count = next(counts)
        if (
            all(other == count for other in counts)
            and len(ranking.doubtful_ranks(count, count)) == 1
        ):
            yield index, ranking.law(settings)


def _firm_laws(
    inputs: Inputs, rows: Floats, settings: FilterSettings
) -> Iterator[tuple[int, Floats]]:
    """Yield each row's index and law by the reference, if no nudge changes what it keeps."""
    try:
        envelopes = Reference(inputs).envelopes(rows, settings)
    except Skip:
        return
    for index, envelope in enumerate(envelopes):
        if np.array_equal(envelope.least > 0, envelope.most > 0):
            yield index, envelope.law


def draw_at_settings(inputs: Inputs, settings: FilterSettings, *, speculative: bool) -> Draw | None:
    """Describe the tokens of equal rows under these settings, or give None if no law is sure.

    No law is sure in 16 bits, where sound samplers round their probabilities visibly.
    """
    if inputs.format.bits <= 16:
        return None
    tokens = SHORT_ROW
    while tokens <= (settings.top_k or 0):
        tokens *= _GROWTH
    # Scaling by the temperature keeps the laws far from flat and from certain, where they would
    # say little about it.
    temperature = settings.temperature or 1
    # Beside a filter, conventions may agree on no such row, so less scaled ones are offered too.
    has_filter = any((settings.top_k, settings.top_p, settings.min_p))
    scale = np.geomspace(temperature, 1 if has_filter else temperature, _CANDIDATES)[:, None]
    rows = exact_rows(inputs, scale * random_rows(_CANDIDATES, tokens))
    laws = dict(
        (_firm_laws if inputs.reference is not None else _agreed_laws)(inputs, rows, settings)
    )
    if not laws:
        return None
    # The best row has some token that is cut, and after that the most varied law.
    best = min(laws, key=lambda index: (laws[index].all(), laws[index].max()))
    logits_input = exact_input(inputs, rows[best], settings, speculative=speculative)
    sources: dict[Stream, Callable[[Integers], Integers]] = {}

    def call(sampler: SamplerUnderTest, size: int) -> Integers:
        stream = sampler.latest_stream
        if stream not in sources:
            sources[stream] = token_source(sampler, stream.name, logits_input)
        calls = 1 + (size - 1) * tokens // MOST_LOGITS_IN_A_CALL
        batches = np.array_split(np.zeros(size, np.int64), min(calls, size))
        return np.concatenate([sources[stream](batch) for batch in batches])

    return Draw(call, laws[best])


def search_spaces(inputs: Inputs, *, speculative: bool) -> Iterator[Space]:
    """Search each setting alone, since sound samplers differ in how they combine their filters."""

    def build(setting: Range, name: str, value: Any) -> Case:
        chosen: dict[str, Any] = {setting.name: value if setting.whole else float(value)}
        settings = FilterSettings(**chosen)
        draw = draw_at_settings(inputs, settings, speculative=speculative)
        if draw is None:
            raise Skip("ambiguous", "Sound samplers differ at these settings.")
        tokens = len(draw.law)
        return case_of_draw(name, draw, Demand(_FIRST_BATCH * SHORT_ROW // tokens, scale=tokens))

    return (Space([setting], partial(build, setting)) for setting in _RANGES)
