"""The text that NVRTC, NVIDIA's run-time compiler, is given, and the list of every kernel in it.

A kernel is found by its declaration in a .cu file, so a new one needs no listing. The samplers'
constants are written into the text from `backends/constants.py`, so that they stand only once.
"""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from workbench.backends import constants
from workbench.plumbing.formats import FORMATS

FOLDER = Path(__file__).parent / "kernels"
#: Without --fmad=false, a * b + c is fused and rounds differently from the CPU.
OPTIONS = ("--std=c++17", "--fmad=false")

#: Axes of length 1 do not count, so an array with more would not fit on any card.
MAX_DIMS = 40
#: No card takes more threads in one block.
MOST_THREADS = 1024
TYPES = ("bool", *FORMATS, *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
FORMS = ("probs", "weights", "logits")
#: The float formats, with their types in kernels/ieee.cuh.
C_TYPES = {"float16": "F16", "bfloat16": "BF16", "float32": "F32", "float64": "double"}

#: What a kernel is compiled for, by the parameters of its template.
_VARIANTS = {
    "": [""],
    "class Real": ["<F32>", "<double>"],
    "class Stored": [f"<{stored}>" for stored in C_TYPES.values()],
    "class T, bool Plain": [
        f"<{real}, {plain}>" for real in C_TYPES.values() for plain in ("true", "false")
    ],
}
_DECLARATION = re.compile(r'^(?:template <(.+)>\n|extern "C" )\w*KERNEL (\w+)', re.MULTILINE)
#: Every kernel that can be launched, with its file. The tests compile each of them.
KERNELS = {
    name + variant: path.name
    for path in sorted(FOLDER.glob("*.cu"))
    for parameters, name in _DECLARATION.findall(path.read_text(encoding="utf-8"))
    for variant in _VARIANTS[parameters]
}


@functools.cache
def name_of(dtype: np.dtype[Any]) -> str:
    """Return `dtype.name`, which takes NumPy as long to work out as a launch takes."""
    return dtype.name


def _literal(number: Any) -> str:
    """Write a number in C++. A float is written in hexadecimal, which loses no bit."""
    if isinstance(number, int):
        return f"{number}u" if number >= 2**31 else str(number)
    return float(number).hex() + ("f" if isinstance(number, np.float32) else "")


def _definitions(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, constants.Precision):
        for field, entry in value._asdict().items():
            yield from _definitions(f"{name}_{field.upper()}", entry)
    elif isinstance(value, tuple) and len(value) == 2:
        yield from ((f"{name}_{i}", _literal(entry)) for i, entry in enumerate(value))
    elif isinstance(value, tuple):
        yield name, ", ".join(map(_literal, value))
    else:
        yield name, _literal(value)


def constants_header() -> str:
    """Write constants.py as macros. A pair X gives X_0 and X_1."""
    values = {name: value for name, value in vars(constants).items() if name.isupper()}
    values |= {"MAX_DIMS": MAX_DIMS, "MOST_THREADS": MOST_THREADS}
    values |= {"LARGEST_DOUBLE": np.finfo(np.float64).max}
    values |= {f"TYPE_{name.upper()}": code for code, name in enumerate(TYPES)}
    values |= {f"FORM_{name.upper()}": code for code, name in enumerate(FORMS)}
    pairs = (pair for name, value in values.items() for pair in _definitions(name, value))
    return "".join(f"#define {name} {text}\n" for name, text in pairs)


@functools.cache
def source(*files: str) -> str:
    """Join the files, with their includes written in. CuPy's cache cannot see a header change."""
    included = set()

    def text(file: str) -> str:
        if file in included:
            return ""
        included.add(file)
        if file == "constants.cuh":
            return constants_header()
        content = (FOLDER / file).read_text(encoding="utf-8").replace("#pragma once\n", "")
        return re.sub(r'#include "(.+)"\n', lambda match: text(match[1]), content)

    return "".join(map(text, files))
