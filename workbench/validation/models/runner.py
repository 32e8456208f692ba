"""Running the checks of a model in order, on every rank, and making the report."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from workbench.plumbing.printing import counted
from workbench.validation.auditing.waivers import unused_notes
from workbench.validation.models.calling import ModelCall
from workbench.validation.models.checkpointing import check_checkpointing
from workbench.validation.models.discarding import check_use
from workbench.validation.models.evaluation import check_eval
from workbench.validation.models.faults import Outcome, rows_of
from workbench.validation.models.rates import check_rates
from workbench.validation.models.repeats import (
    Noise,
    check_layers,
    check_ranks,
    check_steps,
    noise_of,
)
from workbench.validation.models.sources import find_sources, source_notes
from workbench.validation.models.survey import FirstLook, first_look, survey
from workbench.validation.pipelines.ranks import gathered, world
from workbench.validation.reports.findings import Finding
from workbench.validation.reports.report import Report, build_report, stamped

#: Alpha is split evenly among the checks of steps, layers, rates and ranks.
_STATISTICAL_CHECKS = 4
_ROWS = ("eval", "steps", "layers", "rate", "scale", "use", "checkpointing", "ranks")
_CODES = (
    "random-in-eval",
    "mask-repeats",
    "mask-shared",
    "wrong-rate",
    "wrong-scale",
    "noise-discarded",
    "gradients-change",
    "ranks-share",
)


class RankResult(NamedTuple):
    """What one rank has found, and what the others need to know of its noise."""

    outcomes: list[Outcome]
    notes: list[Finding]
    noise: Noise
    draws: int


def _require_known(accepted: Collection[str], call: ModelCall) -> None:
    for entry in accepted:
        row, _, module = entry.partition(": ")
        is_module_in_row = row in _ROWS and module in call.modules
        if not (entry in (*_ROWS, *_CODES) or entry in call.modules or is_module_in_row):
            raise ValueError(
                f"accept must list rows ({', '.join(_ROWS)}), their codes, or the names of the "
                f"model's modules, but has {entry!r}"
            )


def _check_here(call: ModelCall, look: FirstLook, steps: int, threshold: float) -> RankResult:
    observed = survey(call, look, steps)
    sources = find_sources(observed)
    noise = noise_of(observed, sources)
    step_outcome = check_steps(observed, noise, threshold)
    repeating = {name for fault in step_outcome.failures for name in fault.modules}
    outcomes = [
        check_eval(observed, sources),
        step_outcome,
        check_layers(noise, repeating, threshold),
        *check_rates(observed, sources, repeating, threshold),
        check_use(observed, sources),
        check_checkpointing(observed, sources),
    ]
    draws = sum(len(source.draws) for source in sources)
    return RankResult(outcomes, source_notes(observed, sources), noise, draws)


def _merged(results: list[RankResult], rank: int) -> list[Outcome]:
    """Add the other ranks' faults and doubts to this rank's, so that all reach one verdict."""
    outcomes = results[rank].outcomes
    for other, result in enumerate(results):
        if other == rank:
            continue
        for own, theirs in zip(outcomes, result.outcomes, strict=True):
            failing = {fault.modules for fault in own.failures}
            own.faults += [
                fault._replace(text=f"On rank {other}: {fault.text}")
                for fault in theirs.faults
                if fault.modules not in failing
            ]
            names = {remark.name for remark in own.remarks}
            own.remarks += [remark for remark in theirs.remarks if remark.name not in names]
    return outcomes


def run(
    model: Any,
    inputs: tuple[Any, ...],
    keywords: dict[str, Any],
    *,
    alpha: float,
    accepted: Collection[str],
    steps: int | None,
    all_ranks: bool,
) -> Report:
    """Audit the model, and leave it and every generator as they were."""
    rank, ranks = world() if all_ranks else (0, 1)
    on_each_rank = gathered if all_ranks else lambda work: [work()]
    # Every rank runs the first three statistical checks, and each run has its own part of alpha.
    threshold = alpha / (_STATISTICAL_CHECKS * ranks)
    # The audit must see each operator and take gradients, whatever its caller has switched on.
    eagerly = torch.compiler.set_stance("force_eager")
    with eagerly, torch.inference_mode(False), torch.enable_grad():
        call = ModelCall(model, inputs, keywords, is_in_lockstep=ranks > 1)
        _require_known(accepted, call)
        looks = []

        def look_here() -> int:
            looks.append(first_look(call))
            return steps or looks[0].steps

        with call.before:
            agreed_steps = min(on_each_rank(look_here))
            results = on_each_rank(lambda: _check_here(call, looks[0], agreed_steps, threshold))

    outcomes = _merged(results, rank)
    if ranks > 1:
        outcomes.append(check_ranks([result.noise for result in results], threshold))
    rows = [row for outcome in outcomes for row in (*rows_of(outcome, accepted), *outcome.remarks)]
    findings = [row for row in rows if row.status not in ("note", "skipped")]
    notes = [row for row in rows if row.status == "note"]
    on_ranks = f" on each of {ranks} ranks" if ranks > 1 else ""
    report = build_report(
        sorted(findings, key=lambda row: row.status != "fail"),
        subject=f"{counted(agreed_steps, 'step')} of training on one batch{on_ranks}, and eval",
        against="fresh noise at each module's own rate in training, and none in eval",
        n=results[rank].draws,
        alpha=alpha,
        notes=[*notes, *results[rank].notes, *unused_notes(notes, accepted)],
        skipped=[row for row in rows if row.status == "skipped"],
    )
    named = replace(report, function=type(model).__name__)
    return stamped(named, given=[model], libraries=["torch"])
