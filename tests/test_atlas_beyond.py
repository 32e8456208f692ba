"""tools/atlas in C++ and JavaScript, its tallies, and its choice of libraries."""

import re
import subprocess

import numpy as np
import pytest
from scipy import stats

from tools.atlas import __main__ as command
from tools.atlas import libraries
from tools.atlas.confirming import confirm
from tools.atlas.entry import Entry, Tally
from tools.atlas.judging import judge
from tools.atlas.languages import cpp, javascript
from tools.atlas.libraries import FIRST_PAGE, SECOND_PAGE, release
from tools.atlas.page import INTRODUCTIONS, page
from tools.atlas.source import sampler_name, short_call, sizes_of_numbers

from support import ROOT, skip_outside_ci


@pytest.fixture
def gnu_library(tmp_path, monkeypatch):
    if not release("libstdc++"):
        skip_outside_ci("this needs g++ with libstdc++")
    monkeypatch.setattr(cpp, "_FOLDER", tmp_path / "built")
    return "libstdc++"


def output_of_listing(text, folder):
    """Build and run the page's one witness as its reader would."""
    (source,) = re.findall(r"^```cpp\n(.*?)^```", text, re.M | re.S)
    assert "workbench" not in source
    (folder / "witness.cpp").write_text(source, encoding="utf-8")
    subprocess.run(["g++", "-O2", "witness.cpp", "-o", "witness"], cwd=folder, check=True)
    printed = subprocess.check_output([folder / "witness"], text=True).strip()
    assert f";  // {printed}\n}}" in source
    return float(printed)


@pytest.mark.slow
def test_a_cpp_value_that_forced_words_found_gets_a_witness_of_random_alone(gnu_library, tmp_path):
    call = "std::uniform_real_distribution<float>(100, 101)"
    entry = Entry(gnu_library, "float32", call, law="stats.uniform(loc=100, scale=1)")
    text = page({entry: confirm(entry, judge(entry))}, SECOND_PAGE)
    assert f"`{call}` gives 101, the upper bound" in text
    assert output_of_listing(text, tmp_path) == 101


@pytest.mark.slow
def test_a_wrong_distribution_in_cpp_is_counted_by_its_witness(gnu_library, tmp_path):
    call = "std::poisson_distribution<int>(3.3)"
    entry = Entry(gnu_library, "float64", call, law="stats.poisson(3)")
    result = confirm(entry, judge(entry))
    (fault,) = result.faults
    count = output_of_listing(page({entry: result}, SECOND_PAGE), tmp_path)
    assert count == fault.count
    true_share = np.diff(stats.poisson(3.3).cdf(fault.band)).item()
    assert stats.binomtest(fault.count, fault.draws, true_share).pvalue > 1e-6


@pytest.mark.parametrize(
    ("library", "call", "short", "name", "sizes"),
    [
        (
            "libc++",
            "std::gamma_distribution<float>(0.5, 1e-30)",
            "std::gamma_distribution<float>(0.5, 1e-30)",
            "std::gamma_distribution",
            [0.5, 1e-30],
        ),
        (
            "d3-random",
            "d3.randomInt.source(rng)(-5, 8)",
            "d3.randomInt(-5, 8)",
            "d3.randomInt",
            [5, 8],
        ),
        (
            "tfjs",
            'tf.randomGamma([size], 3, 2, "float32", seed)',
            "tf.randomGamma(3, 2)",
            "tf.randomGamma",
            [3, 2],
        ),
    ],
)
def test_a_call_in_another_language_is_cut_to_its_parameters(library, call, short, name, sizes):
    assert short_call(library, call) == short
    assert sampler_name(library, call) == name
    assert sizes_of_numbers(library, call) == sizes


def test_an_audits_long_vector_is_written_in_javascript():
    entry = Entry("tfjs", "float32", "tf.multinomial(logits, size, seed)", kind="logits")
    logits = np.float32([0.3, -np.inf, *[-17] * 1000])
    assert javascript.filled_in(entry, {"logits": logits}) == (
        "tf.multinomial([0.3, -Infinity, ...Array(1000).fill(-17.0)], size, seed)"
    )


@pytest.mark.parametrize(("second_seed", "outcome"), [(1, "faulty"), (2, "clean")])
def test_a_tally_is_listed_only_if_its_count_is_off(second_seed, outcome):
    coins = "np.random.default_rng({}).integers(2, size=1000)"
    source = f"count = int(({coins.format(1)} == {coins.format(second_seed)}).sum())"
    tally = Tally(source, 1000, 0.5, claim="{count} of {trials} agree", all_clear="few agree")
    entry = Entry("numpy", "float64", "rng.integers(2)", tally=tally)
    result = confirm(entry, judge(entry))
    assert result.outcome == outcome
    text = page({entry: result}, SECOND_PAGE)
    assert ("1,000 of 1,000 agree, where about 500 should." in text) == (outcome == "faulty")
    assert ("few agree" in text) == (outcome == "clean")


@pytest.fixture
def no_npm_packages(tmp_path, monkeypatch):
    monkeypatch.setattr(libraries, "NPM_FOLDER", tmp_path / "npm")
    release.cache_clear()
    yield
    release.cache_clear()


@pytest.mark.usefixtures("no_npm_packages")
def test_a_missing_library_is_skipped_by_name(tmp_path, capsys):
    command.main(["d3-random"], docs=tmp_path)
    assert "d3-random is not installed, and is skipped." in capsys.readouterr().out
    assert not list(tmp_path.iterdir())
    assert "not installed:** d3-random." in page({}, SECOND_PAGE, missing=["d3-random"])


def test_a_page_is_rewritten_only_once_all_its_libraries_have_results(tmp_path, monkeypatch):
    tally = Tally("count = 0", 10, 0, claim="", all_clear="")
    entries = [Entry(library, "float64", "rng.f()", tally=tally) for library in ("numpy", "random")]
    monkeypatch.setattr(command, "all_entries", lambda: entries)
    monkeypatch.setattr(command.Worker, "call", lambda _, function, seconds: function())
    keeping = ["--keep", str(tmp_path / "kept")]
    command.main(["numpy", *keeping], docs=tmp_path)
    assert not (tmp_path / FIRST_PAGE).exists()
    command.main(["random", *keeping], docs=tmp_path)
    text = (tmp_path / FIRST_PAGE).read_text(encoding="utf-8")
    assert f"| {release('numpy')} | 1 | 1 |" in text
    assert f"| {release('random')} | 1 | 1 |" in text


def test_an_unknown_library_is_refused_with_the_known_ones(capsys):
    with pytest.raises(SystemExit):
        command.main(["boost"])
    assert "choose from numpy" in capsys.readouterr().err


@pytest.mark.parametrize("name", [FIRST_PAGE, SECOND_PAGE])
def test_each_page_has_the_tools_introduction_and_witnesses_that_use_nothing_of_ours(name):
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    assert text.startswith(INTRODUCTIONS[name])
    witnesses = re.findall(r"^```(?:py|cpp|js)\n(.*?)^```", text, re.M | re.S)
    assert len(witnesses) == text.count("\n### ")
    assert not [each for each in witnesses if re.search(r"\b(workbench|wb|fn)\b", each)]
