"""`wb.forced`, and the part of an audit that chooses the generator's words."""

import math
import random
import sys

import numpy as np
import pytest

import workbench as wb
from workbench.gallery import FAULTS
from workbench.validation.auditing import forced_words

from support import optional_library

ONES = 2**64 - 1


def force(kind, fn, library="numpy", **options):
    """Run only the forced words of an audit, with the time of a fixed plan."""
    return wb.audit(kind, fn, rng_library=library, case="extreme words", seconds=None, **options)


def printed_by(witness, fn):
    """Run a witness, and return the last thing that it prints."""
    shown = []
    exec(witness, {"fn": fn, "print": lambda *values: shown.append(values[-1])})
    return shown[-1]


UNIFORMS = {
    "numpy": lambda rng: rng.random(3, np.float32),
    "random": lambda rng: [rng.random(), rng.getrandbits(24) / 2**24, rng.random()],
    "torch": lambda _: optional_library("torch").rand(3),
}


@pytest.mark.parametrize("library", UNIFORMS)
def test_forced_words_come_out_and_random_ones_follow(library):
    optional_library(library)
    with wb.forced(library, {0: 0, 1: ONES}) as rng:
        first, second, third = map(float, UNIFORMS[library](rng))
    assert (first, second) == (0, 1 - 2**-24)
    assert 0.001 < third < 0.999


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("cupy", {}), ValueError, "rng_library must be one of"),
        (("numpy", [0]), TypeError, "must map positions"),
        (("numpy", {0: -1}), ValueError, "holds -1"),
        (("numpy", {0: 0.5}), ValueError, "holds 0.5"),
        (("numpy", {2**40: 0}), ValueError, "only the first"),
    ],
)
def test_bad_words(arguments, error, message):
    with pytest.raises(error, match=message), wb.forced(*arguments):
        pass


@pytest.mark.parametrize(
    ("name", "code", "chance"),
    [
        ("zero-weight-drawn", "impossible-value", 2**-24),
        ("rate-zero-drops", "impossible-value", 2**-24),
        ("box-muller-log-zero", "not-finite", 2**-24),
        ("narrowed-double-reaches-one", "at-upper-bound", 2**-25),
    ],
)
def test_the_gallerys_rare_faults_have_a_chance_and_a_witness(name, code, chance):
    def fn(rng, *arguments):
        return fault.make(rng)(*arguments)

    fault = FAULTS[name]
    (found,) = force(fault.kind, fn).failures
    assert (found.code, found.chance, bool(found.cause)) == (code, chance, True)
    assert "workbench" not in found.witness
    shown = np.ravel(printed_by(found.witness, fn))[0]
    assert np.isinf(shown) if code == "not-finite" else shown == float(found.details["value"])


def gumbel_max(rng, logits, size):
    """Its uniform can be 1, which gives infinite noise, so that a masked class can win."""
    u = rng.integers(2**32, size=(size, len(logits)), dtype=np.uint32)
    return np.argmax(logits - np.log(-np.log((u + 1.0) / 2**32)), axis=1)


def gumbel_max_from_zero(rng, logits, size):
    """Its uniform can be 0, which gives a lone possible class the score of the masked ones."""
    return np.argmax(logits - np.log(-np.log(rng.random((size, len(logits)), np.float32))), axis=1)


def race_from_zero(rng, probs, size):
    return np.argmax(probs / -np.log(rng.random((size, len(probs)), np.float32)), axis=1)


def token_from_zero(rng, logits, temperature, top_k, top_p, min_p):
    """Its law is right, but its uniform can be 0."""
    probs = wb.token_probs(
        logits, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p, backend="numpy"
    )
    return np.argmax(probs / -np.log(rng.random(probs.shape, np.float32)), axis=1)


def clamped_search(rng, probs, size):
    """Where the sum ends below the uniform, it gives the last class, even if that is masked."""
    return np.minimum(np.searchsorted(probs.cumsum(), rng.random(size), "right"), len(probs) - 1)


def last_match(rng, probs, size):
    """It is wrong only where u is the sum before a middle class of probability 0."""
    u, sums = rng.random(size, np.float32), probs.cumsum(dtype=float)
    between = (u == 0.25) & (len(probs) == 6)
    return np.where(between, 2, np.searchsorted(sums, u, "right"))


