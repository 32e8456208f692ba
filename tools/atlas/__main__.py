"""`python -m atlas [LIBRARY ...]`, run in tools/, judges libraries and rewrites the atlas's pages.

With no names it judges them all. A library that is not installed is skipped. A page is rewritten
only if each of its installed libraries has been judged, now or in a run whose results were kept.

With --keep, each entry's report and result are stored, and a later run takes them up unless the
library's version has changed. So a change of wording needs no new draws. After a change to
`confirming.py`, delete the files that end in .confirm, and after one to the validator, delete all.
"""

import argparse
import hashlib
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from workbench.plumbing.processes import Worker, WorkerDied
from workbench.plumbing.saving import write_whole

from .calls import all_entries
from .calls.torch_distributions import classes_without_an_entry
from .confirming import confirm
from .entry import Entry
from .faults import Result
from .judging import Judgement, NotJudged, judge, judge_draws_only
from .libraries import LIBRARIES, ROOT, release
from .page import page

_USUAL_WORKERS = 2
#: JAX keeps all that it has compiled, so a worker is replaced after this many entries.
_ENTRIES_FOR_A_WORKER = 12
#: `judge` limits its own processor time. This limit by the clock is only a last resort.
_SECONDS_TO_WAIT = 3600


def _judged(worker: Worker, entry: Entry) -> Judgement | NotJudged | None:
    try:
        return worker.call(partial(judge, entry), _SECONDS_TO_WAIT)
    except WorkerDied:
        if entry.kind:
            raise
        return worker.call(partial(judge_draws_only, entry), _SECONDS_TO_WAIT)


def _kept_or_computed(file: Path, compute: Callable[[], Any]) -> Any:
    if not file.exists():
        write_whole(file, pickle.dumps(compute()))
    return pickle.loads(file.read_bytes())


def _kept_file(folder: Path, entry: Entry, step: str) -> Path:
    name = hashlib.sha256(f"{release(entry.library)} {entry!r}".encode()).hexdigest()
    return folder / f"{name}.{step}"


def _result(worker: Worker, folder: Path, entry: Entry) -> Result:
    judgement = _kept_or_computed(
        _kept_file(folder, entry, "judge"), partial(_judged, worker, entry)
    )
    confirmed = partial(worker.call, partial(confirm, entry, judgement), _SECONDS_TO_WAIT)
    result = _kept_or_computed(_kept_file(folder, entry, "confirm"), confirmed)
    print(result.outcome, entry.library, entry.dtype, entry.call, flush=True)
    return result


def _results(folder: Path, entries: list[Entry]) -> list[Result]:
    worker = Worker()
    try:
        return [_result(worker, folder, entry) for entry in entries]
    finally:
        worker.stop()


def _batches(entries: list[Entry]) -> Iterator[list[Entry]]:
    """Share out the entries. A batch has one library, since Keras cannot change its backend."""
    for _, group in groupby(entries, key=lambda entry: entry.library):
        own = list(group)
        for start in range(0, len(own), _ENTRIES_FOR_A_WORKER):
            yield own[start : start + _ENTRIES_FOR_A_WORKER]


def _survey(name: str, chosen: Sequence[str], folder: Path, workers: int) -> str | None:
    """Judge the chosen libraries of one page, and return its text if it now has all its results."""
    libraries = [library for library in LIBRARIES if LIBRARIES[library].page == name]
    missing = [library for library in libraries if not release(library)]
    for library in missing:
        print(f"{library} is not installed, and is skipped.")
    if set(chosen) & set(libraries) <= set(missing):
        return None
    entries = [each for each in all_entries() if each.library in set(libraries) - set(missing)]
    at_hand = [
        entry
        for entry in entries
        if entry.library in chosen or _kept_file(folder, entry, "confirm").exists()
    ]
    with ThreadPoolExecutor(workers) as pool:
        results = list(chain.from_iterable(pool.map(partial(_results, folder), _batches(at_hand))))
    if lacking := dict.fromkeys(entry.library for entry in entries if entry not in at_hand):
        print(f"docs/{name} is left as it is, since it also needs {', '.join(lacking)}.")
        return None
    return page(dict(zip(entries, results, strict=True)), name, missing)


def _arguments(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m atlas", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("libraries", nargs="*", metavar="LIBRARY", help=", ".join(LIBRARIES))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to keep the results")
    parser.add_argument("--workers", type=int, default=_USUAL_WORKERS, help="processes to judge in")
    arguments = parser.parse_args(words)
    if unknown := [name for name in arguments.libraries if name not in LIBRARIES]:
        parser.error(f"there is no library {unknown[0]}; choose from {', '.join(LIBRARIES)}")
    if arguments.workers < 1:
        parser.error("--workers must be at least 1")
    return arguments


def main(words: Sequence[str] | None = None, docs: Path = ROOT / "docs") -> None:
    arguments = _arguments(words)
    chosen = arguments.libraries or list(LIBRARIES)
    if "torch" in chosen and release("torch") and (missing := classes_without_an_entry()):
        sys.exit(f"calls/torch_distributions.py has no entry for {', '.join(sorted(missing))}.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in dict.fromkeys(LIBRARIES[library].page for library in chosen):
            if text := _survey(name, chosen, folder, arguments.workers):
                write_whole(docs / name, text)


if __name__ == "__main__":
    main()
