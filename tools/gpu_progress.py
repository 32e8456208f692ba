"""What run_on_gpu.py has done so far: a ledger, beside an ordinary file of timings."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from workbench.plumbing.saving import write_whole
from workbench.timing import Results


def fingerprint(folder: Path) -> str:
    """Of the sources in a folder, whichever machine it is on."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".py", ".cu", ".cuh"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()[:12]


@dataclass
class Progress:
    """`tested` and `timed` say what the steps were run on. Steps run on anything else are void."""

    device: str
    tested: str
    timed: str
    folders: list[Path]
    tests: dict[str, str | None] = field(default_factory=dict)  # why each failed, or None
    failed_works: dict[str, str] = field(default_factory=dict)
    results: Results | None = None

    def _files(self, folder: Path) -> tuple[Path, Path]:
        return folder / f"{self.device}-progress.json", folder / f"{self.device}.json"

    def is_saved_in(self, folder: Path) -> bool:
        return any(map(Path.exists, self._files(folder)))

    def take(self, folder: Path) -> None:
        """Add the steps saved in `folder`. Void tests run again; void timings are not dropped."""
        ledger, timings = self._files(folder)
        try:
            saved = json.loads(ledger.read_bytes())
            tested, timed = saved["tested"], saved["timed"]
            tests, failed_works = dict(saved["tests"]), dict(saved["failed_works"])
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise ValueError(
                f"{ledger} is missing or damaged: {error!r}. Restore it, or pass --restart"
            ) from None
        if timings.exists():
            if timed != self.timed:
                raise ValueError(
                    f"{timings} holds {timed}, but this is {self.timed}. They cannot be mixed: "
                    "name another --folder, or discard them with --restart"
                )
            self._join(Results.load(timings))
        if tested == self.tested:
            self.tests |= tests
        if timed == self.timed:
            self.failed_works |= failed_works

    def _join(self, results: Results) -> None:
        self.results = self.results.joined(results) if self.results else results

    def save(self) -> None:
        names = ("tested", "timed", "tests", "failed_works")
        text = json.dumps({name: getattr(self, name) for name in names}, indent=1)
        for folder in self.folders:
            folder.mkdir(parents=True, exist_ok=True)
            ledger, timings = self._files(folder)
            if self.results is None:  # first, or the ledger would vouch for discarded timings
                timings.unlink(missing_ok=True)
            write_whole(ledger, text + "\n")
            if self.results:
                self.results.save(timings)

    def end_tests(self, path: str, failure: str | None) -> None:
        self.tests[path] = failure
        self.save()

    def add_timings(self, results: Results) -> None:
        self._join(results)
        self.save()

    def fail_work(self, work: str, why: str) -> None:
        self.failed_works[work] = why
        self.save()

    def forget_failures(self) -> None:
        self.tests = {path: None for path, failure in self.tests.items() if failure is None}
        self.failed_works = {}

    @property
    def _timed_works(self) -> list[str]:
        return self.results.works if self.results else []

    def left(self, tests: list[str], works: list[str]) -> list[str]:
        ended = {*self.tests, *self.failed_works, *self._timed_works}
        return [step for step in dict.fromkeys([*tests, *works]) if step not in ended]

    def failures(self) -> dict[str, str]:
        rows, timed = self.results.measurements if self.results else [], self._timed_works
        return {
            **{path: why for path, why in self.tests.items() if why},
            **{work: why for work, why in self.failed_works.items() if work not in timed},
            **{m.work: f"a wrong output: {m.fault}" for m in rows if m.fault and m.role == "ours"},
        }
