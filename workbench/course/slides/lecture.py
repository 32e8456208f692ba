"""Reads a lecture: a Markdown file that says what stands on each slide.

Each heading of level 1 or 2 starts a slide. A paragraph that starts with `@` is a directive, and
all the rest is prose. A lecture holds no result of its own. It names cells of its lesson by their
ids, so its pictures and printed figures are always those of the notebook.

>>> [slide] = read_lecture("## Which is broken?\\n\\n@output suspects\\n\\n@pause\\n\\nIt is *B*.")
>>> slide.blocks[0]
Exhibit(kind='output', cell='suspects', part='', line=3)
>>> slide.blocks[1:]
[Pause(), Prose(html='<p>It is <em>B</em>.</p>\\n')]
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.dollarmath import dollarmath_plugin

from workbench.course.pages.maths import mathml


@dataclass(frozen=True)
class Prose:
    html: str


@dataclass(frozen=True)
class Pause:
    """What follows on the slide waits for the next key."""


@dataclass(frozen=True)
class Exhibit:
    """The code or the output of a lesson's cell."""

    kind: str  # This is "code" or "output".
    cell: str  # This is the cell's id.
    part: str  # This is a range of lines such as "2-5", or a function's name, or empty for all.
    line: int  # The directive stands on this line of the lecture.


@dataclass(frozen=True)
class PictureFile:
    """A lecturer's own picture, written `![description](path)` in a paragraph of its own."""

    path: str
    description: str
    line: int


@dataclass(frozen=True)
class Slide:
    title: str  # This is HTML.
    is_opening: bool
    blocks: list[Prose | Pause | Exhibit | PictureFile] = field(default_factory=list)


def _formula(latex: str, options: Mapping[str, Any]) -> str:
    return mathml(latex, display=options["display_mode"])


# This preset shows raw HTML as text. A line of dashes under a sentence must not make it a heading.
_markdown = MarkdownIt("js-default").disable("lheading")
_markdown.use(
    dollarmath_plugin,
    renderer=_formula,
    double_inline=True,
    allow_space=False,  # Otherwise "$5 or $6" would be maths.
    allow_blank_lines=False,  # Otherwise a formula that is left open would swallow slides.
    allow_labels=False,
)
_HOW_TO_WRITE_MATHS = (
    "this maths cannot be read; write $x$ with no space inside the signs, or $$x$$ as a paragraph "
    r"of its own. In a table write \mid or \vert for |, and for a dollar sign write \$"
)
_NOTE = re.compile(r"<!--.*?-->", re.DOTALL)
#: In prose, a dollar sign that starts no price, or a backslash of LaTeX's, was meant as maths.
_STRAY_MATHS = re.compile(r"(?<!\\)\$(?!\d)|\\[(\[A-Za-z]")
_DIRECTIVE = re.compile(r"^@(pause|code|output)\b", re.MULTILINE)
_FORMULA_AND_STOP = re.compile(r'<span class="math inline">(?:(?!</span>).)*</span>[.,;:?!)]+')


def _refuse_slips(text: SyntaxTreeNode) -> None:
    """Refuse a run of prose in which Markdown has taken some markup for plain text."""
    plain = text.content
    for part in text.walk(include_self=False):
        if part.type == "code_inline" or part.type.startswith("math"):
            plain = plain.replace(f"{part.markup}{part.content}{part.markup}", "", 1)
    if _DIRECTIVE.search(plain):
        raise ValueError("a directive must stand alone, with a blank line before and after")
    if "![" in plain:
        raise ValueError(
            "a picture must stand alone in its paragraph, as ![words](file.png); "
            "put a name that has spaces between < and >"
        )
    if _STRAY_MATHS.search(plain):
        raise ValueError(_HOW_TO_WRITE_MATHS)


def _html(node: SyntaxTreeNode) -> str:
    for part in node.walk():
        if part.type == "inline":
            _refuse_slips(part)
        elif part.type == "math_block" and "$$" in part.content:
            raise ValueError(_HOW_TO_WRITE_MATHS)
    rendered = _markdown.renderer.render(node.to_tokens(), _markdown.options, {})
    # A browser would break the line between a formula and its full stop.
    return _FORMULA_AND_STOP.sub(r'<span class="unbroken">\g<0></span>', rendered)


def _directive(text: str, line: int) -> Pause | Exhibit:
    match text.split():
        case ["@pause"]:
            return Pause()
        case ["@code" | "@output" as word, cell, *part] if len(part) <= 1 and "\n" not in text:
            return Exhibit(word.removeprefix("@"), cell, "".join(part), line)
    raise ValueError(
        f"{text!r} is no directive; write @output CELL, @code CELL or @pause, "
        "with a blank line before and after"
    )


def _block(node: SyntaxTreeNode, line: int) -> Prose | Pause | Exhibit | PictureFile:
    if node.type == "paragraph":
        [text] = node.children
        if text.content.startswith("@"):
            return _directive(text.content, line)
        if [part.type for part in text.children] == ["image"]:
            [image] = text.children
            return PictureFile(unquote(str(image.attrs["src"])), image.content, line)
    return Prose(_html(node))


def _add(node: SyntaxTreeNode, line: int, slides: list[Slide]) -> None:
    """Add one heading, paragraph, list or the like to the slides that have been read so far."""
    if node.type == "heading" and node.tag in ("h1", "h2"):
        slides.append(Slide(_html(node.children[0]), is_opening=node.tag == "h1"))
        return
    if not slides:
        raise ValueError("a lecture must start with a heading, such as '# A title'")
    slides[-1].blocks.append(_block(node, line))


def read_lecture(text: str) -> list[Slide]:
    """Split a lecture into slides. A mistake raises a ValueError that gives its line."""
    # A lecturer's notes go, but not their line breaks, so that each later line keeps its number.
    text = _NOTE.sub(lambda note: "\n" * note[0].count("\n"), text)
    slides: list[Slide] = []
    for node in SyntaxTreeNode(_markdown.parse(text)).children:
        line = node.map[0] + 1 if node.map else 1
        try:
            _add(node, line, slides)
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
    if not slides:
        raise ValueError("it has no slide; start each with a heading, such as '## A title'")
    return slides
