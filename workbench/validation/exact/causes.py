"""Name the likely cause of a rare fault, where the evidence singles one out.

Two sorts of mistake give a masked class now and then. One mishandles an *end* of the uniform, as
`u <= p` does when both are 0. The other gives the class a small but real weight, as `p + 1e-9` or a
clip does. Both are rare, and both show when a word is extreme, so the chance cannot tell them
apart. The fault's *share* can, which is the part of all words in one place that cause it.

A uniform has a power of two of values, so one value's share is a power of two, and 1e-9 is not. A
clip at float32's epsilon has the share 2**-23, which is. So we also ask how fine the uniform is. If
the sampler's measured rates have steps of 2**-24, then 2**-23 is two values, and no single end.

An epsilon that is smaller than one step of the uniform gives just the values that a wrong end
gives. No evidence can separate those two, and the end is named.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from workbench.plumbing.formats import FORMATS
from workbench.validation.battery.single_values import AT_UPPER_BOUND, IMPOSSIBLE, NOT_FINITE
from workbench.validation.exact.forced_call import ForcedCall
from workbench.validation.exact.rare_values import SECONDS_TO_HANG
from workbench.validation.forcing.tape import ONES, Tape
from workbench.validation.laws.tables import TableLaw
from workbench.validation.programs.failures import CRASH, HANG, RAISED

#: Below this share, the words that cause a fault lie near an end of the uniform, if not at it.
_RARE = 1e-5
#: A share is measured to about 1 part in 2**11.
_SHARE_ERROR = 1e-3
#: A sum that was rounded falls short of 1 by a few units of its last place, and so by a number
#: that has up to so many binary digits.
_DIGITS_OF_A_SHORTFALL = 4
#: The uniforms 0.03 and 0.97, with other bits that are ordinary, so that no sampler rejects them.
_LOW_AND_HIGH_WORDS = (0x0885_8585_8585_8585, 0xF785_8585_8585_8585)
_MOST_PLACES_TRIED = 16
_USUAL_CAUSES = {
    NOT_FINITE: "a log, a division or an inverse CDF that meets a uniform of exactly 0 or 1",
    AT_UPPER_BOUND: "rounding to nearest after scaling or a cast",
    IMPOSSIBLE: "a uniform at an end of its range, or rounding, that carries a value past a bound",
    RAISED: "a log, a division or an index that meets a uniform at an end of its range",
    CRASH: "an index or a division that meets a uniform at an end of its range",
    HANG: "a search whose running sum never reaches the uniform",
}
_INFINITE_NOISE = "noise that can be infinite or 0, so that a masked class wins"
_RUNS_OFF_THE_END = "a CDF that ends below the largest uniform, or a uniform that reaches 1"
_WRONG_END = "a comparison or a search that includes the wrong end of the uniform"


class Clues(NamedTuple):
    """What was measured about the words that cause a fault."""

    #: The part of all words in one place that cause it. For several words, it is their product.
    share: float
    #: The address and the word, if a search found that one word is enough.
    single_word: tuple[int, int] | None = None
    #: The uniform's values are known to lie no further apart than this.
    uniform_step: float = 1.0
    #: Whether other words, perhaps with other parameters, give an impossible value too.
    has_companion: bool = False

    def has_digits(self, most: int) -> bool:
        """Whether the share has up to so many binary digits. With one, it is a power of two."""
        digits = math.ldexp(math.frexp(self.share)[0], most)
        return math.isclose(digits, round(digits), rel_tol=_SHARE_ERROR)

    @property
    def is_one_value(self) -> bool:
        """Whether the share could be that of a single value of the uniform."""
        return self.has_digits(1) and self.share <= self.uniform_step * (1 + _SHARE_ERROR)

    @property
    def is_rounded_to_one(self) -> bool:
        """Whether the share is that of the uniforms which a narrower float rounds up to 1."""
        half_steps = (each.epsilon / 4 for each in FORMATS.values())
        return any(math.isclose(self.share, half, rel_tol=_SHARE_ERROR) for half in half_steps)


def likely_cause(call: ForcedCall, code: str, value: Any, clues: Clues) -> str:
    """Name the usual cause of such a fault, or return "" if the evidence does not fit it."""
    laws = call.support.laws
    are_classes = bool(laws) and laws[0].outcomes != "numbers"
    if code == IMPOSSIBLE and are_classes:
        return _cause_of_impossible_class(call, value, clues)
    if code == AT_UPPER_BOUND:  # Rounding can carry a range of any width to the bound.
        fits = True
    elif code == NOT_FINITE or (code == IMPOSSIBLE and not laws):
        # A value may also overflow near an end, and an item of a row may have a small weight.
        fits = clues.has_digits(1)
    else:
        # A coarse uniform's last value is not rare.
        fits = clues.share < _RARE or clues.has_digits(1)
    # A hang is usually blamed on a search of the classes' running sum. A sampler of numbers or of
    # whole rows may just as well be stuck in a loop that rejects every try.
    return _USUAL_CAUSES.get(code, "") if fits and (code != HANG or are_classes) else ""


def _cause_of_impossible_class(call: ForcedCall, value: Any, clues: Clues) -> str:
    if call.draw.rare_cause:
        return call.draw.rare_cause if clues.has_digits(1) else ""
    if clues.has_digits(1) and clues.single_word and _wins_anywhere(call, *clues.single_word):
        return _INFINITE_NOISE
    # One uniform takes at most two words, so more than that is no search of a CDF.
    return _mistake_in_search(call, value, clues) if call.words_per_draw <= 2 else ""


def _wins_anywhere(call: ForcedCall, address: int, word: int) -> bool:
    """Whether this word makes its own class win at each place in a draw, whatever the other words.

    Infinite noise does so. Noise that is only large loses to other large noise. With a coin for
    each class, a later coin loses to an earlier one that fires.
    """
    law = call.support.laws[0]
    addresses = call.unforced.addresses.tolist()
    of_first_draw = addresses[: int(call.words_per_draw)]
    # With one possible class there is no contest, and so nothing to tell noise from coins.
    has_one_class = isinstance(law, TableLaw) and law.probs.size == 1
    if len(of_first_draw) < 2 or has_one_class or address not in addresses:
        return False
    own_place = of_first_draw[addresses.index(address) % len(of_first_draw)]
    places = {*of_first_draw[:_MOST_PLACES_TRIED], own_place}

    def winner(place: int, other_words: int) -> Any:
        result = call.run(Tape.of(dict.fromkeys(of_first_draw, other_words) | {place: word}))
        return None if result.breakdown else result.values[0].item()

    with call.waiting(SECONDS_TO_HANG):
        low, high = ([winner(place, other) for place in places] for other in _LOW_AND_HIGH_WORDS)
    return low == high and len(set(low) - {None}) == len(places)


def _mistake_in_search(call: ForcedCall, value: Any, clues: Clues) -> str:
    """Choose between two mistakes in looking a uniform u up in a CDF, or neither.

    The search may run off the end, when u lies above the CDF's last value. Or a comparison may
    include an end of u's range that it should leave out, as `u <= p` does when both are 0.

    The class alone does not say which it is. A search that runs off the end may give the last
    class, one beyond it, or class 0, as the `argmax` of a row with no match does. So we ask what
    the sampler gives for the largest uniform.
    """
    with call.waiting(SECONDS_TO_HANG):
        at_largest_uniform = call.run(Tape.of(call.filled_with(ONES)))

    # A sampler that looks up 1 - u runs off the end at the smallest uniform instead, and gives a
    # class above every possible one. With only one possible class the CDF is exactly 1, so it
    # cannot fall short.
    law = call.support.laws[0]
    [mass_above] = law.above(np.asarray(value, float).reshape(1))
    has_one_class = isinstance(law, TableLaw) and law.probs.size == 1
    if value in at_largest_uniform.values or (mass_above == 0 and not has_one_class):
        # A clip may take just one value from the top, but it also adds some at the bottom.
        reaches_one = clues.is_rounded_to_one or (clues.is_one_value and not clues.has_companion)
        falls_short = clues.has_digits(1) or (
            clues.share < _RARE and clues.has_digits(_DIGITS_OF_A_SHORTFALL)
        )
        return _RUNS_OFF_THE_END if reaches_one or (falls_short and not has_one_class) else ""
    return _WRONG_END if clues.is_one_value else ""
