"""Calls and witnesses in C++, which are compiled against libstdc++ or libc++.

A call gives a distribution of <random>, or else shuffles `items`. The adapter's generator is
std::mt19937_64, so a witness gets the validator's draws from <random> alone.
"""

import math
import os
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

import workbench as wb

from ..bands import Band
from ..entry import Entry
from ..faults import Witness
from ..libraries import COMPILERS, ROOT, release
from ..source import in_fewest_digits
from . import foreign

FENCE = "cpp"
COMMENT = "//"
FIRST_SEED = 0
PRINT_COUNT = 'std::cout << count << "\\n";'
_FOLDER = ROOT / "build" / "atlas-cpp"
#: The names that a witness may use, each with the header that declares it.
_HEADERS = {"setprecision": "iomanip", "cout": "iostream", "mt19937_64": "random", "set": "set"}
_INTEGER_TYPES = {"binomial": "int", "integers": "long", "permutation": "int"}

_SERVING = """\
#include <algorithm>
#include <numeric>

#include "workbench.hpp"

workbench::Values sampler(workbench::Call& call) {{
    auto& rng = call.rng;
    {body}
}}

int main() {{ return workbench::serve("{signature}", sampler); }}
"""
_DRAWING = (
    "auto distribution = {call};\n    return call.draws([&] {{ return distribution(rng); }});"
)
_SHUFFLING = """\
std::vector<int> items(n);
    std::iota(items.begin(), items.end(), 0);
    {call};
    return items;"""


def _compiled(library: str, source: str, *options: str) -> Path:
    """Build a program, unless an earlier call has built the same one."""
    adapter = (foreign.ADAPTERS / "cpp" / "workbench.hpp").read_text(encoding="utf-8")
    # The file's name follows from its content, and so must change with the library and the adapter.
    stamp = f"// {release(library)}, {foreign.digest(adapter)}\n"
    file = foreign.saved(_FOLDER, stamp + source, ".cpp")
    program = file.with_suffix("")
    if not program.exists():
        # A build that is cut short, or one in another worker, must not leave half a program.
        unfinished = file.with_suffix(f".{os.getpid()}")
        command = [*COMPILERS[library], "-std=c++17", "-O2", *options, file, "-o", unfinished]
        foreign.output_of(command)
        unfinished.replace(program)
    return program


def _reading(entry: Entry, name: str) -> str:
    """Write the line that takes one of an audit's arguments from the adapter."""
    if name == "probs":
        return f'const auto {name} = call.array("{name}");'
    if entry.kind in _INTEGER_TYPES and name != "p":
        return f'const auto {name} = call.integer<{_INTEGER_TYPES[entry.kind]}>("{name}");'
    return f'const double {name} = call.number("{name}");'


def sampler(entry: Entry) -> wb.Program:
    names = entry.argument_names()
    lines = [_reading(entry, name) for name in names if name != "size"]
    lines.append((_DRAWING if "size" in names else _SHUFFLING).format(call=entry.call))
    source = _SERVING.format(body="\n    ".join(lines), signature=", ".join(["rng", *names]))
    return wb.Program([_compiled(entry.library, source, f"-I{foreign.ADAPTERS / 'cpp'}")])


def filled_in(entry: Entry, arguments: dict[str, Any]) -> str | None:
    """Write the call with finite numbers. An array would need a declaration of its own."""
    if any(np.ndim(value) or not math.isfinite(value) for value in arguments.values()):
        return None
    sources = {name: repr(in_fewest_digits(x, entry.dtype)) for name, x in arguments.items()}
    return foreign.substituted(entry.call, sources)


def drawing(entry: Entry, call: str) -> AbstractContextManager[Any]:
    # The call has its parameters written in, so it needs none of the arguments of an audit's kind.
    return foreign.drawing_from(sampler(entry._replace(call=call, kind="")))


def run(entry: Entry, lines: list[str]) -> tuple[Witness, tuple[Any, ...]]:
    body = "\n".join(f"    {line}" for line in lines)
    used = [header for name, header in _HEADERS.items() if re.search(rf"std::{name}\b", body)]
    includes = "".join(f"#include <{header}>\n" for header in used)
    source = f"{includes}\nint main() {{\n{body}\n}}"
    printed, numbers = foreign.printed_numbers([_compiled(entry.library, source)])
    return Witness(source, printed), numbers


def _starting(call: str, seed: int | str) -> list[str]:
    # `auto distribution = std::normal_distribution<float>(0, 1)` is usually written like this.
    declaration = call.replace("(", " distribution(", 1)
    return [f"std::mt19937_64 rng({seed});", f"{declaration};"]


def counting(
    entry: Entry, call: str, band: Band, only_value: float | None, *, calls: int, size: int
) -> list[str]:
    """Write lines that set `count`. No draw is stored, so one seed serves for them all."""
    return [
        *_starting(call, FIRST_SEED),
        "long count = 0;",
        f"for (long i = 0; i < {calls * size}; ++i) {{",
        "    const auto x = distribution(rng);",
        f"    count += {foreign.in_band(band, only_value)};",
        "}",
    ]


def showing_one_draw(entry: Entry, call: str, *, seed: int, size: int, index: int) -> list[str]:
    skipping = [f"for (long i = 0; i < {index}; ++i) distribution(rng);"] if index else []
    printing = 'std::cout << std::setprecision(17) << distribution(rng) << "\\n";'
    return [*_starting(call, seed), *skipping, printing]


def showing_distinct_values(entry: Entry, call: str, size: int) -> list[str]:
    return [
        *_starting(call, FIRST_SEED),
        "std::set<decltype(distribution(rng))> values;",
        f"for (long i = 0; i < {size}; ++i) values.insert(distribution(rng));",
        'for (auto x : values) std::cout << std::setprecision(17) << x << " ";',
    ]
