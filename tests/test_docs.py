"""The Python examples in the README and the docs run, and give the verdicts that they claim."""

import ast
import contextlib
import io
import multiprocessing
import re
import shutil

import matplotlib
import pytest

from support import ROOT, optional_library, run_python, skip_outside_ci

EXTENDING = ROOT / "docs" / "extending.md"
CI = ROOT / "docs" / "ci.md"  # whose examples the plug-in's tests run
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def run(source):
    """Run an example, and return how many verdicts its comments claimed."""
    names = {"print": lambda shown, *_, **__: shown}
    lines = source.splitlines()
    claims = 0
    for statement in ast.parse(source).body:
        text = ast.get_source_segment(source, statement)
        last = lines[statement.end_lineno - 1]
        if claim := re.search(r"  # (PASS|FAIL|INCONCLUSIVE)\b", last):
            target = ast.unparse(statement.targets[0]) if hasattr(statement, "targets") else "_"
            report = names[target] = eval(ast.unparse(statement.value), names)
            assert report.verdict == claim[1].lower(), text
            claims += 1
        else:
            exec(compile(ast.Module([statement], []), "example", "exec"), names)
    return claims


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=pytest.mark.slow if page.name == "audit.md" else ())
        for page in PAGES
        if blocks(page, "python") and page not in (EXTENDING, CI)
    ],
    ids=lambda page: page.name,
)
def test_examples_run_and_keep_their_word(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    source = "\n".join(blocks(page, "python"))
    assert run(source) == len(re.findall(r"#.*\b(PASS|FAIL|INCONCLUSIVE)\b", source))


def test_the_examples_with_pytorch():
    optional_library("torch")
    examples = blocks(ROOT / "docs" / "pytorch.md", "python torch")
    assert len(examples) == 4
    run("\n".join(examples))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["training.md", "audit-model.md", "audit-loader.md"])
def test_the_audits_of_a_training_run_keep_their_word(name):
    optional_library("torch")
    if multiprocessing.get_start_method() != "fork":
        skip_outside_ci("only forked workers can use the classes that an example defines")
    source = "\n".join(blocks(ROOT / "docs" / name, "python torch"))
    assert run(source) == len(re.findall(r"#.*\b(PASS|FAIL|INCONCLUSIVE)\b", source)) > 1


def test_the_example_of_a_torch_distribution():
    optional_library("torch")
    assert run("\n".join(blocks(ROOT / "docs" / "densities.md", "python torch"))) == 2


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows_and_its_test_passes(validator):
    optional_library("torch")
    tutorial = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    # A block of text that follows a block of code is that code's output, however it is wrapped.
    steps = re.findall(
        r"^```python torch\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", tutorial, re.M | re.S
    )
    assert sum(bool(output) for _, output in steps) == tutorial.count("```text")
    names = {}
    for code, output in steps:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        assert printed.getvalue().split() == output.split(), code
    names["test_my_dropout"](validator)


@pytest.mark.slow
def test_the_example_generates_text_with_transformers():
    transformers = optional_library("transformers")
    try:
        transformers.AutoConfig.from_pretrained("distilbert/distilgpt2")
    except OSError:
        skip_outside_ci("distilgpt2 cannot be downloaded")
    (source,), names = blocks(ROOT / "docs" / "tokens.md", "python transformers"), {}
    exec(source, names)
    assert len(set(names["texts"])) == 3
    (greedy,) = names["generate"]("The president of the United", [0], length=1, temperature=0)
    assert greedy == "The president of the United States"


def test_a_false_claim_is_noticed():
    with pytest.raises(AssertionError, match=r"wb\.check"):
        run("import workbench as wb\nprint(wb.check([0] * 99, [0.5, 0.5]))  # PASS, surely")


