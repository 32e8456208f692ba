"""Judging drawn tokens against a reference's envelopes, and naming the cause of a failure.

`tally.py` gives each row a p-value. But a penalty that is slightly wrong moves the same few tokens
a little in every row, which no single row shows. So those tokens are also counted over all rows
together. Such a count is a sum of coins with unequal chances. It varies less than a binomial with
their mean chance does, and so that binomial's tails bound its own. Boole's inequality joins all
these p-values.
"""

import contextlib
from collections.abc import Iterator

import numpy as np
from scipy import special

from workbench.validation.auditing.cases import RULED_OUT_BELOW, Trial
from workbench.validation.auditing.kinds.tokens.call import Integers, LogitsInput
from workbench.validation.auditing.kinds.tokens.conventions import (
    FilterSettings,
    KeptTokens,
    RowLaws,
    TokenMistakes,
    TokenRanking,
    speculation_mistakes,
)
from workbench.validation.auditing.kinds.tokens.logits import SHORT_ROW
from workbench.validation.auditing.kinds.tokens.reference import BadReference, Envelope, Reference
from workbench.validation.auditing.kinds.tokens.tally import (
    CellTally,
    NamedCell,
    TokenFit,
    cells_by_rank,
)
from workbench.validation.calling.sampler import Departure, Skip
from workbench.validation.values.sample import Floats

#: A mistake is named only if it fits this many rows, which are those that fit the reference worst.
_ROWS_FOR_A_CAUSE = 8
#: A message quotes a row of logits only if it is no longer than this.
_MOST_QUOTED_LOGITS = 16


def _cells(logits: Floats, envelope: Envelope) -> Iterator[NamedCell]:
    if not envelope.most.all():
        yield "the tokens that the reference rules out", envelope.most == 0
    order = np.lexsort((-logits, -envelope.law))
    cuts = [int((each > 0).sum()) for each in (envelope.least, envelope.law, envelope.most)]
    yield from cells_by_rank(order, envelope.law, cuts)


def _fit_over_rows(
    envelopes: list[Envelope], rows: Integers, tokens: Integers, slack: float
) -> TokenFit:
    """Test how often each of the first tokens came, in all the clear rows together."""
    is_clear = np.array([envelope.is_clear for envelope in envelopes])[rows]
    if not is_clear.any():
        return TokenFit(1.0, "")
    shares = np.bincount(rows[is_clear], minlength=len(envelopes)) / is_clear.sum()
    mean = Envelope(
        law=shares @ np.array([envelope.law for envelope in envelopes]),
        least=shares @ np.array([envelope.least for envelope in envelopes]),
        most=shares @ np.array([envelope.most for envelope in envelopes]),
    )
    cells = ((f"token {token}", np.arange(mean.law.size) == token) for token in range(SHORT_ROW))
    return CellTally(cells, tokens[is_clear], slack).fit(mean)


def _laws_of_row(reference: Reference, logits: Floats) -> RowLaws:
    return lambda settings: reference.laws(logits[None], settings)[0]


def _mistakes(reference: Reference, logits: Floats, settings: FilterSettings) -> TokenMistakes:
    """Yield the laws that the usual departures from a reference would give for this row."""
    law_under = _laws_of_row(reference, logits)
    unfiltered = TokenRanking(logits, epsilon=0).law(settings)
    yield "a filter of the reference's that is left out", unfiltered
    for name in settings.in_use:
        off = {name: FilterSettings._field_defaults[name]}
        yield f"a {name} that is ignored", law_under(settings._replace(**off))
    if settings.top_k:
        yield (
            "top-k that keeps k + 1 tokens",
            law_under(settings._replace(top_k=settings.top_k + 1)),
        )
    if settings.temperature not in (0, 1):
        cause = "a temperature that acts at another step than in the reference"
        at_1 = settings._replace(temperature=1.0)
        yield cause, _laws_of_row(reference, logits / settings.temperature)(at_1)
        with np.errstate(divide="ignore"):
            yield cause, special.softmax(np.log(law_under(at_1)) / settings.temperature)
    law = law_under(settings)
    yield "probabilities that are passed where logits belong", special.softmax(law)
    yield "a draw of the likeliest token", np.where(law == law.max(), 1.0, 0.0)