def two_zeros(rng, loc, scale, size):
    """Its fault needs two words at once."""
    z = rng.normal(loc, scale, size)
    a, b = rng.integers(2**16, size=(2, size))
    return np.where(a + b == 0, np.nan, z)


def log_of_26_bits(rng, scale, size):
    return [-scale * math.log(rng.getrandbits(26) / 2**26) for _ in range(size)]


def short_sum(rng, scale, size):
    """It hangs on the largest uniforms, as a search does whose running sum ends below 1."""

    def one():
        u = rng.random()
        while u > 1 - 2**-30:
            pass
        return -scale * math.log1p(-u)

    return [one() for _ in range(size)]


@pytest.mark.parametrize(
    ("kind", "fn", "library", "code", "chance"),
    [
        ("logits", gumbel_max, "numpy", "impossible-value", 2 * 2**-32),
        ("logits", gumbel_max_from_zero, "numpy", "impossible-value", 2**-24),
        ("categorical", race_from_zero, "numpy", "impossible-value", 2**-24),
        ("tokens", token_from_zero, "numpy", "impossible-value", 2**-24),
        ("categorical", clamped_search, "numpy", "impossible-value", 2**-20),
        ("categorical", last_match, "numpy", "impossible-value", 2**-24),
        ("normal", two_zeros, "numpy", "not-finite", 2**-32),
        ("exponential", log_of_26_bits, "random", "raised", 2**-26),
        pytest.param("exponential", short_sum, "random", "hang", 2**-30, marks=pytest.mark.slow),
    ],
)
def test_a_fault_is_found_by_its_kind(kind, fn, library, code, chance, monkeypatch):
    monkeypatch.setattr(forced_words, "_SECONDS_WITH_WITNESSES", 0)
    found = force(kind, fn, library).failures[0]
    assert found.code == code
    assert found.chance == pytest.approx(chance, rel=0.01)
    compile(found.witness, "witness", "exec")


def narrowed_uniforms(rng, size):
    """Rounding to float32 turns the largest uniforms into 1."""
    return rng.random(size).astype(np.float32)


def coin_that_includes_p(rng, p, size):
    return rng.random(size, np.float32) <= p


def coin_of_a_narrowed_uniform(rng, p, size):
    return narrowed_uniforms(rng, size) < p


def first_match(rng, probs, size):
    """A uniform of 1 matches no class, and `argmax` then gives class 0."""
    sums = probs.cumsum(dtype=float)
    return (narrowed_uniforms(rng, (size, 1)) < sums / sums[-1]).argmax(axis=1)


def search_for_one_minus_u(rng, probs, size):
    return np.searchsorted(probs.cumsum(), 1 - rng.random(size))


@pytest.mark.parametrize(
    ("kind", "fn", "cause"),
    [
        ("bernoulli", coin_that_includes_p, "includes the wrong end"),
        ("bernoulli", coin_of_a_narrowed_uniform, "a uniform that reaches 1"),
        ("categorical", first_match, "a uniform that reaches 1"),
        ("categorical", clamped_search, "a CDF that ends below"),
        ("categorical", search_for_one_minus_u, "a CDF that ends below"),
        ("categorical", last_match, "includes the wrong end"),
    ],
)
def test_an_impossible_class_is_blamed_on_the_right_end(kind, fn, cause, monkeypatch):
    monkeypatch.setattr(forced_words, "_SECONDS_WITH_WITNESSES", 0)
    assert cause in force(kind, fn).failures[0].cause


def clipped_coin(least, dtype=np.float64):
    return lambda rng, p, size: rng.random(size, dtype) < np.clip(p, least, 1 - least)


def gumbel_with_epsilon(epsilon, dtype=np.float64):
    def fn(rng, probs, size):
        u = np.maximum(rng.random((size, len(probs)), dtype), 1e-30)
        return np.argmax(np.log(probs.astype(float) + epsilon) - np.log(-np.log(u)), axis=1)

    return fn


def search_with_epsilon(rng, probs, size):
    sums = np.cumsum(probs.astype(float) + 1e-9)
    return np.searchsorted(sums / sums[-1], rng.random(size), "right")


def coin_for_each_class(rng, probs, size):
    """The first coin that fires wins, and `<=` lets one of probability 0 fire."""
    left = np.cumsum(probs[::-1], dtype=float)[::-1]
    fires = rng.random((size, len(probs)), np.float32) <= probs / np.maximum(left, 1e-300)
    return fires.argmax(axis=1)


