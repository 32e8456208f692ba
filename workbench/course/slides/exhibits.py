"""Turns a cell of a lesson into HTML for a slide: its code, its printed text or its picture."""

import ast
import difflib
import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from workbench.course import edition
from workbench.course.pages.sliders import player, sliders_of
from workbench.course.slides.lecture import Exhibit

Cell = dict[str, Any]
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
    for node in ast.parse(source).body:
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


def _picture(output: dict[str, Any], frames: Sequence[str]) -> str:
    if frames and sliders_of(output):
        return player(output, frames)
    png = html.escape("".join(output["data"]["image/png"]).strip())
    return f'<img class="picture" alt="A figure of the lesson" src="data:image/png;base64,{png}">'


def _output(cell: Cell, part: str, frames: Sequence[str]) -> str:
    """Show the cell's picture. If it has none, or a range of lines is asked for, show its text."""
    pictures = [output for output in cell["outputs"] if "image/png" in output.get("data", {})]
    if pictures and not part:
        return "".join(_picture(output, frames) for output in pictures)
    texts = [
        "".join(output.get("text") or output["data"].get("text/plain", "")).rstrip("\n")
        for output in cell["outputs"]
        if output not in pictures
    ]
    if not texts:
        raise ValueError(
            f"the cell {cell['id']} has no saved output; run it, and save the notebook"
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
