import dataclasses
import json
import re
import subprocess
import sys

import matplotlib
import nbformat
import numpy as np
import pytest
from scipy import stats

import workbench as wb
from tools.execute_notebooks import execute
from workbench.validation import battery
from workbench.validation.reports import charts, schema

from support import ROOT, recorded

Z = np.random.default_rng(5).normal(size=50_000)
REPORTS = {
    "pass": lambda: wb.check(Z, stats.norm()),
    "cut": lambda: wb.check(Z.clip(-3, 3), stats.norm()),
    "coin": lambda: wb.check(Z > 0, [0.5, 0.5]),
    "nan": lambda: wb.check([np.nan, np.inf], stats.norm()),
    "empty": lambda: wb.check([], [1.0]),
}


@pytest.fixture(params=REPORTS)
def report(request):
    return REPORTS[request.param]()


def test_json_is_strict_and_loads_back_equal(report, tmp_path):
    report.save(tmp_path / "report.json")
    stored = json.loads((tmp_path / "report.json").read_bytes(), parse_constant=pytest.fail)
    assert (stored["version"], stored["verdict"]) == (3, report.verdict)
    assert wb.Report.load(tmp_path / "report.json") == report


def test_a_stored_version_1_report_opens_and_draws(tmp_path):
    report = wb.Report.load(ROOT / "tests" / "data" / "report_v1.json")
    assert [finding.name for finding in report.failures] == ["tails"]
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_bytes().count(b"<img") == 5


def test_a_version_1_report_opens_whole_and_survives_saving_again(tmp_path):
    stored = recorded("report_v1.json")
    report = wb.Report.load(ROOT / "tests" / "data" / "report_v1.json")
    for rows in ("findings", "notes", "skipped"):
        for row, finding in zip(stored[rows], getattr(report, rows), strict=True):
            assert row.items() <= dataclasses.asdict(finding).items()
    assert (report["tails"].code, report["support"].code) == ("tail-cut", "consistent")
    report.save(tmp_path / "again.json")
    assert wb.Report.load(tmp_path / "again.json") == report


def test_a_version_1_pass_gets_its_reach():
    report = wb.Report.load(ROOT / "tests" / "data" / "report_v1_pass.json")
    assert report.passed
    assert report.reach._asdict() == report["reach"].details


def test_a_stored_version_2_report_opens():
    report = wb.Report.load(ROOT / "tests" / "data" / "report_v2.json")
    assert (report["tails"].code, report["tails"].cause) == (
        "tail-cut",
        "too little precision, or clipping",
    )


def test_the_page_needs_no_other_file(report, tmp_path):
    report.save(str(tmp_path / "report.html"))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)', page)
    assert sources
    assert all(source.startswith("data:image/png") for source in sources)


def test_tables_list_every_finding(report):
    for shown in (str(report.unfolded()), report._repr_html_()):
        assert report.subject in shown
        assert all(finding.name in shown for finding in report.findings + report.skipped)


def test_text_stays_text(tmp_path):
    text = "<script>é</script> [bold]$\\x$[/x]"
    finding = wb.Finding(text, "fail", text, pvalue=0.0)
    report = dataclasses.replace(REPORTS["pass"](), subject=text, against=text, findings=[finding])
    report.save(tmp_path / "report.html")
    for page in ((tmp_path / "report.html").read_text(encoding="utf-8"), report._repr_html_()):
        assert "<script>" not in page
        assert "&lt;script&gt;é" in page
    assert text in str(report)


def test_plots_are_labelled_and_show_the_failure_first(report):
    matplotlib.use("agg")
    before = dict(matplotlib.rcParams)
    for name in charts.available(report):
        ax = report.plot(finding=name)
        assert all([ax.get_xlabel(), ax.get_ylabel(), ax.get_title(loc="left")])
        assert report.plot(ax) is ax
        matplotlib.pyplot.close(ax.figure)
    assert dict(matplotlib.rcParams) == before
    assert charts.available(REPORTS["cut"]())[0] == "tails"


def test_bad_files(tmp_path):
    report, path = REPORTS["empty"](), tmp_path / "report.json"
    with pytest.raises(ValueError, match=r"\.json or \.html"):
        report.save(tmp_path / "report.pdf")
    report.save(path)
    stored = json.loads(path.read_bytes())
    for content, message in (
        ("{", "not a JSON report"),
        ("[]", "not a report"),
        (json.dumps(stored | {"version": 99}), "version 99"),
        (json.dumps(stored | {"findings": [{}]}), "damaged"),
    ):
        path.write_text(content)
        with pytest.raises(ValueError, match=message):
            wb.Report.load(path)


def every_row(stored, **changes):
    return {"findings": [row | changes for row in stored["findings"]]}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda stored: {"findings": []}, "verdict is 'fail', but its findings say 'pass'"),
        (lambda stored: {"findings": [], "verdict": "pass", "pvalue": 1}, "holds no findings"),
        (lambda stored: every_row(stored, status="FAIL"), r"findings\[0\].status: .*'FAIL'"),
        (lambda stored: every_row(stored, status="pass") | {"verdict": "pass"}, "p-value that"),
        (
            lambda stored: (
                every_row(stored, status="pass", pvalue=1e-30) | {"verdict": "pass", "pvalue": 1}
            ),
            "p-value that",
        ),
        (lambda stored: {"subject": "\ud800"}, "subject: Expected text"),
        (lambda stored: {"verdict": "pass"}, "its findings say 'fail'"),
        (lambda stored: {"notes": stored["findings"]}, r"notes\[0\].status"),
        (lambda stored: {"conclusive": "false"}, "conclusive: Expected `bool`"),
        (lambda stored: {"pvalue": float("nan")}, "pvalue: Expected `float`"),
        (lambda stored: every_row(stored, statistic=float("inf")), r"findings\[0\].statistic"),
        (lambda stored: every_row(stored, pvalue=True), r"findings\[0\].pvalue"),
        (lambda stored: every_row(stored, colour="red"), "unknown field `colour`"),
        (lambda stored: every_row(stored, details={"n": 1}), r"findings\[\d\].details: .*missing"),
    ],
)
def test_a_report_that_contradicts_itself_is_refused(damage, message, tmp_path):
    stored = recorded("report_v1.json")
    (tmp_path / "report.json").write_text(json.dumps(stored | damage(stored)))
    with pytest.raises(ValueError, match=f"damaged report: .*{message}"):
        wb.Report.load(tmp_path / "report.json")


