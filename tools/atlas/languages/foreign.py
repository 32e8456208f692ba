"""What C++ and JavaScript share: their syntax for a test, and running in a process of their own."""

import contextlib
import hashlib
import math
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import workbench as wb
from workbench.plumbing.saving import write_whole

from ..bands import Band

ADAPTERS = Path(wb.__file__).parent / "adapters"
_SECONDS_TO_RUN = 900


def substituted(call: str, sources: Mapping[str, str]) -> str:
    """Put each of these sources in place of the variable that it is listed under."""
    return re.sub(r"(?<![\w.:])\w+", lambda name: sources.get(name[0], name[0]), call)


def in_band(band: Band, only_value: float | None) -> str:
    """Write the test that the number `x` lies in the band."""
    if only_value is not None:
        return f"x == {only_value!r}"
    tests = zip((f"x > {band.low!r}", f"x <= {band.high!r}"), band, strict=True)
    return " && ".join(test for test, cut in tests if math.isfinite(cut))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def saved(folder: Path, source: str, suffix: str) -> Path:
    """Write source to a file that is named for its content, so that workers never clash."""
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / (digest(source) + suffix)
    write_whole(file, source)
    return file


def output_of(command: Sequence[str | Path]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS_TO_RUN)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def printed_numbers(command: Sequence[str | Path]) -> tuple[str, tuple[float, ...]]:
    """Run a witness, and return its last line with the numbers in it."""
    line = output_of(command).splitlines()[-1].strip()
    words = line.split()
    return line, tuple(int(word) if word.lstrip("-").isdigit() else float(word) for word in words)


@contextlib.contextmanager
def drawing_from(program: wb.Program) -> Iterator[Callable[[int, int], NDArray[Any]]]:
    with wb.Program(program.command, timeout=_SECONDS_TO_RUN) as patient:
        yield lambda seed, size: np.asarray(patient(size=size, seed=seed))
