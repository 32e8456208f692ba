"""tools/generators: its generators give the known values, and its page says what was measured."""

import shutil

import numpy as np
import pytest

from tools.generators.judges import BitsResult, DieharderRun, judge_by_bits, read_dieharder
from tools.generators.page import Row, page
from tools.generators.streams import GENERATORS, compile_classic, outputs, words
from workbench.validation.laws.structured.linear_complexity import best_recurrence

from support import ROOT, skip_outside_ci

BY_NAME = {generator.name: generator for generator in GENERATORS}
DIEHARDER_OUTPUT = """\
#            dieharder version 3.31.1 Copyright 2003 Robert G. Brown          #
   rng_name    |rands/second|   Seed   |
stdin_input_raw|  3.98e+07  | 410525976|
        test_name   |ntup| tsamples |psamples|  p-value |Assessment
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not shutil.which("g++"):
        skip_outside_ci("this needs g++")
    return compile_classic(tmp_path_factory.mktemp("generators"))


def first_outputs(name, program, size):
    with outputs(BY_NAME[name], program) as draw:
        return draw(size)


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("RANDU", 3, 1769499),
        ("drand48", 1, -1170105035 % 2**32),  # This is Java's new Random(42).nextInt().
        ("random()", 1, 1804289383),
        ("random()", 5, 1957747793),
        ("xorshift32", 1, 723471715),
        ("xorshift128", 1, 3701687786),
        # The C++ standard requires these three.
        ("minstd_rand", 10_000, 399268537),
        ("ranlux24_base", 10_000, 7937952),
        ("MT19937", 10_000, 4123659995),
    ],
)
def test_a_generator_gives_its_known_value(program, name, place, value):
    assert first_outputs(name, program, place)[-1] == value


def test_the_other_congruential_generators_equal_their_closed_forms(program):
    def with_carry(multiplier, bits, state):
        """Multiplying with a carry is multiplying modulo `multiplier * 2**bits - 1`."""
        return state * pow(multiplier, 1000, (multiplier << bits) - 1) % ((multiplier << bits) - 1)

    def thousandth(name):
        return int(first_outputs(name, program, 1000)[-1])

    a, c = 6364136223846793005, 1442695040888963407
    assert thousandth("MMIX") == (a**1000 + c * (a**1000 - 1) // (a - 1)) % 2**64 >> 32
    assert thousandth("MWC64") == with_carry(698769069, 32, 7654321 << 32 | 521288629) % 2**32
    high, low = with_carry(36969, 16, 362436069), with_carry(18000, 16, 521288629)
    assert divmod(thousandth("MWC1616"), 2**16) == (high % 2**16, low % 2**16)


@pytest.mark.parametrize(
    ("name", "degree"), [("xorshift128+", 128), ("xoshiro256+", 256), ("WELL512a", 512)]
)
def test_a_linear_generator_has_the_degree_of_its_whole_state(program, name, degree):
    bits = "".join(map(str, first_outputs(name, program, 2000) & 1))
    assert best_recurrence(int(bits, 2), 2000) == (degree, 2000 - 2 * degree)


@pytest.mark.parametrize("name", BY_NAME)
def test_words_hold_the_outputs_on_top_however_they_are_asked_for(program, name):
    generator = BY_NAME[name]
    with words(generator, program) as draw:
        in_parts = np.concatenate([draw(size) for size in (1, 98, 901)])
    with words(generator, program) as draw:
        assert np.array_equal(draw(1000), in_parts)
    assert in_parts.dtype == f"uint{generator.width}"
    spare = generator.width - generator.bits
    assert np.array_equal(in_parts >> spare, first_outputs(name, program, 1000))
    assert np.unique(in_parts & 1).size == 2


def test_a_generator_that_has_failed_is_not_given_the_long_runs(program):
    result = judge_by_bits(BY_NAME["xorshift128"], program, sizes=(1000, 2000, 10**8))
    assert (result.failed_at["linear-complexity"], result.most_words) == (1000, 2000)


@pytest.mark.parametrize("assessment", ["  PASSED  ", "   WEAK   ", "  FAILED  "])
def test_dieharders_result_is_read(assessment):
    line = f"   diehard_birthdays|   0|       100|     100|0.62559916|{assessment}\n"
    found = read_dieharder(DIEHARDER_OUTPUT + line)
    assert found == ("3.31.1", "diehard_birthdays", assessment.strip())


def test_a_run_without_a_result_is_never_a_pass():
    with pytest.raises(ValueError, match="should have given one result"):
        read_dieharder(DIEHARDER_OUTPUT + "# stdin_input_raw(): Error: EOF\n")


def test_the_page_credits_each_judge_with_what_it_found():
    def row(name, failed_at, assessment):
        run = DieharderRun("-d 0", "3.31.1", "diehard_birthdays", assessment, 55_000_000)
        return Row(BY_NAME[name], BitsResult(failed_at, 10**8), [run])

    text = page(
        [
            row("MT19937", {"linear-complexity": 10**5}, "WEAK"),
            row("RANDU", {}, "FAILED"),
            row("PCG64", {}, "PASSED"),
        ]
    )
    assert "| only `Bits` | MT19937 |" in text
    assert "| only these tests of dieharder | RANDU |" in text
    assert "| fails on 400 kB | – | 10⁵ | – | – |" in text
    assert "| passes on 800 MB | – | – | – | – |" in text
    assert "| `diehard_birthdays` | `-d 0` | 55 MB | MT19937 |" in text


def test_the_written_page_has_every_generator():
    text = (ROOT / "docs" / "generators.md").read_text(encoding="utf-8")
    assert [name for name in BY_NAME if f"**{name}**" not in text] == []
