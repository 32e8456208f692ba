"""The ways in which a user may hand the same data to the validator.

The verdict should not depend on the container, so each case goes in by one way that is chosen at
random among those that fit it. A way is a function of the model, the values and a reference sample,
which only `compare` uses. It returns the report.

A list or a text file has no dtype, and pandas and .npy files have no bfloat16. Where the dtype is
lost, we name it with `rounding`, as the docs tell users to.
"""

import importlib
import importlib.util
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app

_WIDEST_CSV = 1000


def _named(model, values):
    """Replace the classes by their labels, if they have any."""
    return values if model.labels is None else model.labels[values]


def _narrow_dtype(values):
    """Name the values' dtype if it is a float narrower than Python's."""
    name = values.dtype.name
    return name if name in ("float32", "float16", "bfloat16") else None


def _without_bfloat16(values):
    """Give the values in one of NumPy's own dtypes, and the `rounding` that this calls for."""
    if values.dtype.name == "bfloat16":
        return values.astype(np.float32), "bfloat16"
    return values, None


def as_array(model, values, reference):
    return wb.check(_named(model, values), model.law)


def as_list(model, values, reference):
    plain, _ = _without_bfloat16(values)
    return wb.check(_named(model, plain).tolist(), model.law, rounding=_narrow_dtype(values))


def as_pandas(model, values, reference):
    plain, rounding = _without_bfloat16(values)
    container = pd.Series if values.ndim == 1 else pd.DataFrame
    return wb.check(container(_named(model, plain)), model.law, rounding=rounding)


def as_tensor(model, values, reference):
    """Pass a PyTorch tensor. Without PyTorch the same values go in as an array."""
    if not importlib.util.find_spec("torch"):
        return as_array(model, values, reference)
    torch = importlib.import_module("torch")
    plain, rounding = _without_bfloat16(values)
    tensor = torch.tensor(plain)
    return wb.check(tensor.to(torch.bfloat16) if rounding else tensor, model.law)


def as_function(model, values, reference):
    """Pass a function that hands out the draws in order, as many at a time as it is asked for."""
    remaining = _named(model, values)

    def draw(size):
        nonlocal remaining
        drawn, remaining = remaining[:size], remaining[size:]
        return drawn

    return wb.check(draw, model.law, n=len(values))


def as_counts(model, values, reference):
    """Pass the distinct values and their counts. Labels go in as a mapping."""
    plain, rounding = _without_bfloat16(values)
    distinct, counts = np.unique(_named(model, plain), return_counts=True)
    if model.labels is not None:
        return wb.check(dict(zip(distinct.tolist(), counts.tolist(), strict=True)), model.law)
    return wb.check(distinct, model.law, counts=counts, rounding=rounding)


def _run_command(file, model, rounding, options=()):
    """Run `workbench check` in this process, and read the report that it saves."""
    saved = file.with_name("report.json")
    arguments = ["check", str(file), "--law", model.text, "--report", str(saved), *options]
    if rounding:
        arguments += ["--rounding", rounding]
    result = CliRunner().invoke(app, arguments)
    if not saved.exists():
        raise RuntimeError(f"the command exited with {result.exit_code}: {result.output.strip()}")
    return wb.Report.load(saved)


def as_npy(model, values, reference):
    plain, rounding = _without_bfloat16(values)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "values.npy")
        np.save(file, plain)
        return _run_command(file, model, rounding)


def as_csv(model, values, reference):
    """Write a table with a header, and with enough digits to give each value back exactly."""
    cells = values.astype(float) if _narrow_dtype(values) else _named(model, values)
    rows = cells.reshape(len(cells), -1).tolist()
    header = [f"x{column}" for column in range(len(rows[0]))]
    needs_columns = values.ndim == 2 and not model.is_of_rows
    options = [f"--column={name}" for name in header] if needs_columns else []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "values.csv")
        lines = (",".join(map(str, row)) + "\n" for row in [header, *rows])
        file.write_text("".join(lines), encoding="utf-8")
        return _run_command(file, model, _narrow_dtype(values), options)


def by_comparing(model, values, reference):
    return wb.compare(_named(model, reference), _named(model, values))


WAYS = {
    "array": as_array,
    "list": as_list,
    "Series or DataFrame": as_pandas,
    "tensor": as_tensor,
    "function": as_function,
    "counts": as_counts,
    ".npy file": as_npy,
    "CSV file": as_csv,
    "compare": by_comparing,
}


def ways_for(planted):
    """List the ways that fit this fault. A way that is listed twice is chosen twice as often."""
    model = planted.model
    values = planted.faulty
    ways = ["array", "array", "list", "Series or DataFrame"]
    if model.labels is None:
        ways.append("tensor")
    if values.ndim == 1 or model.is_of_rows:
        ways += ["function", "function"]
    if not planted.about_order:
        ways += ["counts", "counts"]
    if model.text and model.labels is None:
        ways.append(".npy file")
    if model.text and values[0].size <= _WIDEST_CSV:
        ways.append("CSV file")
    if planted.comparable:
        ways += ["compare", "compare"]
    return ways
