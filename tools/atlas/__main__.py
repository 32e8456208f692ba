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

from workbench.plumbing.processes import Worker
from workbench.plumbing.saving import write_whole

from .calls import all_entries
from .calls.torch_distributions import classes_without_an_entry
from .confirming import confirm
from .entry import Entry
from .faults import Result
from .judging import judge
from .page import page

_WORKERS = 2
#: JAX keeps all that it has compiled, so a worker is replaced after this many entries.
_ENTRIES_FOR_A_WORKER = 12
#: `judge` limits its own processor time. This limit ends the run if native code never returns.
_SECONDS_TO_HANG = 3600


def _kept_or_computed(
    worker: Worker, folder: Path, step: Callable[..., Any], entry: Entry, *arguments: Any
) -> Any:
    """Return step(entry, *arguments), from the folder if it is there."""
    file = folder / f"{hashlib.sha256(repr(entry).encode()).hexdigest()}.{step.__name__}"
    if not file.exists():
        answer = worker.call(partial(step, entry, *arguments), _SECONDS_TO_HANG)
        write_whole(file, pickle.dumps(answer))
    return pickle.loads(file.read_bytes())


def _results(folder: Path, entries: list[Entry]) -> list[Result]:
    worker = Worker()
    results = []
    try:
        for entry in entries:
            judgement = _kept_or_computed(worker, folder, judge, entry)
            results.append(_kept_or_computed(worker, folder, confirm, entry, judgement))
            print(results[-1].outcome, entry.dtype, entry.call, flush=True)
    finally:
        worker.stop()
    return results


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
