"""`wb.Program` where a sampler function would stand: its signature, its kinds and its seeds."""

import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.validation.auditing.kinds import KINDS
from workbench.validation.calling.inputs import Inputs
from workbench.validation.forcing.program import Position
from workbench.validation.programs.sampler import _own_seed

from program_builds import built
from python_program import command

COIN = [0.75, 0.25]


@pytest.fixture(scope="module")
def javascript(tmp_path_factory):
    source = Path(__file__).with_name("samplers.mjs").read_text(encoding="utf-8")
    words = built("js", source, tmp_path_factory.mktemp("js"))
    return lambda name, **parameters: wb.Program([*words, name], parameters)


@pytest.mark.parametrize(
    ("signature", "values", "named", "sent"),
    [
        ("a, b", (1, 2.5), {}, [1, 2.5]),
        ("a=7, b=8, size", (0,), {}, [7, 8, 0]),
        ("a=7, b=8, size", (1, 0), {}, [1, 8, 0]),
        ("size, a", (5, 0), {}, [0, 5]),
        ("a, b", (2,), {"a": float("-inf")}, [-np.inf, 2]),
        ("a, top_k", (1, None), {}, [1]),
        ("a", (np.float16([[1, 2, 3]]).T[::-1],), {}, [3, 1, 3, 2, 1]),
        ("seed, a, training", (True,), {"seed": 9}, [9, 1, 1]),
    ],
)
def test_values_reach_the_names_in_the_signature(signature, values, named, sent):
    with wb.Program(command("echo", signature)) as program:
        assert program(*values, **named).tolist() == sent


@pytest.mark.parametrize(
    ("signature", "parameters", "words"),
    [
        ("rng, p, size", {}, "Add --parameter p=VALUE"),
        ("rng, size", {"q": 1}, "no parameter 'q'"),
        ("rng, size", {"size": 1}, "the validator chooses size"),
        ("rng, n", {"n": 3}, "It must take a size"),
        ("rng p size", {}, "with commas between"),
        ("rng, p, p, size", {}, "different names"),
        ("rng, seed, size", {}, "only one of rng and seed"),
        ("p=half, size", {}, "'half' is no number"),
        ("p, size", {"p": "half"}, "takes numbers and arrays"),
        ("p, size", {"p": 2**63}, "signed integer of 64 bits"),
    ],
)
def test_a_signature_that_does_not_fit_is_explained(signature, parameters, words):
    with pytest.raises(ValueError, match=words):
        wb.check(wb.Program(command("echo", signature), parameters), COIN)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda coin: wb.check(coin, COIN, rng_library="numpy"), "leave out rng_library"),
        (lambda coin: wb.check(coin, COIN, seed=1), "needs rng or seed"),
        (lambda coin: wb.audit("bernoulli", coin, seed=1), "needs rng or seed"),
        (lambda coin: wb.sweep(coin, COIN), "must begin with rng"),
        (lambda coin: wb.audit("gamma", coin), "is to be called with shape, scale, size"),
        (lambda _: wb.Program([]), "is empty"),
        (lambda _: wb.Program("'./sampler"), "cannot be split"),
        (lambda _: wb.Program(["./sampler", 3]), "a list of those"),
        (lambda _: wb.Program("./sampler", timeout=0), "positive number"),
    ],
)
def test_options_that_make_no_sense_are_refused(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(wb.Program(command("coin", "p=0.25, size")))


def test_a_path_is_run_from_its_own_folder():
    assert Path(wb.Program(Path("sampler")).command[0]).name == "sampler"
    assert wb.Program(Path("sampler")).command != ["sampler"]


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_every_kind_can_be_a_program(name):
    kind = KINDS[name]
    extras = ", training, grad" if "dropout" in name else ""
    program = wb.Program(command("kind", name, f"seed, {kind.call}{extras}"))
    first = next(kind.plan(Inputs())).name
    report = wb.audit(name, program, dtype="float64", case=first, sizes=[1, 9, 513, 513])
    assert not report.failures
    assert report[first].pvalue is not None


def test_seeds_for_a_generator_of_its_own_never_repeat():
    seeds = {_own_seed(Position(7, taken)) for taken in range(200_000)}
    assert len(seeds) == 200_000
    assert 0 < min(seeds) < max(seeds) < 2**31


def test_a_sampler_with_its_own_generator_gets_seeds_alone():
    coin = wb.Program(command("coin"))
    report = wb.audit("bernoulli", coin, case="extreme words", draws=10_000)
    assert report["extreme words"].code == "cannot-force"
    first, again, other = (wb.check(coin, COIN, n=20_000, seed=seed) for seed in (1, 1, 2))
    assert first.findings == again.findings != other.findings


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_an_executor_changes_nothing(pool):
    coin = wb.Program(command("coin"))
    with pool(2) as executor:
        assert wb.check(coin, COIN, n=20_000, executor=executor) == wb.check(coin, COIN, n=20_000)


def test_the_fixture_gives_its_seed_to_a_program_that_takes_one(validator):
    assert validator.check(wb.Program(command("coin")), COIN, n=20_000).seed == validator.seed
    assert validator.check(wb.Program(command("banner")), COIN, n=20_000, seed=3).seed == 3


def test_a_program_is_compared_with_a_function_that_takes_no_seed():
    rng = np.random.default_rng(0)
    coin = wb.Program(command("coin"))
    assert wb.compare(coin, lambda size: rng.random(size) < 0.25, n=20_000)
    assert not wb.compare(partial(coin, 0.3), coin, n=20_000)


def test_rows_take_their_shape_from_the_law(javascript):
    shuffles = javascript("permutations", n=4)
    assert wb.check(shuffles, wb.laws.Permutation(4), n=5000)
    with shuffles:
        assert shuffles(3).shape == (3, 4)


def test_a_sweep_knows_a_programs_dtype(javascript):
    report = wb.sweep(javascript("uniform-in-bfloat16"), stats.uniform(), seconds=1)
    assert "bfloat16" in report.against
    assert not report.failures


@pytest.mark.parametrize(
    ("kind", "sound", "faulty", "case", "code"),
    [
        ("dropout", "dropout", "dropout-scaled-by-rate", "rate 0.1", "wrong-value"),
        ("dropout", "dropout", "dropout-always-on", "inference", "wrong-in-inference"),
        (
            "dropout",
            "dropout-that-saves-its-mask",
            "dropout-with-a-new-mask-backwards",
            "the gradient",
            "wrong-gradient",
        ),
        ("tokens", "tokens", "tokens-one-too-many", "top_k=3", "wrong-law"),
    ],
)
def test_a_fault_is_found_and_its_sound_twin_passes(javascript, kind, sound, faulty, case, code):
    audit = partial(wb.audit, kind, case=case, sizes=[1, 9, 4097] if kind == "tokens" else [1, 9])
    assert audit(javascript(sound))[case].status in ("pass", "suspicious")
    assert audit(javascript(faulty))[case].code == code


def test_names_that_match_are_used_and_the_rest_go_in_order(javascript):
    case = "loc -32, scale 0.5"
    assert not wb.audit(
        "normal", javascript("normal-with-a-spare"), case=case, sizes=[999]
    ).failures


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("normal-with-a-spare", "keeps-state"),
        ("normal-from-math-random", "not-replayed"),
        ("normal-from-its-own-state", "not-replayed"),
        ("normal-with-a-counter", "not-replayed"),
    ],
)
def test_a_spare_value_is_told_from_a_generator_of_its_own(javascript, name, code):
    assert wb.audit("normal", javascript(name), case="replay")["replay"].code == code


