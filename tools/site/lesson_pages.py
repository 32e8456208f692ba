"""Turns a lesson into its page, its slideshow, its frames and a notebook to download.

The page and the download are the student edition. That has no saved output in a cell that is tagged
"spoiler", since a student runs the cell to see it. A page cannot be run, so it takes that output
from the full edition, and folds it away.
"""

import html
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench.course import edition
from workbench.course.pages.maths import FONT_NAME
from workbench.course.pages.sliders import player, sliders_of
from workbench.course.slides import slideshow

Cell = dict[str, Any]
Notebook = dict[str, Any]

FRAMES = "_frames"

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
_FOLD = "<details><summary><b>Guess first, then open the result</b></summary>{}</details>"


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
    slides = slideshow(lesson, addresses, maths_font=f"../_static/{FONT_NAME}")
    _write(files / "lectures" / f"{lesson.stem}.html", slides)

    cells = []
    for cell, full in zip(student["cells"], json.loads(lesson.read_bytes())["cells"], strict=True):
        if cell["cell_type"] == "code":
            try:
                outputs = _outputs(cell, full, addresses.get(cell["id"], ()))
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


def _outputs(cell: Cell, full: Cell, frames: Sequence[str]) -> list[dict[str, Any]]:
    """Return what the page shows under a code cell. `full` is that cell in the full edition."""
    is_spoiler = "spoiler" in edition.tags_of(cell)
    outputs = _without_widgets((full if is_spoiler else cell)["outputs"])
    if frames and not any(map(sliders_of, outputs)):
        raise ValueError("its saved picture does not describe its sliders; run `make notebooks`")
    outputs = [
        _html(player(output, frames)) if frames and sliders_of(output) else output
        for output in outputs
    ]
    if is_spoiler and outputs:
        return [_html(_FOLD.format("".join(map(_markup_of, outputs))))]
    return outputs


def _without_widgets(outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Leave out the two outputs before each Demo's picture, which are its style and its widget."""
    kept: list[dict[str, Any]] = []
    for output in outputs:
        if sliders_of(output):
            del kept[-2:]
        kept.append(output)
    return kept


def _markup_of(output: dict[str, Any]) -> str:
    """Write an output as HTML ourselves, since Sphinx cannot set one inside a fold."""
    data = {kind: "".join(content) for kind, content in output.get("data", {}).items()}
    if "text/html" in data:
        return data["text/html"]
    if "image/png" in data:
        return f'<img alt="A figure" src="data:image/png;base64,{data["image/png"].strip()}">'
    return f"<pre>{html.escape(data.get('text/plain') or ''.join(output['text']))}</pre>"


def _html(markup: str) -> dict[str, Any]:
    return {"output_type": "display_data", "metadata": {}, "data": {"text/html": markup}}
