"""Calling the user's `reference`, and bounding the laws that a sound sampler may follow beside it.

The problem. The reference gives one law for each row, but a sound sampler rounds in its own way.
A token at the edge of a filter may then go either way, and we do not know where a stranger's filter
has its edges.

The idea. We ask the reference. A rounding error acts like a small change of the input, so we
*nudge* the input by somewhat more than rounding could, and collect the laws that come back:

* each logit up or down, in many patterns, which also breaks each tie in both ways;
* the mass on each side of the cut, which stands for the error of a running sum;
* `top_p` and `min_p`.

The least and the greatest chance that each token gets make the row's *envelope*. A row is *clear*
unless some nudge cuts a likely token that another keeps, or likely tokens that are cut may tie. In
an unclear row a later filter may build on that choice in ways that no nudge has shown, so only its
masked tokens are judged.

The method is our own. It assumes that the reference's law depends on nothing but its arguments.
"""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from workbench.validation.auditing.kinds.tokens.conventions import FilterSettings, slack_for
from workbench.validation.auditing.kinds.tokens.logits import SHORT_ROW, exact_rows, random_rows
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import Raised, Skip
from workbench.validation.values.arguments import is_numeric, to_numpy
from workbench.validation.values.sample import Floats

#: The logits are nudged in this many random patterns, and in the opposite of each.
_PATTERNS = 16
#: A logit is nudged by at least this much, which moves a probability by 0.1% of itself.
_LEAST_NUDGE = 1e-3
#: A running sum of probabilities may be off by this many epsilons of the dtype.
_SUM_EPSILONS = 2
#: In float32, each term may also add this much to the error of a long sum.
_ERROR_OF_A_TERM = 2.0**-24
#: A nudge leaves some tokens at least this share of their mass, since a logit cannot lose it all.
_LEAST_SHARE_LEFT = 1e-3
#: In a long row of 16-bit logits, a token counts as likely if its chance is above this.
_LIKELY_IN_A_LONG_ROW = 0.02
#: Probabilities that were rounded to 16 bits sum to within this of 1.
_SUM_TOLERANCE = 0.02
#: The reference is first tried on this many rows.
_TRIAL_ROWS = 16


class BadReference(ValueError):
    """The `reference` raised, or gave no law. That is the caller's mistake, not the sampler's."""