def exponential_race(rng, probs, size):
    return np.argmax(probs / rng.standard_exponential((size, len(probs)), np.float32), axis=1)


UNEXPLAINED = {
    "a clip at 1e-7": ("bernoulli", clipped_coin(1e-7)),
    "a clip at 1e-7, in float32": ("bernoulli", clipped_coin(1e-7, np.float32)),
    "a clip at a power of two": ("bernoulli", clipped_coin(2.0**-23)),
    "an epsilon in a log": ("categorical", gumbel_with_epsilon(1e-9)),
    "an epsilon that one float32 overcomes": ("categorical", gumbel_with_epsilon(1e-7, np.float32)),
    "an epsilon in a sum": ("categorical", search_with_epsilon),
    "a coin for each class": ("categorical", coin_for_each_class),
}


@pytest.mark.parametrize("name", UNEXPLAINED)
def test_a_cause_that_the_evidence_does_not_single_out_is_not_named(name, monkeypatch):
    monkeypatch.setattr(forced_words, "_SECONDS_WITH_WITNESSES", 0)
    found = [row for row in force(*UNEXPLAINED[name]).failures if row.code == "impossible-value"]
    assert {row.cause for row in found} == {""}


@pytest.mark.parametrize(
    ("kind", "fn"), [("logits", gumbel_max), ("categorical", exponential_race)]
)
def test_noise_that_wins_whatever_the_other_words_is_blamed(kind, fn, monkeypatch):
    monkeypatch.setattr(forced_words, "_SECONDS_WITH_WITNESSES", 0)
    assert "noise that can be infinite" in force(kind, fn).failures[0].cause


def test_a_sweep_blames_an_impossible_class_on_the_right_end():
    def coin(rng, size):
        return coin_that_includes_p(rng, 0, size)

    causes = [row.cause for row in wb.sweep(coin, [1.0, 0.0], rng_library="numpy").failures]
    assert causes == ["a comparison or a search that includes the wrong end of the uniform"]


def test_with_no_time_for_a_seed_the_witness_searches(monkeypatch):
    monkeypatch.setattr(forced_words, "_SECONDS_WITH_WITNESSES", 0)
    found = force("categorical", clamped_search).failures[0]
    assert "itertools.count" in found.witness
    assert set(printed_by(found.witness, clamped_search)) == {int(found.details["value"])}


def test_a_row_with_a_zero_weight_item_is_found():
    def race(rng, weights, k):
        return np.argsort(weights / rng.standard_exponential(len(weights), np.float32))[::-1][:k]

    found = force("without-replacement", race).failures[0]
    assert found.chance == 3 * 2**-23
    assert "default_rng(seed)" in found.witness


def test_a_value_rarer_than_a_training_run_is_a_note_with_forced_words_as_its_witness():
    def uniform(rng, low, high, size):
        return rng.uniform(low, high, size)

    report = force("uniform", uniform, dtype="float64")
    (rare,) = (note for note in report.notes if note.chance)
    assert report.passed
    assert 2**-54 <= rare.chance <= 2**-51
    assert printed_by(rare.witness, uniform) == pytest.approx(float(rare.details["value"]), 1e-5)


def test_bisection_gives_exact_rates():
    report = force("bernoulli", lambda rng, p, size: rng.random(size, np.float32) < p)
    assert report.passed
    assert report["rate-resolution"].chance == 2**-24
    assert "p = 1e-10 fires with probability 5.96e-8" in report["rate-resolution"].message

    coarse = force("bernoulli", lambda rng, p, size: rng.integers(2**16, size=size) < p * 2**16)
    assert (coarse["exact rates"].status, coarse["exact rates"].chance) == ("fail", 2**-16)


