"""What a user's editor and type checker can tell about the public names."""

import inspect
import os
import re
import subprocess
import sys
import typing

import pytest

import workbench as wb

from support import ROOT, optional_library


def public():
    """Every public name, and each public class's methods and properties, inherited ones too."""
    for name in wb.__all__:
        yield name, (value := getattr(wb, name))
        for owner in getattr(value, "__mro__", ()):
            if not owner.__module__.startswith("workbench."):
                continue
            for own, member in vars(owner).items():
                function = getattr(member, "fget", getattr(member, "__func__", member))
                function = getattr(function, "func", function)  # a cached property
                if inspect.isfunction(function) and (own == "__call__" or own[0] != "_"):
                    yield f"{name}.{own}", function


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
