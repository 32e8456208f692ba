"""Method 2: make a table of the sampler's value for every input.

An *input* is one setting of the random bits that one value depends on. All inputs are equally
likely, so a value's chance is its count in the table over the table's length. The table takes
three stages, shown here for the example, `2 + rng.random(size, np.float32)`.

1. **Separate the values** (`IndependentValues`). If every value is the same function of words that
   no other value uses, then one call of n draws tries n inputs. A call of 256 draws reads 256
   words, and shuffling those words shuffles the values in the same way, so the example qualifies.
   Bisection, method 3, starts from this stage too.
2. **Find the bits that matter** (`bits_that_matter`). Flip each bit of a value's words, at inputs
   where a flip is likely to show, and keep a *mask* of the bits that changed a value. The
   example's mask is the top 24 bits of its one word.
3. **Run every input** (`table_of`). Count from 0 to 2**24 - 1, and put each number's bits in the
   mask's places. The last two inputs give 3, whose chance is therefore 2 / 2**24.

The table is exact provided that no bit outside the masks matters. An experiment cannot prove that,
so there are two safeguards. Bits that seem not to matter are added to the masks, up to 24 in all,
while that is quick. And a sample of the table is run again with all the other bits changed. A
further bit that matters at just one unremarkable input would still be missed.
"""

import re
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.exact.forced_call import ForcedCall, are_equal
from workbench.validation.forcing.tape import ONES, ForcedWords, Tape, Traits, Words, as_words

#: A table of 2**24 float64 values takes 128 MiB.
_MOST_BITS = 24
_MOST_WORDS_PER_VALUE = 8
#: Bits are flipped at this many random inputs, and at up to as many steps in each search for steps.
_FLIPPED_INPUTS = 32
#: Inputs are turned into words in batches of about this many, to bound the memory.
_BATCH = 2**18
#: A finished table is confirmed at this many inputs from each end, and at so many random ones.
_CONFIRMED_AT_EACH_END = 4096
_CONFIRMED_AT_RANDOM = 2**18
#: Bits that seem not to matter are added for as long as the whole table takes less than this.
_SECONDS_FOR_SPARE_BITS = 3.0


class ValuesShareWords(Exception):
    """The values are not one function of a few separate words each. The message is a clause."""


class TooManyInputs(Exception):
    """A table of every input would be too long, or take too long. The message is a clause."""


def random_words(rng: np.random.Generator, *shape: int) -> Words:
    return rng.integers(2**64, size=shape, dtype=np.uint64)


class IndependentValues:
    """A sampler seen as a function from one row of words to one value, run `size` rows at a time.

    The constructor raises `ValuesShareWords` if the sampler is no such function. So may any later
    call, since a sampler that seldom rejects a word can pass the constructor's test.
    """

    def __init__(self, call: ForcedCall, size: int) -> None:
        self.call = call
        self.size = size
        unforced = call.run(Tape(), size)
        if unforced.values.shape != (size,):
            raise ValuesShareWords("a draw is not one number")
        self._addresses = unforced.addresses
        self.words_per_value, left_over = divmod(self._addresses.size, size)
        if left_over:
            raise ValuesShareWords("its values share words, or it rejects some and draws again")
        has_few_words = 0 < self.words_per_value <= _MOST_WORDS_PER_VALUE
        if not has_few_words or self._addresses[-1] >= call.library.traits.address_limit:
            raise ValuesShareWords(f"each value takes {self.words_per_value:,} words")
        self._find_layout()

    def _find_layout(self) -> None:
        """Find which addresses belong to which value. There are two usual layouts.

        With two words a value, `rng.random((size, 2))` reads both words of the first value, then
        both of the second. Two calls of `rng.random(size)` read every value's first word, then
        every second word. In the right layout, shuffled rows give the same values, shuffled.
        """
        rng = np.random.default_rng(0)
        rows = random_words(rng, self.size, self.words_per_value)
        shuffle = rng.permutation(self.size)
        # With both ends among the rows, even a coin that seldom fires gives values that differ.
        rows[::4] = 0
        rows[1::4] = ONES
        for reads_row_by_row in (True, False):
            self._reads_row_by_row = reads_row_by_row
            if are_equal(self.values(rows)[shuffle], self.values(rows[shuffle])).all():
                return
        raise ValuesShareWords("its values share words")

    def _in_reading_order(self, rows: Words) -> Words:
        """Return the words of one call. If there are too few rows to fill it, they are repeated."""
        if len(rows) < self.size:
            rows = np.resize(rows, (self.size, self.words_per_value))
        return rows.ravel("C" if self._reads_row_by_row else "F")

    @property
    def ends(self) -> Words:
        """The row of all zeros and the row of all ones."""
        return as_words([[0] * self.words_per_value, [ONES] * self.words_per_value])

    def forced_words(self, rows: Words) -> ForcedWords:
        """Return the words to force, by address, so that one call gives these rows' values."""
        words = self._in_reading_order(rows)
        return dict(zip(self._addresses.tolist(), words.tolist(), strict=True))

    def values(self, rows: Words) -> NDArray[Any]:
        """Return the value for each row of words, in as many calls as that takes."""
        parts = []
        for start in range(0, len(rows), self.size):
            words = self._in_reading_order(rows[start : start + self.size])
            result = self.call.run(Tape(self._addresses, words), self.size)
            if result.breakdown:
                raise ValuesShareWords(f"for some words it {result.breakdown.text}")
            if result.addresses.size != self._addresses.size:
                raise ValuesShareWords("it rejects some words and draws again")
            parts.append(result.values)
        return np.concatenate(parts)[: len(rows)]

    def bits_that_matter_at(self, rows: Words) -> list[int]:
        """Return a mask for each word: the bits whose flip changes the value of one of the rows."""
        bits = as_words([1 << place for place in self.call.library.traits.visible_places])
        unflipped = self.values(rows)
        masks = []
        for column in range(self.words_per_value):
            flipped = np.tile(rows, (bits.size, 1, 1))  # The axes are the bit, the row, the word.
            flipped[..., column] ^= bits[:, None]
            values = self.values(flipped.reshape(-1, self.words_per_value)).reshape(bits.size, -1)
            matters = ~are_equal(values, unflipped).all(axis=1)
            masks.append(int(bits[matters].sum()))
        return masks