def test_a_coin_that_is_not_monotone_gets_no_rate():
    def coin(rng, p, size):
        return (
            rng.integers(2**64, size=size, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
            < p * 2.0**64
        )

    report = force("bernoulli", coin)
    assert report.passed
    assert [row.name for row in report.findings] == ["extreme words"]


SOUND = {
    "numpy": {
        "normal": lambda rng, *given: rng.normal(*given),
        "binomial": lambda rng, *given: rng.binomial(*given),
        "beta": lambda rng, *given: rng.beta(*given),
        "integers": lambda rng, *given: rng.integers(*given),
        "permutation": lambda rng, n: rng.permutation(n),
        "categorical": lambda rng, p, size: rng.choice(len(p), size, p=p),
        "logits": lambda rng, x, size: (x + rng.gumbel(size=(size, len(x)))).argmax(1),
    },
    "workbench": {
        "uniform": lambda rng, *given: rng.uniform(*given, dtype=np.float32),
        "normal": lambda rng, *given: rng.normal(*given, dtype=np.float32),
        "bernoulli": lambda rng, *given: rng.bernoulli(*given),
        "binomial": lambda rng, *given: rng.binomial(*given),
        "multinomial": lambda rng, *given: rng.multinomial(*given),
        "categorical": lambda rng, p, size: rng.categorical(p, draws=size),
        "logits": lambda rng, x, size: rng.categorical(logits=x, draws=size),
        "dropout": lambda rng, x, rate: rng.dropout(x, rate),
    },
}


@pytest.mark.parametrize(
    ("library", "kind"), [(library, kind) for library in SOUND for kind in SOUND[library]]
)
def test_sound_samplers_pass(library, kind):
    report = force(kind, SOUND[library][kind], library)
    assert report["extreme words"].status == "pass"
    assert report.passed


def test_a_fault_in_what_a_user_does_with_our_uniforms_is_found():
    def exponential(rng, scale, size):
        return -scale * np.log(rng.uniform(size=size, dtype=np.float32))

    assert force("exponential", exponential, "workbench").failures[0].chance == 2**-24


@pytest.mark.parametrize(
    "fn",
    [
        lambda rng, p, size: np.random.default_rng(rng.integers(2**60)).random(size) < p,
        lambda rng, p, size: (
            np.random.default_rng(rng.bit_generator.state["state"]["state"]).random(size) < p
        ),
    ],
)
def test_words_that_cannot_be_forced_are_skipped_with_the_reason(fn):
    assert force("bernoulli", fn)["extreme words"].code == "cannot-force"


def test_a_whole_audit_judges_the_draws_where_nothing_can_be_forced_and_else_leads_with_a_fault():
    def reseeded(rng, scale, size):
        return np.random.default_rng(rng.integers(2**60)).exponential(scale, size)

    def logged(rng, scale, size):
        return -scale * np.log(rng.integers(2**36, size=size) / 2**36)

    report = wb.audit("exponential", reseeded, rng_library="numpy", draws=100_000)
    assert (report.verdict, report["extreme words"].status) == ("pass", "skipped")
    report = wb.audit("exponential", logged, rng_library="numpy", draws=100_000)
    assert report.failures[0].chance == 2**-36
    assert report.failures[0].witness in str(report)


@pytest.mark.slow
def test_pytorch(monkeypatch):
    torch = optional_library("torch")

    def race(_, logits, size):
        return (logits.softmax(0) / -(1 - torch.rand(size, len(logits))).log()).argmax(1)

    def interrupted(_, p, size):
        calls.append(torch.rand(size))
        if len(calls) > 5:
            raise KeyboardInterrupt
        return calls[-1] < p

    before, calls = torch.get_rng_state(), []
    found = force("logits", race, "torch", arrays="torch").failures[0]
    with pytest.raises(KeyboardInterrupt):
        force("bernoulli", interrupted, "torch")
    assert found.chance == 2 * 2**-24
    assert torch.equal(torch.get_rng_state(), before)

    monkeypatch.setattr(
        sys.modules["workbench.validation.forcing.torch"], "_STATE", slice(32, 5024)
    )
    skipped = force("logits", race, "torch", arrays="torch")["extreme words"]
    assert "unknown layout" in skipped.message


@pytest.mark.slow
def test_jax_under_jit():
    jax = optional_library("jax")
    coin = jax.jit(lambda key, p, size: jax.random.bernoulli(key, p, (size,)), static_argnums=2)
    report = force("bernoulli", coin, "jax", arrays="jax")
    assert report.passed
    assert "p = 1e-10 fires with probability 1.19e-7" in report["rate-resolution"].message


def test_global_generators_are_left_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    force("bernoulli", lambda rng, p, size: [rng.random() < p for _ in range(size)], "random")
    force("bernoulli", lambda rng, p, size: rng.random(size) < p)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002
