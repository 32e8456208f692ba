"""The lectures' texts, the reader of such a text, and `workbench slides`."""

import json
import re
import shutil

import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from typer.testing import CliRunner

from workbench.cli import app
from workbench.course import edition
from workbench.course.slides import slideshow
from workbench.course.slides.lecture import Exhibit, Pause, Prose, read_lecture

each_lesson = pytest.mark.parametrize("lesson", edition.lessons(), ids=lambda path: path.stem)
CODE = """import math

def area(r):
    # BEGIN SOLUTION
    return math.pi * r**2
    # END SOLUTION

print("<b>")"""


@each_lesson
def test_a_lecture_fills_an_hour_with_pictures_sliders_and_questions(lesson):
    slides = read_lecture(edition.lecture_of(lesson).read_text(encoding="utf-8"))
    blocks = [block for slide in slides for block in slide.blocks]
    shown = {block.cell for block in blocks if isinstance(block, Exhibit)}
    cells = [cell for cell in json.loads(lesson.read_bytes())["cells"] if cell["id"] in shown]
    assert 20 <= len(slides) <= 30
    assert blocks.count(Pause()) >= 3
    assert slideshow(lesson, {}, maths_font="").count("<img ") >= 4
    assert [block for block in blocks if isinstance(block, Prose) and "$" in block.html] == []
    assert any("Slider(" in "".join(cell["source"]) for cell in cells)


@pytest.fixture
def slides_of(tmp_path):
    """Returns the slides' HTML for a lecture on a small lesson."""
    printed = [
        new_output("stream", name="stderr", text="A warning"),
        new_output("stream", text=""),
        new_output("stream", text="one <b>\n\x1b[31mtwo\x1b[0m\nthree\n"),
    ]
    cells = [new_code_cell(CODE, id="circle", outputs=printed), new_code_cell("x = 1", id="quiet")]
    error = new_output("error", ename="NameError", evalue="f", traceback=[])
    drawing = new_output("display_data", {"image/svg+xml": "<svg/>", "text/plain": "A figure"})
    cells.append(new_code_cell("%time f()", id="failed", outputs=[error]))
    cells.append(new_code_cell("draw()", id="drawing", outputs=[drawing]))
    (tmp_path / "lesson.ipynb").write_text(json.dumps(new_notebook(cells=cells)))

    def slides_of(text, encoding="utf-8"):
        (tmp_path / "lecture.md").write_bytes(text.encode(encoding))
        page = slideshow(
            tmp_path / "lesson.ipynb", {}, lecture=tmp_path / "lecture.md", maths_font=""
        )
        return re.search("<main>(.*)</main>", page, re.DOTALL)[1]

    return slides_of


def test_an_exhibit_can_be_a_function_or_some_lines_and_never_shows_a_solution(slides_of):
    function = slides_of("## A\n\n@code circle area")
    assert "area" in function
    assert not re.search("import|print|math", function)
    assert ">two\nthree</pre>" in slides_of("## A\n\n@output circle 2-3")


def test_text_stays_text_and_a_fence_may_hold_anything(slides_of):
    fence = "```\n## no slide\n@pause\n```"
    page = slides_of(f"## <b>\n\n<script>1</script>\n\n@output circle\n\n@code circle\n\n{fence}")
    assert not re.search("<b>|<script", page)
    assert page.count("<section") == page.count('class="step"') == 1


def test_a_picture_is_put_inside_the_page_from_a_file_or_a_cell(slides_of, tmp_path):
    (tmp_path / "my drawing.svg").write_text("<svg/>")
    page = slides_of('## A\n\n![a "quote"](<my drawing.svg>)\n\n@output drawing')
    assert page.count('src="data:image/svg+xml;base64,PHN2Zy8+"') == 2
    assert 'alt="a &quot;quote&quot;"' in page