class Envelope(NamedTuple):
    """What the reference allows on one row."""

    #: The law that it gives for the row itself.
    law: Floats
    #: The least and the greatest chance that a sound sampler may give each token.
    least: Floats
    most: Floats
    is_clear: bool = True

    def bounds(self, cells: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Bound each cell's chance by its own tokens, and by what the others leave for it."""
        least = np.maximum(cells @ self.least, 1 - ~cells @ self.most)
        most = np.minimum(cells @ self.most, 1 - ~cells @ self.least)
        return least.clip(0, 1), most.clip(0, 1)


def _are_probabilities(rows: Floats) -> bool:
    return bool((rows >= 0).all() and (abs(rows.sum(axis=1) - 1) <= _SUM_TOLERANCE).all())


class Reference:
    """The user's reference(logits, temperature, top_k, top_p, min_p), with checks on its results.

    Its logits are of the sampler's array type, but at least float32, so that they can be nudged
    finely. The constructor calls it, to learn whether it gives probabilities or filtered logits.
    """

    def __init__(self, inputs: Inputs) -> None:
        assert inputs.reference is not None
        self._function = inputs.reference
        self._wide_inputs = inputs.widened()
        self._epsilon = inputs.format.epsilon
        self._has_16_bits = inputs.format.bits == 16
        #: How far the sampler's rounding may move a probability, in proportion.
        self.slack = slack_for(self._epsilon)

        rows = exact_rows(inputs, random_rows(_TRIAL_ROWS))
        plain = FilterSettings()
        try:
            result = self._result(rows, plain)
        except Skip:
            problem = "raised NotImplementedError, but must take these ordinary rows"
            raise self._error(problem, rows, plain) from None
        # Some of these rows lie far below 0, so filtered logits would have a negative entry.
        self._gives_probabilities = bool((result >= 0).all())
        laws = self.laws(rows, plain)
        if not np.allclose(self.laws(rows[::-1], plain)[::-1], laws, rtol=0, atol=self.slack):
            problem = "gave a row another law in another place of the batch, or at random"
            raise self._error(problem, rows, plain)

    def _error(self, problem: str, logits: Floats, settings: FilterSettings) -> BadReference:
        inputs = self._wide_inputs
        masks = ", with -inf for masked tokens" if np.isinf(logits).any() else ""
        return BadReference(
            f"reference {problem}. It was called as reference(logits, "
            f"{', '.join(map(repr, settings))}), where logits is a {inputs.name} array of shape "
            f"{logits.shape}, from arrays={inputs.library!r}{masks}. It must give each row's "
            "probabilities or filtered logits, or raise NotImplementedError to skip such a case."
        )

    def _result(self, logits: Floats, settings: FilterSettings) -> Floats:
        """Call the reference, and require an array of numbers that is shaped like the logits."""
        given = self._wide_inputs.make(np.ascontiguousarray(logits))
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")  # Masks and cold temperatures strain any filter.
                result: Any = self._function(given, *settings)
        except NotImplementedError as error:
            raise Skip("no-reference", f"The reference leaves this out. {error}".strip()) from None
        except (Exception, SystemExit) as error:
            raise self._error(f"raised {Raised(error)}", logits, settings) from error
        try:
            array = to_numpy("its result", result)
        except (TypeError, ValueError) as error:
            raise self._error(f"returned no array: {error}", logits, settings) from None
        if not is_numeric(array):
            raise self._error(f"returned {type(result).__name__}", logits, settings)
        if array.shape != logits.shape:
            raise self._error(f"returned shape {array.shape}", logits, settings)
        return array.astype(np.float64)

    def laws(self, logits: Floats, settings: FilterSettings) -> Floats:
        """Give the reference's law for each row. Raise `BadReference` if it gives none."""
        result = self._result(logits, settings)
        if np.isnan(result).any() or np.isposinf(result).any():
            raise self._error("returned NaN or +inf", logits, settings)
        if self._gives_probabilities:
            if not _are_probabilities(result):
                problem = "seems to give probabilities, but returned a row that does not sum to 1"
                raise self._error(problem, logits, settings)
            return np.asarray(result / result.sum(axis=1, keepdims=True))
        if np.isinf(result).all(axis=1).any():
            raise self._error("returned a row that is all -inf", logits, settings)
        return np.asarray(special.softmax(result, axis=1))

    def _nudged_logits(self, logits: Floats) -> Iterator[Floats]:
        """Move each logit up or down by what rounding it, or its log-probability, might."""
        finite = np.where(np.isfinite(logits), logits, logits.max(axis=1, keepdims=True))
        gaps = finite.max(axis=1, keepdims=True) - finite
        sizes = np.maximum(self._epsilon * (2 + abs(finite) + gaps), _LEAST_NUDGE)
        rng = np.random.default_rng(0)
        for _ in range(_PATTERNS):
            nudges = sizes * rng.choice([-1, 1], logits.shape[1])
            yield from (logits + nudges, logits - nudges)

    def _nudged_masses(self, logits: Floats, laws: Floats, temperature: float) -> Iterator[Floats]:
        """Move a running sum's error into, and out of, the tokens on each side of the cut."""
        if not temperature:
            return
        error = max(_SUM_EPSILONS * self._epsilon, _ERROR_OF_A_TERM * logits.shape[1])
        unfiltered = special.softmax(logits / temperature, axis=1)
        ranks = np.lexsort((-logits, -laws)).argsort(axis=1)
        # This is 0 for the likeliest token that is cut, and -1 for the last token that is kept.
        past_cut = ranks - (laws > 0).sum(axis=1, keepdims=True)
        for chosen in (past_cut >= 0, past_cut >= -1, past_cut == 0, past_cut == -1):
            mass = (unfiltered * chosen).sum(axis=1, keepdims=True)
            share = error / np.maximum(mass, error * _LEAST_SHARE_LEFT)
            for factor in (1 + share, np.maximum(1 - share, _LEAST_SHARE_LEFT)):
                yield logits + chosen * temperature * np.log(factor)

    def _nudged_settings(self, settings: FilterSettings) -> Iterator[FilterSettings]:
        for change in (-self.slack, self.slack):
            if settings.top_p:
                top_p = min(max(settings.top_p + change, settings.top_p / 2), 1.0)
                yield settings._replace(top_p=top_p)
            if settings.min_p:
                yield settings._replace(min_p=min(settings.min_p * (1 + change), 1.0))

    def _likely_chance(self, tokens: int) -> float:
        """Give the chance above which a token at an edge makes a row of this length unclear.

        A long row nearly always has some token at an edge. That matters only if the sampler sees a
        tie there, as it may in 16 bits.
        """
        if tokens <= SHORT_ROW:
            return self.slack
        return max(self.slack, _LIKELY_IN_A_LONG_ROW) if self._has_16_bits else 1.0

    def _may_tie_at_a_cut(
        self, logits: Floats, settings: FilterSettings, is_kept: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Mark the rows where the sampler may see a tie between likely tokens that are not kept.

        One filter may keep both or only one, and a later one may then cut both. No nudge shows
        such a tie, although it changes the mass that the later filter shares out. A penalty can
        make ties too, so we also look at the reference's own law with the filters off.
        """
        sizes = abs(np.where(np.isfinite(logits), logits, 0))
        blur = self._epsilon * (1 + np.maximum(sizes[:, :, None], sizes[:, None, :]))
        is_another = ~np.eye(logits.shape[1], dtype=bool)
        hottest = max(settings.temperature, 1)
        marks = np.zeros(len(logits), bool)
        for laws in (special.softmax(logits, axis=1), self.laws(logits, FilterSettings())):
            with np.errstate(all="ignore"):
                logs = np.log(laws)
                are_tied = (abs(logs[:, :, None] - logs[:, None, :]) <= blur) & is_another
            is_likely = special.softmax(logs / hottest, axis=1) > self.slack / 4
            marks |= (are_tied.any(axis=2) & is_likely & ~is_kept).any(axis=1)
        return marks

    def envelopes(self, logits: Floats, settings: FilterSettings) -> list[Envelope]:
        """Work out each row's envelope. Every call of the reference has the shape of `logits`."""
        laws = self.laws(logits, settings)
        least, most = laws.copy(), laws.copy()
        nudged_logits = (
            *self._nudged_logits(logits),
            *self._nudged_masses(logits, laws, settings.temperature),
        )
        nudged = [(each, settings) for each in nudged_logits]
        nudged += [(logits, each) for each in self._nudged_settings(settings)]
        for arguments in nudged:
            other = self.laws(*arguments)
            np.minimum(least, other, out=least)
            np.maximum(most, other, out=most)
        is_clear = ~((least == 0) & (most > self._likely_chance(logits.shape[1]))).any(axis=1)
        if logits.shape[1] <= SHORT_ROW:
            is_clear &= ~self._may_tie_at_a_cut(logits, settings, is_kept=least > 0)
        least[~is_clear] = 0
        most[~is_clear] = (np.isfinite(logits) | (most > 0))[~is_clear]
        return list(map(Envelope, laws, least, most, is_clear.tolist()))
