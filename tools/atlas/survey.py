"""One sampler: judged, and each failure's witness run before it counts."""

import ast
import importlib
import math
import re
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

import workbench as wb
from workbench.validation.auditing.kinds import KINDS
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import SamplerUnderTest
from workbench.validation.forcing import ForcingLibrary
from workbench.validation.laws.reading import read_law, sound_laws
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.values.arguments import to_numpy
from workbench.validation.values.grids import Recording

from .samplers import Entry

IMPORTS = {
    "itertools": "import itertools",
    "random": "import random",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "np": "import numpy as np",
    "torch": "import torch",
    "stats": "from scipy import stats",
}
IMPOSSIBLE = ("not-finite", "impossible-value", "at-upper-bound")
_DRAWS, _MOST_SECONDS_A_DRAW, _LEAST_DEVIATIONS = 2**20, 2e-5, 5


class Confirmed(NamedTuple):
    code: str
    what: str
    #: For one draw: the chance of the impossible value, or the probability that is misplaced.
    chance: float
    witness: str
    printed: str


class Result(NamedTuple):
    #: "clean", "faulty", "unconfirmed" or "untried"; the last two have a `reason`.
    outcome: str
    found: list[Confirmed]
    reason: str = ""
    exhaustive: bool = False


def program(entry: Entry, witness: str) -> str:
    """The witness, with the library's own call in place of `fn`, and its imports."""
    names = ["rng", *(KINDS[entry.kind].call.split(", ") if entry.kind else ["size"])]

    def inlined(call: re.Match[str]) -> str:
        tree = ast.parse(call[0], mode="eval").body
        given = dict(zip(names, map(ast.unparse, tree.args), strict=True))
        return re.sub(rf"(?<![.\w])({'|'.join(names)})\b(?!=)", lambda m: given[m[0]], entry.call)

    lines = [line for line in witness.splitlines() if line and not line.startswith("import ")]
    call = r"\bfn\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
    body = "\n".join([*entry.setup, *(re.sub(call, inlined, line) for line in lines)])
    needed = [line for name, line in IMPORTS.items() if re.search(rf"(?<![\w.]){name}\.", body)]
    return "\n".join([*needed, "", body])


def _printed(source: str) -> tuple[Any, ...]:
    shown: list[tuple[Any, ...]] = []
    exec(source, {"print": lambda *values: shown.append(values)})
    return shown[-1]


def _confirmed(
    entry: Entry, code: str, what: str, chance: float, witness: str, law: Any
) -> Confirmed | None:
    if not witness or "wb." in witness:
        return None
    printed = _printed(source := program(entry, witness))
    if len(printed) == 4:  # a count, and what is due
        count, due = printed[0], printed[2]
        holds = abs(count - due) > _LEAST_DEVIATIONS * math.sqrt(_variance(count, due, chance))
        shown = " ".join(map(str, printed))
    else:
        value = to_numpy("", printed[-1]).ravel()[:1]
        holds = wb.check(value.repeat(2), law)["support"].status == "fail"
        shown = str(value[0])
        what = f"gives {shown}" + ", its upper bound" * (code == "at-upper-bound")
    return Confirmed(code, what, chance, source, shown) if holds else None


def _variance(count: int, due: int, gap: float) -> float:
    draws = max(abs(count - due) / gap, due, 1)
    return max(due * (1 - due / draws), 1)


def _smaller_side(test: str, found: float, due: float) -> tuple[str, float, float]:
    return ({"<=": ">", "<": ">="}[test], 1 - found, 1 - due) if due > 0.5 else (test, found, due)


def _shares(test: str, cut: float, found: float, due: float) -> str:
    side = {"<": "below", "<=": "at most", ">": "above", ">=": "at least"}[test]
    shown = f"{int(cut):,}" if cut == int(cut) else f"{cut:.4g}"
    return f"{100 * found:.3g}% of its values are {side} {shown}, where {100 * due:.3g}% are due"


def _counting(entry: Entry, call: str, law: Any, names: dict[str, Any]) -> tuple[str, float, str]:
    """Where real draws are furthest from the law: in words, the gap, and a witness on new draws."""
    library = ForcingLibrary(entry.rng_library)
    x = to_numpy("", eval(call, names | {"rng": library.traits.from_seed(1)}))
    if isinstance(law := read_law(law), RowLaw):
        return "", 0, ""
    found = []
    for own in sound_laws(law, Recording(x.dtype)):
        ordered = np.sort(own.recorded(own.read(x[np.isfinite(x)])))
        depths = special.expit(np.linspace(-14, 14, 401)) * ordered.size
        cuts = np.unique(ordered[depths.astype(int)])
        each = []
        for test, side, cdf in (("<=", "right", own.at_most), ("<", "left", own.below)):
            share, due = np.searchsorted(ordered, cuts, side) / x.size, cdf(cuts)
            z = abs(share - due) / np.sqrt(np.maximum(due * (1 - due), share * (1 - share)) + 1e-9)
            each.append((z.max(), test, cuts[i := z.argmax()], share[i], due[i]))
        found.append(max(each))
    _, test, cut, share, due = min(found)
    test, share, due = _smaller_side(test, share, due)
    cut = int(cut) if x.dtype.kind in "iu" else float(cut)
    array = "torch.asarray" if entry.library == "torch" else "np.asarray"
    lines = [
        f"rng = {library.traits.source.format(0)}",
        f"count = int(({array}({call}) {test} {cut!r}).sum())",
        f'print(count, "where", {due * x.size:.0f}, "are due")',
    ]
    return _shares(test, cut, share, due), abs(share - due), "\n".join(lines)


