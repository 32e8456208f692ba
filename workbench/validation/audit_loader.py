"""`audit_loader`: whether a PyTorch loader's workers, epochs and ranks get randomness of their own.

This file reads the arguments and puts the report together. `loaders/` does the work.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from workbench.plumbing.printing import counted
from workbench.validation.auditing import waivers
from workbench.validation.battery.exact import read_alpha
from workbench.validation.loaders import rows, running
from workbench.validation.loaders.iterables import judge_iterable
from workbench.validation.loaders.noise import judge_noise
from workbench.validation.loaders.running import RankRun
from workbench.validation.loaders.shards import judge_shards
from workbench.validation.loaders.shuffles import judge_shuffle
from workbench.validation.pipelines.ranks import world
from workbench.validation.reports.findings import Finding, note
from workbench.validation.reports.report import Report, build_report, stamped
from workbench.validation.values.arguments import require_call, whole_number

MOST_RANKS = 64
#: Three rows on noise and one on shards can fail by chance. The others fail only on proof.
_SHARES_OF_ALPHA = 4
_ROW_GROUPS = ("noise", "shuffle", "shards", "items", "loading")
_AGAINST = "workers, epochs and ranks that each have their own noise, order and samples"


def _run(loader: Any, ranks: Any, samples: int, each_epoch: Any) -> list[RankRun]:
    """Check that the loader and `ranks` go together, and run every rank."""
    rank, real_ranks = world()
    is_loader = running.is_loader(loader)
    if not (is_loader or callable(loader)):
        raise TypeError(
            "loader must be a torch DataLoader, or a function loader(rank, ranks) that builds one, "
            f"but is a {type(loader).__name__}; for a dataset, pass DataLoader(dataset, ...)"
        )
    if not is_loader:
        require_call(loader, "loader", "rank, ranks", rng=False)
    if ranks is not None:
        ranks = whole_number("ranks", ranks, 1, max(MOST_RANKS, real_ranks))
    if ranks is None and not is_loader and real_ranks == 1:
        raise ValueError("a function that builds a loader needs ranks=, the number of ranks")
    if is_loader and ranks not in (None, real_ranks):
        raise ValueError(
            f"a DataLoader belongs to one rank, so ranks={ranks} needs a function "
            "loader(rank, ranks) that builds each rank's"
        )
    settings = running.Settings(samples, each_epoch, ranks or real_ranks)
    if is_loader or ranks is None:
        return running.run_real_ranks(loader, settings, rank)
    return running.run_simulated_ranks(loader, settings)


def _rows_on_limits(runs: list[RankRun]) -> Iterator[Finding]:
    """Say what the audit had to assume, or could not try."""
    first = runs[0]
    if first.given_epochs:
        yield rows.not_tried(
            "set_epoch",
            f"The audit called set_epoch on {' and '.join(first.given_epochs)} before each epoch. "
            "Your training loop must do so too, or every epoch is the same. To test your loop, "
            "pass its code as each_epoch=lambda loader, epoch: ...",
        )
    if len(runs) == 1 and first.sampler and (first.sampler.replicas or 1) > 1:
        yield rows.not_tried(
            "other ranks",
            f"This loader is one of {first.sampler.replicas}. To compare them, pass a function "
            "loader(rank, ranks) with ranks=, or audit on every rank of the running job.",
        )
    if len(runs) > 1 and first.has_our_seeds:
        yield note(
            "ranks-unseeded",
            "The function does not seed PyTorch, so each rank was given a different seed, as a new "
            "process is. If your script seeds its ranks, move those lines into the function.",
        )
    if first.not_copied:
        yield note(
            "not-restored",
            f"{counted(len(first.not_copied), 'array')}, such as {first.not_copied[-1]}, did not "
            "fit in the audit's copy of the dataset. If reading a sample changes the stored data "
            "in place, that change has not been undone.",
        )
    if first.own_iteration:
        yield rows.in_doubt(
            "loading",
            "own-iteration",
            f"{first.own_iteration} has its own __iter__, which the audit did not run: it judged a "
            "plain DataLoader with the same settings. If that method adds no randomness and no "
            "sharding, pass accept='own-iteration'.",
        )


def _judge(runs: list[RankRun], alpha: float) -> Iterator[Finding]:
    for rank, run in enumerate(runs):
        if run.raised:
            summary, traceback = run.raised.args
            whose = f"Rank {rank}'s loader" if len(runs) > 1 else "The loader"
            message = f"{whose} raised {summary.splitlines()[0]}"
            yield rows.failed("loading", "raised", message, details={"traceback": traceback})
            yield rows.in_doubt(
                "noise", "nothing-read", "Nothing is judged of a loader that raises."
            )
            return
    if len({run.is_iterable for run in runs}) > 1:
        raise ValueError(
            "some ranks have an IterableDataset and some do not, so they cannot be compared"
        )
    threshold = alpha / _SHARES_OF_ALPHA
    if why := max(run.why_no_records for run in runs):
        yield rows.in_doubt("noise", "nothing-read", why)
    if any(run.records for run in runs):
        yield from judge_iterable(runs) if runs[0].is_iterable else judge_noise(runs, threshold)
    if not runs[0].is_iterable:
        yield from judge_shuffle(runs)
        if len(runs) > 1:
            yield from judge_shards(runs, threshold)
    yield from _rows_on_limits(runs)


def _unless_accepted(row: Finding, accepted: tuple[str, ...]) -> Finding:
    """Waive a row that `accept` lists. An inconclusive row must be listed by its code."""
    if not rows.is_doubt(row):
        return waivers.unless_accepted(row, accepted)
    if row.code in accepted and row.code != "nothing-read":
        return waivers.waived_by(replace(row, status="fail"), [row.code])
    return row


def _subject(runs: list[RankRun]) -> str:
    first = runs[0]
    workers = counted(first.workers, "worker") if first.workers else "no workers"
    loaders = "a loader" if len(runs) == 1 else f"the loaders of {len(runs)} ranks"
    tried = f"; {first.samples:,} different samples were tried" if first.samples else ""
    return f"{loaders} with {workers}, over {running.EPOCHS} epochs{tried}"


def audit_loader(
    loader: Any,
    *,
    ranks: int | None = None,
    each_epoch: Callable[[Any, int], Any] | None = None,
    samples: int = 128,
    alpha: float = 1e-6,
    accept: Iterable[str] | str = (),
) -> Report:
    """Judge whether a loader's workers, epochs and ranks share noise, a shuffle or samples.

    `loader` is a PyTorch `DataLoader`, or a function `loader(rank, ranks)` that builds one for each
    of `ranks`. Put into that function all that a rank's process does first, above all its seeding.
    In a running `torch.distributed` job, leave `ranks` out and make the call on every rank.

    `each_epoch(loader, epoch)` is what your training loop does before an epoch, and may return a
    new loader. Without it, the audit calls every `set_epoch` that it finds, and says so.

    Every worker is asked seven times for the same `samples` samples, in each of three epochs. A
    sound loader fails with probability at most `alpha`. `accept` lists the codes or the names of
    rows to waive. The loader and the global generators are left as they were.
    """
    alpha = read_alpha(alpha)
    samples = whole_number("samples", samples, 16, 2048)
    accepted = waivers.read_accepted(accept)
    waivers.require_known(accepted, list(_ROW_GROUPS), _ROW_GROUPS)
    if not (each_epoch is None or callable(each_epoch)):
        raise TypeError(f"each_epoch must be a function of (loader, epoch), but is {each_epoch!r}")
    if each_epoch is not None:
        require_call(each_epoch, "each_epoch", "loader, epoch", rng=False)

    runs = _run(loader, ranks, samples, each_epoch)
    judged = [_unless_accepted(row, accepted) for row in _judge(runs, alpha)]
    findings = [row for row in judged if row.status in ("fail", "pass")]
    skipped = [row for row in judged if row.status == "skipped"]
    notes = [row for row in judged if row.status == "note"]
    if not findings and not any(map(rows.is_doubt, skipped)):
        findings = [rows.passed("loading", "The loader ran without an error.")]
    report = build_report(
        sorted(findings, key=lambda row: row.status != "fail"),
        subject=_subject(runs),
        against=_AGAINST,
        n=sum(record.made for run in runs for epoch in run.records for record in epoch),
        alpha=alpha,
        notes=[*notes, *waivers.unused_notes(notes, accepted)],
        skipped=sorted(skipped, key=lambda row: not rows.is_doubt(row)),
        conclusive=not any(map(rows.is_doubt, skipped)),
    )
    return stamped(report, libraries=["torch"])
