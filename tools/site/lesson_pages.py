"""Turns a lesson into its page, its slideshow, its frames and a notebook to download.

All of them come from the student edition. A figure whose cell is tagged "spoiler" has no saved
picture there, and the full edition's may show more than a student's would. So it starts as one of
the student edition's own frames, and is folded away like a spoiler in prose.
"""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from workbench.course import edition
from workbench.course.pages.sliders import player, sliders_of
from workbench.course.slides import slideshow

Cell = dict[str, Any]
Notebook = dict[str, Any]

FRAMES = "_frames"
MATHS_FONT = "STIXTwoMath-Regular.ttf"

_WAYS_IN = """\
<p class="ways-in">
<a href="../lectures/{stem}.html">Slides</a>
<a href="../downloads/{stem}.ipynb" download>Download the notebook</a>
</p>

<details class="how-to-run"><summary><b>How to run this lesson</b></summary>

This page shows the lesson as it ran. To change its code and to have your answers checked, run it in
JupyterLab. With Python 3.11 or later, in a copy of the project's repository:

```sh
python -m pip install ".[{extras}]"
workbench lab --lesson {number}
```

If your teacher gave you a wheel, write its path in place of the dot. The second command copies the
lessons into the folder `workbench-lessons` and opens this one. The downloaded notebook runs in any
Jupyter that has the package. [Setting up a class](../docs/teaching.md#setting-up-a-class) covers
Colab and JupyterHub.

</details>
"""
_FOLD = "<details><summary><b>Guess first, then open the figure</b></summary>{}</details>"
_LEFT_OUT = '<p class="left-out">Guess what this cell shows, then run the lesson to see.</p>'


def student_notebook(lesson: Path) -> Notebook:
    return edition.student_edition(json.loads(lesson.read_bytes()))


def publish(lesson: Path, frames: Mapping[str, Sequence[bytes]], pages: Path, files: Path) -> None:
    """Write the notebook that Sphinx reads under `pages`, and what it only copies under `files`.

    `frames` holds each Demo's frames by cell id. A Demo that has none is shown as a picture.
    """
    addresses = {
        cell_id: _save_frames(drawn, files, f"{FRAMES}/{lesson.stem}/{cell_id}")
        for cell_id, drawn in frames.items()
    }
    student = student_notebook(lesson)
    _write(files / "downloads" / lesson.name, json.dumps(student, indent=1))
    slides = slideshow(lesson, addresses, maths_font=f"../_static/{MATHS_FONT}")
    _write(files / "lectures" / f"{lesson.stem}.html", slides)

    cells = []
    for cell, full in zip(student["cells"], json.loads(lesson.read_bytes())["cells"], strict=True):
        if cell["cell_type"] == "code":
            try:
                own_frames = frames.get(cell["id"], ())
                outputs = _outputs(cell, full, own_frames, addresses.get(cell["id"], ()))
            except ValueError as error:
                raise ValueError(f"{lesson.name}, cell {cell['id']}: {error}") from error
            cell = cell | {"outputs": outputs}
        cells.append(cell)
    cells[0] = _opening(cells[0], lesson)
    _write(pages / "notebooks" / lesson.name, json.dumps(student | {"cells": cells}))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def _save_frames(frames: Sequence[bytes], files: Path, folder: str) -> list[str]:
    """Save a Demo's frames. Their addresses serve a page and a slideshow, each one folder deep."""
    (files / folder).mkdir(parents=True)
    for number, frame in enumerate(frames):
        (files / folder / f"{number}.webp").write_bytes(frame)
    return [f"../{folder}/{number}.webp" for number in range(len(frames))]


def _opening(cell: Cell, lesson: Path) -> Cell:
    """Put the ways to run and present the lesson under its title, and index it by its number."""
    title, _, prose = "".join(cell["source"]).partition("\n")
    padded, number = lesson.name[:2], int(lesson.name[:2])
    names = dict.fromkeys([padded, str(number), f"lesson {padded}", f"lesson {number}"])
    # The search ranks an entry of the index above all else, if a "!" marks it as the main one.
    index = "```{index} " + ", ".join(f"!{name}" for name in names) + "\n```\n"
    extras = "lab,torch" if edition.needs_pytorch(lesson) else "lab"
    ways_in = _WAYS_IN.format(stem=lesson.stem, number=number, extras=extras)
    return cell | {"source": "\n".join([index, title, "", ways_in, prose])}


def _outputs(
    cell: Cell, full: Cell, frames: Sequence[bytes], addresses: Sequence[str]
) -> list[dict[str, Any]]:
    """Return what the page shows under a code cell. `full` is that cell in the full edition."""
    pictures = [output for output in full["outputs"] if sliders_of(output)]
    if frames and not pictures:
        raise ValueError("its saved picture does not describe its sliders; run `make notebooks`")
    if "spoiler" in edition.tags_of(cell):
        if frames:
            return [_html(_FOLD.format(player(_redrawn(pictures[-1], frames), addresses)))]
        return [_html(_LEFT_OUT)] if full["outputs"] else []
    return [
        _html(player(output, addresses)) if frames and sliders_of(output) else output
        for output in _without_widgets(cell["outputs"])
    ]


def _without_widgets(outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Leave out each Demo's widget, which needs a kernel, and the style that comes before it."""
    markup = ("".join(output.get("data", {}).get("text/html", "")) for output in outputs)
    styles = {place for place, text in enumerate(markup) if 'class="wb-style"' in text}
    return [each for place, each in enumerate(outputs) if styles.isdisjoint({place, place - 1})]


def _redrawn(picture: dict[str, Any], frames: Sequence[bytes]) -> dict[str, Any]:
    """Replace a Demo's saved picture by the frame of its starting setting."""
    sliders = sliders_of(picture)
    starts = [slider["start"] for slider in sliders]
    number = np.ravel_multi_index(starts, [len(slider["captions"]) for slider in sliders])
    png = io.BytesIO()
    Image.open(io.BytesIO(frames[number])).save(png, "PNG")
    data = picture["data"] | {"image/png": base64.b64encode(png.getvalue()).decode()}
    return picture | {"data": data}


def _html(markup: str) -> dict[str, Any]:
    return {"output_type": "display_data", "metadata": {}, "data": {"text/html": markup}}
