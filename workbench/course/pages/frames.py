"""Draws each figure with sliders at every setting, so that a page can move them with no kernel.

A figure's `draw` function exists only while its notebook runs. So a child process runs the notebook
as far as its last `Demo`, and saves the frames in a temporary folder; `frame_worker.py` is that
child. A notebook with many frames is run by several children, each of which draws a share.
"""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

from workbench.course.pages.sliders import count_settings
from workbench.plumbing.processes import usable_cores

# A further child must run the notebook again, which pays only if it then has this much to draw.
_FRAMES_PER_CHILD = 100
_CALL_OF_DEMO = re.compile(r"^(\w+\.)*Demo\(", re.MULTILINE)


class FramesError(RuntimeError):
    """A notebook could not be run as far as its last `Demo`, or a setting could not be drawn."""


class _Share(NamedTuple):
    """One child's work: of each Demo's settings, every `step`-th, beginning at `first`."""

    name: str
    cells: list[dict[str, Any]]
    first: int
    step: int


def draw_frames(notebook: dict[str, Any]) -> dict[str, list[bytes]]:
    """Return, by cell id, the WebP of every setting of each Demo, in the order of `Demo.settings`.

    This runs the notebook's code. If a cell fails, FramesError names the cell and the cause.
    """
    title = _title(notebook)
    return draw_notebooks({title: notebook})[title]


def draw_notebooks(notebooks: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, list[bytes]]]:
    """Do as `draw_frames` does for several notebooks at once, by name, on all cores."""
    cores = usable_cores()
    shares: list[_Share] = []
    # The largest go first, so that no core is left with a long job at the end.
    for name in sorted(notebooks, key=lambda name: -_count_frames(notebooks[name])):
        if cells := _up_to_last_demo(notebooks[name]["cells"]):
            children = math.ceil(_count_frames(notebooks[name]) / _FRAMES_PER_CHILD)
            children = min(max(children, 1), cores)
            shares += [_Share(name, cells, first, children) for first in range(children)]

    numbered: dict[str, dict[str, dict[int, bytes]]] = {name: {} for name in notebooks}
    pool = ThreadPoolExecutor(cores)
    try:
        jobs = {pool.submit(_draw_share, share): share for share in shares}
        for job in as_completed(jobs):
            share = jobs[job]
            for (cell, setting), frame in job.result().items():
                cell_id = share.cells[cell]["id"]
                numbered[share.name].setdefault(cell_id, {})[setting] = frame
    finally:
        pool.shutdown(cancel_futures=True)  # After a failure or Ctrl-C, no further child starts.
    return {
        name: {cell_id: [frames[n] for n in sorted(frames)] for cell_id, frames in demos.items()}
        for name, demos in numbered.items()
    }


def _title(notebook: dict[str, Any]) -> str:
    prose = ("".join(c["source"]) for c in notebook["cells"] if c["cell_type"] == "markdown")
    heading = re.search(r"^# (.+)", next(prose, ""), re.MULTILINE)
    return f"“{heading[1]}”" if heading else "the notebook"


def _count_frames(notebook: dict[str, Any]) -> int:
    outputs = (output for cell in notebook["cells"] for output in cell.get("outputs", ()))
    return sum(map(count_settings, outputs))


def _shows_demo(cell: Mapping[str, Any]) -> bool:
    """Say whether a cell ends in a Demo, going by its saved output, or else by its code."""
    return cell["cell_type"] == "code" and (
        any(map(count_settings, cell["outputs"]))
        or bool(_CALL_OF_DEMO.search("".join(cell["source"])))
    )


def _up_to_last_demo(cells: list[dict[str, Any]]) -> list[dict[str, Any]]:
    places = [place for place, cell in enumerate(cells) if _shows_demo(cell)]
    return cells[: places[-1] + 1] if places else []


def _draw_share(share: _Share) -> dict[tuple[int, int], bytes]:
    """Run one child, and return its frames by the indices of their cell and their setting."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "cells.json").write_text(json.dumps(share.cells), "utf-8")
        (folder / "work").mkdir()
        worker = [sys.executable, "-m", "workbench.course.pages.frame_worker"]
        child = subprocess.run(
            [*worker, scratch, str(share.first), str(share.step)],
            env=os.environ | {"MPLBACKEND": "agg", "IPYTHONDIR": str(folder / "ipython")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        # The child notes what it is doing, so that even a crash can be traced to its cell.
        progress = folder / "progress.txt"
        if not progress.exists():
            raise FramesError(f"cannot start to draw the sliders of {share.name}:\n{child.stderr}")
        if doing := progress.read_text("utf-8"):
            failure = folder / "failure.txt"
            ending = f"Python ended with status {child.returncode}"
            cause = failure.read_text("utf-8") if failure.exists() else ending
            raise FramesError(f"cannot draw the sliders of {share.name}: in {doing}, {cause}")
        return {
            (int(path.parent.name), int(path.stem)): path.read_bytes()
            for path in folder.glob("frames/*/*.webp")
        }
