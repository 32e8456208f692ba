"""The child process of `frames.py`, which runs a notebook's cells and draws its Demos' frames.

Its arguments are a folder, the index of the first setting to draw, and the step to the next.

| In the folder | Holds |
|---|---|
| cells.json | the cells to run |
| work/ | whatever those cells write |
| frames/CELL/SETTING.webp | each frame, under the indices of its cell and its setting |
| progress.txt | the cell or the setting in hand; it is empty once all is done |
| failure.txt | the error, if one was raised |
"""

import io
import itertools
import json
import os
import sys
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from PIL import Image

from workbench.course.demo import Demo


def as_webp(png: bytes) -> bytes:
    """Compress a figure. Lossy WebP would smear coloured text, so we save on the palette."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    webp = io.BytesIO()
    picture.save(webp, "WEBP", lossless=True)
    return webp.getvalue()


def _cause(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return f"the library {error.name} is needed, but is not installed"
    return f"{type(error).__name__}: {error}"


def _draw(folder: Path, first: int, step: int) -> None:
    progress = folder / "progress.txt"
    shell: Any = InteractiveShell.instance()
    # Nobody sees the outputs, so no widget is built and no picture is drawn for them.
    shell.display_formatter.ipython_display_formatter.enabled = False
    shell.display_formatter.mimebundle_formatter.enabled = False
    for index, cell in enumerate(json.loads((folder / "cells.json").read_bytes())):
        if cell["cell_type"] != "code":
            continue
        source = "".join(cell["source"])
        first_line = source.strip().partition("\n")[0]
        place = f"cell {index + 1} (which begins `{first_line}`)"
        progress.write_text(place, "utf-8")
        outcome = shell.run_cell(source)
        if "raises-exception" not in cell["metadata"].get("tags", ()):
            outcome.raise_error()
        if isinstance(demo := outcome.result, Demo):
            frames = folder / "frames" / str(index)
            frames.mkdir(parents=True)
            for number, setting in itertools.islice(enumerate(demo.settings()), first, None, step):
                progress.write_text(f"{place} at the setting {setting}", "utf-8")
                (frames / f"{number}.webp").write_bytes(as_webp(demo.picture(**setting)))
    progress.write_text("")


def main(folder: Path, first: int, step: int) -> None:
    os.chdir(folder / "work")
    try:
        _draw(folder, first, step)
    except Exception as error:
        (folder / "failure.txt").write_text(_cause(error), "utf-8")
        raise


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
