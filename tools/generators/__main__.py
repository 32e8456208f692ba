"""`python -m generators [FOLDER]`, run in tools/, rewrites docs/generators.md.

It needs g++ and dieharder. With a folder, each result is kept there, and a later run takes it up.
After a change to `Bits`, delete the files that end in .bits.
"""

import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workbench.plumbing.saving import write_whole

from .judges import judge_by_bits, judge_by_dieharder
from .page import Row, page
from .streams import GENERATORS, Generator, compile_classic

PAGE = Path(__file__).resolve().parents[2] / "docs" / "generators.md"


def measure(folder: Path, program: Path) -> list[Row]:
    def kept(generator: Generator, suffix: str, judge: Callable[[Generator, Path], Any]) -> Any:
        file = folder / f"{generator.name}.{suffix}"
        if not file.exists():
            print(f"{generator.name}: {suffix}", flush=True)
            write_whole(file, pickle.dumps(judge(generator, program)))
        return pickle.loads(file.read_bytes())

    return [
        Row(each, kept(each, "bits", judge_by_bits), kept(each, "dieharder", judge_by_dieharder))
        for each in GENERATORS
    ]


def main() -> None:
    for tool in ("g++", "dieharder"):
        if not shutil.which(tool):
            sys.exit(f"{tool} is not installed; on Debian, run: apt-get install {tool}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(PAGE, page(measure(folder, compile_classic(Path(scratch)))))


if __name__ == "__main__":
    main()
