"""The results as one page."""

import importlib
import operator
import platform
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from workbench.validation.values.wording import probability

from .samplers import Entry
from .survey import IMPOSSIBLE, Confirmed, Result

NAMES = {"numpy": "NumPy", "scipy": "SciPy", "torch": "PyTorch", "jax": "JAX", "random": "random"}
#: A limit counts as documented only while the function's docstring holds these words.
DOCUMENTED = {("jax", "randint"): ("random.randint", "known to produce slightly biased values")}
_SIXTEEN_BITS = "samplers in float16 and bfloat16"
Group = list[tuple[Entry, Confirmed]]

INTRODUCTION = """# The atlas

What [`check`](validator.md), [`audit`](audit.md) and [`sweep`](exact.md) find in the public
samplers of other libraries, on an x86-64 CPU. `make atlas` measures all of this and rewrites the
page, in about half an hour on two cores. The calls are listed in `tools/atlas/samplers.py`:
ordinary parameters for each sampler in each float dtype, and some awkward ones.

A finding is listed only once its witness has been run and has shown the fault. The comment on a
witness's last line is what it printed. "How often" is for one draw: the chance of an impossible
value, or the probability that is misplaced. Impossible values rarer than 1e-12, and gaps below
1e-6, count as clean.
"""


def _table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    header = list(header)
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _release(library: str) -> str:
    if library == "random":
        return f"Python {platform.python_version()}"
    return f"{NAMES[library]} {importlib.import_module(library).__version__.partition('+')[0]}"


def _limit(entry: Entry, found: Confirmed) -> str:
    if found.code == "overflow":
        return "The law reaches beyond what the dtype holds."
    path, words = DOCUMENTED.get((entry.library, entry.name), ("", ""))
    function = path and operator.attrgetter(path)(importlib.import_module(entry.library))
    return "Its docstring says so." if path and words in " ".join(function.__doc__.split()) else ""


def _groups(results: dict[Entry, Result]) -> dict[tuple[str, str, bool, str], Group]:
    """One finding for a sampler, whatever its dtypes, and one for a library's coarse uniforms."""
    groups = defaultdict(list)
    for entry, result in results.items():
        for found in result.found:
            is_value = found.code in (*IMPOSSIBLE, "overflow")
            is_coarse = entry.dtype.endswith("16") and not is_value and entry.name != "rand"
            name = _SIXTEEN_BITS if is_coarse else f"`{entry.name}`"
            groups[entry.library, name, is_value, _limit(entry, found)].append((entry, found))
    for library, name, _, limit in [key for key in groups if key[2]]:
        with_values = {entry for entry, _ in groups[library, name, True, limit]}
        if {entry for entry, _ in groups[library, name, False, limit]} <= with_values:
            del groups[library, name, False, limit]  # the same fault, seen from its side
    return dict(sorted(groups.items(), key=lambda item: list(NAMES).index(item[0][0])))


def _what(entry: Entry, found: Confirmed) -> str:
    law = [f"for {entry.law.removeprefix('stats.')}"] * entry.law.startswith("stats.")
    setting = " ".join(law + [f"in {entry.dtype}"] * (entry.dtype in entry.call))
    return f"{setting}, {found.what}" if setting else found.what


def _section(number: int, library: str, name: str, limit: str, group: Group) -> Iterator[str]:
    yield f"### {number}. {_release(library)}, {name}"
    entry, found = next((own for own in group if own[0].name == "normal"), group[0])
    text = f"`{entry.name}`: {_what(entry, found)}"
    yield f"{text}. How often: {probability(found.chance)}. {limit}".strip()
    lines = found.witness.splitlines()
    lines[-1] = f"{lines[-1].partition('  # ')[0]}  # {found.printed}"
    yield "\n".join(["```py", *lines, "```"])
    if name == _SIXTEEN_BITS:
        cells: dict[str, dict[str, str]] = defaultdict(dict)
        for entry, found in group:
            cells[entry.name].setdefault(entry.dtype, f"{found.chance:.2g}")
        dtypes = ("float16", "bfloat16")
        rows = ([f"`{own}`", *(at.get(dtype, "") for dtype in dtypes)] for own, at in cells.items())
        yield _table(["Sampler", *(f"misplaced in {dtype}" for dtype in dtypes)], rows)
    elif others := {e.dtype: f for e, f in group if e.dtype != entry.dtype}:
        yield f"Also in {' and '.join(f'{k}, {probability(f.chance)}' for k, f in others.items())}."


def _counts(results: dict[Entry, Result]) -> str:
    rows = []
    for library in NAMES:
        own = [result for entry, result in results.items() if entry.library == library]
        tally = Counter(result.outcome for result in own)
        every = sum(result.exhaustive for result in own)
        rows.append(
            [
                _release(library),
                len(own),
                tally["clean"],
                tally["faulty"],
                tally["unconfirmed"],
                tally["untried"],
                every,
            ]
        )
    header = [
        "Library",
        "Calls",
        "Clean",
        "Faulty",
        "Unconfirmed",
        "Not tried",
        "Run on every input",
    ]
    return _table(header, rows)


def _left_out(results: dict[Entry, Result]) -> Iterator[str]:
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for entry, result in results.items():
        if result.outcome in ("unconfirmed", "untried"):
            why = (
                result.reason
                if result.outcome == "untried"
                else "failed, but with no short witness"
            )
            dtype = f" in {entry.dtype}" * entry.dtype.endswith("16")
            names[why][f"{NAMES[entry.library]}'s `{entry.name}`{dtype}"] = None
    for why, own in names.items():
        yield f"- **{why[0].upper()}{why[1:]}:** {', '.join(own)}."


def page(results: dict[Entry, Result]) -> str:
    groups = sorted(_groups(results).items(), key=lambda item: bool(item[0][3]))
    faults = [group for group in groups if not group[0][3]]
    overview = (
        [
            number,
            _release(library),
            name,
            "tails are cut, and CDFs are off" if name == _SIXTEEN_BITS else _what(*group[0]),
            "" if name == _SIXTEEN_BITS else probability(group[0][1].chance),
        ]
        for number, ((library, name, _, _), group) in enumerate(faults, start=1)
    )
    parts = [INTRODUCTION.rstrip(), _counts(results), "## Findings"]
    parts.append(_table(["", "Library", "Sampler", "What is wrong", "How often"], overview))
    for number, ((library, name, _, limit), group) in enumerate(groups, start=1):
        parts += ["## Documented limits, and those of a dtype"] * (number == len(faults) + 1)
        parts += _section(number, library, name, limit, group)
    return "\n\n".join([*parts, "## Left out", "\n".join(_left_out(results))]) + "\n"
