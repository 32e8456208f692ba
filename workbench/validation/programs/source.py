"""Write witnesses in a program's own language, from the lines in `languages.py`.

There are four forms: show one value of a call; show all of a call's values, or that it fails; try
seeds until a value shows; and count the values of some seeds. `exact/witness.py` chooses among
them, and explains why.
"""

import math
import textwrap
from collections.abc import Iterable, Sequence
from string import Template
from typing import Any, NamedTuple

import numpy as np

from workbench.validation.programs.languages import LANGUAGES, PLAIN_WORDS
from workbench.validation.programs.protocol import Request, Value
from workbench.validation.programs.signature import SEED
from workbench.validation.values.sample import Floats

#: An array that needs more values than this to be written out gets no witness.
_MOST_WRITTEN_VALUES = 1024
_MOST_REPEATED_ROWS = 8
_LINE_LENGTH = 88
#: A loop that seeks a seed goes on up to this one, which an int32 still holds.
_LAST_SEED = 2**31 - 1


class Comparison(NamedTuple):
    """A test of one value, such as `x[i] >= 3.0`. `offset` counts from the start of a row."""

    operator: str
    number: float
    offset: int = 0


class ForeignSource(str):
    """A witness that is not in Python: a text that knows its language, such as "cpp" or "sh"."""

    language: str


def in_language(language: str, text: str) -> ForeignSource:
    source = ForeignSource(text)
    source.language = language
    return source


def _repeating_part(array: Floats) -> Floats:
    """Give the first value or rows, if the array only repeats those, and else all its values."""
    # C has no empty list, and any value will do to fill a shape that holds none.
    values = array.ravel() if array.size else np.zeros(1)
    row_length = array.shape[-1] if array.ndim else 1
    for length in (1, *(rows * row_length for rows in range(1, _MOST_REPEATED_ROWS + 1))):
        # Bytes are compared, so that NaN equals NaN, and -0.0 differs from 0.0.
        if np.resize(values[:length], values.size).tobytes() == values.tobytes():
            return values[:length]
    return values