def _told(row: wb.Finding) -> str:
    if row.code == "tail-cut":
        low, high = row.details["tails"]
        side, tail = ("below", low) if low["lost"] > high["lost"] else ("above", high)
        return f"never gives a value {side} {tail['values'][0]:.5g}"
    if "cut" in row.details:
        test, found, due = _smaller_side(*map(row.details.get, ("test", "found", "due")))
        return _shares(test, row.details["cut"], found, due)
    return f"is off in {row.name}"


def _from_draws(entry: Entry, call: str, law: Any, names: dict[str, Any]) -> Confirmed | None:
    what, gap, witness = _counting(entry, call, law, names)
    return _confirmed(entry, "cdf-gap", what, gap, witness, law)


def _of_sweep(entry: Entry, names: dict[str, Any]) -> Result:
    fn, law = names["fn"], eval(entry.law, {"stats": stats, "np": np})
    with ForcingLibrary(entry.rng_library).seeded(0) as rng:
        try:
            for _ in range(2):  # the first may compile
                start = time.monotonic()
                fn(rng(), 1000)
        except (NotImplementedError, RuntimeError, TypeError, ValueError):
            return Result("untried", [], "not offered in this dtype")
    if time.monotonic() - start > 1000 * _MOST_SECONDS_A_DRAW and entry.library == "scipy":
        return Result("untried", [], "too slow")
    report = wb.sweep(fn, law, rng_library=entry.rng_library)
    exhaustive = report.notes[0].details["exhaustive"]
    if exhaustive and report.passed:
        report = wb.check(fn, law, rng_library=entry.rng_library)
    found: dict[bool, Confirmed] = {}
    for row in report.failures:
        if (is_value := row.code in IMPOSSIBLE and row.chance is not None) in found:
            continue
        own = row.chance and _confirmed(entry, row.code, _told(row), row.chance, row.witness, law)
        if own and row.details.get("overflows"):
            own = own._replace(code="overflow")
        if own := own or (not is_value and _from_draws(entry, f"fn(rng, {_DRAWS})", law, names)):
            found[is_value] = own
    return _result(report, list(found.values()))._replace(exhaustive=exhaustive)


def _result(report: wb.Report, found: list[Confirmed]) -> Result:
    if report.failures:
        return Result("faulty" if found else "unconfirmed", found, str(report.failures[0]))
    is_forced_only = report.findings and report.notes and report.notes[0].code == "cannot-force"
    return (
        Result("clean", [])
        if report.passed or is_forced_only
        else Result("untried", [], "inconclusive")
    )


def _failures(
    entry: Entry, report: wb.Report, inputs: Inputs, names: dict[str, Any]
) -> Iterator[Confirmed | None]:
    kind = KINDS[entry.kind]
    draws = {
        each.name: each.draw
        for each in [*kind.plan(inputs), *(kind.edges(inputs) if kind.edges else ())]
    }
    subject = SamplerUnderTest(
        names["fn"], inputs, on_call=print, library=ForcingLibrary(entry.rng_library)
    )
    for row in report.failures:
        draw = draws.get(row.name.removeprefix("extreme words, "))
        if draw and row.chance:
            yield _confirmed(entry, row.code, _told(row), row.chance, row.witness, draw.law)
        elif draw and draw.source and draw.is_sized:
            own = _from_draws(entry, draw.source(subject, 2 * _DRAWS), draw.law, names)
            yield own and own._replace(what=f"for {row.name}, {own.what}")


def _of_audit(entry: Entry, names: dict[str, Any]) -> Result:
    options = {"dtype": entry.dtype, "arrays": entry.library, "rng_library": entry.library}
    report = wb.audit(entry.kind, names["fn"], seconds=30, **options)
    inputs = Inputs(entry.library, entry.dtype)
    found: dict[bool, Confirmed] = {}
    for own in filter(None, _failures(entry, report, inputs, names)):
        found.setdefault(own.code in IMPOSSIBLE, own)
    return _result(report, list(found.values()))


def survey(entry: Entry) -> Result:
    warnings.simplefilter("ignore")
    if entry.library == "jax":
        importlib.import_module("jax").config.update("jax_enable_x64", bool(entry.setup))
    arguments = KINDS[entry.kind].call if entry.kind else "size"
    names: dict[str, Any] = {"np": np, "stats": stats}
    modules = {"torch": ["torch"], "jax": ["jax", "jnp"]}.get(entry.library, [])
    exec(
        "\n".join([*map(IMPORTS.get, modules), f"fn = lambda rng, {arguments}: {entry.call}"]),
        names,
    )
    try:
        return _of_audit(entry, names) if entry.kind else _of_sweep(entry, names)
    except ValueError as error:
        return Result("untried", [], f"refused: {error}")