def bits_that_matter(sampler: IndependentValues) -> list[int]:
    """Return a mask for each of a value's words, of the bits that the value depends on.

    A low bit may matter at only one input in millions: in `u < p`, the last bit of u matters only
    next to p. Such an input lies at a step, where the value changes. So the bits are flipped at the
    two ends, at random inputs, and on both sides of some steps.
    """
    columns = range(sampler.words_per_value)
    at_random = random_words(np.random.default_rng(1), _FLIPPED_INPUTS, len(columns))
    rows = np.concatenate([sampler.ends, at_random])
    # A second round starts from the first round's steps, and so finds steps that span two words.
    rounds = 1 if len(columns) == 1 else 2
    for _ in range(rounds):
        for column in columns:
            rows = np.concatenate([rows, _rows_at_steps(sampler, rows, column)])
    return sampler.bits_that_matter_at(rows)


def _rows_at_steps(sampler: IndependentValues, rows: Words, column: int) -> Words:
    """Return pairs of rows whose values differ, though their words in this column differ by 1.

    Each given row starts two intervals, from 0 to its word and from its word to all ones. An
    interval whose ends have different values holds a step, and is halved until it is 1 long.
    """
    low = np.tile(rows, (2, 1))
    high = low.copy()
    low[: len(rows), column] = 0
    high[len(rows) :, column] = ONES
    value_at_low = sampler.values(low)
    with_a_step = np.flatnonzero(~are_equal(value_at_low, sampler.values(high)))
    chosen = np.random.default_rng(0).permutation(with_a_step)[:_FLIPPED_INPUTS]
    low, high, value_at_low = low[chosen], high[chosen], value_at_low[chosen]
    while (high[:, column] - low[:, column] > 1).any():
        middle = low.copy()
        middle[:, column] += (high[:, column] - low[:, column]) // 2
        is_like_low = are_equal(sampler.values(middle), value_at_low)
        low[is_like_low] = middle[is_like_low]
        high[~is_like_low] = middle[~is_like_low]
    return np.concatenate([low, high])


def count_bits(masks: list[int]) -> int:
    return sum(mask.bit_count() for mask in masks)


def require_few_bits(masks: list[int]) -> None:
    """Raise `TooManyInputs` if the table for these masks would be too long to hold."""
    bits = count_bits(masks)
    if bits > _MOST_BITS:
        raise TooManyInputs(
            f"a value depends on {bits} bits or more, and {_MOST_BITS} is the limit"
        )


class OutputTable(NamedTuple):
    """A sampler's value for each of its 2**bits inputs, in the order of the inputs."""

    bits: int
    values: NDArray[Any]


