"""It needs PyTorch and JAX. With a folder as its argument, it keeps results there and resumes."""

import hashlib
import pickle
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

from workbench.plumbing.processes import Worker
from workbench.plumbing.saving import write_whole

from .page import page
from .samplers import Entry, entries
from .survey import Result, survey

_SECONDS_FOR_A_SAMPLER, _SAMPLERS_A_WORKER = 240, 12


def _result(worker: Worker, folder: Path, entry: Entry) -> Result:
    kept = folder / hashlib.sha256(repr(entry).encode()).hexdigest()
    if kept.exists():
        return pickle.loads(kept.read_bytes())
    try:
        result = worker.call(partial(survey, entry), _SECONDS_FOR_A_SAMPLER)
    except TimeoutError:
        result = Result("untried", [], "too slow")
    print(entry.library, entry.dtype, entry.call, result.outcome, result.reason[:200], flush=True)
    write_whole(kept, pickle.dumps(result))
    return result


def _results(folder: Path, batch: list[Entry]) -> list[Result]:
    """In a fresh process, since JAX keeps all that it has compiled."""
    worker = Worker()
    try:
        return [_result(worker, folder, entry) for entry in batch]
    finally:
        worker.stop()


def main() -> None:
    listed = list(entries())
    batches = [
        listed[i : i + _SAMPLERS_A_WORKER] for i in range(0, len(listed), _SAMPLERS_A_WORKER)
    ]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        folder.mkdir(exist_ok=True)
        results = chain.from_iterable(pool.map(partial(_results, folder), batches))
        text = page(dict(zip(listed, results, strict=True)))
    write_whole(Path(__file__).parents[2] / "docs" / "atlas.md", text)


if __name__ == "__main__":
    main()
