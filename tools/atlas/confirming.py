"""The second step for an entry: each failure in its report must be shown by a witness.

The validator could be wrong, and a library's authors have no reason to trust it. So a failure
counts only once a program that uses nothing of ours has shown it on fresh draws. There are three
such programs.

* An impossible value is printed. The validator has often found a seed that gives it.
* If all draws are equal, their one value is printed.
* Any other wrong distribution is shown by the count of one band of values; see `bands.py`.

A fault between draws, such as two masks that agree, needs the `Tally` that its entry brings.

A count can also be off because the law is wrong. So where the law has a density as well as a CDF,
the density gets a say before the sampler is blamed.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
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
from workbench.validation.laws.reading import read_law
from workbench.validation.laws.structured.base import RowLaw

from .bands import Band, BandSearch, RecordedLaw, surprise
from .entry import Entry, Tally, evaluate
from .faults import (
    Constant,
    Fault,
    ImpossibleValue,
    Result,
    Setting,
    WrongCount,
    WrongReference,
    WrongTally,
)
from .judging import Judgement, NotJudged, prepare
from .languages import language_of, python
from .libraries import FIRST_PAGE, LIBRARIES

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
#: A search for a rare value takes enough draws to meet it so many times, but at most so many draws.
_MEETINGS_WANTED = 10
_MOST_DRAWS_FOR_A_VALUE = 10**9
#: Where the value's chance is not known, the search gives up sooner.
_MOST_DRAWS_FOR_A_SHARE = 4 * 10**8
#: On the second page each witness needs a process of its own, and one fault may fail many cases.
_MOST_FAULTS_ON_THE_SECOND_PAGE = 3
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
    """The search for one failure's witness. `draws(seed, size)` makes a witness's draws."""

    def __init__(
        self, entry: Entry, failure: Failure, draws: Callable[[int, int], NDArray[Any]]
    ) -> None:
        self._entry = entry
        self._language = language_of(entry.library)
        self._failure = failure
        self._row = failure.row
        self._setting = failure.setting
        self._call = failure.setting.call
        self._draw = draws
        self._first_seed = self._language.FIRST_SEED
        self._law = RecordedLaw(failure.law, self._draws(self._first_seed, size=2).dtype)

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
        draws = self._draw(seed, size)
        return draws.astype(np.int64) if draws.dtype == bool else draws

    def _in_calls(self, draws: int) -> tuple[int, int]:
        """Return how many calls make these draws, and their size."""
        size = min(draws, self._failure.largest_call)
        return draws // size, size

    def _impossible_value(self, lines: list[str], chance: float) -> ImpossibleValue | None:
        witness, (*_, value) = self._language.run(self._entry, lines)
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
        if self._row.chance is None:
            return None
        if self._language is not python:  # The validator's witness would need our adapter.
            return self._rare_value(self._row.chance)
        if not self._row.witness or "wb." in self._row.witness:
            return None
        lines = python.from_validator(self._entry, self._row.witness)
        return self._impossible_value(lines, self._row.chance)

    def _impossible_places(self, draws: int) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """Yield the seed of each call in so many draws, and where its values are impossible."""
        calls, size = self._in_calls(draws)
        for seed in range(self._first_seed, self._first_seed + calls):
            yield seed, np.flatnonzero(self._law.impossible(self._draws(seed, size)))

    def _first_value(
        self, places: Iterable[tuple[int, NDArray[np.intp]]], chance: float
    ) -> ImpossibleValue | None:
        size = self._failure.largest_call
        for seed, indices in places:
            if indices.size:
                lines = self._language.showing_one_draw(
                    self._entry, self._call, seed=seed, size=size, index=indices[0]
                )
                return self._impossible_value(lines, chance)
        return None

    def _rare_value(self, chance: float) -> ImpossibleValue | None:
        """Look among real draws for a value whose chance forced words have measured."""
        draws = max(math.ceil(_MEETINGS_WANTED / chance), _LARGEST_CALL)
        if draws > _MOST_DRAWS_FOR_A_VALUE:
            return None
        return self._first_value(self._impossible_places(draws), chance)

    def _drawn_value(self) -> ImpossibleValue | None:
        """Look for impossible values among real draws, and take their share for their chance."""
        # A program draws quickly, and so can go on until its share rests on several values.
        most = _TRIAL_DRAWS[-1] if self._language is python else _MOST_DRAWS_FOR_A_SHARE
        places = []
        found = draws = 0
        for seed, indices in self._impossible_places(most):
            places.append((seed, indices))
            found += indices.size
            draws += self._failure.largest_call
            if draws >= _TRIAL_DRAWS[-1] and found >= _MEETINGS_WANTED:
                break
        return self._first_value(places, found / draws)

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
        lines = self._language.counting(
            self._entry, self._call, band, only_value, calls=calls, size=size
        )
        witness, (count,) = self._language.run(self._entry, [*lines, self._language.PRINT_COUNT])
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
        is_float64_in_python = self._entry.dtype == "float64" and self._language is python
        if not (has_density and is_entrys_own and is_float64_in_python):
            return None
        lines = [*counting, *python.two_expectations(self._entry, fault.band, fault.draws)]
        witness, (count, by_density, _) = self._language.run(self._entry, lines)
        due = np.clip(by_density / fault.draws, 0, 1)
        if stats.binomtest(count, fault.draws, due).pvalue < _AGREEING_PVALUE:
            return None
        return WrongReference(**vars(fault) | {"witness": witness}, expected_by_density=by_density)

    def _constant(self) -> Constant | None:
        """Show that all draws are equal, if they are, and if the law could hardly make them so."""
        _, size = self._in_calls(_WITNESS_DRAWS[0])
        if np.unique(self._draws(self._first_seed, size)).size > 1:
            return None
        lines = self._language.showing_distinct_values(self._entry, self._call, size)
        witness, printed = self._language.run(self._entry, lines)
        values = printed[0] if self._language is python else printed  # Python prints one set.
        value = min(values)
        if len(values) > 1 or (due := self._law.chance_of(value)) ** size > _CONFIRMING_PVALUE:
            return None
        return Constant(self._setting, witness, 1 - due, value=value, draws=size)


def _call_of_case(entry: Entry, draw: Any, inputs: Inputs) -> str | None:
    """Write an audit's call with a case's parameters, which we learn by letting it make a call."""
    given: list[Any] = []
    sampler = SamplerUnderTest(lambda *arguments: given.extend(arguments), inputs)
    with sampler.aside():  # The call gives no draws, and so ends the case.
        draw.call(sampler, 2)
    arguments = dict(zip(entry.argument_names(), given, strict=True))
    arguments.pop("size", None)
    return language_of(entry.library).filled_in(entry, arguments)


def _failures_of_audit(entry: Entry, report: wb.Report) -> Iterator[Failure]:
    """Yield the failures of cases that make many draws with one set of parameters."""
    kind = entry.built_kind()
    inputs = Inputs(entry.array_library, entry.dtype)
    forced_only = {each.name: each for each in kind.edges(inputs)} if kind.edges else {}
    for row in report.failures:
        name = row.name.removeprefix(f"{EXTREME_WORDS}, ")
        case = kind.case_named(name, inputs) or forced_only.get(name)
        if not (case and case.draw and case.draw.is_sized):
            continue
        call = _call_of_case(entry, case.draw, inputs)
        if call is None:
            continue
        setting = Setting(call, is_extreme=getattr(case, "level", "") == "extreme")
        if LIBRARIES[entry.library].language != "python":
            # These samplers make one draw at a time, and so need no small calls.
            yield Failure(row, setting, case.draw.law)
            continue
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
    is_limited = LIBRARIES[entry.library].page != FIRST_PAGE
    faults: dict[str, Fault] = {}
    for failure in failures:
        if failure.setting.call in faults or isinstance(failure.law, RowLaw):
            continue
        with language_of(entry.library).drawing(entry, failure.setting.call) as draws:
            if fault := _Confirmation(entry, failure, draws).fault():
                faults[failure.setting.call] = fault
        if is_limited and len(faults) == _MOST_FAULTS_ON_THE_SECOND_PAGE:
            break
    return list(faults.values())


def _tallied(entry: Entry, tally: Tally) -> Result:
    """Run a tally, which is its own test."""
    prepare(entry)
    language = language_of(entry.library)
    witness, (count,) = language.run(entry, [*tally.source.splitlines(), language.PRINT_COUNT])
    if stats.binomtest(count, tally.trials, tally.due).pvalue > _CONFIRMING_PVALUE:
        return Result("clean")
    chance = abs(count / tally.trials - tally.due)
    return Result("faulty", (WrongTally(Setting(entry.call), witness, chance, count=count),))


def confirm(entry: Entry, judgement: Judgement | NotJudged | None) -> Result:
    """Say how the entry ends, given the validator's report. A tally has none."""
    if entry.tally:
        return _tallied(entry, entry.tally)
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