class SourceWriter:
    """Writes witnesses in one language. It gives "" if a call's arrays are too long to write."""

    def __init__(self, language_name: str) -> None:
        self._name = language_name if language_name in LANGUAGES else "text"
        self._language = LANGUAGES.get(language_name, PLAIN_WORDS)
        #: The language as a report names it.
        self.title = self._language.title or language_name

    def _line(self, template: str, **fields: Any) -> list[str]:
        return Template(template).substitute(fields).splitlines()

    def _block(self, opening: list[str], body: Iterable[str]) -> list[str]:
        return [*opening, *(self._language.indent + line for line in body), "}"]

    def _number(self, number: float) -> str:
        if math.isnan(number):
            return self._language.nan
        if math.isinf(number):
            return self._language.infinity if number > 0 else f"-{self._language.infinity}"
        return repr(float(number))

    def _setting(self, name: str, value: Value | str) -> list[str]:
        language = self._language
        if isinstance(value, int | str):
            # JavaScript needs a mark on an integer that its numbers cannot hold.
            is_large = isinstance(value, int) and abs(value) >= 2**53
            exact_value = f"{value}n" if is_large else value
            # C and C++ read a literal before its minus sign, and 2**63 is too large for one.
            value = f"{1 - 2**63} - 1" if value == -(2**63) else value
            return self._line(language.set_integer, name=name, value=value, exact_value=exact_value)
        if not value.ndim:
            return self._line(language.set_number, name=name, value=self._number(value.item()))
        values = _repeating_part(value)[:_MOST_WRITTEN_VALUES]
        lines = self._line(
            language.set_array,
            name=name,
            axes=value.ndim,
            shape=", ".join(map(str, value.shape)),
            count=values.size,
            values=", ".join(map(self._number, values.tolist())),
        )
        wrapper = textwrap.TextWrapper(
            _LINE_LENGTH, subsequent_indent=language.indent, break_on_hyphens=False
        )
        return [part for line in lines for part in wrapper.wrap(line)]

    def _call(self, request: Request, *, in_loop: bool = False, is_read: bool = True) -> list[str]:
        """Write the lines that put a call's values in `x`. In a loop, the seed is the loop's."""
        language = self._language
        arguments: dict[str, Value | str] = dict(request.arguments)
        if in_loop and SEED in arguments:
            arguments[SEED] = "seed"
        lines = self._line(language.new_call, seed="seed" if in_loop else request.seed)
        if request.skip:
            lines += self._line(language.skip, skip=request.skip)
        for position, word in request.forced.tolist():
            lines += self._line(language.force, position=position, word=f"{word:#x}")
        for name, value in arguments.items():
            lines += self._setting(name, value)
        return lines + self._line(language.run if is_read else language.run_and_discard)

    def _value(self, index: int | str) -> str:
        return self._line(self._language.value, index=index)[0]

    def _for_indices(
        self, body: list[str], indices: range | None = None, step: int = 1
    ) -> list[str]:
        """Write a loop over these indices of `x`, or else over all of them."""
        start, stop = (indices.start, indices.stop) if indices else (0, self._language.length)
        opening = self._line(self._language.for_indices, start=start, stop=stop, step=step)
        return self._block(opening, body)

    def _for_each_passing(
        self, tests: Sequence[Comparison], width: int, body: list[str]
    ) -> list[str]:
        """Write a loop over the rows that pass all the tests, or with none that are not finite."""
        conditions = [
            f"{self._value(f'i + {offset}' if offset else 'i')} {operator} {self._number(number)}"
            for operator, number, offset in tests
        ] or self._line(self._language.is_not_finite, value=self._value("i"))
        passing = self._block(self._line(self._language.when, test=" && ".join(conditions)), body)
        return self._for_indices(passing, step=width)

    def _for_seeds(self, request: Request, stop: int, body: list[str], comment: str) -> list[str]:
        opening = _commented(self._line(self._language.for_seeds, stop=stop), comment)
        call = self._call(request, in_loop=True, is_read=bool(body))
        return self._block(opening, call + body + self._line(self._language.release))

    def _printing(self, index: int | str) -> list[str]:
        return self._line(self._language.print_value, value=self._value(index))

    def _whole(self, request: Request, lines: list[str]) -> str:
        arrays = [each for each in request.arguments.values() if not isinstance(each, int)]
        if any(_repeating_part(array).size > _MOST_WRITTEN_VALUES for array in arrays):
            return ""
        language = self._language
        if language.closing:
            lines = [language.indent + line for line in lines]
        parts = [language.placing, language.opening, *lines, language.closing]
        return in_language(self._name, "\n".join(filter(None, parts)))

    def showing(self, request: Request, indices: range, comment: str) -> str:
        """Print the values at these indices, of which `comment` says what to expect."""
        if len(indices) == 1:
            lines = _commented(self._printing(indices[0]), comment)
        else:
            lines = self._for_indices(_commented(self._printing("i"), comment), indices)
        return self._whole(
            request, self._call(request) + lines + self._line(self._language.release)
        )

    def repeating(self, request: Request, comment: str) -> str:
        """Make one call, of which `comment` says what to expect, and print all its values."""
        call = _commented(self._call(request), comment)
        lines = self._for_indices(self._printing("i"))
        return self._whole(request, call + lines + self._line(self._language.release))

    def seeking_breakdown(self, request: Request, comment: str) -> str:
        """Make the request with one seed after another, until it fails as `comment` says."""
        return self._whole(request, self._for_seeds(request, _LAST_SEED, [], comment))

    def seeking_value(self, request: Request, tests: Sequence[Comparison], comment: str) -> str:
        """Try seeds until a draw passes the tests, or with no tests until one is not finite.

        There is one test for each value of a draw.
        """
        found = self._line(self._language.print_seed_and_value, value=self._value("i"))
        search = self._for_each_passing(
            tests, len(tests) or 1, found + self._line(self._language.leave)
        )
        return self._whole(request, self._for_seeds(request, _LAST_SEED, search, comment))

    def counting(
        self,
        request: Request,
        tests: Sequence[Comparison],
        *,
        calls: int,
        due: float,
        width: int = 1,
        comment: str = "",
    ) -> str:
        """Count the draws of this `width` that pass the tests, with the seeds 1 to `calls`."""
        language = self._language
        loop = self._for_seeds(
            request, calls + 1, self._for_each_passing(tests, width, ["count += 1;"]), ""
        )
        printing = self._line(language.print_count, due=f"{due:.0f}" if due > 10 else f"{due:.2g}")
        lines = [*self._line(language.new_count), *loop, *_commented(printing, comment)]
        return self._whole(request, lines)


def _commented(lines: list[str], comment: str) -> list[str]:
    """Add a comment to the last line, or above that line if it is long."""
    # A comment may quote a program. In C and C++, a backslash at its end would swallow a line,
    # and so would "??/", which is an old spelling of a backslash.
    text = " ".join(comment.replace("\\", "/").replace("?/", "? /").split())
    *earlier, last = lines
    if len(last) + len(text) > _LINE_LENGTH:
        return [*earlier, *(f"// {part}" for part in textwrap.wrap(text, _LINE_LENGTH)), last]
    return [*earlier, f"{last}  // {text}"] if text else lines
