"""The second step for an entry: each failure in its report must be shown by a witness.

The validator could be wrong, and a library's authors have no reason to trust it. So a failure
counts only once a program that uses nothing of ours has shown it on fresh draws. There are three
such programs.

* An impossible value is printed. The validator has often found a seed that gives it.
* If all draws are equal, their one value is printed.
* Any other wrong distribution is shown by the count of one band of values; see `bands.py`.

A count can also be off because the law is wrong. So where the law has a density as well as a CDF,
the density gets a say before the sampler is blamed.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

import workbench as wb
from workbench.validation.battery.single_values import AT_UPPER_BOUND, IMPOSSIBLE, NOT_FINITE
from workbench.validation.calling.inputs import Inputs
from workbench.validation.calling.sampler import SamplerUnderTest
from workbench.validation.exact.findings import EXTREME_WORDS
from workbench.validation.forcing import ForcingLibrary
from workbench.validation.laws.reading import read_law
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.values.arguments import to_numpy

from . import witnesses
from .bands import Band, BandSearch, RecordedLaw, surprise
from .entry import Entry, evaluate
from .faults import Constant, Fault, ImpossibleValue, Result, Setting, WrongCount, WrongReference
from .judging import Judgement, NotJudged, prepare
from .source import argument_source, substituted

_VALUE_CODES = (NOT_FINITE, IMPOSSIBLE, AT_UPPER_BOUND)
#: A witness's count confirms a fault if a sound sampler would stray so far at most this often.
_CONFIRMING_PVALUE = 1e-9
#: A count agrees with a density unless its p-value is below this.
_AGREEING_PVALUE = 1e-4
#: A witness takes enough draws for their total surprise to be this, or about 10 deviations.
_SURPRISE_WANTED = 50
#: A band that trial draws found is worth a witness if their total surprise is at least this.
_SURPRISE_TO_SUSPECT = 25
#: A tail of this mass is all but impossible, even in the longest witness.
_FAR_MASS = 1e-20
_TRIAL_DRAWS = (10**6, 10**7)
_WITNESS_DRAWS = (10**4, 10**5, 10**6, 10**7, 10**8)
_LARGEST_CALL = 10**6
#: Trial draws have seeds from here on, so that they share none with a witness.
_FIRST_TRIAL_SEED = 10**6


class Failure(NamedTuple):
    """A failed row of a report, with what it takes to make its draws again."""

    row: wb.Finding
    setting: Setting
    law: Any
    #: Some samplers hold a number for each class and each draw, and need small calls.
    largest_call: int = _LARGEST_CALL


class _Confirmation:
    """The search for one failure's witness."""

    def __init__(self, entry: Entry, failure: Failure) -> None:
        self._entry = entry
        self._failure = failure
        self._row = failure.row
        self._setting = failure.setting
        self._call = failure.setting.call
        self._draw = evaluate(f"lambda rng, size: {entry.with_dtype(self._call)}")
        self._law = RecordedLaw(failure.law, self._draws(seed=0, size=2).dtype)

    def fault(self) -> Fault | None:
        if self._row.code in _VALUE_CODES:
            fault = self._forced_value() or self._drawn_value()
        else:
            fault = (
                self._constant()
                or self._exact_count()
                or self._searched_count()
                or self._outliers()
            )
        return fault and replace(fault, overflows=self._law.mass_beyond_dtype() > fault.chance / 2)

    def _draws(self, seed: int, size: int) -> NDArray[Any]:
        """Make the draws that a witness's call with this seed would make."""
        rng = evaluate(ForcingLibrary(self._entry.rng_library).traits.source.format(seed))
        draws = to_numpy("the draws", self._draw(rng, size))
        return draws.astype(np.int64) if draws.dtype == bool else draws

    def _in_calls(self, draws: int) -> tuple[int, int]:
        """Return how many calls make these draws, and their size."""
        size = min(draws, self._failure.largest_call)
        return draws // size, size

    def _impossible_value(self, lines: list[str], chance: float) -> ImpossibleValue | None:
        witness, (*_, value) = witnesses.run(self._entry, lines)
        if not self._law.impossible(np.array([value]))[0]:
            return None
        return ImpossibleValue(
            self._setting,
            witness,
            chance,
            value=value,
            is_upper_bound=self._row.code == AT_UPPER_BOUND,
        )

    def _forced_value(self) -> ImpossibleValue | None:
        """Run the witness that the validator wrote, if it has a real seed or a search for one."""
        if self._row.chance is None or not self._row.witness or "wb." in self._row.witness:
            return None
        lines = witnesses.from_validator(self._entry, self._row.witness)
        return self._impossible_value(lines, self._row.chance)

    def _drawn_value(self) -> ImpossibleValue | None:
        """Look for impossible values among real draws, and take their share for their chance."""
        calls, size = self._in_calls(_TRIAL_DRAWS[-1])
        places = [
            np.flatnonzero(self._law.impossible(self._draws(seed, size))) for seed in range(calls)
        ]
        for seed, indices in enumerate(places):
            if indices.size:
                lines = witnesses.showing_one_draw(
                    self._entry, self._call, seed=seed, size=size, index=indices[0]
                )
                return self._impossible_value(lines, sum(map(len, places)) / (calls * size))
        return None

    def _exact_count(self) -> WrongCount | None:
        """Count the tail whose probability a sweep has worked out, if the row gives one."""
        details = self._row.details
        if self._row.chance is None or not details.keys() & {"tails", "cut"}:
            return None
        if "tails" in details:
            lower, upper = details["tails"]
            is_upper = upper["lost"] > lower["lost"]
            value = (upper if is_upper else lower)["values"][0]
            is_below_value = not is_upper
            share = 0.0
        else:
            is_upper = details["due"] > 0.5
            value = details["cut"]
            is_below_value = details["test"] == "<"
            share = 1 - details["found"] if is_upper else details["found"]
        if is_below_value:
            value = self._law.value_before(np.array([value])).item()
        cut = self._law.shortest(value)
        band = Band(low=cut) if is_upper else Band(high=cut)
        return self._counted(band, share, is_exact=True)

    def _searched_count(self) -> WrongCount | None:
        """Take trial draws, and more of them until some band stands out."""
        seeds = itertools.count(_FIRST_TRIAL_SEED)
        for total in _TRIAL_DRAWS:
            calls, size = self._in_calls(total)
            draws = np.concatenate([self._draws(next(seeds), size) for _ in range(calls)])
            search = BandSearch(draws, self._law)
            band = search.best()
            if band is None:
                continue
            share = search.share(band)
            if total * surprise(share, self._law.due(band, share)) < _SURPRISE_TO_SUSPECT:
                continue
            if fault := self._counted(band, share):
                return fault
        return None

    def _outliers(self) -> WrongCount | None:
        """Count values so far out that one is proof enough. Trial draws may well have had none."""
        if self._row.code != "tail-heavy":
            return None
        share = 2 / _WITNESS_DRAWS[-1]
        counts = (self._counted(band, share) for band in self._law.far_tails(_FAR_MASS))
        return next(filter(None, counts), None)

    def _counted(self, band: Band, share: float, *, is_exact: bool = False) -> WrongCount | None:
        """Count a band in fresh draws, of which about `share` are foreseen to lie in it."""
        due = self._law.due(band, share)
        enough = [n for n in _WITNESS_DRAWS if n * surprise(share, due) >= _SURPRISE_WANTED]
        if not enough:
            return None
        draws = enough[0]
        calls, size = self._in_calls(draws)
        only_value = self._law.only_value(band)
        lines = witnesses.counting(
            self._entry, self._call, band, only_value, calls=calls, size=size
        )
        witness, (count,) = witnesses.run(self._entry, [*lines, "print(count)"])
        due = self._law.due(band, count / draws)
        if stats.binomtest(count, draws, due).pvalue > _CONFIRMING_PVALUE:
            return None
        fault = WrongCount(
            self._setting,
            witness,
            chance=abs((share if is_exact else count / draws) - due),
            band=band,
            only_value=only_value,
            draws=draws,
            count=count,
            expected=draws * due,
            is_never_reached=is_exact and share == 0,
        )
        return self._wrong_reference(fault, lines) or fault

    def _wrong_reference(self, fault: WrongCount, counting: list[str]) -> WrongReference | None:
        """Blame SciPy's CDF if the count agrees with the integral of SciPy's own density.

        The integral knows nothing of rounding, so it has a say only in float64.
        """
        has_density = isinstance(getattr(self._failure.law, "dist", None), stats.rv_continuous)
        is_entrys_own = self._entry.law and not self._entry.element
        if not (has_density and is_entrys_own and self._entry.dtype == "float64"):
            return None
        lines = [*counting, *witnesses.two_expectations(self._entry, fault.band, fault.draws)]
        witness, (count, by_density, _) = witnesses.run(self._entry, lines)
        due = np.clip(by_density / fault.draws, 0, 1)
        if stats.binomtest(count, fault.draws, due).pvalue < _AGREEING_PVALUE:
            return None
        return WrongReference(**vars(fault) | {"witness": witness}, expected_by_density=by_density)

    def _constant(self) -> Constant | None:
        """Show that all draws are equal, if they are, and if the law could hardly make them so."""
        _, size = self._in_calls(_WITNESS_DRAWS[0])
        lines = witnesses.showing_distinct_values(self._entry, self._call, size)
        witness, (values,) = witnesses.run(self._entry, lines)
        value = min(values)
        if len(values) > 1 or (due := self._law.chance_of(value)) ** size > _CONFIRMING_PVALUE:
            return None
        return Constant(self._setting, witness, 1 - due, value=value, draws=size)


