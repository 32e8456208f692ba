"""Each language's adapter does what docs/protocol.md says, and its example works as written."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app
from workbench.validation.programs.failures import ProgramError

from program_builds import ADAPTERS, LANGUAGES, built, tool_for
from program_probes import SPECIAL_WORDS, STRICT, TYPES, Task, built_probe, probe_source, started
from support import BFLOAT16, ROOT, assert_same_bits

PROTOCOL = (ROOT / "docs" / "protocol.md").read_text(encoding="utf-8")


def among(*languages):
    return pytest.mark.parametrize("probe", languages, indirect=True)


@pytest.fixture(scope="module", params=LANGUAGES)
def probe(request, tmp_path_factory):
    command = built_probe(request.param, tmp_path_factory.getbasetemp())
    with started(request.param, command) as running:
        yield running


def splitmix64(seed, positions):
    z = np.uint64(seed) + (np.array(positions, np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> 31


def test_the_greeting_names_the_language_and_passes_on_the_signature(probe):
    language, toolchain, signature = probe.connection.greeting
    assert (language, signature) == (probe.language, "rng, task, n=0, x=0, size")
    assert toolchain


@among("c", "js", "rust")
def test_the_words_are_splitmix64s_at_any_position(probe):
    assert f"the first word is `{probe(Task.WORDS)[0]:#x}`" in PROTOCOL
    for seed, skip in [(0, 0), (7, 5), (2**32 - 1, 2**32 - 500), (2**31, 2**45)]:
        words = probe(Task.WORDS, 1000, seed=seed, skip=skip)
        assert_same_bits(words, splitmix64(seed, range(skip, skip + 1000)))
        assert probe.position == skip + 1000


@among("cpp")
def test_the_words_of_cpp_are_the_mersenne_twisters(probe):
    # The C++ standard requires this of mt19937_64's 10,000th word from its default seed.
    assert probe(Task.WORDS, seed=5489, skip=9999)[0] == 9981545732273789042


def test_a_request_alone_decides_the_words(probe):
    whole = probe(Task.WORDS, 100, seed=3)
    for skip in (90, 10, 20, 20, 45, 0):
        assert_same_bits(probe(Task.WORDS, 10, seed=3, skip=skip), whole[skip : skip + 10])
        assert probe.position == skip + 10
    assert not np.isin(probe(Task.WORDS, 100, seed=4), whole).any()


def test_a_forced_word_takes_the_place_of_one_word_in_one_call(probe):
    plain = probe(Task.WORDS, 10, seed=3, skip=5)
    # The bytes of the third word are white space, which a reader of text would pass over.
    forced = {5: 2**64 - 1, 6: 0, 10: 0x0A0D20090A0D2009, 14: 1, 15: 2}
    expected = plain.copy()
    expected[[0, 1, 5, 9]] = list(forced.values())[:4]
    assert_same_bits(probe(Task.WORDS, 10, seed=3, skip=5, forced=forced), expected)
    assert probe.position == 15
    assert probe(Task.WORDS, seed=3, skip=15)[0] != 2
    assert_same_bits(probe(Task.WORDS, 10, seed=3, skip=5), plain)
    assert probe(Task.WORDS, skip=10, forced={10: 77})[0] == 77


def test_more_forced_words_than_a_pipe_holds(probe):
    words = splitmix64(9, range(50_000))
    assert_same_bits(probe(Task.WORDS, words.size, forced=dict(enumerate(words))), words)


def test_each_draw_takes_the_top_bits_of_one_word(probe):
    call = {"size": 1000, "seed": 1, "forced": dict(enumerate(SPECIAL_WORDS))}
    words = probe(Task.WORDS, **call)
    assert_same_bits(probe(Task.HALF_WORDS, **call), (words >> 32).astype(np.uint32))
    assert_same_bits(probe(Task.DOUBLES, **call), (words >> 11) / 2**53)
    assert_same_bits(probe(Task.FLOATS, **call), (words >> 40).astype(np.float32) / 2**24)
    assert probe.position == 1000


@pytest.mark.parametrize("name", TYPES)
def test_each_type_of_reply_arrives_bit_for_bit(probe, name):
    if name == "bfloat16" and not BFLOAT16:
        pytest.skip("bfloat16 needs ml_dtypes")
    call = {"size": 500, "forced": dict(enumerate(SPECIAL_WORDS))}
    words = probe(Task.WORDS, **call)
    values = probe(Task.TYPED, n=TYPES.index(name), **call)
    assert values.dtype.name == name
    assert values.tobytes() == (words >= 2**63 if name == "bool" else words).tobytes()
    assert probe(Task.TYPED, 0, n=TYPES.index(name)).size == 0


@pytest.mark.parametrize("shape", [(5,), (2, 3), (2, 1, 3, 2), (0,), (3, 0), (300, 100)])
def test_an_array_arrives_row_by_row_with_its_shape(probe, shape):
    x = np.random.default_rng(0).normal(size=shape[::-1]).T
    assert_same_bits(probe(Task.ARRAY, x=x), np.concatenate([shape, x.ravel()]))


def test_numbers_arrive_exactly(probe):
    white_space = np.frombuffer(b"\n \t\r\n \t\r")[0]
    for x in (0.1, -0.0, 5e-324, np.finfo(float).max, -np.inf, np.nan, white_space, 7):
        assert_same_bits(probe(Task.NUMBER, x=x), [float(x)])
    x = np.array([0.1, -0.0, 1e-45, np.inf, np.nan], np.float32)
    assert_same_bits(probe(Task.FLOAT_ARRAY, x.size, x=x), x)


def test_integers_arrive_exactly(probe):
    for n in (0, -1, 2**53 + 1, 2**63 - 1, -(2**63), 12.0, -(2.0**63)):
        assert probe(Task.INTEGER, n=n).tolist() == [int(n)]


@among("c", "cpp", "rust")
def test_an_integer_that_does_not_fit_is_refused(probe):
    for n in (2**31 - 1, -(2**31)):
        assert probe(Task.SMALL_INTEGER, n=n).tolist() == [n]
    too_large = [probe(Task.SMALL_INTEGER, n=n) for n in (2**31, -(2**31) - 1, 2**40, 2.0**40)]
    too_large += [probe(Task.INTEGER, n=n) for n in (2.0**63, -1e300)]
    for failure in [*too_large, probe(Task.WORDS, size=-1)]:
        assert failure.code == "raised"
        assert "does not fit" in failure.how


@among("js")
def test_a_bigint_beyond_64_bits_does_not_wrap(probe):
    assert_same_bits(probe(Task.SMALL_INTEGER, n=2**61), np.array([2**63], np.uint64))
    assert_same_bits(probe(Task.SMALL_INTEGER, n=2**62), [2.0**64])


def test_an_argument_can_be_left_out(probe):
    assert probe(Task.HAS, n=0).tolist() == [True]
    assert probe(Task.HAS).tolist() == [False]


def test_a_refusal_brings_its_message_and_the_program_goes_on(probe):
    failure = probe(Task.REFUSES, 12, skip=4)
    assert (failure.code, probe.position) == ("raised", 5)
    assert failure.how.endswith('12 is too many: é"')
    failure = probe(Task.UNSUPPORTED)
    assert (failure.code, failure.how) == ("unsupported", '"not offered"')
    assert probe(Task.DOUBLES, 3).size == 3


def test_a_misspelt_name_is_no_fault_of_the_sampler(probe):
    with pytest.raises(ProgramError, match="wrapped wrongly: the sampler reads sise"):
        probe(Task.MISSPELT)
    assert probe(Task.DOUBLES, 3).size == 3


@among("c", "cpp", "rust")
def test_nor_is_reading_an_argument_in_the_wrong_way(probe):
    with pytest.raises(ProgramError, match="wrapped wrongly: x is an array"):
        probe(Task.NUMBER, x=[1.0])
    for n in (0.5, np.nan, np.inf):
        with pytest.raises(ProgramError, match="wrapped wrongly: n is no whole number"):
            probe(Task.INTEGER, n=n)


@among("c")
def test_nor_is_forgetting_to_return_values(probe):
    with pytest.raises(ProgramError, match="wrapped wrongly: the sampler returned no values"):
        probe(len(Task))


def test_printing_goes_to_standard_error_even_just_before_a_crash(probe):
    with started(probe.language, probe.command) as doomed:
        assert doomed(Task.PRINTS, 2).tolist() == [True, True]
        failure = doomed(Task.PRINTS_AND_CRASHES)
    assert (failure.code, failure.errors) == ("crash", "replylast words")


@pytest.mark.parametrize("sent", [b"", b"call 0 0 1 0\n1234", b"call 0 0 0 1\nsize integer 1"])
def test_the_program_ends_when_its_input_does(probe, sent):
    result = subprocess.run(probe.command, input=sent, capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
    assert len(result.stdout.splitlines()) == 4


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
def test_the_example_builds_and_passes_as_its_comment_says(language, tmp_path, monkeypatch):
    tool = Path(tool_for(language))
    monkeypatch.setenv("PATH", f"{tool.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    written = CliRunner().invoke(app, ["adapter", language, "."])
    steps = [shlex.split(line) for line in written.output.splitlines() if line.startswith("    ")]
    for step in steps:
        if step[0] == tool.name:
            build = subprocess.run([*step, *STRICT[language]], capture_output=True, text=True)
            assert (build.returncode, build.stderr) == (0, "")
    [check] = [step[1:] for step in steps if step[:2] == ["workbench", "check"]]
    result = CliRunner().invoke(app, [*check, "-n", "100000"])
    assert result.exit_code == 0, result.output
    assert "PASS" in result.output


@pytest.mark.slow
def test_the_c_adapter_serves_from_cpp_where_a_refusal_runs_destructors(tmp_path):
    main = """
    #include <stdexcept>
    struct Counted { static int alive; Counted() { ++alive; } ~Counted() { --alive; } };
    int Counted::alive = 0;
    int main() {
        return wb_serve("rng, task, size", [](wb_call *call) {
            Counted counted;
            if (Counted::alive > 1) abort();
            if (wb_size(call) == 9) throw std::length_error("nine");
            sampler(call);
        });
    }"""
    shutil.copy(ADAPTERS / "c" / "workbench.h", tmp_path)
    with started(
        "c", built("cpp", probe_source("c", main), tmp_path, flags=STRICT["cpp"])
    ) as probe:
        assert probe(Task.UNSUPPORTED).code == "unsupported"
        assert probe(Task.WORDS, 9).how == '"nine"'
        assert_same_bits(probe(Task.WORDS, 3), splitmix64(0, range(3)))


@pytest.mark.slow
def test_the_c_adapter_needs_no_maths_library(tmp_path):
    shutil.copy(ADAPTERS / "c" / "workbench.h", tmp_path)
    (tmp_path / "probe.c").write_text(probe_source("c"), encoding="utf-8")
    subprocess.run([tool_for("c"), "probe.c", "-o", "probe"], cwd=tmp_path, check=True)
    with started("c", [str(tmp_path / "probe")]) as probe:
        assert probe(Task.INTEGER, n=3.0).tolist() == [3]


#: Stand-ins for the traits of three releases, so that the tests need no crate. Each module is named
#: for the version of rand that goes with it, and its `words` uses a generator through the trait.
RAND_TRAITS = """
mod rand_8 {
    #[derive(Debug)]
    pub struct Error;
    pub trait RngCore {
        fn next_u32(&mut self) -> u32;
        fn next_u64(&mut self) -> u64;
        fn fill_bytes(&mut self, bytes: &mut [u8]);
        fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Error>;
    }
    pub fn words(rng: &mut impl RngCore) -> Vec<u64> {
        let mut bytes = [0; 8];
        rng.fill_bytes(&mut bytes[..4]);
        rng.try_fill_bytes(&mut bytes[4..]).unwrap();
        vec![u64::from_le_bytes(bytes), rng.next_u32().into(), rng.next_u64()]
    }
}
mod rand_9 {
    pub trait RngCore {
        fn next_u32(&mut self) -> u32;
        fn next_u64(&mut self) -> u64;
        fn fill_bytes(&mut self, bytes: &mut [u8]);
    }
    pub fn words(rng: &mut impl RngCore) -> Vec<u64> {
        let mut bytes = [0; 8];
        bytes.chunks_mut(4).for_each(|half| rng.fill_bytes(half));
        vec![u64::from_le_bytes(bytes), rng.next_u32().into(), rng.next_u64()]
    }
}
mod rand_10 {
    pub trait TryRng {
        type Error;
        fn try_next_u32(&mut self) -> Result<u32, Self::Error>;
        fn try_next_u64(&mut self) -> Result<u64, Self::Error>;
        fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Self::Error>;
    }
    pub fn words(rng: &mut impl TryRng<Error = ::std::convert::Infallible>) -> Vec<u64> {
        let mut bytes = [0; 8];
        bytes.chunks_mut(4).for_each(|half| rng.try_fill_bytes(half).unwrap());
        let half = rng.try_next_u32().unwrap();
        vec![u64::from_le_bytes(bytes), half.into(), rng.try_next_u64().unwrap()]
    }
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("edition", ["2021", "2024"])
def test_the_rust_generator_takes_on_the_trait_of_each_rand(edition, tmp_path):
    source = """
    mod workbench;
    impl_rng_core!(rand_8 0.6);
    impl_rng_core!(rand_9 0.9);
    impl_rng_core!(rand_10 0.10);
    fn main() {
        let versions = [rand_8::words, rand_9::words, rand_10::words];
        workbench::serve("rng, task", |call| {
            versions[call.integer::<usize>("task")](&mut call.rng)
        });
    }"""
    flags = ["--edition", edition, *STRICT["rust"]]
    first, second, third, fourth = splitmix64(0, range(4)).tolist()
    with started("rust", built("rust", source + RAND_TRAITS, tmp_path, flags=flags)) as probe:
        for version in range(3):
            assert probe(version).tolist() == [
                first >> 32 | second >> 32 << 32,
                third >> 32,
                fourth,
            ]


def test_the_adapter_on_the_protocols_page_works(tmp_path):
    [source] = re.findall(r"```python adapter\n(.*?)```", PROTOCOL, flags=re.DOTALL)
    (tmp_path / "uniform.py").write_text(source, encoding="utf-8")
    command = [sys.executable, str(tmp_path / "uniform.py")]
    words = splitmix64(7, range(3, 8))
    words[1] = 2**64 - 1
    with started("python", command) as probe:
        values = probe(0, 5, seed=7, skip=3, forced={4: 2**64 - 1}, x=[[1.0, 2.0]], n=0.5)
        assert_same_bits(values, (words >> 11) / 2**53)
        assert probe.position == 8
    assert wb.check(wb.Program(command), stats.uniform(), n=20_000, seed=0).passed
