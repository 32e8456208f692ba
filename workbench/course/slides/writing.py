"""Writes a slideshow into a lecturer's folder, beside the text that it was made from."""

import json
from pathlib import Path

from workbench.course import edition
from workbench.course.pages.frames import draw_frames
from workbench.course.slides import slideshow
from workbench.course.slides.exhibits import data_address
from workbench.plumbing.saving import write_whole


def write_slides(folder: Path, lesson: Path, *, with_sliders: bool) -> Path:
    """Write the lesson's slides as one file in `folder`, and return its path.

    The lecture's text is copied there too, unless it is there already. The folder's own lecture and
    notebook are used in place of ours, so a lecturer can edit either and run this again.
    """
    folder.mkdir(parents=True, exist_ok=True)
    ours = edition.lecture_of(lesson)
    lecture = folder / ours.name
    if not lecture.exists():
        write_whole(lecture, ours.read_bytes())
    if (folder / lesson.name).exists():
        lesson = folder / lesson.name

    # This comes first so that a slip in the lecture is reported before the frames' long drawing.
    page = slideshow(lesson, {}, lecture=lecture)
    if with_sliders:
        drawn = draw_frames(edition.student_edition(json.loads(lesson.read_bytes())))
        frames = {
            cell: [data_address(frame, "image/webp") for frame in pictures]
            for cell, pictures in drawn.items()
        }
        page = slideshow(lesson, frames, lecture=lecture)
    target = lecture.with_suffix(".html")
    write_whole(target, page)
    return target
