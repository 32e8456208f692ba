"""Build the lessons, the docs and the API reference into static pages. A warning is an error.

Most of the time goes into drawing each figure at every setting of its sliders, on all cores.
"""

import argparse
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lesson_pages import FRAMES, publish, student_notebook
from reference import reference_page
from sphinx.cmd.build import build_main

from workbench.course import edition
from workbench.course.pages import maths, sliders
from workbench.course.pages.frames import FramesError, draw_notebooks

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MOST_BYTES = 100_000_000


def contents(caption: str, pages: list[str]) -> str:
    """Write one group of the sidebar, as a table of contents that the page itself hides."""
    return f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n" + "\n".join(pages) + "\n```\n"


def groups_of_pages(readme: str) -> dict[str, list[str]]:
    """Read the README's tables of pages, so that the site groups and orders them alike."""
    tables = re.findall(r"^\| (\w+) \| Topic \|\n((?:\|.*\n)+)", readme, re.M)
    return {title: re.findall(r"^\| \[.*?\]\((.*?)\)", rows, re.M) for title, rows in tables}


def stage(folder: Path, live: Sequence[Path]) -> None:
    """Gather in `folder` all that Sphinx reads, with frames for the sliders of the `live` lessons.

    The README becomes the front page.
    """
    for name in ("docs", "figures"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copytree(HERE / "static", folder / "_static")
    shutil.copytree(HERE / "templates", folder / "_templates")
    (folder / "_static" / "sliders.js").write_text(sliders.SCRIPT, "utf-8")
    (folder / "_static" / "sliders.css").write_text(sliders.STYLE, "utf-8")
    for path in (ROOT / "LICENSE", ROOT / "CHANGELOG.md", HERE / "conf.py"):
        shutil.copy(path, folder)
    (folder / "_static" / maths.FONT_NAME).write_bytes(maths.font_file())
    frames = draw_notebooks({lesson.name: student_notebook(lesson) for lesson in live})
    for lesson in edition.lessons():
        publish(lesson, frames.get(lesson.name, {}), pages=folder, files=folder / "_files")
    (folder / "api.md").write_text(reference_page(), "utf-8")

    readme = (ROOT / "README.md").read_text("utf-8")
    manual = groups_of_pages(readme)
    manual["Reference"].append("api.md")
    lessons = [f"notebooks/{lesson.name}" for lesson in edition.lessons()]
    groups = {"Tutorial": manual.pop("Tutorial"), "Lessons": lessons, **manual}
    sidebar = "".join(contents(caption, pages) for caption, pages in groups.items())
    (folder / "index.md").write_text(readme + sidebar, "utf-8")


def require_small(site: Path) -> None:
    """Refuse a site that is too large to host freely, and name the figure that weighs most."""

    def size(folder: Path) -> int:
        return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())

    if size(site) > MOST_BYTES:
        heaviest = max(site.glob(f"{FRAMES}/*/*"), key=size, default=site)
        raise ValueError(
            f"the site takes {size(site) / 1e6:.1f} MB, but may take {MOST_BYTES / 1e6:.0f} MB; "
            f"{size(heaviest) / 1e6:.1f} MB of it is in {heaviest}"
        )


def build(site: Path, live: Sequence[Path]) -> int:
    """Build the site, and return Sphinx's exit status."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        stage(source, live)
        # An earlier build's frames would count towards the limit.
        shutil.rmtree(site / FRAMES, ignore_errors=True)
        options = ["-W", "--keep-going", "-q", "-E", "-d", f"{scratch}/trees"]
        status = build_main([*options, str(source), str(site)])
    require_small(site)
    return status


def main() -> int:
    lessons = {int(lesson.name[:2]): lesson for lesson in edition.lessons()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the site goes")
    parser.add_argument(
        "--frames",
        nargs="*",
        type=int,
        choices=lessons,
        default=list(lessons),
        metavar="LESSON",
        help="draw the frames of these lessons only; the others' figures are plain pictures",
    )
    arguments = parser.parse_args()
    try:
        return build(arguments.folder, [lessons[number] for number in arguments.frames])
    except (FramesError, OSError, ValueError) as error:
        sys.exit(f"The site failed to build: {error}")


if __name__ == "__main__":
    sys.exit(main())
