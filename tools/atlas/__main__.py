"""`python -m atlas [FOLDER]`, run in tools/, rewrites docs/atlas.md. It needs PyTorch and JAX.

With a folder, each entry's report and result are kept there, and a later run takes them up. So a
change of wording needs no new draws. After a change to `confirming.py`, delete the files that end
in .confirm, and after a change to the validator or to a library, delete them all.
"""

import hashlib
import pickle
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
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
from .page import page

_WORKERS = 2
#: JAX keeps all that it has compiled, so a worker is replaced after this many entries.
_ENTRIES_FOR_A_WORKER = 12
#: `judge` limits its own processor time. This limit by the clock is only a last resort.
_SECONDS_TO_WAIT = 3600


def _judged(worker: Worker, entry: Entry) -> Judgement | NotJudged:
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


def _result(worker: Worker, folder: Path, entry: Entry) -> Result:
    name = hashlib.sha256(repr(entry).encode()).hexdigest()
    judgement = _kept_or_computed(folder / f"{name}.judge", partial(_judged, worker, entry))
    confirmed = partial(worker.call, partial(confirm, entry, judgement), _SECONDS_TO_WAIT)
    result = _kept_or_computed(folder / f"{name}.confirm", confirmed)
    print(result.outcome, entry.dtype, entry.call, flush=True)
    return result


def _results(folder: Path, entries: list[Entry]) -> list[Result]:
    worker = Worker()
    try:
        return [_result(worker, folder, entry) for entry in entries]
    finally:
        worker.stop()


def main() -> None:
    if missing := classes_without_an_entry():
        sys.exit(f"calls/torch_distributions.py has no entry for {', '.join(sorted(missing))}.")
    entries = all_entries()
    starts = range(0, len(entries), _ENTRIES_FOR_A_WORKER)
    batches = [entries[start : start + _ENTRIES_FOR_A_WORKER] for start in starts]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(_WORKERS) as pool:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        folder.mkdir(exist_ok=True)
        results = chain.from_iterable(pool.map(partial(_results, folder), batches))
        text = page(dict(zip(entries, results, strict=True)))
    write_whole(Path(__file__).parents[2] / "docs" / "atlas.md", text)


if __name__ == "__main__":
    main()
