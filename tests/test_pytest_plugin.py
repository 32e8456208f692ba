"""The plug-in, as another project's test suite meets it."""

import json
import subprocess
import sys

import pytest
from scipy import stats
from test_docs import blocks

from support import ROOT, optional_library

SUITE = """
import json, pathlib, pytest

@pytest.mark.parametrize("i", range(3))
def test_share(validator, i):
    pathlib.Path(f"{i}.json").write_text(json.dumps([validator.seed, validator.alpha]))

@pytest.mark.parametrize("name", ["../<b>"])
def test_coin(validator, name):
    validator.check(lambda g, size: g.random(size) < 0.6, [0.5, 0.5], n=9999, rng_library="numpy")

def test_other():
    assert 1
"""


def pytest_in(folder, *words):
    command = [sys.executable, "-m", "pytest", "-q", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=400)


@pytest.mark.slow
def test_seeds_are_fixed_shares_add_up_and_failures_are_saved(tmp_path, monkeypatch):
    def given(i):
        return json.loads((tmp_path / f"{i}.json").read_bytes())

    (tmp_path / "test_mine.py").write_text(SUITE)
    result = pytest_in(tmp_path, "--workbench-alpha=0.001", "--workbench-reports=out/reports")
    assert "1 failed, 4 passed" in result.stdout
    (page,) = (tmp_path / "out" / "reports").iterdir()
    assert "FAIL" in page.read_text(encoding="utf-8")
    seeds, alphas = zip(*map(given, range(3)), strict=True)
    assert (len(set(seeds)), alphas) == (3, (0.001 / 4,) * 3)
    # That run has shown that pytest finds the plug-in. Other plug-ins take seconds to load.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    one_test = ["-p", "pytest_workbench", "-k", "share and 1"]
    pytest_in(tmp_path, "--workbench-alpha=0.001", *one_test)
    assert given(1) == [seeds[1], 0.001 / 4]
    pytest_in(tmp_path, "--workbench-seed=other", *one_test)
    assert given(1)[0] != seeds[1]


def test_a_suite_that_does_not_use_it_loads_nothing(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import sys\ndef test_it():\n"
        "    assert 'pytest_workbench' in sys.modules and 'workbench' not in sys.modules"
    )
    assert pytest_in(tmp_path).returncode == 0


def test_a_tests_calls_divide_its_share(validator):
    reports = [validator.check([0, 1], [0.5, 0.5], counts=[500, 500]) for _ in range(20)]
    assert 0.9 * validator.alpha < sum(report.alpha for report in reports) < validator.alpha


@pytest.mark.slow
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_the_pages_examples_pass(library, tmp_path):
    optional_library(library)
    (example,) = [
        block for block in blocks(ROOT / "docs" / "ci.md", "python") if f"import {library}" in block
    ]
    (tmp_path / "test_example.py").write_text(example, encoding="utf-8")
    result = pytest_in(tmp_path)
    assert f"{example.count('def test_')} passed" in result.stdout, result.stdout


def test_a_sweep_asserts_a_pass(validator):
    def coin(rng, size):
        return rng.integers(2, size=size)

    assert validator.sweep(coin, [0.5, 0.5], rng_library="numpy").is_exact
    with pytest.raises(AssertionError, match="FAIL"):
        validator.sweep(coin, [0.4, 0.6], rng_library="numpy")


def test_a_sweep_s_real_draws_get_the_test_s_seed_and_share_of_alpha(validator):
    def normal(rng, size):
        return rng.normal(size=size)

    report = validator.sweep(normal, stats.norm(), rng_library="numpy")
    assert (report.alpha, report.seed) == (validator.alpha / 2, validator.seed)