def table_of(sampler: IndependentValues, masks: list[int], seconds: float) -> OutputTable:
    """Run every input. Raise `TooManyInputs` at once if that would take over `seconds`."""
    seconds_per_input = _seconds_per_input(sampler)
    bits = count_bits(masks)
    seconds_needed = seconds_per_input * 2**bits
    if seconds_needed > seconds:
        raise TooManyInputs(
            f"its 2^{bits} inputs would take {seconds_needed:.0f} s, and seconds={seconds:g}"
        )
    quick_inputs = min(_SECONDS_FOR_SPARE_BITS, seconds) / max(seconds_per_input, 1e-9)
    quick_bits = min(int(np.log2(quick_inputs)), _MOST_BITS)
    masks = _with_spare_bits(masks, sampler.call.library.traits, quick_bits)

    values = np.empty(2 ** count_bits(masks), sampler.call.unforced.values.dtype)
    batch = max(_BATCH // sampler.size, 1) * sampler.size
    for start in range(0, values.size, batch):
        inputs = np.arange(start, min(start + batch, values.size), dtype=np.uint64)
        part = sampler.values(_rows_of(inputs, masks))
        # A sampler that returns a list of integers changes its dtype when the list holds a NaN.
        if not np.can_cast(part.dtype, values.dtype):
            values = values.astype(np.result_type(part, values))
        values[start : start + batch] = part
    _confirm(sampler, masks, values)
    return _without_idle_bits(values)


def _seconds_per_input(sampler: IndependentValues) -> float:
    rows = random_words(np.random.default_rng(2), 4 * sampler.size, sampler.words_per_value)
    start = time.monotonic()
    sampler.values(rows)
    return (time.monotonic() - start) / len(rows)


def _with_spare_bits(masks: list[int], traits: Traits, bits: int) -> list[int]:
    """Add more bits of the first word, in case they matter, to make `bits` in all.

    The next higher ones come first, up to the top of a uniform, since `k % 8` shows only the lowest
    bits of a k that may be used whole. The next lower ones follow.
    """
    first, *others = masks
    top = first.bit_length() or traits.visible_places.stop
    top_of_uniform = min(place for place in (*traits.top_places, 63) if place >= top - 1)
    higher = range(top, top_of_uniform + 1)
    lower = reversed(range(traits.visible_places.start, top))
    for place in (*higher, *lower):
        if count_bits([first, *others]) < bits:
            first |= 1 << place
    return [first, *others]


def _rows_of(inputs: Words, masks: list[int]) -> Words:
    """Put each input's bits in the masks' places, lowest first, with zeros in all other places.

    >>> [f"{word:05b}" for word in _rows_of(as_words([0b101]), [0b11010])[0]]
    ['10010']
    """
    rows = np.zeros((inputs.size, len(masks)), np.uint64)
    bits_placed = 0
    for column, mask in enumerate(masks):
        lowest_bit_first = f"{mask:b}"[::-1]
        for run_of_ones in re.finditer("1+", lowest_bit_first):
            length = len(run_of_ones[0])
            piece = (inputs >> bits_placed) & (2**length - 1)
            rows[:, column] |= piece << run_of_ones.start()
            bits_placed += length
    return rows


def _confirm(sampler: IndependentValues, masks: list[int], values: NDArray[Any]) -> None:
    """Raise `TooManyInputs` unless a sample of the inputs gives the table's values again.

    The table was made with zeros outside the masks. This time those bits are random, and the
    inputs stand at other places in a call. The inputs at both ends are also tried with all ones.
    """
    rng = np.random.default_rng(3)
    first_inputs = np.arange(min(_CONFIRMED_AT_EACH_END, values.size))
    ends = np.concatenate([first_inputs, values.size - 1 - first_inputs])
    inputs = np.concatenate([ends, ends, rng.integers(values.size, size=_CONFIRMED_AT_RANDOM)])
    other_bits = random_words(rng, inputs.size, len(masks))
    other_bits[: ends.size] = ONES
    rows = _rows_of(inputs.astype(np.uint64), masks) | (other_bits & ~as_words(masks))
    if not are_equal(sampler.values(rows), values[inputs]).all():
        raise TooManyInputs(f"more than {count_bits(masks)} bits matter to some values")


def _without_idle_bits(values: NDArray[Any]) -> OutputTable:
    """Halve the table for each *idle* bit, which is one whose flip changes no value in the table.

    The spare bits that `_with_spare_bits` added as a safeguard usually turn out to be idle.
    """
    bit = 0
    while 2**bit < values.size:
        pairs = values.reshape(-1, 2, 2**bit)
        with_zero, with_one = pairs[:, 0], pairs[:, 1]
        # A bit that matters mostly shows in a small sample, which spares a pass over the table.
        sample = slice(None, None, max(len(pairs) // 64, 1)), slice(64)
        seems_idle = are_equal(with_zero[sample], with_one[sample]).all()
        if seems_idle and are_equal(with_zero, with_one).all():
            values = with_zero.ravel()
        else:
            bit += 1
    return OutputTable(bit, values)
