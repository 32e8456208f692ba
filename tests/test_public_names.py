"""The public names stay where they are, and a user's editor and type checker can describe them."""

import ast
import inspect
import json
import os
import pkgutil
import re
import subprocess
import sys
import typing

import pytest

import workbench as wb

from support import ROOT, optional_library

PAGES_AND_LESSONS = [
    ROOT / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    *sorted((ROOT / "notebooks").glob("*.ipynb")),
]
#: Each name that a page, the API reference or a lesson has shown. Users' programs and students'
#: copies of lessons hold these, so a line may be added but none taken away.
PROMISED = (ROOT / "tests" / "data" / "public_names.txt").read_text(encoding="utf-8").split()
DOTTED = re.compile(r"(?<![\w./-])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+")
#: The names of stored formats, which only look like modules.
FORMATS = {
    f"workbench.{name}"
    for name in ("assignment", "dropout", "journal", "report", "roster", "timings")
}


def code_and_prose(path):
    """The Python sources in a page or a notebook, and the text around them."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        sources = {"code": [], "markdown": []}
        for cell in json.loads(text)["cells"]:
            sources[cell["cell_type"]].append("".join(cell["source"]))
        return sources["code"], "\n".join(sources["markdown"])
    code = re.findall(r"^```py.*?\n(.*?)^```", text, re.M | re.S)
    return code, re.sub(r"^```.*?^```", "", text, flags=re.M | re.S)


def imports_in(tree):
    """Each import, as the local name that it binds and the full name that it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield alias.asname or alias.name, f"{node.module}.{alias.name}"


def names_shown(path):
    """All that the file imports from the package, and each dotted name that starts from those.

    A module that the page itself adds to the package is left out.
    """
    code, prose = code_and_prose(path)
    tree = ast.parse("\n".join(code))
    imports = [pair for pair in imports_in(tree) if pair[1].split(".")[0] == "workbench"]
    full_names = {"wb": "workbench", "workbench": "workbench", **dict(imports)}

    written = DOTTED.findall(prose)
    written += [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    names = {full_name for _, full_name in imports}
    for name in filter(DOTTED.fullmatch, written):
        first, rest = name.split(".", 1)
        if first in full_names and not name.endswith(".py"):
            names.add(f"{full_names[first]}.{rest}")

    new_files = re.findall(r"^# (workbench/\S+)\.py$", "\n".join(code), re.M)
    new_modules = tuple(f"{file.replace('/', '.')}." for file in new_files)
    return {name for name in names - FORMATS if not f"{name}.".startswith(new_modules)}


def unresolved(names):
    """The dotted names that can be reached neither by importing nor as attributes."""
    missing = []
    for name in sorted(names):
        try:
            pkgutil.resolve_name(name)
        except (AttributeError, ImportError):
            missing.append(name)
    return missing


def needs_pytorch(name):
    return name.split(".")[:2] == ["workbench", "torch"]


@pytest.mark.parametrize("path", PAGES_AND_LESSONS, ids=lambda path: path.name)
def test_every_name_that_is_shown_exists(path):
    assert unresolved(name for name in names_shown(path) if not needs_pytorch(name)) == []


def test_no_promised_name_has_moved():
    assert unresolved(name for name in PROMISED if not needs_pytorch(name)) == []


def test_the_names_that_need_pytorch_exist_too():
    optional_library("torch")
    names = set(PROMISED).union(*map(names_shown, PAGES_AND_LESSONS))
    assert unresolved(filter(needs_pytorch, names)) == []


def test_a_name_that_is_gone_is_noticed_in_code_and_in_prose(tmp_path):
    page = tmp_path / "page.md"
    code = "from workbench import plots as drawings, gone\ndrawings.BLUE, drawings.PUCE\n"
    page.write_text(f"Call `wb.check` or `wb.Shard.gone`.\n\n```python\n{code}```\n")
    missing = ["workbench.Shard.gone", "workbench.gone", "workbench.plots.PUCE"]
    assert unresolved(names_shown(page)) == missing


def public():
    """Every public name, and each public class's methods and properties, inherited ones too."""
    for name in wb.__all__:
        yield name, (value := getattr(wb, name))
        for owner in getattr(value, "__mro__", ()):
            if not owner.__module__.startswith("workbench."):
                continue
            for attribute, member in vars(owner).items():
                function = getattr(member, "fget", getattr(member, "__func__", member))
                function = getattr(function, "func", function)  # a cached property
                is_public = attribute == "__call__" or not attribute.startswith("_")
                if inspect.isfunction(function) and is_public:
                    yield f"{name}.{attribute}", function


PUBLIC = dict(public())


def test_methods_and_properties_of_every_sort_are_found():
    names = {"check", "Generator.normal", "Generator.from_state", "Mask.kept", "Dropout.__call__"}
    assert names <= PUBLIC.keys()


def test_every_public_name_has_a_docstring():
    def is_missing(value):
        text = value.__doc__ or ""
        return not text.strip() or text.startswith(f"{value.__name__}(")  # a dataclass's own

    assert [name for name, value in PUBLIC.items() if is_missing(value)] == []


def test_no_public_function_returns_any():
    def is_vague(function):
        result = function.__annotations__.get("return", typing.Any)
        return result in (typing.Any, "Any") or (
            typing.get_origin(result) in (typing.Union, tuple, type(int | None))
            and typing.Any in typing.get_args(result)
        )

    functions = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)}
    vague = [
        name
        for name, function in functions.items()
        if any(map(is_vague, [function, *typing.get_overloads(function)]))
    ]
    assert vague == []


