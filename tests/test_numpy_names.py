"""Our generator among NumPy's users: `as_numpy`, the laws of `choice`, and errors that guide."""

import abc
import collections
import copy
import inspect
import itertools
import json
import os
import pickle
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import workbench as wb
from workbench.samplers.items import picks_after_swaps
from workbench.validation.forcing import forced

from support import ROOT, assert_same_bits, optional_library, reference

FRAME = pd.DataFrame({"x": range(50)})
USES = {
    "rvs": lambda g: stats.gamma(2).rvs(5, random_state=g),
    "Sobol": lambda g: stats.qmc.Sobol(2, seed=g).random(4),
    "LatinHypercube": lambda g: stats.qmc.LatinHypercube(2, seed=g).random(4),
    "bootstrap": lambda g: (
        stats.bootstrap((FRAME.x,), np.mean, n_resamples=99, random_state=g).standard_error
    ),
    "pandas": lambda g: FRAME.sample(9, random_state=g).x.to_numpy(),
    "default_rng": lambda g: np.random.default_rng(g).random(5),
    "spawn": lambda g: g.spawn(2)[1].random(5),
    "RandomState": lambda g: np.random.RandomState(g.bit_generator).rand(5),
}
DUPLICATES = [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_libraries_take_as_numpy_and_each_call_gives_new_values(use):
    rng = reference(1)
    first, second = use(rng.as_numpy()), use(rng.as_numpy())
    assert_same_bits(first, use(reference(1).as_numpy()))
    assert not np.array_equal(first, second)
    for duplicate in DUPLICATES:
        assert_same_bits(first, use(duplicate(reference(1).as_numpy())))


def test_as_numpy_is_seeded_as_the_docs_define():
    g = reference(5).as_numpy()
    assert type(g) is np.random.Generator
    assert g.bit_generator.state == np.random.PCG64DXSM(reference(5).bits(4)).state


def test_as_numpy_shares_no_word_with_its_relatives():
    def words(g):
        return g.bit_generator.random_raw(500)

    rng = reference(2)
    g = rng.as_numpy()
    streams = [words(g), words(rng.as_numpy()), *map(words, g.spawn(2))]
    for ours in (rng, reference(2), *reference(2).spawn(2), *rng.spawn(2)):
        streams += [ours.bits(1000).view(np.uint64), words(ours.as_numpy())]
    del streams[7]  # The second call of seed 2 is in the list already.
    assert np.unique(streams).size == 500 * len(streams)


def test_drawing_from_as_numpy_leaves_our_own_values_alone():
    used, unused = reference(2), reference(2)
    used.as_numpy().random(100)
    unused.bits()
    assert_same_bits(used.bits(8), unused.bits(8))


def test_a_forced_generator_seeds_as_numpy_from_its_tape():
    with forced("workbench", {}) as rng:
        entropy = rng.as_numpy().bit_generator.seed_seq.entropy
    with forced("workbench", {}) as rng:
        assert entropy == rng.bits(4).tolist()


@pytest.mark.slow
def test_a_sweep_claims_nothing_exact_about_values_from_as_numpy():
    report = wb.sweep(
        lambda rng, size: rng.as_numpy().random(size), stats.uniform(), rng_library="workbench"
    )
    assert "cannot-force" in {note.code for note in report.notes}
    assert not report.conclusive


@pytest.mark.parametrize(("count", "picks"), [(5, 5), (7, 4), (12, 3)])
def test_every_sequence_of_distinct_picks_comes_from_exactly_one_of_targets(count, picks):
    all_targets = itertools.product(*(range(step, count) for step in range(picks)))
    found = [tuple(picks_after_swaps(np.array(targets))) for targets in all_targets]
    assert sorted(found) == list(itertools.permutations(range(count), picks))


def test_a_few_picks_from_a_billion_need_little_memory():
    rng = reference()
    rng.choice(100, 5, replace=False)  # This imports whatever NumPy loads on first use.
    tracemalloc.start()
    try:
        picks = rng.choice(10**9, 5, replace=False)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(set(picks)) == 5
    assert peak < 10**6


@pytest.mark.parametrize(
    "arguments",
    [(5,), (5, ()), ([1.5, 2.5],), ([1.5, 2.5], ()), (["a", "bc"],), ([len, len],), (range(4), 2)],
)
def test_choice_gives_the_types_that_numpy_gives(arguments):
    assert type(reference().choice(*arguments)) is type(np.random.default_rng(0).choice(*arguments))


def test_a_chosen_number_can_be_written_as_json():
    assert json.dumps(reference().choice(1)) == "0"


def test_a_choice_too_large_for_memory_takes_no_call():
    rng = reference()
    with pytest.raises(MemoryError):
        rng.choice(np.ones((2, 2**20)), 2**35)
    assert rng.state["calls"] == 0


ORDER = reference().permutation(6)


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.array(list("abcdef")),
        lambda: np.array([letter * 40 for letter in "abcdef"], np.dtypes.StringDType()),
        lambda: np.rec.fromarrays([np.arange(6), np.array([[], 1, "c", 3, 4, 5], object)]),
        lambda: np.arange(6).astype("datetime64[D]"),
        lambda: np.ma.array(np.arange(12).reshape(6, 2), mask=np.eye(6, 2)),
        lambda: np.ma.array(np.arange(6), mask=[0, 1, 0, 0, 1, 1], hard_mask=True),
        lambda: np.ma.array(np.arange(6)),
    ],
)
def test_shuffle_keeps_each_item_whole(make):
    x = make()
    reference().shuffle(x)
    assert x.tolist() == make()[ORDER].tolist()


