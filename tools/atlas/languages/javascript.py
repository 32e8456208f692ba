"""Calls and witnesses in JavaScript, which Node.js runs beside the packages that npm has installed.

A call of TensorFlow.js takes a `seed` and gives a tensor. A call of d3-random takes `rng`, a
function like Math.random, and gives a function that makes one draw. The validator passes the
adapter's `rng`, whose words it can force, and a witness passes d3's own generator.
"""

import math
from contextlib import AbstractContextManager
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

import workbench as wb

from ..bands import Band
from ..entry import Entry
from ..faults import Witness
from ..libraries import LIBRARIES, NPM_FOLDER
from ..source import in_fewest_digits
from . import foreign

FENCE = "js"
COMMENT = "//"
#: TensorFlow.js reads the seed 0 as "no seed".
FIRST_SEED = 1
PRINT_COUNT = "console.log(count);"
_FOLDER = NPM_FOLDER / "programs"
#: An array's equal values are written as one run if there are more than so many.
_LONGEST_LISTED_RUN = 4
#: A call of more characters is too long to read, and gets no witness.
_LONGEST_CALL = 400


class _Package(NamedTuple):
    imports: str
    #: This turns a `{call}` into an array of `size` draws.
    array: str
    #: This is the body of the adapter's sampler, which returns the `{array}`.
    serving: str = "return {array};"


_PACKAGES = {
    "tfjs": _Package(
        'import * as tf from "@tensorflow/tfjs-core";\nimport "@tensorflow/tfjs-backend-cpu";',
        "{call}.dataSync()",
        # Without `tidy`, no tensor is ever freed.
        "return tf.tidy(() => {array});",
    ),
    "d3-random": _Package(
        'import * as d3 from "d3-random";', "Float64Array.from({{ length: size }}, {call})"
    ),
}
#: The adapter passes arrays of float64, which these turn into what TensorFlow.js takes.
_TENSORS = {name: f"tf.tensor(Float32Array.from({name}), {name}.shape)" for name in ("x", "logits")}
#: TensorFlow.js has no integers but int32, so we do not ask it for larger ones.
_INT32_ONLY = 'if (low < -(2 ** 31) || high > 2 ** 31) throw new RangeError("beyond int32");'


def _program(entry: Entry, call: str, names: list[str]) -> wb.Program:
    package = _PACKAGES[entry.library]
    array = package.array.format(call=foreign.substituted(call, _TENSORS))
    is_int32 = entry.library == "tfjs" and "high" in names and entry.kind == "integers"
    signature = ", ".join(names)
    lines = [
        package.imports,
        f'import {{ serve }} from "{(foreign.ADAPTERS / "js" / "workbench.mjs").as_uri()}";',
        f'serve("{signature}", ({{ {signature} }}) => {{',
        *([_INT32_ONLY] if is_int32 else []),
        package.serving.format(array=array),
        "});",
    ]
    return wb.Program(["node", foreign.saved(_FOLDER, "\n".join(lines), ".mjs")])


def sampler(entry: Entry) -> wb.Program:
    generator = "seed" if LIBRARIES[entry.library].takes_seed else "rng"
    return _program(entry, entry.call, [generator, *entry.argument_names()])


def _literal(value: Any, dtype: str) -> str:
    if not np.ndim(value):
        number = in_fewest_digits(value, dtype)
        return repr(number) if math.isfinite(number) else repr(number).replace("inf", "Infinity")
    parts = []
    for number, run in groupby(np.asarray(value).tolist()):
        length, text = len(list(run)), _literal(number, dtype)
        is_long = length > _LONGEST_LISTED_RUN
        parts += [f"...Array({length}).fill({text})"] if is_long else [text] * length
    return f"[{', '.join(parts)}]"


def filled_in(entry: Entry, arguments: dict[str, Any]) -> str | None:
    sources = {name: _literal(value, entry.dtype) for name, value in arguments.items()}
    call = foreign.substituted(entry.call, sources)
    return call if len(call) <= _LONGEST_CALL else None


def _seeded(call: str) -> str:
    """Make any call one that takes a `seed`."""
    return foreign.substituted(call, {"rng": "d3.randomLcg(seed)"})


def drawing(entry: Entry, call: str) -> AbstractContextManager[Any]:
    return foreign.drawing_from(_program(entry, _seeded(call), ["seed", "size"]))


def run(entry: Entry, lines: list[str]) -> tuple[Witness, tuple[Any, ...]]:
    source = "\n".join([_PACKAGES[entry.library].imports, "", *lines])
    printed, numbers = foreign.printed_numbers(["node", foreign.saved(_FOLDER, source, ".mjs")])
    return Witness(source, printed), numbers


def _drawing(entry: Entry, call: str, seed: int | str, size: int) -> str:
    array = _PACKAGES[entry.library].array.format(call=_seeded(call))
    return f"const draws = {foreign.substituted(array, {'seed': str(seed), 'size': str(size)})};"


def counting(
    entry: Entry, call: str, band: Band, only_value: float | None, *, calls: int, size: int
) -> list[str]:
    """Write lines that set `count` to the number of draws in the band, from the seeds 1, 2, ..."""
    count = f"draws.filter((x) => {foreign.in_band(band, only_value)}).length"
    if calls == 1:
        return [_drawing(entry, call, FIRST_SEED, size), f"const count = {count};"]
    return [
        "let count = 0;",
        f"for (let seed = {FIRST_SEED}; seed < {FIRST_SEED + calls}; seed++) {{",
        f"  {_drawing(entry, call, 'seed', size)}",
        f"  count += {count};",
        "}",
    ]


def showing_one_draw(entry: Entry, call: str, *, seed: int, size: int, index: int) -> list[str]:
    return [_drawing(entry, call, seed, size), f"console.log(draws[{index}]);"]


def showing_distinct_values(entry: Entry, call: str, size: int) -> list[str]:
    return [_drawing(entry, call, FIRST_SEED, size), "console.log(...new Set(draws));"]
