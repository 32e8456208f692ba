"""The text of docs/generators.md. Every result on the page is taken from the measured rows."""

from typing import NamedTuple

from .judges import ALWAYS_UP_TO, SIZES, BitsResult, DieharderRun
from .streams import Generator

_OWN_COLUMNS = ("birthday-spacings", "linear-complexity")
#: So many of our other tests are named, those that failed on the fewest words first.
_MOST_NAMED = 3
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Row(NamedTuple):
    generator: Generator
    bits: BitsResult
    dieharder: list[DieharderRun]

    def assessed(self, assessment: str) -> list[str]:
        """Name dieharder's tests that gave this assessment."""
        return [run.test for run in self.dieharder if run.assessment == assessment]


def _power(words: int) -> str:
    """Write a power of ten, such as 1000, as 10³."""
    return "10" + str(len(str(words)) - 1).translate(_SUPERSCRIPTS)


def _megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f} MB" if count >= 1e6 else f"{count / 1e3:,.0f} kB"


def _table(header: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])


def _other_failures(failed_at: dict[str, int]) -> str:
    others = [name for name in sorted(failed_at, key=failed_at.get) if name not in _OWN_COLUMNS]
    named = ", ".join(f"`{name}` {_power(failed_at[name])}" for name in others[:_MOST_NAMED])
    more = len(others) - _MOST_NAMED
    return f"{named} and {more} more" if more > 0 else named or "–"


def _line(row: Row) -> list[str]:
    generator, (failed_at, most_words), _ = row
    read = min(failed_at.values(), default=most_words) * generator.width // 8
    return [
        f"**{generator.name}**, {generator.bits} bits: {generator.description}",
        f"{'fails' if failed_at else 'passes'} on {_megabytes(read)}",
        *(_power(failed_at[name]) if name in failed_at else "–" for name in _OWN_COLUMNS),
        _other_failures(failed_at),
        ", ".join(f"`{name}`" for name in row.assessed("FAILED")) or "–",
    ]


def _who_fails(rows: list[Row]) -> str:
    groups = {
        "both": (True, True),
        "only `Bits`": (True, False),
        "only these tests of dieharder": (False, True),
        "neither": (False, False),
    }
    lines = []
    for label, verdicts in groups.items():
        names = [
            row.generator.name
            for row in rows
            if (bool(row.bits.failed_at), bool(row.assessed("FAILED"))) == verdicts
        ]
        lines.append([label, ", ".join(names) or "none"])
    return _table(["Failed by", "Generators"], lines)


def _dieharder_tests(rows: list[Row]) -> str:
    lines = []
    for runs in zip(*(row.dieharder for row in rows), strict=True):
        test = runs[0].test
        weak = [row.generator.name for row in rows if test in row.assessed("WEAK")]
        read = _megabytes(max(run.bytes_sent for run in runs))
        lines.append([f"`{test}`", f"`{runs[0].options}`", read, ", ".join(weak) or "–"])
    return _table(["Test", "Options", "Read", "Said WEAK of"], lines)


def page(rows: list[Row]) -> str:
    """Return the whole page."""
    own_columns = [f"`{name}`" for name in _OWN_COLUMNS]
    header = ["Generator", "`Bits`", *own_columns, "Our other tests", "dieharder says FAILED"]
    runs = rows[0].dieharder
    return f"""\
# Classic generators

[`Bits`](laws.md#raw-bits) and dieharder {runs[0].version} judged the same bytes from \
{len(rows)} generators.
`make generators` measures them again and rewrites this page. It needs g++ and dieharder.

{_who_fails(rows)}

dieharder ran only [{len(runs)} of its tests](#what-dieharder-ran), so its full battery, `-a`, may \
fail more of these generators.
It also has tests of kinds that `Bits` lacks, such as distances between points and greatest common \
divisors.
A pass from either judge is no proof: a new generator needs TestU01 and PractRand too.

## Results

A power of ten is the fewest words on which that test failed. A dash means that none did.

{_table(header, [_line(row) for row in rows])}

A failure shows that the words can be told from random ones, and not that your program will notice.
[Raw bits](laws.md#raw-bits) says when it matters.

## What both were given

Each generator has one fixed seed, and starts afresh for every run, so another seed may move a \
result that is near its threshold.
The recurrences are in `tools/generators/classic.cpp`; PCG64 and Philox are NumPy's.

An output of 24 or 31 bits fills the top of a 32-bit word, and SFC64 fills the bits below, so that \
no generator fails for its width.
An output of 64 bits is one word to `Bits(64)`, and two to dieharder.

## What `Bits` ran

`wb.check(draw, wb.laws.Bits(width), n=n)`, at the default alpha of 10⁻⁶, for each power of ten \
from {_power(SIZES[0])} to {_power(ALWAYS_UP_TO)} words.
A generator that had failed nothing went on, until it failed or had passed on {_power(SIZES[-1])}.

## What dieharder ran

`dieharder -g 200 OPTIONS`, once for each line, on a pipe that never ends or rewinds. The tests \
are its birthday test, its 32 × 32 rank test,
and quick ones of other kinds that it rates "Good". `-p` lowers the number of repetitions from its \
default. We do not count WEAK as
a failure, since sound generators get it too.

{_dieharder_tests(rows)}

The bytes read include about 40 MB at the start of each run, on which dieharder only times the \
generator.
"""