def test_every_chart_has_a_schema_for_its_details():
    charted = {name for name in battery.TESTS if battery.chart_of(name)}
    assert charted | {"staircase"} == schema.CHART_DETAILS.keys()


@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_a_number_that_json_lacks_is_never_saved(number, tmp_path):
    finding = wb.Finding("mine", "fail", "", statistic=number, pvalue=0.0)
    with pytest.raises(ValueError, match="JSON"):
        dataclasses.replace(REPORTS["empty"](), findings=[finding]).save(tmp_path / "report.json")


def test_msgspec_is_needed_only_to_load_a_file():
    code = "import sys, workbench.timing; workbench.Report; sys.exit('msgspec' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def damaged_copies(value):
    """Copies with one part removed or replaced. Of a list of numbers, only the first is."""
    yield from (None, "x", -1, 10**400, [], [[]], {})
    if isinstance(value, dict):
        for key in value:
            yield {other: kept for other, kept in value.items() if other != key}
            yield from (value | {key: part} for part in damaged_copies(value[key]))
    elif isinstance(value, list) and value:
        yield value[1:]
        for i in range(len(value) if "status" in str(value[0]) else 1):
            yield from ([*value[:i], part, *value[i + 1 :]] for part in damaged_copies(value[i]))


@pytest.mark.slow
def test_a_damaged_report_is_refused_or_still_fails_and_can_be_shown(tmp_path):
    path, whole, drawn = tmp_path / "report.json", recorded("report_v1.json"), set()
    for stored in damaged_copies(whole):
        path.write_text(json.dumps(stored))
        try:
            report = wb.Report.load(path)
        except ValueError:
            continue
        assert "FAIL" in str(report)
        assert "fail" in report._repr_html_()
        for name in set(charts.available(report)) - {charts.OVERVIEW}:
            if (key := str(dataclasses.asdict(report[name]))) not in drawn:
                drawn.add(key)
                charts.draw(report, name, None, detached=True)
    assert len(drawn) > 5


@pytest.mark.slow
def test_figures_still_show_in_a_kernel_whose_first_figure_was_a_report_s():
    cells = [
        "import workbench as wb; wb.check([0, 1, 1] * 50, [0.5, 0.5]).plot();",
        "import matplotlib.pyplot as plt; plt.plot([1, 2]);",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    execute(notebook, ROOT)
    for cell in notebook.cells:
        assert any("image/png" in output.get("data", {}) for output in cell.outputs)


def test_too_few_values_cannot_be_called_a_pass(tmp_path):
    wb.check([0, 1], [0.5, 0.5]).save(path := tmp_path / "report.json")
    stored = json.loads(path.read_bytes()) | {"conclusive": True, "verdict": "pass"}
    path.write_text(json.dumps(stored))
    with pytest.raises(ValueError, match="too few values"):
        wb.Report.load(path)


def test_each_row_shows_the_threshold_that_decided_it():
    report = wb.check(["heads", "tails"], {"heads": 0.5, "tails": 0.5}, counts=[61, 39], alpha=0.05)
    row = report["chi-square"]
    assert (row.status, row.threshold < row.pvalue < 0.05) == ("pass", True)
    # The rest of alpha is kept for the tests of order, which counts cannot have.
    assert sum(finding.threshold for finding in report.findings) == pytest.approx(0.82 * 0.05)
    for shown in (str(report.unfolded()), report._repr_html_()):
        assert f"{row.threshold:.2g}" in shown


def test_a_stream_s_report_names_its_function_and_seed():
    def my_normals(size, seed):
        return np.random.default_rng(seed).normal(size=size)

    assert "Sampler: my_normals, seed 7" in str(wb.check(my_normals, stats.norm(), n=999, seed=7))


def test_a_row_that_passes_in_the_whole_has_no_alarm():
    law = stats.multinomial(8, [0.2, 0.3, 0.5])
    reports = [wb.check(law.rvs(100, random_state=seed), law) for seed in range(8)]
    passed = [row for report in reports for row in report.findings if row.status == "pass"]
    assert not any(
        word in row.message for row in passed for word in ("are off", "is too", "strays")
    )


def test_charts_name_labels_and_cases_and_have_short_titles():
    labels = wb.check(list("abc"), dict.fromkeys("abc", 1 / 3), counts=[10, 20, 300])
    audit = wb.audit("normal", lambda loc, scale, size: np.zeros(size), seconds=1)
    ticks = charts.draw(labels, "chi-square", None, detached=True).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["'a'", "'b'", "'c'"]
    ticks = charts.draw(audit, None, None, detached=True).get_yticklabels()
    assert [tick.get_text() for tick in ticks] == [row.name for row in audit.findings]
    cut = charts.draw(wb.check(Z.clip(-3, 3).round(2), stats.norm()), "tails", None, detached=True)
    assert cut.get_title(loc="left") == "A tail is cut: values run from -3 to 3"
