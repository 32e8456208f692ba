"""`workbench audit`. The function runs in a child process, so a hang or crash ends only that."""

import importlib
import importlib.util
import multiprocessing
import operator
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from workbench.cli.outcome import AlphaOption, ReportOption, bad_input, check_options, finish

if TYPE_CHECKING:
    from workbench.validation.report import Report

#: Beyond the audit's own patience, which stops a hang in Python code but not in native code.
_GRACE_SECONDS = 10


def _load(target: str) -> Any:
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise ValueError(
            f"write the function as module:function or file.py:function, not {target!r}"
        )
    is_file = place.endswith(".py")
    sys.path.insert(0, str(Path(place).resolve().parent if is_file else Path.cwd()))
    try:
        if not is_file:
            return operator.attrgetter(name)(importlib.import_module(place))
        spec = importlib.util.spec_from_file_location("audited_file", place)
        assert spec is not None
        assert spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return operator.attrgetter(name)(module)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        raise ValueError(f"{target} cannot be loaded: {type(error).__name__}: {error}") from None


def _child(pipe: Connection, kind: str, target: str, options: dict[str, Any]) -> None:
    """Send the text of each call before it is made, and then a report or an error."""
    from workbench.validation.auditing.run import Audit

    try:
        job = Audit.read(kind, _load(target), **options)
    except (ValueError, TypeError) as error:
        pipe.send(error)
        return
    try:
        pipe.send(job.run(pipe.send))
    except Exception:  # the function's own are in the report, so this one is not its fault
        pipe.send(RuntimeError(f"the audit broke down:\n{traceback.format_exc()}"))


def _ending(code: int | None) -> str:
    names = {-number: number.name for number in signal.Signals}
    return f"signal {names[code]}" if code in names else f"exit status {code}"


def _supervise(kind: str, target: str, options: dict[str, Any]) -> "Report":
    from workbench.validation.auditing.run import stopped_report
    from workbench.validation.auditing.subject import WARM_UP_SECONDS, patience

    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(theirs, kind, target, options))
    child.start()
    theirs.close()
    calls: list[str] = []
    try:
        with Console(stderr=True).status("loading") as status:
            while True:
                limit = (
                    patience(options["seconds"]) if len(calls) > 1 else WARM_UP_SECONDS
                ) + _GRACE_SECONDS
                try:
                    if not ours.poll(limit):
                        problem = f"did not return within {limit:g} s"
                        break
                    message = ours.recv()
                except (EOFError, OSError):  # on Windows, even polling a dead child raises
                    child.join(_GRACE_SECONDS)
                    problem = f"crashed, with {_ending(child.exitcode)}"
                    break
                if isinstance(message, Exception):
                    raise message
                if not isinstance(message, str):
                    report: Report = message
                    return report
                calls = [*calls[-1:], message]
                status.update(Text(message[:70]))
    finally:
        child.kill()
        child.join()
    if not calls:
        raise ValueError(f"loading {target} {problem}")
    return stopped_report(kind, options["alpha"], calls[-1], f"A call {problem}.")


def audit(
    kind: Annotated[
        str,
        typer.Argument(
            help=(
                "uniform, normal, bernoulli, binomial, categorical, logits, multinomial or dropout."
            )
        ),
    ],
    function: Annotated[str, typer.Argument(help="module:function or file.py:function.")],
    dtype: Annotated[
        str, typer.Option(metavar="NAME", help="float16, bfloat16, float32 or float64.")
    ] = "float32",
    arrays: Annotated[str, typer.Option(metavar="NAME", help="numpy, cupy or torch.")] = "numpy",
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="For torch, such as cuda.")
    ] = None,
    mode: Annotated[
        str, typer.Option(metavar="NAME", help="The dropout's mode.")
    ] = "upscale_in_train",
    inplace: Annotated[bool, typer.Option("--inplace", help="The dropout changes x.")] = False,
    seconds: Annotated[
        float, typer.Option(metavar="S", help="The time to spend after warming up.")
    ] = 10.0,
    alpha: AlphaOption = 1e-6,
    report: ReportOption = None,
) -> None:
    """Call a sampler on inputs chosen to expose the usual faults of its kind.

    Exits 0 for a pass, 1 for a failure, 2 for bad input and 3 if inconclusive.
    """
    options = {"dtype": dtype, "arrays": arrays, "device": device, "mode": mode}
    with bad_input():
        check_options(alpha, report)
        result = _supervise(
            kind, function, options | {"inplace": inplace, "alpha": alpha, "seconds": seconds}
        )
    finish(result, report)
