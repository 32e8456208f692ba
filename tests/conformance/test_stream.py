"""A value depends on the seed, the call's number and the element's index, and on nothing else."""

import json

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench import golden

from support import assert_same_bits, reference

CALLS = {
    "bits": lambda rng, n: rng.bits(n),
    "uniform": lambda rng, n: rng.uniform(size=n),
    "normal": lambda rng, n: rng.normal(size=n, dtype=np.float32),
    "bernoulli": lambda rng, n: rng.bernoulli(0.5, n),
    "binomial": lambda rng, n: rng.binomial(50, 0.5, n),
    "multinomial": lambda rng, n: rng.multinomial(50, [0.5, 0.25, 0.25], n),
    "categorical": lambda rng, n: rng.categorical([0.5, 0.25, 0.25], n),
    "dropout": lambda rng, n: rng.dropout(np.ones(n, np.float32)),
}


def test_first_bits_are_the_published_philox_stream(lib):
    assert lib.generator(0).bits(4).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert lib.generator(20111115).bits(10_000)[-1] == 1955073260  # C++26's std::philox4x32


@pytest.mark.slow_on_numba
@pytest.mark.parametrize("name", golden.CALLS)
def test_golden_hashes(lib, name):
    assert golden.fingerprint(name, lib.generator) == golden.HASHES[name]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("n", [0, 1, 2, 3, 5, 1153])
def test_a_shorter_call_is_a_prefix_of_a_longer_one(lib, name, n):
    assert_same_bits(CALLS[name](lib.generator(), n), CALLS[name](reference(), 1200)[:n])


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("n", [0, 100])
def test_every_call_takes_one_number(rng, name, n):
    CALLS[name](rng, n)
    assert rng.state["calls"] == 1


def test_rate_zero_takes_a_number_and_inference_takes_none(rng):
    rng.dropout(np.ones(3), 0.5, training=False, return_mask=True)
    assert rng.state["calls"] == 0
    rng.dropout(np.ones(3), 0.0)
    assert rng.state["calls"] == 1


@pytest.mark.parametrize("calls", [1, 2**32 + 5, 2**64 - 2])
@pytest.mark.parametrize("name", CALLS)
def test_a_state_continues_on_another_backend(lib, name, calls):
    state = json.loads(json.dumps(reference(2**64 - 1).state | {"calls": calls}))
    expected = CALLS[name](wb.Generator.from_state(state, backend="numpy"), 300)
    assert_same_bits(CALLS[name](lib.from_state(state), 300), expected)


def test_spawned_seeds_are_the_words_of_one_call(lib):
    parent, words = lib.generator(7), reference(7).bits(6).astype(object)
    assert [child.seed for child in parent.spawn(3)] == list(words[0::2] + (words[1::2] << 32))
    assert parent.state["calls"] == 1
    assert parent.spawn(1)[0].backend == parent.backend
    assert parent.spawn(0) == []


def test_calls_and_children_are_not_shifted_copies(rng):
    sources = [rng, rng, rng, *rng.spawn(4)]
    values = np.stack([source.uniform(size=20_000) for source in sources], axis=1)
    assert np.unique(values).size == values.size  # a chance repeat has probability 1e-6
    wb.check(values, stats.uniform()).assert_passed()
