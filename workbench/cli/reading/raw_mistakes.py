"""Two mistakes with --raw that would otherwise be blamed on the sampler.

One is a dtype that cannot hold the law's values. The other is text that is read as raw values.

Bytes that spell characters need not be text, since draws from 48 to 57 spell digits. So we ask for
one of two further signs. Either the characters are laid out as a program prints them, in lines or
as a list of numbers. Or the law's own values would hardly ever spell so many characters.
"""

import math
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.cli.reading.cells import is_value
from workbench.cli.reading.request import FileRequest, RawType
from workbench.laws import Bits, Permutation, WithoutReplacement

#: A dtype is refused if more than this share of the law lies outside its range.
_MOST_OUTSIDE = 1e-3
#: SciPy sums some discrete tails term by term, so it is not asked for one further out than this.
_FURTHEST_SUMMED = 2**16

#: The encodings that are tried, each with the bytes in one ASCII character.
_ENCODINGS = {
    "utf-8": 1,
    "latin-1": 1,
    "utf-16-le": 2,
    "utf-16-be": 2,
    "utf-32-le": 4,
    "utf-32-be": 4,
}
#: Almost any bytes decode in an encoding other than UTF-8, so this share must then be ASCII.
_LEAST_ASCII = 0.9
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd]")
_WORD = re.compile(r'[^\s,;|"]+')
_LEAST_NUMBERS = 4
_LEAST_EQUAL_LINES = 16
_ASCII_TEXT = [*b"\t\n\r", *range(32, 127)]
#: So many draws from the law measure the share that spells characters. By Hoeffding's inequality,
#: they fall short of it by the margin with a chance of about `_NEGLIGIBLE` at most.
_EXAMPLES = 2**10
_MARGIN = 0.1
_NEGLIGIBLE = 1e-9


def _family(law: Any) -> Any:
    """The SciPy family of a law of single values, or else None."""
    return getattr(law, "dist", None)


def _table(law: Any) -> dict[float, float]:
    """The chance of each outcome, where the law lists them. Otherwise the result is empty."""
    if isinstance(law, list):
        return dict(enumerate(law))
    return law if isinstance(law, dict) else {}


# A dtype that is too narrow


def _reaches_outside(law: Any, least: int, most: int) -> bool:
    """Whether a share of the law's values that is not negligible lies outside this range."""
    if isinstance(law, Bits):  # The sign is a bit too, so only the number of values counts.
        return law.width > (most - least).bit_length()
    if isinstance(law, Permutation | WithoutReplacement):
        items = law.n if isinstance(law, Permutation) else len(law.weights)
        return law.start < least or law.start + items - 1 > most
    family = _family(law)
    if family is None:
        outside = sum(p for value, p in _table(law).items() if not least <= value <= most)
    elif isinstance(family, stats.rv_continuous):  # Its values may be rounded either way.
        outside = law.cdf(least - 1.0) + law.sf(most + 1.0)
    elif most < _FURTHEST_SUMMED or family.name == "randint":
        outside = law.cdf(least - 1.0) + law.sf(float(most))
    else:
        return bool(most < law.mean() < math.inf or law.cdf(least - 1.0) > _MOST_OUTSIDE)
    return bool(outside > _MOST_OUTSIDE)


def refuse_narrow_dtype(raw: RawType, law: Any) -> None:
    """Refuse an integer type in which no sampler could follow the law."""
    dtype = raw.dtype
    if dtype.kind not in "biu":
        return
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if _reaches_outside(law, least, most):
        advice = "name the type that the program writes, or correct --law"
        if isinstance(law, Bits):
            advice += f" to 'Bits({(most - least).bit_length()})'"
        raise ValueError(
            f"--raw {dtype} holds only {least:,} to {most:,}, and the law's values go beyond "
            f"that; {advice}"
        )


# Text


class Characters(NamedTuple):
    """The characters that some bytes spell, and how many bytes make an ASCII one."""

    text: str
    bytes_each: int


