"""Write the results as one page of Markdown."""

import importlib
import platform
import pydoc
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from .entry import HALF_FLOATS, LIBRARY_NAMES, Entry
from .faults import Result, WrongCount
from .findings import LARGEST_ORDINARY, SMALLEST_ORDINARY, Finding, Instance, Section, findings_of
from .sentences import in_band, sentence
from .source import sampler_name

_INTRODUCTION = """\
# The atlas

What [`check`](validator.md), [`audit`](audit.md) and [`sweep`](exact.md) find in the public
samplers of other libraries, on an x86-64 CPU. `make atlas` measures all of this and rewrites the
page, in about 40 minutes on two cores. The calls are listed in `tools/atlas/calls/`.

A fault is listed only once its *witness*, a few lines that use nothing of ours, has been run and
has shown it. The comment on a witness's last line is what it printed. Where sound samplers
[may differ](validator.md#rounding), the count that "should" occur is the one kindest to the
sampler. Impossible values rarer than 1e-12, and CDFs that are off by less than 1e-6, count as
clean."""
_SECTIONS = {
    Section.ORDINARY: (
        "With ordinary parameters",
        f"A call is *ordinary* if it is in float32 or float64, each of its numbers is 0 or from "
        f"{SMALLEST_ORDINARY} to {LARGEST_ORDINARY:,} in size, and it is none of an audit's "
        "[extreme cases](audit.md#outcomes).",
    ),
    Section.AWKWARD: (
        "With awkward parameters",
        "These calls are in float32 or float64 too, but are not ordinary. None was refused.",
    ),
    Section.DTYPE: (
        "At the limits of a dtype",
        "These calls are in a 16-bit dtype, or have a law that reaches beyond what their dtype "
        "holds. Counts are judged against the law as rounded to the dtype, so rounding the right "
        "values would not put them off.",
    ),
    Section.REFERENCE: (
        "Where the law is at fault",
        "Here the draws failed, but the fault lies in the CDF that they were judged against.",
    ),
}
#: A fault counts as documented only while the sampler's docstring holds these words.
_ADMISSIONS = {"jax.random.randint": "known to produce slightly biased values"}
_WHY_LEFT_OUT = {
    "unconfirmed": "Failed, but with no witness",
    "wrong-reference": "Judged against a wrong CDF",
    "inconclusive": "Inconclusive",
    "not-offered": "Not offered in this dtype",
    "too-slow": "Too slow",
}


def _table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _release(library: str) -> str:
    """Name the library with its installed version, as in "PyTorch 2.13.0"."""
    if library == "random":
        version = platform.python_version()
    else:
        version = importlib.import_module(library).__version__.partition("+")[0]
    return f"{LIBRARY_NAMES[library]} {version}"


def _table_of_counts(results: Mapping[Entry, Result]) -> str:
    rows = []
    for library in LIBRARY_NAMES:
        own = [result for entry, result in results.items() if entry.library == library]
        outcomes = Counter(result.outcome for result in own)
        judged = [outcomes["clean"], outcomes["faulty"], outcomes["unconfirmed"]]
        exhaustive = sum(result.exhaustive for result in own)
        if own:
            rows.append([_release(library), len(own), *judged, len(own) - sum(judged), exhaustive])
    outcome_names = ["Clean", "Faulty", "Unconfirmed", "Not judged"]
    return _table(["Library", "Calls", *outcome_names, "Run on every input"], rows)


def _remarks(instance: Instance) -> Iterator[str]:
    """Yield what helps to read the sentence, and what may be said in the library's defence."""
    if instance.entry.element:
        yield f"That element is {instance.entry.element.name}."
    if instance.fault.overflows:
        yield "The law reaches beyond the largest number that the dtype holds."
    if instance.sampler in _ADMISSIONS:
        docstring = " ".join(pydoc.locate(instance.sampler).__doc__.split())
        if _ADMISSIONS[instance.sampler] in docstring:
            yield "Its docstring warns of this."


def _misplaced(instance: Instance) -> str:
    """Fill a cell of the table of 16-bit samplers."""
    fault = instance.fault
    if isinstance(fault, WrongCount) and fault.is_never_reached:
        return f"{fault.chance:.2g}; none {in_band(fault.band)}"
    return f"{fault.chance:.2g}"


def _table_of_16_bits(finding: Finding) -> str:
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for instance in finding.instances:
        cells[instance.sampler].setdefault(instance.entry.dtype, _misplaced(instance))
    rows = (
        [f"`{sampler}`", *(by_dtype.get(dtype, "") for dtype in HALF_FLOATS)]
        for sampler, by_dtype in cells.items()
    )
    return _table(["Sampler", *HALF_FLOATS], rows)


def _title(finding: Finding) -> str:
    lead = finding.lead
    samplers = "samplers in float16 and bfloat16" if lead.is_coarse else f"`{lead.sampler}`"
    return f"{_release(lead.entry.library)}, {samplers}"


def _paragraphs(number: int, finding: Finding) -> Iterator[str]:
    lead, *others = finding.instances
    yield f"### {number}. {_title(finding)}"
    yield " ".join([sentence(*lead), *_remarks(lead)])
    witness = lead.fault.witness
    yield f"```py\n{witness.source}  # {witness.printed}\n```"
    if lead.is_coarse:
        yield (
            "The table gives, for each such sampler, about how much probability one range of "
            "values has too much or too little."
        )
        yield _table_of_16_bits(finding)
        return
    # Several entries may lead to one call, and so to one sentence.
    further = dict.fromkeys(sentence(*other) for other in others)
    further.pop(sentence(*lead), None)
    if further:
        yield "\n".join(f"- {each}" for each in further)


def _overview(findings: list[Finding]) -> str:
    rows = (
        [number, _release(finding.lead.entry.library), sentence(*finding.lead)]
        for number, finding in enumerate(findings, start=1)
    )
    return _table(["", "Library", "What is wrong"], rows)


def _left_out(results: Mapping[Entry, Result]) -> Iterator[str]:
    """Yield a line for each reason, with the samplers that it applies to."""
    samplers: dict[str, list[str]] = defaultdict(list)
    for entry, result in results.items():
        name = f"`{sampler_name(entry.library, entry.call)}`"
        if result.outcome in _WHY_LEFT_OUT:
            in_dtype = f"{name} in {entry.dtype}" if entry.dtype in HALF_FLOATS else name
            samplers[_WHY_LEFT_OUT[result.outcome]].append(in_dtype)
        elif result.draws_only:
            samplers["Judged on real draws alone, since a sweep never returned"].append(name)
        elif result.outcome == "refused":
            samplers[f"Refused, since {result.message}"].append(name)
    for reason, names in samplers.items():
        yield f"- **{reason}:** {', '.join(dict.fromkeys(names))}."


def page(results: Mapping[Entry, Result]) -> str:
    findings = findings_of(results)
    parts = [_INTRODUCTION, _table_of_counts(results), _overview(findings)]
    numbered = enumerate(findings, start=1)
    for section, own in groupby(numbered, key=lambda pair: pair[1].lead.section):
        heading, explanation = _SECTIONS[section]
        parts += [f"## {heading}", explanation]
        for number, finding in own:
            parts += _paragraphs(number, finding)
    parts += ["## Left out", "\n".join(_left_out(results))]
    return "\n\n".join(parts) + "\n"
