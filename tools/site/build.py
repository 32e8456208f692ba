"""Build the lessons, the docs and the API reference into static pages. A warning is an error.

Usage: python tools/site/build.py FOLDER
"""

import json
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
    """The student edition, in which a figure with sliders is its picture."""
    notebook = edition.student_edition(json.loads(lesson.read_bytes()))
    for cell in notebook["cells"]:
        if any(line.startswith("Demo(") for line in cell["source"]):
            del cell["outputs"][-3:-1]  # the widget, and its style
    return json.dumps(notebook)


def contents(caption: str, pages: list[str]) -> str:
    return f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n" + "\n".join(pages) + "\n```\n"


def stage(folder: Path) -> None:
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
    docs = sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))
    in_order = sorted(docs, key=lambda page: readme.rindex(f"({page})"))  # as its table has them
    lessons = [f"notebooks/{lesson.name}" for lesson in edition.lessons()]
    trees = contents("Lessons", lessons) + contents("Manual", [*in_order, "CHANGELOG.md", "api.md"])
    (folder / "index.md").write_text(readme + trees, "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        stage(source := Path(scratch, "source"))
        options = ["-W", "--keep-going", "-q", "-E", "-d", f"{scratch}/trees"]
        sys.exit(build_main([*options, str(source), sys.argv[1]]))