def test_prices_are_no_maths_and_another_encoding_is_named(slides_of):
    assert "$5 or $6" in slides_of("## A\n\n$5 or $6")
    assert "in $, or <code>$x</code>" in slides_of("## A\n\nin \\$, or `$x`")
    with pytest.raises(ValueError, match="not in UTF-8"):
        slides_of("## A · b", "cp1252")


def test_a_note_stays_out_of_the_page_and_a_rule_starts_no_slide(slides_of):
    page = slides_of("## A\n\nAsk <!-- the answer -->\n---\n\n<!--\n## Spare\n-->")
    assert not re.search("answer|Spare", page)
    assert page.count("<section") == 1


def test_a_lecture_saved_on_windows_gives_the_same_slides(slides_of):
    text = "# A · b\n\n$\\ln u$\n\n## B\n\n@output circle\n"
    assert slides_of(text.replace("\n", "\r\n"), "utf-8-sig") == slides_of(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it has no slide"),
        ("Hello\n\n## A", "line 1: a lecture must start with a heading"),
        ("## A\n\n@outptu circle", "line 3: '@outptu circle' is no directive"),
        ("## A\n\nLook:\n@output circle", "line 3: .* with a blank line before and after"),
        ("## A\n\n- one\n@pause\n- two", "line 3: .* must stand alone"),
        ("## A\n\nSee ![it](a.png) here", "line 3: .* must stand alone"),
        ("## A\n\n![it](missing.png)", "line 3: missing.png is not a PNG"),
        ("## A\n\n![it](lesson.ipynb)", "line 3: lesson.ipynb is not a PNG"),
        ("## A\n\n@output failed", "saved with a NameError"),
        ("## A\n\n@code failed f", "not plain Python"),
        ("## A\n\n![it](my photo.png)", "line 3: .* between < and >"),
        ("## A\n\n$$\na\n\n## B\n\n$$\nb\n$$", "line 3: this maths cannot be read"),
        ("## A\n\n$$a$$ and $$b$$", "line 3: this maths cannot be read"),
        ("## A\n\n<!-- a\n\nb -->\n\n$ x + y $", "line 7: this maths cannot be read"),
        ("## A \\(x\\)", "line 1: this maths cannot be read"),
        ("## A\n\n| a | b |\n|-|-|\n| $P(A|B)$ | c |", "line 3: this maths cannot be read"),
        ("## A\n\n$x = 50%$", "a % hides"),
        ("## A\n\n@output circel", "line 3: .* did you mean circle"),
        ("## A\n\n@output quiet", "quiet has no saved output"),
        ("## A\n\n@output circle 2-9", "2-9 is not a range of lines within 1-3"),
        ("## A\n\n@code circle volume", "no function called volume"),
        ("## A\n\nText\n\n$\\nonsense$", "line 5: .*nonsense"),
    ],
)
def test_a_slip_is_named_with_its_file_and_line(slides_of, text, message):
    with pytest.raises(ValueError, match=f"lecture.md: .*{message}"):
        slides_of(text)


def test_the_command_keeps_and_uses_a_lecturers_own_text_and_notebook(tmp_path):
    def run():
        return CliRunner().invoke(app, ["slides", str(tmp_path), "--lesson", "2", "--still"])

    lesson = edition.numbered_lesson(2)
    text, page = (tmp_path / f"{lesson.stem}.{suffix}" for suffix in ("md", "html"))
    assert run().exit_code == 0
    assert text.read_bytes() == edition.lecture_of(lesson).read_bytes()

    mine = "## My own title\n\n@code three-formulas\n"
    text.write_text(mine)
    copy = tmp_path / shutil.copy(lesson, tmp_path)
    copy.write_bytes(copy.read_bytes().replace(b"by_floor", b"by_rounding"))
    assert run().exit_code == 0
    assert text.read_text() == mine
    good = page.read_text(encoding="utf-8")
    assert "My own title" in good
    assert "by_rounding" in good

    text.write_text("## A\n\n@output nothing")
    assert run().exit_code == 2
    assert page.read_text(encoding="utf-8") == good