def test_a_list_of_rows_is_shuffled_without_touching_their_matrix():
    matrix = np.arange(12).reshape(6, 2)
    rows = list(matrix)
    reference().shuffle(rows)
    assert_same_bits(np.array(rows), np.arange(12).reshape(6, 2)[ORDER])
    assert_same_bits(matrix, np.arange(12).reshape(6, 2))


def test_shuffle_refuses_what_swapping_would_corrupt():
    wrapper = collections.UserList()
    wrapper.data = np.arange(12).reshape(6, 2)
    rng = reference()
    with pytest.raises(TypeError, match="views of its own memory"):
        rng.shuffle(wrapper)
    for labelled in (FRAME, FRAME.x):
        with pytest.raises(TypeError, match="iloc"):
            rng.shuffle(labelled)
    assert rng.state["calls"] == 0


OURS = set(dir(wb.Generator))
ONLY_NUMPYS = sorted(
    name
    for name in {*dir(np.random.Generator), *dir(np.random.RandomState)} - OURS
    if not name.startswith("_")
)


def test_every_other_name_of_numpys_shows_a_way_that_works():
    assert {"poisson", "bit_generator", "permuted", "rand", "randint"} <= set(ONLY_NUMPYS)
    rng = reference()
    for name in ONLY_NUMPYS:
        assert not hasattr(rng, name)
        assert not hasattr(wb.Generator, name)
        with pytest.raises(AttributeError, match=rf"'{name}'.*as_numpy\(\)") as error:
            getattr(rng, name)
        if hasattr(np.random.Generator, name):
            assert f"rng.as_numpy().{name}" in str(error.value)
        assert set(re.findall(r"rng\.(\w+)", str(error.value))) <= OURS


def test_an_old_name_points_to_our_own_spelling():
    with pytest.raises(AttributeError, match=r"rng\.standard_normal\(size\)"):
        reference().randn(3, 4)


def test_a_name_that_numpy_lacks_gets_pythons_own_error():
    with pytest.raises(AttributeError, match=r"^'Generator' object has no attribute 'nromal'$"):
        reference().nromal()


def test_dir_lists_only_what_can_be_read():
    for holder in (wb.Generator, reference()):
        assert {"as_numpy", "choice", "seed", "normal"} <= set(dir(holder))
        assert [name for name in dir(holder) if not hasattr(holder, name)] == []
        assert "poisson" not in dict(inspect.getmembers(holder))


def test_attribute_lookup_is_left_to_python():
    """Either hook would slow every small call. signposts.py says why."""
    assert not hasattr(wb.Generator, "__getattr__")
    assert wb.Generator.__getattribute__ is object.__getattribute__


def test_a_subclass_or_an_instance_may_take_one_of_numpys_names():
    class WithPoisson(wb.Generator, abc.ABC):
        def poisson(self, mean):
            return self.as_numpy().poisson(mean)

    rng = WithPoisson(0)
    rng.gamma = 1.5
    assert (rng.poisson(0), rng.gamma) == (0, 1.5)
    assert {"poisson", "gamma"} <= set(dir(rng))


@pytest.mark.parametrize("use", [USES["rvs"], USES["default_rng"]])
def test_a_library_that_refuses_our_generator_quotes_the_way_round(use):
    with pytest.raises((TypeError, ValueError), match=r"as_numpy\(\)"):
        use(reference())
    assert repr(reference()) == "Generator(seed=0, backend='numpy', calls=0)"


TYPED_PROGRAM = """
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
import workbench as wb
rng = wb.Generator(0)
assert_type(rng.as_numpy(), np.random.Generator)
assert_type(rng.random(), np.float64)
assert_type(rng.random(3), NDArray[np.float64])
assert_type(rng.random(3, np.float32), NDArray[np.floating[Any]])
assert_type(rng.standard_normal(dtype=np.float32), np.floating[Any])
assert_type(rng.integers(5, endpoint=True), np.int64)
assert_type(rng.integers(5, size=3), NDArray[np.integer[Any]])
assert_type(rng.choice(5), int)
assert_type(rng.choice(5, 2, replace=False), NDArray[np.int64])
assert_type(rng.choice(["a", "b"], 2), NDArray[Any])
assert_type(rng.choice(["a", "b"], p=[0.5, 0.5]), np.str_)
assert_type(rng.choice([1.5, 2.5]), np.float64)
assert_type(rng.choice(np.eye(3)), NDArray[Any])
rng.shuffle([len, print])
rng.shuffle(np.ones(3))
rng.poisson(3)  # wrong
rng.nromal()  # wrong
"""


@pytest.mark.slow
def test_mypy_knows_the_spellings_and_flags_other_names(tmp_path, pytestconfig):
    optional_library("mypy")
    program = tmp_path / "user.py"
    program.write_text(TYPED_PROGRAM)
    cache = pytestconfig.cache.mkdir("mypy")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", f"--cache-dir={cache}"]
    environment = os.environ | {"MYPYPATH": str(ROOT)}
    run = subprocess.run(
        [*command, program], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    lines = TYPED_PROGRAM.splitlines()
    wrong = [str(number) for number, line in enumerate(lines, 1) if line.endswith("# wrong")]
    assert re.findall(r":(\d+): error", run.stdout) == wrong, run.stdout + run.stderr
