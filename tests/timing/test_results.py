import json

import matplotlib
import pytest
from typer.testing import CliRunner

from workbench import plots, timing
from workbench.cli import app

from support import ROOT

matplotlib.use("agg")
STORED = ROOT / "tests" / "data" / "timings_v1.json"


def axes():
    return plots.new_axes(detached=True)


def first_row(**entries):
    return lambda run: run["measurements"][0].update(entries)


def test_a_stored_version_1_run_opens_whole(tmp_path):
    results = timing.Results.load(STORED)
    results.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_bytes()) == json.loads(STORED.read_bytes())
    rows = [m for m in results.measurements if (m.work, m.size) == ("dropout", 10_000)]
    fastest = {role: min(m.median for m in rows if m.role == role) for role in ("ours", "peer")}
    assert results.speedup("dropout", 10_000) == fastest["peer"] / fastest["ours"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: run.update(version=2), "newer sampler-workbench"),
        (lambda run: run.update(format="workbench.report"), "does not hold timings"),
        (lambda run: run.pop("date"), "damaged"),
        (lambda run: run.update(hardware=3), "damaged"),
        (lambda run: run.update(measurements=[]), "no measurements"),
        (
            lambda run: run["measurements"][0].update(median="fast"),
            "median: Expected `float`, got `str`",
        ),
        (first_row(role="rival"), r"measurements\[0\].role: .* 'rival'"),
        (first_row(device="tpu"), "device: .* 'tpu'"),
        (first_row(size=10**400), "size: "),
        (first_row(size=1.5), "size: "),
        (first_row(first_call=float("nan")), "first_call: "),
        (first_row(median=1e308, quartiles=[1e308] * 2), "median: Expected `float` <="),
        (first_row(quartiles=[1.0, 2.0]), "must lie between its quartiles"),
        (first_row(quartiles=3), "quartiles: Expected `array`"),
        (first_row(fault=[]), "fault: Expected text"),
        (first_row(fault=""), "its fault must be null or give a reason"),
        (first_row(library="\ud800"), "library: Expected a line of text"),
        (first_row(speed=1), "unknown field `speed`"),
        (lambda run: run["measurements"][0].pop("way"), "missing required field `way`"),
        (lambda run: run.update(measurements=[None]), r"measurements\[0\]: Expected `object`"),
        (lambda run: run.update(notes=[3]), r"notes\[0\]: Expected text"),
        (lambda run: run.update(notes=["\ud800"]), r"notes\[0\]: Expected text"),
        (lambda run: run["hardware"].update(card=None), "hardware.*: Expected a line of text"),
        (lambda run: run.update(quick="no"), "quick: Expected `bool`"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(change, message, tmp_path):
    content = json.loads(STORED.read_bytes())
    change(content)
    (tmp_path / "run.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=message):
        timing.Results.load(tmp_path / "run.json")


def test_a_failed_save_keeps_the_old_run(tmp_path):
    resource, path = pytest.importorskip("resource"), tmp_path / "run.json"
    path.write_bytes(STORED.read_bytes())
    results, limits = timing.recorded(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2048, limits[1]))
    try:
        with pytest.raises(OSError, match=r"run\.json"):
            results.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [STORED.read_bytes()]


def test_dollar_signs_in_a_run_stay_text(tmp_path):
    text = STORED.read_text().replace('"NumPy"', r'"$\\no$"').replace("AMD", r"$\\nor$")
    (tmp_path / "run.json").write_text(text)
    shown = CliRunner().invoke(app, ["bench", "--load", tmp_path / "run.json", "--plots", tmp_path])
    assert shown.exit_code == 0
    assert r"$\no$" in shown.stdout
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_bench_counts_the_contenders_that_dropped_out_and_shows_other_notes(tmp_path):
    results, failure = timing.recorded(), "JAX failed at bits, 100: the compiler is too slow"
    results.notes.append(failure)
    results.save(tmp_path / "run.json")
    shown = CliRunner().invoke(app, ["bench", "--load", tmp_path / "run.json"]).stdout
    assert f"{len(results.dropped)} slow contenders were left out" in shown
    assert failure in shown
    assert "…" not in shown  # no figure is cut short at 80 columns
    assert "to time beyond" not in shown
    for last in results.dropped:
        rows = results.select(work=last.work, library=last.library, way=last.way)
        assert last.size == max(m.size for m in rows) < results.sizes(last.work)[-1]


def test_a_run_that_lacks_a_work_says_so():
    ax = timing.plot_times(timing.Results.load(STORED), "dropout-half-zeros", axes())
    assert ax.texts[0].get_text() == "This run did not time dropout-half-zeros."


def test_the_recorded_run_is_a_full_one():
    results = timing.recorded()
    assert not timing.WORKS.keys() - results.works
    assert not results.quick
    assert {"PyTorch", "JAX", "SciPy", "NumPy", "Numba"} <= results.versions.keys()
    for name in results.works:
        standing = results.standing(name)
        assert standing.ours.size == timing.WORKS[name].headline
        if standing.peer is None:  # as for bfloat16 uniforms, where the only one is wrong
            assert any(m.fault and m.work == name for m in results.measurements)
        else:
            assert standing.peer.size == standing.ours.size


def test_plots_show_the_measurements():
    results = timing.Results.load(STORED)
    line = timing.plot_times(results, "dropout", axes()).lines[0]
    rows = results.select(work="dropout", library="workbench numba")
    assert line.get_xydata().tolist() == [[m.size, m.median * 1e3] for m in rows]
    assert line.get_color() == plots.colour_of("numba")
    legend = timing.plot_throughput(results, "dropout", axes()).get_legend_handles_labels()[1]
    assert "copy to a new array" in legend
    (bar,) = timing.plot_speedups(results, axes()).patches
    assert bar.get_width() == pytest.approx(results.speedup("dropout", 10_000))
    assert len(timing.plot_scaling(results, axes()).patches) == 2 * 3


def test_plots_say_when_no_gpu_run_has_been_recorded():
    for ax in (
        timing.plot_times(None, "dropout", axes()),
        timing.plot_throughput(timing.Results.load(STORED), "dropout", axes(), device="gpu"),
        timing.plot_speedups(None, axes()),
        timing.plot_scaling(None, axes()),
    ):
        assert not ax.has_data()
        assert "No run on a GPU has been recorded" in ax.texts[0].get_text()


def test_bench_saves_and_plots_and_shows_a_saved_run(tmp_path):
    saved, folder = tmp_path / "run.json", tmp_path / "plots"
    plan = "bench --quick --work dropout --size 100 --size 1000 --peer numpy --backend numba"
    ran = CliRunner().invoke(app, [*plan.split(), "--output", saved, "--plots", folder])
    assert ran.exit_code == 0, ran.output
    assert timing.Results.load(saved).sizes("dropout") == [100, 1000]
    assert len(list(folder.glob("cpu-*.png"))) == 3
    assert CliRunner().invoke(app, ["bench", "--load", saved]).stdout == ran.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output", "nowhere/run.json"], "does not exist"),
        (["--output", "run.txt"], ".json"),
        (["--work", "gauss"], "normal-float32"),
        (["--load", STORED, "--quick"], "times nothing"),
        (["--load", ROOT / "README.md"], "is not JSON"),
    ],
)
def test_bench_refuses_bad_input_before_it_runs(arguments, message):
    result = CliRunner().invoke(app, ["bench", *map(str, arguments)])
    assert result.exit_code == 2
    assert message in result.stderr
