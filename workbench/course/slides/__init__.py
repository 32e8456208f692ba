"""Makes a lesson's lecture into a slideshow: one web page, which needs no kernel and no network.

A notebook is written to be read at a desk, and cutting it up does not make slides for a room. So
each lesson has a lecture, a short text of its own. `lecture.py` reads that text, and `exhibits.py`
fetches the code and the pictures that it names from the notebook. Sliders move through frames that
were drawn beforehand, as they do on the site. `slides.js` handles the keys.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from workbench.course import edition
from workbench.course.pages import maths, sliders
from workbench.course.slides.exhibits import data_address, exhibit_html, picture_html
from workbench.course.slides.lecture import Exhibit, Pause, PictureFile, Slide, read_lecture

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("workbench.course.slides", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def _steps(
    slide: Slide, cells: Sequence[dict[str, Any]], frames: Mapping[str, Sequence[str]], folder: Path
) -> list[list[str]]:
    """Group a slide's HTML by the key press that reveals it."""
    steps: list[list[str]] = [[]]
    for block in slide.blocks:
        if isinstance(block, Pause):
            steps.append([])
        elif isinstance(block, Exhibit):
            steps[-1].append(exhibit_html(block, cells, frames))
        elif isinstance(block, PictureFile):
            steps[-1].append(picture_html(block, folder))
        else:
            steps[-1].append(block.html)
    return steps


def slideshow(
    lesson: Path,
    frames: Mapping[str, Sequence[str]],
    *,
    lecture: Path | None = None,
    maths_font: str | None = None,
) -> str:
    """Write the page of a lesson's slides.

    `frames` holds the addresses of each Demo's frames, by its cell's id. A Demo with none is shown
    as a picture. `lecture` stands in for the lesson's own lecture. `maths_font` is the address of
    the font for formulas, which is otherwise put inside the page.
    """
    lecture = lecture or edition.lecture_of(lesson)
    try:
        cells = json.loads(lesson.read_bytes())["cells"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{lesson} is not a notebook: {error}") from None
    try:
        slides = read_lecture(lecture.read_text(encoding="utf-8-sig"))
        steps = [_steps(slide, cells, frames, lecture.parent) for slide in slides]
    except UnicodeDecodeError:
        raise ValueError(f"{lecture}: it is not in UTF-8; save it with that encoding") from None
    except ValueError as error:
        raise ValueError(f"{lecture}: {error}") from None
    if maths_font is None:
        maths_font = data_address(maths.font_file(), "font/ttf")
    return _templates.get_template("slides.html").render(
        title=slides[0].title,
        slides=zip(slides, steps, strict=True),
        maths_font=maths_font,
        sliders=sliders,
    )
