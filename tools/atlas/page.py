"""Write the results as a page of Markdown."""

import pydoc
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from .entry import HALF_FLOATS, Entry
from .faults import Result, WrongCount
from .findings import LARGEST_ORDINARY, SMALLEST_ORDINARY, Finding, Instance, Section, findings_of
from .languages import language_of
from .libraries import FIRST_PAGE, LIBRARIES, SECOND_PAGE, release
from .sentences import in_band, sentence
from .source import sampler_name, short_call

_FIRST_INTRODUCTION = """\
# The atlas

What [`check`](validator.md), [`audit`](audit.md) and [`sweep`](exact.md) find in the public
samplers of other libraries, on an x86-64 CPU. `make atlas` measures all of this and rewrites the
page, in about 40 minutes on two cores. The calls are listed in `tools/atlas/calls/`.
[A second page](atlas-beyond.md) has C++'s `<random>`, TensorFlow.js, d3-random and Keras.

A fault is listed only once its *witness*, a few lines that use nothing of ours, has been run and
has shown it. The comment on a witness's last line is what it printed. Where sound samplers
[may differ](validator.md#rounding), the count that "should" occur is the one kindest to the
sampler. Impossible values rarer than 1e-12, and CDFs that are off by less than 1e-6, count as
clean."""
_SECOND_INTRODUCTION = """\
# The atlas: C++, JavaScript and Keras

What the validator finds in C++'s two standard libraries, TensorFlow.js, d3-random and Keras 3, on
an x86-64 CPU. It calls C++ and JavaScript through [the adapters](programs.md).
[The first page](atlas.md) has NumPy, SciPy, PyTorch, JAX and Python's `random`.

A fault is listed only once its *witness*, a whole program that uses nothing of ours, has been run
and has shown it. The comment on the line that prints is what it printed. Impossible values rarer
than 1e-12, and CDFs that are off by less than 1e-6, count as clean.

| Library | How it is judged | To run a witness |
| --- | --- | --- |
| libstdc++ | audits and sweeps, on `std::mt19937_64` with forced words | `g++ -O2` |
| libc++ | the same | `clang++ -stdlib=libc++ -O2` |
| d3-random | audits and sweeps, on 53-bit uniforms with forced words | `node`, as an ES module |
| TensorFlow.js | audits and checks on its CPU backend, from seeds alone | the same |
| Keras | audits of its dropouts and checks of `keras.random`, from seeds alone | `python` |

An audit here has about 3 million draws to share among its cases, and a check has a million. That
is less than on the first page, so a small fault may pass, and so may a rare value in a library that
takes only seeds. Where real draws met a rare value, its chance is their share, and is rough. At
most three failed cases of an audit are shown.

`make atlas` rewrites both pages. `python -m atlas --help`, run in `tools/`, says how to judge only
some libraries. The calls are listed in `tools/atlas/calls/`, and the npm packages in
`tools/atlas/package.json`."""
INTRODUCTIONS = {FIRST_PAGE: _FIRST_INTRODUCTION, SECOND_PAGE: _SECOND_INTRODUCTION}
_SECTIONS = {
    Section.ORDINARY: (
        "With ordinary parameters",
        f"A call is *ordinary* if it is in float32 or float64, each of its numbers is 0 or from "
        f"{SMALLEST_ORDINARY} to {LARGEST_ORDINARY:,} in size, and it is none of an audit's "
        "[extreme cases](audit.md#outcomes).",
    ),
    Section.BETWEEN_DRAWS: (
        "Between draws",
        "These faults lie in how draws relate to each other, so no count of single values shows "
        "them. Each witness was written for its fault, and is its own test.",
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
#: These say what a library promises, where a reader could take a fault for a convention.
_PROMISES = {
    "tf.randomGamma": "Its documentation calls the second of these numbers the inverse scale.",
    "tf.randomUniformInt": "Its documentation includes the lower bound.",
    "keras.random.truncated_normal": "Its docstring says that values beyond 2 are drawn again.",
}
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


def _table_of_counts(results: Mapping[Entry, Result]) -> str:
    rows = []
    for library in LIBRARIES:
        own = [result for entry, result in results.items() if entry.library == library]
        outcomes = Counter(result.outcome for result in own)
        judged = [outcomes["clean"], outcomes["faulty"], outcomes["unconfirmed"]]
        exhaustive = sum(result.exhaustive for result in own)
        if own:
            rows.append([release(library), len(own), *judged, len(own) - sum(judged), exhaustive])
    outcome_names = ["Clean", "Faulty", "Unconfirmed", "Not judged"]
    return _table(["Library", "Calls", *outcome_names, "Run on every input"], rows)


def _remarks(instance: Instance) -> Iterator[str]:
    """Yield what helps to read the sentence, and what may be said in the library's defence."""
    if instance.entry.element:
        yield f"That element is {instance.entry.element.name}."
    if instance.fault.overflows:
        yield "The law reaches beyond the largest number that the dtype holds."
    if instance.sampler in _PROMISES:
        yield _PROMISES[instance.sampler]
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
    return f"{release(lead.entry.library)}, {samplers}"


def _listing(instance: Instance) -> str:
    """Show a witness, with its output in a comment on its last statement."""
    language = language_of(instance.entry.library)
    source, printed = instance.fault.witness
    statements = source.removesuffix("\n}")
    commented = f"{statements}  {language.COMMENT} {printed}{source[len(statements) :]}"
    return f"```{language.FENCE}\n{commented}\n```"


def _paragraphs(number: int, finding: Finding) -> Iterator[str]:
    lead, *others = finding.instances
    yield f"### {number}. {_title(finding)}"
    yield " ".join([sentence(*lead), *_remarks(lead)])
    yield _listing(lead)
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
        [number, release(finding.lead.entry.library), sentence(*finding.lead)]
        for number, finding in enumerate(findings, start=1)
    )
    return _table(["", "Library", "What is wrong"], rows)


def _left_out(results: Mapping[Entry, Result]) -> Iterator[str]:
    """Yield a line for each reason, with the samplers that it applies to."""
    samplers: dict[str, list[str]] = defaultdict(list)
    for entry, result in results.items():
        name = f"`{sampler_name(entry.library, entry.call)}`"
        if LIBRARIES[entry.library].page == SECOND_PAGE:  # There, libraries share their names.
            name += f" of {release(entry.library)}"
        if result.outcome in _WHY_LEFT_OUT:
            in_dtype = f"{name} in {entry.dtype}" if entry.dtype in HALF_FLOATS else name
            samplers[_WHY_LEFT_OUT[result.outcome]].append(in_dtype)
        elif result.draws_only:
            samplers["Judged on real draws alone, since a sweep never returned"].append(name)
        elif result.outcome == "refused":
            samplers[f"Refused, since {result.message}"].append(name)
    for reason, names in samplers.items():
        yield f"- **{reason}:** {', '.join(dict.fromkeys(names))}."


def _names(entry: Entry) -> tuple[str, str]:
    """Name the sampler, and then again with any C++ type, since it may be sound in only one."""
    typed = short_call(entry.library, entry.call).partition("(")[0]
    return sampler_name(entry.library, entry.call), typed


def _passed(results: Mapping[Entry, Result]) -> Iterator[str]:
    """Yield a line for each library, with the samplers whose calls were all clean."""
    for library, own in groupby(results, key=lambda entry: entry.library):
        entries = list(own)
        spoiled = [entry for entry in entries if results[entry].outcome != "clean"]
        spoiled_names = {name for entry in spoiled for name in _names(entry)}
        clean_names = (
            [name for name in _names(each) if name not in spoiled_names] for each in entries
        )
        listed = dict.fromkeys(f"`{names[0]}`" for names in clean_names if names)
        yield f"- **{release(library)}:** {', '.join(listed) or 'none'}."


def _clean_tallies(results: Mapping[Entry, Result]) -> Iterator[str]:
    for entry, result in results.items():
        if entry.tally and result.outcome == "clean":
            yield f"- **{release(entry.library)}:** {entry.tally.all_clear}."


def _conventions(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        for convention in entry.conventions:
            name = sampler_name(entry.library, entry.call)
            yield f"- **A stated limit, and so no fault:** `{name}` {convention.behaviour}."


def _list_under(heading: str, lines: Iterable[str], explanation: str = "") -> list[str]:
    """Return the paragraphs of a list with its heading, or none if the list is empty."""
    text = "\n".join(lines)
    return list(filter(None, [heading, explanation, text])) if text else []


def page(
    results: Mapping[Entry, Result], name: str = FIRST_PAGE, missing: Iterable[str] = ()
) -> str:
    """Write the page of this name. `missing` lists its libraries that are not installed."""
    findings = findings_of(results)
    parts = [INTRODUCTIONS[name], _table_of_counts(results), _overview(findings)]
    numbered = enumerate(findings, start=1)
    for section, own in groupby(numbered, key=lambda pair: pair[1].lead.section):
        heading, explanation = _SECTIONS[section]
        parts += [f"## {heading}", explanation]
        for number, finding in own:
            parts += _paragraphs(number, finding)
    if name == SECOND_PAGE:
        parts += _list_under(
            "## What passed", _passed(results), "No call of these samplers failed."
        )
        parts += _list_under(
            "These faults were looked for too, and not found.", _clean_tallies(results)
        )
    skipped = (f"- **Skipped, since it is not installed:** {library}." for library in missing)
    parts += _list_under("## Left out", [*_left_out(results), *_conventions(results), *skipped])
    return "\n\n".join(parts) + "\n"
