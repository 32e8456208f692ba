"""Build the lessons, the docs and the API reference into static pages. A warning is an error.

Usage: python tools/site/build.py FOLDER
"""

import json
import re
import shutil
import sys
import tempfile
from importlib import resources
from pathlib import Path

from reference import reference_page
from sphinx.cmd.build import build_main

from workbench.course import edition

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def static_lesson(lesson: Path) -> str:
    """Return the lesson's student edition, with a picture in place of each figure with sliders."""
    notebook = edition.student_edition(json.loads(lesson.read_bytes()))
    for cell in notebook["cells"]:
        if any(line.startswith("Demo(") for line in cell["source"]):
            del cell["outputs"][-3:-1]  # the widget, and its style
    return json.dumps(notebook)


def contents(caption: str, pages: list[str]) -> str:
    """Write one group of the sidebar, as a table of contents that the page itself hides."""
    return f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n" + "\n".join(pages) + "\n```\n"


def groups_of_pages(readme: str) -> dict[str, list[str]]:
    """Read the README's tables of pages, so that the site groups and orders them alike."""
    tables = re.findall(r"^\| (\w+) \| Topic \|\n((?:\|.*\n)+)", readme, re.M)
    return {title: re.findall(r"^\| \[.*?\]\((.*?)\)", rows, re.M) for title, rows in tables}


def stage(folder: Path) -> None:
    """Gather in `folder` all that Sphinx reads. The README becomes the front page."""
    for name in ("docs", "figures"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copytree(HERE / "static", folder / "_static")
    for path in (ROOT / "LICENSE", ROOT / "CHANGELOG.md", HERE / "conf.py"):
        shutil.copy(path, folder)
    font = resources.files("ziamath") / "fonts" / "STIXTwoMath-Regular.ttf"
    (folder / "_static" / font.name).write_bytes(font.read_bytes())
    (folder / "notebooks").mkdir()
    for lesson in edition.lessons():
        (folder / "notebooks" / lesson.name).write_text(static_lesson(lesson), "utf-8")
    (folder / "api.md").write_text(reference_page(), "utf-8")

    readme = (ROOT / "README.md").read_text("utf-8")
    manual = groups_of_pages(readme)
    manual["Reference"].append("api.md")
    lessons = [f"notebooks/{lesson.name}" for lesson in edition.lessons()]
    groups = {"Tutorial": manual.pop("Tutorial"), "Lessons": lessons, **manual}
    sidebar = "".join(contents(caption, pages) for caption, pages in groups.items())
    (folder / "index.md").write_text(readme + sidebar, "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        stage(source)
        options = ["-W", "--keep-going", "-q", "-E", "-d", f"{scratch}/trees"]
        sys.exit(build_main([*options, str(source), sys.argv[1]]))