def _characters(start: bytes) -> Characters | None:
    """Decode the bytes in the first encoding in which they are all printable, if there is one."""
    for encoding, bytes_each in _ENCODINGS.items():
        # The last letter may be cut in two.
        text = start.decode(encoding, errors="replace").removesuffix("\ufffd")
        is_plain = encoding == "utf-8" or sum(map(str.isascii, text)) >= _LEAST_ASCII * len(text)
        if text and is_plain and not _CONTROL_CHARACTER.search(text):
            return Characters(text, bytes_each)
    return None


def _is_laid_out(characters: Characters, raw: RawType) -> bool:
    """Whether the characters form lines, or a list of numbers, as no sampler's values would."""
    text = characters.text
    lower_half = text[len(text) // 2 :]  # This lies below any header.
    words = _WORD.findall(lower_half)
    numbers = sum(is_value(word, FileRequest()) for word in words)
    lines = lower_half.split("\n")[1:-1]
    if len(lines) >= _LEAST_EQUAL_LINES and len(set(map(len, lines))) == 1 and len(lines[0]) > 1:
        return True
    in_a_value = raw.dtype.itemsize // characters.bytes_each
    if in_a_value > 2 and lower_half.count("\n") >= _LEAST_NUMBERS:
        return True  # Lines of any words will do.
    if in_a_value > 1:
        return numbers >= max(_LEAST_NUMBERS, len(words) / 8)
    # Values of one character spell text more easily: 10 and 50 are a line break and the digit 2.
    is_regular = "\n\n" not in lower_half and " " * 2 not in lower_half and len(set(text)) > 2
    has_spacing = len(lower_half.split()) >= _LEAST_NUMBERS
    return is_regular and has_spacing and numbers >= max(_LEAST_NUMBERS, len(words) - 2)


def _examples(law: Any) -> NDArray[Any] | None:
    """Seeded draws from a law of single values. Other laws give None."""
    generator = np.random.default_rng(0)
    if isinstance(law, Bits):
        return generator.integers(2**law.width, size=_EXAMPLES, dtype=np.uint64)
    if _family(law) is not None:
        if law.dist.name == "randint":  # SciPy cannot draw from one that is wider than int64.
            return np.asarray(law.ppf(generator.random(_EXAMPLES)))
        return np.asarray(law.rvs(_EXAMPLES, random_state=generator))
    if table := _table(law):
        weights = np.abs(list(table.values()))
        return np.asarray(generator.choice(list(table), _EXAMPLES, p=weights / weights.sum()))
    return None


def _is_unlike_the_law(start: bytes, characters: Characters, raw: RawType, law: Any) -> bool:
    """Whether the law's values would hardly ever spell as many characters as these bytes do."""
    text = characters.text
    is_wide = characters.bytes_each > 1
    # A stuck sampler may repeat a printable value, and small integers look like wide characters.
    if len(set(text)) <= 2 or (is_wide and "\n" not in text and text[0] != "\ufeff"):
        return False
    examples = _examples(law)
    if examples is None:
        return False

    def are_printable(data: bytes) -> NDArray[np.bool_]:
        size = raw.dtype.itemsize
        values = np.frombuffer(data, np.uint8, len(data) // size * size).reshape(-1, size)
        return np.asarray(np.isin(values, [0, *_ASCII_TEXT] if is_wide else _ASCII_TEXT).all(1))

    with np.errstate(all="ignore"):
        share = are_printable(examples.astype(raw.dtype).tobytes()).mean()
    found = are_printable(start)
    return bool(stats.binom.sf(found.sum() - 1, found.size, min(share + _MARGIN, 1)) < _NEGLIGIBLE)


def text_in(start: bytes, raw: RawType, law: Any) -> str:
    """The text that an input starts with, or "" if its bytes may be raw values of the law."""
    characters = _characters(start)
    if characters and (
        _is_laid_out(characters, raw) or _is_unlike_the_law(start, characters, raw, law)
    ):
        return characters.text.removeprefix("\ufeff")
    return ""