def _fitting_mistake(
    reference: Reference, logits_input: LogitsInput, tallies: dict[int, CellTally]
) -> str:
    """Name the known mistake whose law each of these rows fits, if there is exactly one."""
    settings = logits_input.settings
    fitting_by_row = []
    # The reference need not take the other settings that are tried here.
    with contextlib.suppress(BadReference, Skip):
        for row, tally in tallies.items():
            mistakes = list(_mistakes(reference, logits_input.logits[row], settings))
            if logits_input.drafts is not None:
                target, draft = (_laws_of_row(reference, m[row]) for m in logits_input.matrices)
                mistakes += speculation_mistakes(target, draft, settings)
            fits = ((cause, tally.fit(KeptTokens.exactly(law))) for cause, law in mistakes)
            fitting_by_row.append({cause for cause, fit in fits if fit.pvalue > RULED_OUT_BELOW})
        in_every_row = set.intersection(*fitting_by_row)
        return in_every_row.pop() if len(in_every_row) == 1 else ""
    return ""


def judge_by_reference(
    trial: Trial,
    reference: Reference,
    logits_input: LogitsInput,
    envelopes: list[Envelope],
    drawn: tuple[Integers, Integers],
) -> None:
    """Raise `Departure` unless each row's tokens fit its envelope. `drawn` has rows and tokens."""
    rows, tokens = drawn
    tallies = [
        CellTally(_cells(logits, envelope), tokens[rows == row], reference.slack)
        for row, (logits, envelope) in enumerate(zip(logits_input.logits, envelopes, strict=True))
    ]
    fits = [tally.fit(envelope) for tally, envelope in zip(tallies, envelopes, strict=True)]
    clear = [row for row, envelope in enumerate(envelopes) if envelope.is_clear]
    worst = min(range(len(fits)), key=lambda row: fits[row].pvalue)
    pooled = _fit_over_rows(envelopes, rows, tokens, reference.slack)
    checks = len(fits) + 1
    pvalue = min(fits[worst].pvalue * checks, pooled.pvalue * checks, 1)
    if pvalue > trial.alpha and not clear:
        text = "In every row, rounding or a tie decides whether the reference keeps a likely token."
        raise Skip("ambiguous", text)
    # A fault may lie anywhere in an envelope's width, which is added to what the draws would show.
    reaches = []
    for row in clear:
        reach = tallies[row].reach(trial.alpha / checks)
        width = float((envelopes[row].most - envelopes[row].least).sum()) / 2
        reaches.append(reach._replace(cdf_gap=min(reach.cdf_gap + width, 1)))
    trial.record(pvalue, tokens.size, max(reaches, default=None))
    if pvalue > trial.alpha:
        return

    logits = logits_input.logits[worst]
    is_short = logits.size <= _MOST_QUOTED_LOGITS
    where = f"For the logits {logits.round(4).tolist()}" if is_short else "In one row"
    text = f"{where}, {fits[worst].text}."
    if fits[worst].pvalue * checks > trial.alpha:
        text = f"Over {len(clear)} rows, {pooled.text}."
    worst_rows = sorted(clear, key=lambda row: fits[row].pvalue)[:_ROWS_FOR_A_CAUSE]
    cause = ""
    # Token 0 in every row fits some mistakes by luck, but is also what an argmax of NaN gives.
    if worst in worst_rows and tokens.any():
        cause = _fitting_mistake(reference, logits_input, {row: tallies[row] for row in worst_rows})
    if cause:
        text += f" Likely cause: {cause}, whose law they fit."
    raise Departure("wrong-law", text, cause, tests=["reference"])
