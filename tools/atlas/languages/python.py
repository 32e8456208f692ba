"""Calls and witnesses in Python, which run in this process.

A call gives an array of draws. Its `rng` is the library's generator, or for Keras a seed.
"""

import ast
import contextlib
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from numpy.typing import NDArray

from workbench.validation.forcing import ForcingLibrary
from workbench.validation.values.arguments import to_numpy
from workbench.validation.values.wording import literal

from ..bands import Band
from ..entry import Entry, evaluate, imports_for
from ..faults import Witness
from ..libraries import LIBRARIES
from ..source import argument_source, substituted, with_call_inlined

FENCE = "py"
COMMENT = "#"
FIRST_SEED = 0
PRINT_COUNT = "print(count)"
#: For a library that takes only a seed, this draws one from the validator's generator.
_NEW_SEEDS = {"numpy": "int(rng.integers(2**31))", "torch": "int(torch.randint(2**31, ()))"}


def sampler(entry: Entry) -> Callable[..., Any]:
    if LIBRARIES[entry.library].takes_seed:
        entry = entry._replace(call=substituted(entry.call, {"rng": _NEW_SEEDS[entry.rng_library]}))
    return entry.function()


def filled_in(entry: Entry, arguments: dict[str, Any]) -> str:
    sources = {name: argument_source(entry, value) for name, value in arguments.items()}
    return substituted(entry.call, sources)


@contextlib.contextmanager
def drawing(entry: Entry, call: str) -> Iterator[Callable[[int, int], NDArray[Any]]]:
    function = evaluate(f"lambda rng, size: {entry.with_dtype(call)}")

    def draws(seed: int, size: int) -> NDArray[Any]:
        return to_numpy("the draws", function(evaluate(_generator(entry, seed)), size))

    yield draws


def run(entry: Entry, lines: list[str]) -> tuple[Witness, tuple[Any, ...]]:
    """Add the imports to these lines, and run them. Also return the values of their last print."""
    if entry.needs_jax_x64:
        lines = ['jax.config.update("jax_enable_x64", True)', *lines]
    body = "\n".join(lines)
    if not re.search(r"\brng\b(?! = )", body):  # PyTorch's samplers use the global generator.
        body = body.replace("rng = ", "")
    imports = imports_for(body)
    if backend := LIBRARIES[entry.library].backend:
        imports = ["import os", "", f'os.environ["KERAS_BACKEND"] = "{backend}"', *imports]
    source = "\n".join([*imports, "", body])
    prints: list[tuple[Any, ...]] = []
    exec(source, {"print": lambda *values: prints.append(values)})
    return Witness(source, " ".join(map(str, prints[-1]))), prints[-1]


def _generator(entry: Entry, seed: int | str) -> str:
    if LIBRARIES[entry.library].takes_seed:
        return str(seed)
    return ForcingLibrary(entry.rng_library).traits.source.format(seed)


def _seeded_drawing(entry: Entry, call: str, seed: int | str, size: int) -> list[str]:
    """Write the lines that put this seed's draws in `x`."""
    generator = _generator(entry, seed)
    if LIBRARIES[entry.library].takes_seed:
        return [_drawing(entry, substituted(call, {"rng": generator}), size)]
    return [f"rng = {generator}", _drawing(entry, call, size)]


def _drawing(entry: Entry, call: str, size: int) -> str:
    """Write the line that puts the draws in an array `x`, in which they compare exactly.

    Libraries round a number to an array's dtype before they compare the two, so floats narrower
    than float64 are widened first.
    """
    draws = entry.with_dtype(substituted(call, {"size": str(size)}))
    if entry.library == "torch":
        return f"x = {draws}" if entry.dtype == "float64" else f"x = {draws}.double()"
    if entry.dtype != "float64":
        return f"x = np.asarray({draws}, float)"
    return f"x = {draws}" if entry.rng_library == "numpy" else f"x = np.asarray({draws})"


def _in_band(band: Band, only_value: float | None) -> str:
    if only_value is not None:
        return f"x == {only_value!r}"
    if math.isinf(band.low):
        return f"x <= {band.high!r}"
    if math.isinf(band.high):
        return f"x > {band.low!r}"
    return f"(x > {band.low!r}) & (x <= {band.high!r})"


def counting(
    entry: Entry, call: str, band: Band, only_value: float | None, *, calls: int, size: int
) -> list[str]:
    """Write lines that set `count` to the number of draws in the band, from the seeds 0, 1, ..."""
    count = f"int(({_in_band(band, only_value)}).sum())"
    if calls == 1:
        return [*_seeded_drawing(entry, call, 0, size), f"count = {count}"]
    return [
        "count = 0",
        f"for seed in range({calls}):",
        *(f"    {line}" for line in _seeded_drawing(entry, call, "seed", size)),
        f"    count += {count}",
    ]


def two_expectations(entry: Entry, band: Band, draws: int) -> list[str]:
    """Write lines that print `count`, and its due by a SciPy law's density and by its CDF."""
    low, high = map(literal, band)
    return [
        f"law = {entry.law}",
        f"by_pdf = {draws} * integrate.quad(law.pdf, {low}, {high})[0]",
        f"by_cdf = {draws} * (law.cdf({high}) - law.cdf({low}))",
        "print(count, round(by_pdf), round(by_cdf))",
    ]


def showing_one_draw(entry: Entry, call: str, *, seed: int, size: int, index: int) -> list[str]:
    return [*_seeded_drawing(entry, call, seed, size), f"print(x[{index}].item())"]


def showing_distinct_values(entry: Entry, call: str, size: int) -> list[str]:
    return [*_seeded_drawing(entry, call, 0, size), "print(set(x.tolist()))"]


def from_validator(entry: Entry, witness: str) -> list[str]:
    """Restate the validator's witness of an impossible value, so that it needs no `fn`.

    The last thing that it prints becomes a plain number, since arrays print only a few digits.
    """
    *statements, printing = ast.parse(with_call_inlined(entry, witness)).body
    lines = [ast.unparse(each) for each in statements if not isinstance(each, ast.Import)]
    *seed, shown = map(ast.unparse, printing.value.args)
    # A loop over seeds prints the seed, and then all the impossible values of its last call.
    if seed:
        return [*lines, f"print(seed, {shown}[0].item())"]
    return [*lines, f"print({shown})" if entry.library == "random" else f"print({shown}.item())"]