def test_an_input_that_is_not_offered_is_skipped_and_printing_is_harmless(javascript):
    coin = javascript("coin-for-small-p")
    assert wb.audit("bernoulli", coin, case="p 1")["p 1"].code == "not-implemented"
    assert wb.check(partial(coin, 0.25), COIN, n=20_000)
    with pytest.raises(ValueError, match="p is too large"):
        wb.check(partial(coin, p=0.95), [0.05, 0.95])


def output_of_witness(witness, folder, name):
    """Run a witness in place of the call of `serve`, as its first line says to."""
    source = Path(__file__).with_name("samplers.mjs").read_text(encoding="utf-8")
    words = built("js", source.replace("serve(signature, sampler);", witness), folder)
    return subprocess.check_output([*words, name], text=True).split()


@pytest.mark.slow
def test_the_witness_of_a_wrong_law_counts_what_it_says(javascript, tmp_path):
    report = wb.check(javascript("exponential", scale=1.1), stats.expon(), n=50_000)
    witness = report.failures[0].witness
    count, _, due, *_ = output_of_witness(witness, tmp_path, "exponential")
    assert witness.endswith(f"// {count}")
    assert abs(int(count) - float(due)) > 6 * min(int(count), float(due)) ** 0.5


@pytest.mark.slow
def test_the_witness_of_a_shuffle_counts_one_position(javascript, tmp_path):
    name = "permutation-by-any-swap"
    report = wb.audit("permutation", javascript(name), case="52 items", sizes=[513])
    witness = report.failures[0].witness
    count, _, due, *_ = output_of_witness(witness, tmp_path, name)
    assert "i += 52" in witness
    assert witness.endswith(f"// {count}")
    assert int(count) > 3 * float(due)
