"""The Python examples in the README and the docs run, and give the verdicts that they claim."""

import ast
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
    """Run it, and return how many verdicts its comments claimed."""
    names, lines, claims = {"print": lambda shown, *_, **__: shown}, source.splitlines(), 0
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
    [page for page in PAGES if blocks(page, "python") and page not in (EXTENDING, CI)],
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
    assert len(examples) == 3
    run("\n".join(examples))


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
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
