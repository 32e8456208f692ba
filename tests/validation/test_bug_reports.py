"""What a stranger needs from a report: versions, names, the call that repeats it, and Markdown."""

import dataclasses
import functools
import importlib.metadata
import json
import pickle
import platform
import random
import re
import shlex
import sys
import types
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import scipy
from markdown_it import MarkdownIt
from scipy import stats
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app
from workbench.validation.reports.findings import ACCEPTED, note
from workbench.validation.reports.repeating import Argument
from workbench.validation.reports.versions import versions_behind
from workbench.validation.values.wording import function_name

from support import ROOT, optional_library, recorded

DATA = ROOT / "tests" / "data"
ALWAYS = {
    "Python": platform.python_version(),
    "workbench": wb.__version__,
    "numpy": np.__version__,
    "scipy": scipy.__version__,
}


def clipped(rng, size):
    return rng.normal(size=size).clip(-2, 2)


@pytest.fixture(scope="module")
def failed():
    return wb.check(clipped, stats.norm(), n=5000, rng_library="numpy", seed=3)


def invoke(*words):
    return CliRunner().invoke(app, words, env={"COLUMNS": "300"})


class Page(HTMLParser):
    """The tags of some HTML, and its text: all of it, that in code, and that which is folded."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.text = self.folded = self.prose = ""
        self._open = []
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.append(tag)
        if tag == "br":
            self.handle_data("\n")
        else:
            self._open.append(tag)

    def handle_endtag(self, tag):
        self._open.remove(tag)

    def handle_data(self, data):
        self.text += data
        if "details" in self._open:
            self.folded += data
        if "code" not in self._open:
            self.prose += data


def rendered(report):
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return Page(markdown.render(report.to_markdown()))


# Versions.


def test_each_way_in_records_the_versions_and_each_format_shows_them(failed):
    def coin(rng, size):
        return rng.integers(2, size=size)

    def normal(loc, scale, size):
        raise ValueError("broken")

    reports = [
        failed,
        wb.compare([0, 1] * 50, [1, 0] * 50),
        wb.audit("normal", normal),
        wb.sweep(coin, [0.5, 0.5], rng_library="numpy"),
    ]
    line = "Versions: " + ", ".join(f"{name} {version}" for name, version in ALWAYS.items())
    for report in reports:
        assert report.versions == ALWAYS
        assert all(line in text for text in (str(report), report._repr_html_()))
        assert line in rendered(report).text


@pytest.fixture
def acme(monkeypatch):
    """A library that no list of ours could hold."""
    module = types.ModuleType("acme")
    source = "__version__ = '4.2'\ndef draw(size): ...\nclass Layer:\n def forward(self): ..."
    exec(source, vars(module))
    monkeypatch.setitem(sys.modules, "acme", module)
    return module


@pytest.mark.parametrize(
    "program",
    [
        "import acme\nfn = lambda size: acme.draw(size)",
        "from acme import draw as fn",
        "from acme import draw\ndef helper(n): return draw(n)\nfn = lambda size: helper(size)",
        "def fn(size):\n import acme\n return acme.draw(size)",
        "import acme\ndef fn(size): return [acme.draw(1) for _ in range(size)]",
        "import acme\nfn = (lambda draw: lambda size: draw(size))(acme.draw)",
        "import acme\ndef fn(size, draw=acme.draw): return draw(size)",
        "import acme, functools\nfn = functools.partial(lambda layer, size: 0, acme.Layer())",
        "import acme, functools\nfn = functools.cache(lambda size: acme.draw(size))",
        "import acme\nclass Mine(acme.Layer): ...\nfn = Mine().forward",
        "import acme\nclass Mine:\n def __call__(self, size): return acme.draw(size)\nfn = Mine()",
        "import acme\nclass My:\n def go(self): ...\nit = My()\nit.x = acme.Layer()\nfn = it.go",
        "import acme\nlayers = {'a': [acme.Layer()]}\nfn = lambda size: layers['a']",
        "import acme, types\nmy = types.ModuleType('my')\nmy.go = acme.draw\nfn = lambda: my.go()",
    ],
)
def test_the_library_behind_a_function_is_named_and_no_other(acme, program):
    names = {"__name__": "my_script", "pd": pd}
    exec(program, names)
    assert versions_behind([names["fn"]]) == ALWAYS | {"acme": "4.2"}


def test_the_library_of_the_data_is_named():
    report = wb.check(pd.Series([0, 1] * 50), [0.5, 0.5])
    assert report.versions == ALWAYS | {"pandas": pd.__version__}


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_the_library_of_an_array_or_a_generator_is_named(name):
    library = optional_library(name)
    array = library.ones(99) if name == "torch" else library.numpy.ones(99)
    of_array = wb.check(array, [0.5, 0.5])
    of_generator = wb.check(lambda _, size: np.ones(size), [0.5, 0.5], n=99, rng_library=name)
    assert of_array.versions[name] == of_generator.versions[name] == library.__version__


def test_no_library_is_imported_to_be_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "nbformat", raising=False)
    versions = versions_behind([], ["nbformat", "random"])
    assert versions == ALWAYS | {"nbformat": importlib.metadata.version("nbformat")}
    assert "nbformat" not in sys.modules


def test_a_stored_report_shows_the_run_that_made_it(tmp_path):
    stored = recorded("report_v3.json")
    report = wb.Report.load(DATA / "report_v3.json")
    assert (stored["version"], report.versions) == (3, stored["versions"])
    assert report.failures[0].witness == report.repeat.call == stored["repeat"]["call"]
    older = stored | {"versions": {"Python": "3.0"}}
    (tmp_path / "older.json").write_text(json.dumps(older))
    assert str(wb.Report.load(tmp_path / "older.json")).endswith("Versions: Python 3.0")


@pytest.mark.parametrize(
    "damage",
    [{"versions": ["3"]}, {"versions": {"numpy": 2}}, {"repeat": {}}, {"repeat": "wb.check()"}],
)
def test_damaged_versions_and_calls_are_refused(damage, tmp_path):
    (tmp_path / "report.json").write_text(json.dumps(recorded("report_v3.json") | damage))
    with pytest.raises(ValueError, match=f"damaged report: {next(iter(damage))}"):
        wb.Report.load(tmp_path / "report.json")


def test_older_files_and_pickles_claim_no_versions(tmp_path):
    reports = [wb.Report.load(DATA / f"report_v{version}.json") for version in (1, 2)]
    reports.append(pickle.loads((DATA / "report_v2.pickle").read_bytes()))
    for report in reports:
        for shown in (str(report), report._repr_html_(), report.to_markdown()):
            assert "found a departure" in shown
            assert "Versions" not in shown
        report.save(tmp_path / "again.json")
        assert wb.Report.load(tmp_path / "again.json") == report


def test_saving_and_pickling_keep_every_field(failed, tmp_path):
    failed.save(tmp_path / "report.json")
    for again in (wb.Report.load(tmp_path / "report.json"), pickle.loads(pickle.dumps(failed))):
        assert dataclasses.asdict(again) == dataclasses.asdict(failed)


# Names.


def test_a_lambda_is_named_by_its_file_and_line(monkeypatch, tmp_path):
    line, draw = sys._getframe().f_lineno, lambda rng, size: rng.random(size)
    monkeypatch.chdir(ROOT)
    for wrapped in (draw, functools.partial(draw, None), functools.cache(draw)):
        assert function_name(wrapped) == f"lambda at tests/validation/test_bug_reports.py:{line}"
    monkeypatch.chdir(tmp_path)
    report = wb.check(draw, stats.uniform(), n=99, rng_library="numpy")
    assert report.function == f"lambda at test_bug_reports.py:{line}"


def test_a_cell_s_lambda_is_named_without_the_cell_s_temporary_file(tmp_path):
    cell = compile("\n\nlambda: 0", str(tmp_path / "ipykernel_81" / "2291.py"), "eval")
    assert function_name(eval(cell, {"get_ipython": None})) == "lambda at line 3 of its cell"
    assert function_name(eval("lambda: 0")) == "lambda at line 1"


def test_methods_and_objects_are_named_by_their_class():
    class Base:
        def __call__(self): ...
        def draw(self): ...
        @classmethod
        def make(cls): ...

    class Mine(Base): ...

    functions = [Mine(), Mine().draw, Mine.make, np.random.default_rng(0).normal, random.random]
    names = ["Mine", "Mine.draw", "Mine.make", "Generator.normal", "Random.random"]
    assert [function_name(function) for function in functions] == names


# Folding.


def test_a_failure_folds_its_passing_rows_and_no_others(failed):
    doubt = wb.Finding("doubtful", "suspicious", "Draw more.", pvalue=0.001)
    report = dataclasses.replace(failed, findings=[*failed.findings, doubt])
    passing = [row.name for row in report.findings if row.status == "pass"]
    others = [row.name for row in report.findings if row.status != "pass"]

    def names_in(text):
        return re.findall(r"^(\S+) +(?:pass|fail|suspicious) ", text, re.M)

    assert names_in(str(report)) == others
    assert f"({len(passing)} tests passed; print(report.unfolded()) shows" in str(report)
    assert sorted(names_in(str(report.unfolded()))) == sorted(passing + others)
    for page in (Page(report._repr_html_()), rendered(report)):
        folded = page.folded.splitlines()
        assert [row.name for row in report.findings if row.name in folded] == passing
        assert "Draw more." in page.text
    assert "details" not in Page(report.unfolded()._repr_html_()).tags


@pytest.mark.parametrize(("rows", "is_folded"), [(20, False), (21, True)])
def test_a_pass_is_folded_only_if_it_is_long(failed, rows, is_folded):
    findings = [wb.Finding(f"case {i}", "pass", "Fine.", pvalue=1.0) for i in range(rows)]
    report = dataclasses.replace(failed, findings=findings)
    assert ("Fine." not in str(report)) == is_folded
    assert ("Fine." in Page(report._repr_html_()).folded) == is_folded
    assert ("Fine." in rendered(report).folded) == is_folded


def test_the_headline_counts_the_failures_that_were_waived(failed):
    waived = note(ACCEPTED, "It refuses one class.")
    passing = dataclasses.replace(failed, findings=[failed["support"]], notes=[waived] * 2)
    assert passing.headline == "no departure found, with 2 failures waived"
    assert dataclasses.replace(failed, notes=[waived]).headline.endswith(", with 1 failure waived")


# The call that repeats a report.


def repeated(report, **names):
    """Run the call as a stranger would, with only its imports and the names that it asks for."""
    asked = re.findall(r" as (\w+)(?: and|:)", report.repeat.caption)
    assert sorted(asked) == sorted(names)
    exec(report.repeat.imports, names)
    return dataclasses.asdict(eval(report.repeat.call, names))


def test_a_failed_check_gives_its_call_everywhere(failed):
    call = "wb.check(fn, stats.norm(), n=5000, rng_library='numpy', seed=3, alpha=1e-06)"
    assert {row.witness for row in failed.failures} == {call}
    with pytest.raises(AssertionError) as error:
        failed.assert_passed()
    shown = [str(failed), str(error.value), Page(failed._repr_html_()).text, rendered(failed).text]
    assert [text.count(call) for text in shown] == [1] * 4
    assert repeated(failed, fn=clipped) == dataclasses.asdict(failed)


def test_a_pass_has_no_call_and_an_inconclusive_report_has_one():
    assert wb.check([0, 1], [0.5, 0.5], counts=[500, 500]).repeat is None
    assert wb.check([0, 1], [0.5, 0.5]).repeat.call == "wb.check([0, 1], [0.5, 0.5], alpha=1e-06)"


def test_every_option_is_repeated():
    def squares(size, seed):
        return np.random.default_rng(seed).random(size).astype(np.float16) ** 2

    options = {"rounding": np.float16, "ordered": False, "closed": True, "thin": np.int64(2)}
    report = wb.check(squares, stats.uniform, n=4e3, seed=np.uint8(5), alpha=0.01 / 3, **options)
    assert all(f"{name}=" in report.repeat.call for name in options)
    assert repeated(report, fn=squares) == dataclasses.asdict(report)


@pytest.mark.parametrize(
    "law",
    [
        "stats.gamma(2.5, scale=0.3333333333333333)",
        "stats.truncnorm(0, float('inf'))",
        "stats.bernoulli(np.float32(0.10000000149011612))",
        "stats.norm([0, 5], 2)",
        "'normal'",
        "[0.001] * 1000",
        "np.array([0.25, 0.75], np.float16)",
        "[[0.5, 0.5], [0.1, 0.9]]",
        "{0: 0.5, 2.5: 0.5}",
        """{"it's": 0.5, ('a', None): 0.5}""",
        "stats.multinomial(8, [0.25, 0.25, 0.5])",
        "stats.dirichlet([1, 2, 3])",
        "stats.multivariate_hypergeom([3, 4], 2)",
        "stats.multivariate_normal(mean=[0.0, 1.0], cov=[[2.0, 0.5], [0.5, 1.0]])",
        "stats.special_ortho_group(dim=3)",
        "stats.wishart(3, [[1.0, 0.0], [0.0, 1.0]])",
        "wb.laws.Bits(32)",
        "wb.laws.Permutation(5, start=1)",
        "wb.laws.WithoutReplacement([1.0] * 37, 6, in_draw_order=False)",
    ],
)
def test_a_law_is_written_as_it_was_made(law):
    assert Argument(eval(law), "law", "the law").source() == law


def test_a_law_that_cannot_be_written_gets_a_name():
    class Mine(stats.rv_continuous):
        def _cdf(self, x):
            return x**2

    class Shuffle(wb.laws.Permutation): ...

    many = np.arange(1, 101) / 5050
    impostor = Mine(a=0, b=1, name="uniform")
    for law in (impostor, impostor(), Shuffle(3), many, stats.norm(many), {object(): 1.0}):
        assert Argument(law, "law", "the law").source() is None
    report = wb.check(clipped, impostor(), n=999, rng_library="numpy")
    assert repeated(report, fn=clipped, law=impostor()) == dataclasses.asdict(report)


def test_a_law_is_never_written_as_a_slightly_different_one():
    law = stats.multinomial(3, np.float32([0.1, 0.2, 0.7]))
    source = Argument(law, "law", "the law").source()
    assert source is None or eval(source).p.tolist() == law.p.tolist()


def test_the_caption_says_what_does_not_repeat():
    rng = np.random.default_rng(0)
    values = rng.integers(2, size=2000)
    counts = rng.integers(1, 9, size=2000)
    of_array = wb.check(values, [0.9, 0.1], counts=counts)
    assert "does not hold the data" in of_array.repeat.caption
    assert repeated(of_array, values=values, counts=counts) == dataclasses.asdict(of_array)
    of_counts = wb.check({"heads": 900, "tails": 100}, {"heads": 0.5, "tails": 0.5})
    assert repeated(of_counts) == dataclasses.asdict(of_counts)
    unseeded = wb.check(functools.partial(clipped, rng), stats.norm(), n=2000)
    assert "With no seed the draws may differ" in unseeded.repeat.caption
    assert "seed" not in unseeded.repeat.call


def test_a_comparison_is_repeated():
    def wide(size, seed):
        return np.random.default_rng(seed).normal(0, 2, size)

    report = wb.compare(clipped, wide, n=2000, rng_library=["numpy", None], seed=1, thin=(2, 1))
    assert report.failures[0].witness == report.repeat.call
    assert repeated(report, a=clipped, b=wide) == dataclasses.asdict(report)


def test_the_fixture_s_failure_is_repeated_without_the_fixture(validator):
    with pytest.raises(AssertionError) as error:
        validator.check(clipped, stats.norm(), n=5000, rng_library="numpy")
    report = error.value.workbench_report
    assert f"seed={validator.seed}, alpha={validator.alpha / 2!r})" in str(error.value)
    assert repeated(report, fn=clipped) == dataclasses.asdict(report)


@pytest.mark.parametrize(
    "words",
    [
        ["check", "it's $(x).csv", "--law", "norm(0, 1)", "--column", "a b", "--alpha", "0.01"],
        ["check", "./-x.csv", "--law", "[0.5, 0.5]", "--no-header", "--unordered", "--thin", "2"],
        ["compare", "it's $(x).csv", "wide.csv", "--column", "a b", "--column", "c", "--header"],
    ],
)
def test_from_the_command_line_the_witness_is_the_command(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.random.default_rng(0).random((300, 2)), columns=["a b", "c"])
    table.to_csv("it's $(x).csv", index=False)
    (table * 5).to_csv("wide.csv", index=False)
    np.savetxt("-x.csv", np.ones(300))
    result = invoke(*words, "--report", "out.json")
    command = wb.Report.load("out.json").failures[0].witness
    assert shlex.split(command) == ["workbench", *words]
    assert command in result.output
    assert "--report FILE.html shows every row" in result.output
    assert invoke(*words, "--report", "out.md").output == result.output
    assert f"```sh\n{command}\n```" in (tmp_path / "out.md").read_text(encoding="utf-8")


# Markdown.


def test_markdown_is_in_the_order_that_a_maintainer_reads(failed, tmp_path):
    markdown = failed.to_markdown()
    parts = ["**FAIL", "Sampler: clipped, seed 3", "| **fail** |", "```python", "<details>"]
    places = [markdown.index(part) for part in (*parts, "| pass |", "Versions: ")]
    assert places == sorted(places)
    failed.save(tmp_path / "report.md")
    assert (tmp_path / "report.md").read_text(encoding="utf-8") == markdown + "\n"


def test_markdown_gives_an_audit_s_witnesses_and_traceback():
    def normal(loc, scale, size):
        raise ValueError("no ``` fence")

    report = wb.audit("normal", normal)
    fences = [token for token in MarkdownIt().parse(report.to_markdown()) if token.info]
    first = report.failures[0]
    expected = [first.witness, first.details["traceback"].strip()]
    assert [fence.content.strip() for fence in fences] == expected
    assert report.skipped[0].name in rendered(report).folded


@pytest.mark.parametrize(
    "text",
    [
        "a|b \\| c\\",
        "`x` ``` ``@a`` `@b@c`",
        "<script>x</script> </details> <!-- &amp;",
        "one\n\n# two\n- three\n```\n    four",
        "*a* __b__ ~~c~~ [d](e) ![f](g) $h$",
        "@someone @org/team me@example.org #12 GH-3 :tada: https://example.org/a_ www.example.org",
    ],
)
def test_users_text_stays_text_in_markdown(failed, text):
    def with_text(text):
        row = wb.Finding("x", "fail", text, pvalue=0.0, witness=text, details={"traceback": text})
        return dataclasses.replace(
            failed,
            subject=text,
            against=text,
            function=text,
            findings=[row, wb.Finding(text, "pass", text)],
            notes=[note("mine", text)],
            versions={text: text},
            repeat=dataclasses.replace(failed.repeat, caption=text, call=text + "()"),
        )

    page = rendered(with_text(text))
    plain = rendered(with_text("PLAIN"))
    assert page.text == plain.text.replace("PLAIN", text)
    structure = [[tag for tag in each.tags if tag not in ("br", "code")] for each in (page, plain)]
    assert structure[0] == structure[1]
    assert not re.search(r"@\w|#\d|GH-\d|:tada:|://|www\.", page.prose)