def _call_of_case(entry: Entry, draw: Any, inputs: Inputs) -> str:
    """Write an audit's call with a case's parameters, which we learn by letting it make a call."""
    function = entry.function()
    given: list[Any] = []

    def recording(rng: Any, *arguments: Any) -> Any:
        given[:] = arguments
        return function(rng, *arguments)

    sampler = SamplerUnderTest(recording, inputs, library=ForcingLibrary(entry.rng_library))
    with sampler.stream("parameters"):
        draw.call(sampler, 2)
    sources = {
        name: argument_source(entry, argument)
        for name, argument in zip(entry.argument_names(), given, strict=True)
        if name != "size"
    }
    return substituted(entry.call, sources)


def _failures_of_audit(entry: Entry, report: wb.Report) -> Iterator[Failure]:
    """Yield the failures of cases that make many draws with one set of parameters."""
    kind = entry.built_kind()
    inputs = Inputs(entry.library, entry.dtype)
    forced_only = {each.name: each for each in kind.edges(inputs)} if kind.edges else {}
    for row in report.failures:
        name = row.name.removeprefix(f"{EXTREME_WORDS}, ")
        case = kind.case_named(name, inputs) or forced_only.get(name)
        if not (case and case.draw and case.draw.is_sized):
            continue
        setting = Setting(
            _call_of_case(entry, case.draw, inputs),
            is_extreme=getattr(case, "level", "") == "extreme",
        )
        largest_call = 10 ** int(math.log10(max(row.details.get("sizes", [_LARGEST_CALL]))))
        yield Failure(row, setting, case.draw.law, min(largest_call, _LARGEST_CALL))


