"""Each form of witness builds in each language, with no warning, and prints what it should.

What it should print is what the same sampler gives the validator, through the protocol.
"""

import itertools
import re
import subprocess

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.validation.programs.failures import SamplerFailed
from workbench.validation.programs.languages import LANGUAGES as SPELLINGS
from workbench.validation.programs.source import Comparison, SourceWriter

from program_builds import LANGUAGES, built
from program_probes import (
    SPECIAL_WORDS,
    STRICT,
    TYPES,
    Task,
    built_probe,
    probe_source,
    request,
    started,
)
from support import BFLOAT16, assert_same_bits

pytestmark = pytest.mark.slow

#: A comment may quote a program, and so may hold what would end it early or late.
COMMENTS = ["a path\\", "what??/", "two\nlines */ \\ ", "a long one " * 20]
FORCED = request(Task.DOUBLES, 9, seed=2**32 - 1, skip=3, forced={4: 2**64 - 1, 5: 0, 11: 2**63})
REPEATED = {
    **{
        name: request(Task.TYPED, 200, n=index, forced=dict(enumerate(SPECIAL_WORDS)))
        for index, name in enumerate(TYPES)
        if name != "bfloat16" or BFLOAT16
    },
    "forced words": FORCED,
    "no values": request(Task.DOUBLES, 0),
    "a tiny number": request(Task.NUMBER, x=-5e-324),
    "the least integer": request(Task.INTEGER, n=-(2**63)),
    "the greatest integer": request(Task.INTEGER, n=2**63 - 1),
    "odd numbers": request(Task.ARRAY, x=[[np.inf, -np.inf, np.nan], [1e300, 0.1, 3.0]]),
    "both zeros": request(Task.ARRAY, x=[0.0, -0.0]),
    "one value": request(Task.ARRAY, x=np.full((50, 50), np.nan)),
    "one row": request(Task.ARRAY, x=np.tile([0.25, 0.5, -1.0], (2, 300, 1))),
    "many values": request(Task.ARRAY, x=np.random.default_rng(0).normal(size=100) * 1e-9),
    "an empty array": request(Task.ARRAY, x=np.empty((2, 0))),
}
UNIFORMS = request(Task.DOUBLES, 10)
HALF_FLOATS = request(Task.TYPED, 1, n=TYPES.index("float16"))
#: A probe has no generator of its own, but this has a witness pass its seed as an argument.
WITH_A_SEED = UNIFORMS._replace(arguments={"seed": 0, **UNIFORMS.arguments})
PAIRS = [Comparison(">=", 0.8), Comparison("<", 0.1, offset=1)]
MIDDLE = [Comparison(">", -np.inf), Comparison(">=", 0.25), Comparison("<", 0.75)]

#: The opening of a program that runs the witness which its argument numbers, and a test for one.
CHOOSING = {
    "c": ("int main(int count, char **words) {", "if (count > 1 && atoi(words[1]) == {}) {{"),
    "cpp": ("int main(int, char **words) {", "if (std::atoi(words[1]) == {}) {{"),
    "js": (SPELLINGS["js"].opening, 'if (process.argv[2] === "{}") {{'),
    "rust": ("fn main() {", 'if std::env::args().nth(1).unwrap() == "{}" {{'),
}


def witnesses_in(language):
    writer = SourceWriter(language)
    comments = itertools.cycle(COMMENTS)
    return {
        **{name: writer.repeating(call, next(comments)) for name, call in REPEATED.items()},
        "show one": writer.showing(FORCED, range(1, 2), next(comments)),
        "show a row": writer.showing(FORCED, range(6, 9), next(comments)),
        "refusal": writer.repeating(request(Task.REFUSES, 12), next(comments)),
        "seek a refusal": writer.seeking_breakdown(request(Task.RARELY_REFUSES), next(comments)),
        "seek a value": writer.seeking_value(WITH_A_SEED, [Comparison(">", 0.995)], next(comments)),
        "seek a row": writer.seeking_value(UNIFORMS, PAIRS, next(comments)),
        "seek a NaN": writer.seeking_value(HALF_FLOATS, [], next(comments)),
        "count": writer.counting(WITH_A_SEED, MIDDLE, calls=20, due=100, comment=next(comments)),
        "count rows": writer.counting(UNIFORMS, PAIRS, calls=40, due=4, width=2),
    }


def run(command):
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)


