"""Run the gpu tests and then the timings, in commands that each end by a deadline.

It suits a machine that is lent for minutes at a time. It needs a checkout, NumPy, SciPy, ml_dtypes,
msgspec, CuPy, Numba and pytest, and no installation. Unknown arguments are passed on to pytest.

The steps are the test files, then the works that have a target, then the other works. After each,
gpu-progress.json and gpu.json are saved in --folder, and in the folder that the variable OUT names,
so a kill loses one step. `workbench bench --load` shows gpu.json at any stage.

Exit status:
  3  Steps are left. Repeat the command, or on a fresh machine add --resume with the saved files.
  0  All is done. Without OUT, a whole run with no failed step becomes the package's recorded one.
  1  All is done, but a step failed or a target was missed.
  2  It could not start. Timings are never mixed, so this includes a change of the package or the
     card since they were saved: pass --restart, or another folder.

A failed test ends that command before the timings, and the next command goes on with them. A step
that crashes or outlasts --step-seconds has failed, and the rest go on. The tests run again if they,
or pytest's arguments, have changed.

The targets, for an H100, are dropout of 2**28 float32 values at 85 percent of a device copy's speed
and ahead of every peer, on input that is half zeros too; and uniform, normal and one categorical
draw a row ahead of every peer.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

STARTED = time.monotonic()
ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "benchmarks")]

from gpu_progress import Progress, fingerprint  # noqa: E402
from on_gpu import MUST_LEAD, meets_targets  # noqa: E402

from workbench import backends, timing  # noqa: E402
from workbench.plumbing.processes import Worker, WorkerError  # noqa: E402
from workbench.timing.contenders import PEERS  # noqa: E402
from workbench.timing.results import RECORDED  # noqa: E402

#: The works with a target come first, in case the time on the card runs out.
WORKS = list(dict.fromkeys([*MUST_LEAD, *timing.WORKS]))
TESTS = [
    *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("tests/conformance/test_*.py")),
    "tests/gpu",
    "tests/timing/test_on_card.py",
]
PASSED, FAILED, CANNOT_START, UNFINISHED = range(4)
PYTEST_USAGE_ERROR, NO_TEST_SELECTED = 4, 5


def read_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    add = parser.add_argument
    add("--seconds", type=float, default=450, help="this command's deadline (450)")
    add("--step-seconds", type=float, default=240, help="a longer step has failed (240)")
    add("--folder", type=Path, default=ROOT / "build" / "gpu-run", help="(build/gpu-run)")
    add("--resume", type=Path, metavar="FOLDER", help="also take what another machine saved")
    add("--retry", action="store_true", help="try the failed steps again")
    add("--restart", action="store_true", help="discard what was saved")
    add("--work", action="append", choices=WORKS, metavar="NAME", help="time only these")
    add("--peer", action="append", choices=PEERS, help="time only beside these")
    add("--quick", action="store_true", help="small sizes and few rounds")
    add("--backend", choices=backends.NAMES, default="cupy", help="a CPU's, to rehearse")
    options, for_pytest = parser.parse_known_args(arguments)
    if not (0 < options.seconds < 1e6 and 0 < options.step_seconds < 1e6):
        parser.error("--seconds and --step-seconds must lie between 0 and a million")
    if options.resume and options.restart:
        parser.error("--restart would discard what --resume brings")
    selection = ["-m", "gpu"] if options.backend == "cupy" else ["-k", options.backend]
    options.pytest = [*selection, *for_pytest]
    options.works = options.work or WORKS
    return options


def take_up(options: argparse.Namespace, versions: dict[str, str]) -> Progress:
    """The saved steps that still hold for this code, card and plan."""
    package = fingerprint(ROOT / "workbench")
    card = versions.get("card", "no card")
    progress = Progress(
        "gpu" if options.backend == "cupy" else "cpu",
        tested=f"{package} {fingerprint(ROOT / 'tests')} {' '.join(options.pytest)}",
        timed=f"a {'quick' if options.quick else 'full'} run of {options.backend} "
        f"beside {', '.join(options.peer or PEERS)} on {card}, from sources {package}",
        folders=[options.folder, *([Path(os.environ["OUT"])] if os.environ.get("OUT") else [])],
    )
    if options.resume:
        progress.take(options.resume)
    for folder in [] if options.restart else progress.folders:
        if progress.is_saved_in(folder):
            progress.take(folder)
    if options.retry:
        progress.forget_failures()
    progress.save()
    return progress


def run_tests(path: str, options: argparse.Namespace, seconds: float) -> str | None:
    """Why they failed, or None."""
    command = [sys.executable, "-u", "-m", "pytest", "-q", "--tb=short", path, *options.pytest]
    try:
        status = subprocess.run(command, cwd=ROOT, timeout=seconds).returncode
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    if status == PYTEST_USAGE_ERROR:
        raise ValueError(f"pytest cannot start with {' '.join(options.pytest)}")
    return None if status in (0, NO_TEST_SELECTED) else f"pytest exited with status {status}"


def versions_of(backend: str) -> dict[str, str] | str:
    """Or why it is unavailable."""
    try:
        return backends.load(backend).versions()
    except backends.BackendUnavailableError as error:
        return str(error)


def run_step(
    step: str, options: argparse.Namespace, progress: Progress, worker: Worker, seconds: float
) -> None:
    if step in TESTS:
        progress.end_tests(step, run_tests(step, options, seconds))
        return
    plan = {"backends": [options.backend], "peers": options.peer, "quick": options.quick}
    try:
        progress.add_timings(worker.call(partial(timing.run, [step], **plan), seconds))
    except WorkerError as error:
        progress.fail_work(step, str(error))


def advance(
    options: argparse.Namespace, progress: Progress, worker: Worker, deadline: float
) -> None:
    steps = progress.left(TESTS, options.works)
    for step in steps:
        if step not in TESTS and any(map(progress.tests.get, steps)):
            print("\nstopped before the timings, which a change that mends the tests may void")
            return
        start = time.monotonic()
        if (seconds := min(deadline - start, options.step_seconds)) <= 0:
            return
        print(f"\n== {step}", flush=True)
        try:
            run_step(step, options, progress, worker, seconds)
        except TimeoutError:
            if seconds < options.step_seconds:
                print("\nstopped at this command's deadline; the next one starts here")
                return
            end = progress.end_tests if step in TESTS else progress.fail_work
            end(step, f"it took longer than --step-seconds, {seconds:g}")
        print(f"saved, after {time.monotonic() - start:.0f} s", flush=True)


def conclude(options: argparse.Namespace, progress: Progress) -> int:
    results, failures = progress.results, progress.failures()
    print("\nnot run here: the other backends' tests, the host emulator, the lessons")
    print(f"saved in {' and '.join(map(str, progress.folders))}")
    for step, why in failures.items():
        print(f"FAILED {step}: {why}")
    if left := progress.left(TESTS, options.works):
        print(f"{len(left)} steps are left, from {left[0]}; run this command again")
        return UNFINISHED
    is_whole = options.backend == "cupy" and not (options.quick or options.work or options.peer)
    met = True
    if results:
        print(results, *results.notes, sep="\n")
        met = not is_whole or meets_targets(results)
        if is_whole and not failures and not os.environ.get("OUT"):
            results.save(RECORDED / "gpu.json")
            print(f"recorded as {RECORDED / 'gpu.json'}")
    print(f"finished; {len(failures)} steps failed{'' if met else ', and a target was missed'}")
    return PASSED if met and not failures else FAILED


def main(arguments: list[str] | None = None) -> int:
    options, worker = read_options(arguments), Worker()
    deadline = STARTED + options.seconds
    try:
        versions = worker.call(partial(versions_of, options.backend), deadline - time.monotonic())
        if isinstance(versions, str):
            raise ValueError(versions)
        progress = take_up(options, versions)
        advance(options, progress, worker, deadline)
        return conclude(options, progress)
    except TimeoutError:
        print(f"the backend did not start in {options.seconds:g} seconds", file=sys.stderr)
    except (WorkerError, ValueError, OSError) as error:
        print(error, file=sys.stderr)
    finally:
        worker.stop()
    return CANNOT_START


if __name__ == "__main__":
    sys.exit(main())
