"""Writes the HTML of what a slide shows: a cell's code, text or picture, or a picture's file."""

import ast
import base64
import difflib
import html
import mimetypes
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from rich.text import Text

from workbench.course import edition
from workbench.course.pages.sliders import player, sliders_of
from workbench.course.slides.lecture import Exhibit, PictureFile

Cell = dict[str, Any]
_PICTURE_TYPES = ("image/png", "image/svg+xml", "image/jpeg", "image/gif")
_LINE_RANGE = re.compile(r"(?P<first>\d+)-(?P<last>\d+)")


def _cell_named(name: str, cells: Sequence[Cell]) -> Cell:
    by_id = {cell.get("id", ""): cell for cell in cells if cell["cell_type"] == "code"}
    if name not in by_id:
        meant = difflib.get_close_matches(name, by_id, n=1)
        suggestion = f"; did you mean {meant[0]}?" if meant else ""
        raise ValueError(f"the lesson has no code cell whose id is {name}{suggestion}")
    return by_id[name]


def _lines_of(text: str, part: str) -> str:
    """Cut out a range of lines, which count from 1. With no range, return all."""
    if not part:
        return text
    lines = text.split("\n")
    span = _LINE_RANGE.fullmatch(part)
    if span is None or not 1 <= int(span["first"]) <= int(span["last"]) <= len(lines):
        raise ValueError(f"{part} is not a range of lines within 1-{len(lines)}")
    return "\n".join(lines[int(span["first"]) - 1 : int(span["last"])])


def _definition_of(name: str, source: str) -> str:
    try:
        statements = ast.parse(source).body
    except SyntaxError:
        raise ValueError("the cell is not plain Python, so give a range of lines") from None
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            first = min(part.lineno for part in [node, *node.decorator_list])
            return _lines_of(source, f"{first}-{node.end_lineno}")
    raise ValueError(f"the cell defines no function called {name}")


def _listing(kind: str, text: str, marked_up: str) -> str:
    """Set lines of text. The style sheet is told their extent, and picks type that fits."""
    lines = text.split("\n")
    extent = f"--columns: {max(map(len, lines))}; --rows: {len(lines)}"
    return f'<pre class="{kind}" style="{extent}">{marked_up}</pre>'


def _code(cell: Cell, part: str) -> str:
    source = edition.without_solutions("".join(cell["source"]))
    shown = _definition_of(part, source) if part.isidentifier() else _lines_of(source, part)
    formatter = HtmlFormatter(nowrap=True, noclasses=True, style="xcode")
    return _listing("code", shown, pygments.highlight(shown, PythonLexer(), formatter).rstrip())


def data_address(content: bytes, media_type: str) -> str:
    """Write an address that holds the file itself, so that a page needs no other."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _image(content: bytes, media_type: str, description: str) -> str:
    address = data_address(content, media_type)
    return f'<img class="picture" alt="{html.escape(description)}" src="{address}">'


def _picture_type(output: dict[str, Any]) -> str | None:
    return next((kind for kind in _PICTURE_TYPES if kind in output.get("data", {})), None)


def _picture(output: dict[str, Any], media_type: str, frames: Sequence[str]) -> str:
    if frames and sliders_of(output):
        return player(output, frames)
    saved = "".join(output["data"][media_type])
    # A notebook holds a drawing in SVG as text, and any other picture in base 64.
    content = saved.encode() if media_type == "image/svg+xml" else base64.b64decode(saved)
    return _image(content, media_type, "A figure of the lesson")


def _printed(output: dict[str, Any]) -> str:
    """Return an output's text, with no colours. A warning or a picture has none to show."""
    if output.get("name") == "stderr" or _picture_type(output):
        return ""
    lines = output["text"] if "text" in output else output["data"].get("text/plain", "")
    return Text.from_ansi("".join(lines)).plain.rstrip("\n")


def _output(cell: Cell, part: str, frames: Sequence[str]) -> str:
    """Show the cell's picture. If it has none, or a range of lines is asked for, show its text."""
    for output in cell["outputs"]:
        if output["output_type"] == "error":
            raise ValueError(f"the cell {cell['id']} was saved with a {output['ename']}")
    pictures = [(output, kind) for output in cell["outputs"] if (kind := _picture_type(output))]
    if pictures and not part:
        return "".join(_picture(output, kind, frames) for output, kind in pictures)
    texts = [text for output in cell["outputs"] if (text := _printed(output))]
    if not texts:
        raise ValueError(
            f"the cell {cell['id']} has no saved output; run it and save the notebook, or start "
            "from the full edition, which `workbench lab --solutions` copies"
        )
    shown = _lines_of("\n".join(texts), part)
    return _listing("printed", shown, html.escape(shown))


def exhibit_html(
    exhibit: Exhibit, cells: Sequence[Cell], frames: Mapping[str, Sequence[str]]
) -> str:
    """Write what a directive asks for. A mistake raises a ValueError that gives its line."""
    try:
        cell = _cell_named(exhibit.cell, cells)
        if exhibit.kind == "code":
            return _code(cell, exhibit.part)
        return _output(cell, exhibit.part, frames.get(exhibit.cell, ()))
    except ValueError as error:
        raise ValueError(f"line {exhibit.line}: {error}") from None


def picture_html(picture: PictureFile, folder: Path) -> str:
    """Put a picture's file into the page. Its path starts from `folder`, that of the lecture."""
    path = folder / picture.path
    media_type = mimetypes.guess_type(path)[0] or ""
    if not path.is_file() or media_type not in _PICTURE_TYPES:
        raise ValueError(
            f"line {picture.line}: {picture.path} is not a PNG, SVG, JPEG or GIF file in {folder}"
        )
    return _image(path.read_bytes(), media_type, picture.description)