@pytest.fixture(scope="module", params=LANGUAGES)
def probe(request, tmp_path_factory):
    command = built_probe(request.param, tmp_path_factory.getbasetemp())
    with started(request.param, command) as running:
        yield running


@pytest.fixture(scope="module")
def witness(probe, tmp_path_factory):
    """Runs a witness by its name. Their bodies share one program, since compiling takes seconds."""
    language, spelling = probe.language, SPELLINGS[probe.language]
    witnesses = witnesses_in(language)
    opening, test = CHOOSING[language]
    lines = [opening]
    for number, text in enumerate(witnesses.values()):
        body = text.removeprefix(f"{spelling.placing}\n{spelling.opening}\n")
        lines += [test.format(number), body.removesuffix(spelling.closing), "}"]
    source = probe_source(language, "\n".join([*lines, spelling.closing]))
    command = built(language, source, tmp_path_factory.mktemp(language), flags=STRICT[language])
    return lambda name: run([*command, str(list(witnesses).index(name))])


def printed(result):
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def numbers_in(result):
    return np.array([float(line) for line in printed(result).splitlines()])


def results_by_seed(probe, call):
    return ((seed, probe.ask(call._replace(seed=seed))) for seed in itertools.count(1))


def in_pairs(values):
    return values[::2][(values[::2] >= 0.8) & (values[1::2] < 0.1)]


@pytest.mark.parametrize("name", REPEATED)
def test_repeating_a_call_prints_its_values(probe, witness, name):
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN counts as invalid.
        expected = probe.ask(REPEATED[name]).astype(np.float64)
    assert_same_bits(numbers_in(witness(name)), expected)


def test_repeating_a_refusal_prints_its_message(witness):
    result = witness("refusal")
    assert result.returncode != 0
    assert "12 is\ntoo many: é" in result.stderr


def test_showing_prints_one_value_or_one_row(probe, witness):
    assert numbers_in(witness("show one")).tolist() == [1 - 2**-53]
    assert_same_bits(numbers_in(witness("show a row")), probe.ask(FORCED)[6:])


def test_seeking_a_breakdown_ends_at_the_first_seed_that_breaks(probe, witness):
    results = results_by_seed(probe, request(Task.RARELY_REFUSES))
    first = next(seed for seed, result in results if isinstance(result, SamplerFailed))
    result = witness("seek a refusal")
    assert result.returncode != 0
    assert "unlucky" in result.stderr
    assert result.stdout == "passed\n" * (first - 1)


@pytest.mark.parametrize(
    ("name", "call", "sought"),
    [
        ("seek a value", UNIFORMS, lambda values: values[values > 0.995]),
        ("seek a row", UNIFORMS, in_pairs),
        ("seek a NaN", HALF_FLOATS, lambda values: values[~np.isfinite(values)]),
    ],
)
def test_seeking_a_value_prints_the_first_seed_that_gives_one(probe, witness, name, call, sought):
    results = results_by_seed(probe, call)
    seed, found = next((seed, sought(each)) for seed, each in results if sought(each).size)
    shown = re.fullmatch(rf"seed {seed} gives (\S+)\n", printed(witness(name)))
    assert_same_bits(float(shown[1]), float(found[0]))


def test_counting_prints_the_count_beside_what_is_due(probe, witness):
    values = np.concatenate([probe.ask(UNIFORMS._replace(seed=seed)) for seed in range(1, 41)])
    in_middle = np.count_nonzero((values[:200] >= 0.25) & (values[:200] < 0.75))
    assert printed(witness("count")) == f"{in_middle} where 100 are due\n"
    assert printed(witness("count rows")) == f"{in_pairs(values).size} where 4 are due\n"


def swept(probe, task):
    return wb.sweep(wb.Program(probe.command, {"task": task}), stats.uniform(), seed=0)


def test_a_sound_sampler_passes_a_sweep(probe):
    assert swept(probe, Task.DOUBLES).passed


def test_a_faulty_one_fails_with_a_witness_that_builds_as_it_stands(probe, tmp_path):
    [failure] = swept(probe, Task.REACHES_ONE).failures
    assert failure.code == "at-upper-bound"
    assert failure.chance == pytest.approx(1e-11, rel=0.01)
    language = failure.details["language"]
    assert language == probe.language
    source = probe_source(language, failure.witness)
    result = run(built(language, source, tmp_path, flags=STRICT[language]))
    assert numbers_in(result).tolist() == [1.0]
