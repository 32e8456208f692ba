"""The two judges. Each run starts its generator afresh, so both are given the same bytes."""

import contextlib
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import workbench as wb

from .streams import Generator, words

#: Every generator is checked on the first few of these numbers of words, up to `ALWAYS_UP_TO`.
#: It goes on to the others only for as long as it has failed no test.
SIZES = (10**3, 10**4, 10**5, 10**6, 10**7, 10**8)
ALWAYS_UP_TO = 10**6

#: dieharder's options for each test. It rates all of these "Good". Two would take most of
#: the time, and are repeated less often than it would by default.
DIEHARDER_TESTS = (
    "-d 0",
    "-d 2 -p 25",
    "-d 8",
    "-d 12",
    "-d 13",
    "-d 201 -n 4 -p 50",
    "-d 205",
    "-d 206",
    "-d 209",
)
_WORDS_IN_A_WRITE = 2**14


class BitsResult(NamedTuple):
    #: For each test that failed, the fewest words on which it did.
    failed_at: dict[str, int]
    most_words: int


class DieharderRun(NamedTuple):
    options: str
    version: str
    test: str
    #: "PASSED", "WEAK" or "FAILED".
    assessment: str
    #: This counts what was left unread in the pipe too, which is little.
    bytes_sent: int


def judge_by_bits(
    generator: Generator, program: Path, sizes: tuple[int, ...] = SIZES
) -> BitsResult:
    failed_at: dict[str, int] = {}
    most_words = 0
    for n in sizes:
        if failed_at and n > ALWAYS_UP_TO:
            break
        with words(generator, program) as draw:
            report = wb.check(draw, wb.laws.Bits(generator.width), n=n)
        for failure in report.failures:
            failed_at.setdefault(failure.name, n)
        most_words = n
    return BitsResult(failed_at, most_words)


def read_dieharder(output: str) -> tuple[str, str, str]:
    """Return the version, the test's name and its assessment, from the output of one test."""
    version = re.search(r"dieharder version (\S+)", output)
    results = re.findall(r"^ *(\w+)\|.*\| *(PASSED|WEAK|FAILED) *$", output, re.MULTILINE)
    if version is None or len(results) != 1:
        raise ValueError(f"dieharder should have given one result, but wrote:\n{output}")
    return version[1], *results[0]


def run_dieharder(generator: Generator, program: Path, options: str) -> DieharderRun:
    """Feed one test through a pipe until it stops reading. A pipe cannot be rewound."""
    command = ["dieharder", "-g", "200", *options.split()]
    sent = 0
    with tempfile.TemporaryFile("w+") as output, words(generator, program) as draw:
        with (
            contextlib.suppress(BrokenPipeError),
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) as child,
        ):
            while True:
                sent += child.stdin.write(draw(_WORDS_IN_A_WRITE).tobytes())
        output.seek(0)
        return DieharderRun(options, *read_dieharder(output.read()), sent)


def judge_by_dieharder(generator: Generator, program: Path) -> list[DieharderRun]:
    return [run_dieharder(generator, program, options) for options in DIEHARDER_TESTS]
