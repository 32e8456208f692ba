"""Judging drawn tokens against a reference's envelopes, and naming the cause of a failure.

`tally.py` gives each row a p-value. But a penalty that is slightly wrong moves the same few tokens
a little in every row, which no single row shows. So those tokens are also counted over all rows
together. Such a count is a sum of coins with unequal chances. It varies less than a binomial with
their mean chance does, and so that binomial's tails bound its own. Boole's inequality joins all
these p-values.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special, stats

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
_ROWS_FOR_A_CAUSE = 64
#: Rounding may take this share from what a mistake's law gives the tokens that it favours.
_CAUSE_SLACK = 0.03
#: A milder fault is ruled out by a p-value below this.
_MILDER_RULED_OUT_BELOW = 0.01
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


class _RowEvidence(NamedTuple):
    """One clear row: its index, its envelope, its tokens, and their counts in cells."""

    row: int
    envelope: Envelope
    tokens: Integers
    tally: CellTally


def _is_singled_out(laws: list[Floats], evidence: list[_RowEvidence]) -> bool:
    """Say whether the tokens fit a mistake's law in each row, and no much milder fault.

    With few draws in a row, a filter that is slightly wrong would fit the law of one that is left
    out. So we count, over all rows, the tokens that the mistake favours. Their number must fit the
    mistake, and be too large for a law halfway between it and the reference's.
    """
    favoured = draws = 0
    due_by_mistake = due_by_reference = 0.0
    for law, (_, envelope, tokens, tally) in zip(laws, evidence, strict=True):
        if tally.fit(KeptTokens.exactly(law)).pvalue <= RULED_OUT_BELOW / len(evidence):
            return False
        is_favoured = law / law.sum() > envelope.most
        favoured += int(is_favoured[tokens].sum())
        draws += tokens.size
        due_by_mistake += tokens.size * law[is_favoured].sum() / law.sum()
        due_by_reference += tokens.size * envelope.law[is_favoured].sum()
    chance = min(due_by_mistake / draws, 1)
    halfway = (chance + due_by_reference / draws) / 2
    fits = stats.binom.cdf(favoured, draws, chance * (1 - _CAUSE_SLACK)) > RULED_OUT_BELOW
    return bool(fits and stats.binom.sf(favoured - 1, draws, halfway) < _MILDER_RULED_OUT_BELOW)


def _fitting_mistake(
    reference: Reference, logits_input: LogitsInput, evidence: list[_RowEvidence]
) -> str:
    """Name the known mistake that these rows single out, if there is exactly one."""
    settings = logits_input.settings
    mistakes_by_row = []
    # The reference need not take the other settings that are tried here.
    with contextlib.suppress(BadReference, Skip):
        for row, *_ in evidence:
            mistakes = list(_mistakes(reference, logits_input.logits[row], settings))
            if logits_input.drafts is not None:
                target, draft = (_laws_of_row(reference, m[row]) for m in logits_input.matrices)
                mistakes += speculation_mistakes(target, draft, settings)
            mistakes_by_row.append(mistakes)
        # Every row has the same mistakes in the same order, so each column is one mistake.
        fitting = {
            column[0][0]
            for column in zip(*mistakes_by_row, strict=True)
            if _is_singled_out([law for _, law in column], evidence)
        }
        return fitting.pop() if len(fitting) == 1 else ""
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
        evidence = [
            _RowEvidence(row, envelopes[row], tokens[rows == row], tallies[row])
            for row in worst_rows
        ]
        cause = _fitting_mistake(reference, logits_input, evidence)
    if cause:
        text += f" Likely cause: {cause}, whose law they fit."
    raise Departure("wrong-law", text, cause, tests=["reference"])