@pytest.mark.slow
def test_the_walk_through_works_on_a_copy_of_the_package(tmp_path, build_device):
    """A block that starts with a path is a new file, and a diff adds lines after its context."""
    shutil.copytree(ROOT / "workbench", tmp_path / "workbench", ignore=lambda *_: ["__pycache__"])
    uses = []
    for block in blocks(EXTENDING, "(?:python|cuda)"):
        if new := re.match(r"(?:#|//) (workbench/\S+)\n", block):
            assert not (tmp_path / new[1]).exists()
            (tmp_path / new[1]).write_text(block, encoding="utf-8")
        else:
            uses.append(block)
    for block in blocks(EXTENDING, "diff"):
        for name, change in re.findall(r"^--- (\S+)\n((?:[ +].*\n)+)", block, re.M):
            before = "".join(re.findall(r"^ (.*\n)", change, re.M))
            after = "".join(re.findall(r"^[ +](.*\n)", change, re.M))
            text = (tmp_path / name).read_text(encoding="utf-8")
            assert text.count(before) == 1, name
            (tmp_path / name).write_text(text.replace(before, after), encoding="utf-8")
    code = f"from test_docs import run\nprint('claims:', run({''.join(uses)!r}))"
    output = run_python(code, cwd=tmp_path, PYTHONPATH=str(ROOT / "tests"))
    assert re.search(r"claims: [1-9]", output)

    # The suite's own test of the hashes, which now has one more, runs the CUDA kernel.
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    words = ["tests/conformance/test_stream.py", "-k", "golden and angle and emulated"]
    assert "3 passed" in run_python(f"import pytest; pytest.main({words})", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    prose = re.sub(r"`[^`\n]*`", "", prose)  # What stands in code is no link.
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


SOURCE_FOLDERS = (
    "workbench",
    "pytest_workbench",
    "tests",
    "tools",
    "benchmarks",
    "notebooks",
    "lectures",
    "figures",
)
#: A source file, or a folder with its closing slash. A pattern such as `*.py` is neither.
SOURCE_PATH = re.compile(r"(?<![\w./*{}-])\w[\w./-]*(?:\.py|\.cuh?|/)(?![\w.*{:-])")
#: What the examples call a user's own files and folders.
USERS_PATHS = {"test_my_dropout.py"}


def paths_named(page):
    """The source paths in a page's inline code, its diagrams and its diffs' headings.

    In other blocks, only a path from the repository's root counts. A file that the page itself
    adds to the package is left out.
    """
    text = page.read_text(encoding="utf-8")
    prose = re.sub(r"^```.*?^```", "", text, flags=re.M | re.S)
    quoted = re.findall(r"`([^`]+)`", prose) + blocks(page, "text")
    paths = set(SOURCE_PATH.findall(" ".join(quoted)))
    paths |= {path for path in SOURCE_PATH.findall(text) if path.split("/")[0] in SOURCE_FOLDERS}
    new_files = re.findall(r"^(?:#|//) (workbench/\S+)$", text, re.M)
    return paths - USERS_PATHS - set(new_files)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_source_paths_exist(page):
    """A page may give only the end of a path, as in `betting.py` or `kinds/dropout/`."""
    files = [*ROOT.glob("*.py")]
    files += [file for folder in SOURCE_FOLDERS for file in (ROOT / folder).rglob("*.*")]
    sources = [file for file in files if "__pycache__" not in file.parts]
    listing = "".join(f"/{file.relative_to(ROOT).as_posix()}\n" for file in sources)

    def exists(path):
        is_folder = path.endswith("/")
        return (f"/{path}" if is_folder else f"/{path}\n") in listing

    assert sorted(path for path in paths_named(page) if not exists(path)) == []


def test_the_readme_puts_each_page_in_one_group():
    """The site takes its contents from these groups."""
    manual = (ROOT / "README.md").read_text(encoding="utf-8").partition("## The manual")[2]
    assert re.findall(r"^\| (\w+) \| Topic \|", manual, re.M) == [
        *("Tutorial", "Guides", "Reference", "Internals")
    ]
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", manual, re.M)
    assert sorted(listed) == [page.name for page in PAGES[1:]]