def _failures(entry: Entry, report: wb.Report) -> Iterator[Failure]:
    if entry.kind:
        return _failures_of_audit(entry, report)
    if entry.element:
        call = f"{entry.call}[:, {entry.element.index}]"
        law = read_law(evaluate(entry.element.law))
    else:
        call = entry.call
        law = read_law(entry.built_law())
    return (Failure(row, Setting(call), law) for row in report.failures)


def _faults(entry: Entry, report: wb.Report) -> list[Fault]:
    """Confirm at most one fault for each set of parameters, and an impossible value if it has one.

    Impossible values leave other values too rare, which is the same fault seen from its other side.
    """
    failures = sorted(_failures(entry, report), key=lambda each: each.row.code not in _VALUE_CODES)
    faults: dict[str, Fault] = {}
    for failure in failures:
        if failure.setting.call in faults or isinstance(failure.law, RowLaw):
            continue
        if fault := _Confirmation(entry, failure).fault():
            faults[failure.setting.call] = fault
    return list(faults.values())


def confirm(entry: Entry, judgement: Judgement | NotJudged) -> Result:
    """Say how the entry ends, given the validator's report."""
    if isinstance(judgement, NotJudged):
        return Result(judgement.reason, message=judgement.message)
    report = judgement.report
    result = partial(Result, exhaustive=judgement.exhaustive, draws_only=judgement.draws_only)
    if not report.failures:
        # A sweep that can force no words is inconclusive, though its real draws have passed.
        passed_unforced = [note.code for note in report.notes[:1]] == ["cannot-force"]
        return result("clean" if report.passed or passed_unforced else "inconclusive")
    prepare(entry)
    faults = tuple(_faults(entry, report))
    if not faults:
        return result("unconfirmed")
    blames_law = all(isinstance(fault, WrongReference) for fault in faults)
    return result("wrong-reference" if blames_law else "faulty", faults)