PREAMBLE = """
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
import workbench as wb
Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
rng, x, wanted = wb.Generator(0), np.ones(3), bool(input())
"""
TYPES = {
    "rng.bits()": "np.uint32",
    "rng.bits(4)": "NDArray[np.uint32]",
    "rng.uniform(-1, 1)": "np.float64",
    "rng.uniform(size=(2, 3), dtype='float32')": "Floats",
    "rng.normal(dtype=np.float32)": "np.floating[Any]",
    "rng.normal([0, 1])": "NDArray[np.float64]",
    "rng.normal(out=x)": "Floats",
    "rng.normal(shard=wb.Shard.block(9, 0, 2))": "Floats",
    "rng.truncated_normal(0, 1, -2, 2)": "np.float64",
    "rng.truncated_normal(0, 1, -2, 2, 9)": "Floats",
    "rng.integers(0, 9)": "np.int64",
    "rng.integers(0, 9, 9)": "NDArray[np.integer[Any]]",
    "rng.permutation(x)": "Array",
    "rng.bernoulli(0.5)": "np.bool_",
    "rng.bernoulli(0.5, 9)": "NDArray[np.bool_]",
    "rng.binomial(9, 0.5)": "np.int64",
    "rng.binomial([9, 99], 0.5)": "Array",
    "rng.multinomial(9, x / 3)": "Array",
    "rng.categorical(logits=x, draws=2)": "Array",
    "rng.categorical(logits=x, draws=2, return_log_prob=True)": "tuple[Array, Floats]",
    "rng.dropout(x)": "Floats",
    "rng.dropout(x, return_mask=True)": "tuple[Floats, wb.Mask]",
    "rng.dropout(x, return_mask=wanted)": "Floats | tuple[Floats, wb.Mask]",
    "rng.spawn(2)": "list[wb.Generator]",
    "wb.Dropout().eval()(x)": "Floats",
    "wb.Mask([True], 0.5).apply(x)": "Floats",
    "wb.check(x, None)": "wb.Report",
}


@pytest.mark.slow
def test_mypy_infers_what_a_user_gets(tmp_path, pytestconfig):
    optional_library("mypy")
    lines = [f"assert_type({call}, {result})" for call, result in TYPES.items()]
    program = tmp_path / "user.py"
    program.write_text(PREAMBLE + "\n".join([*lines, "assert_type(rng.normal(size=2), float)"]))
    cache = pytestconfig.cache.mkdir("mypy")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", f"--cache-dir={cache}"]
    run = subprocess.run(
        [*command, program],
        cwd=ROOT,
        env=os.environ | {"MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    # The last line is wrong on purpose, to show that mypy did look.
    last = len(program.read_text().splitlines())
    assert re.findall(r":(\d+): error", run.stdout) == [str(last)], run.stdout + run.stderr
