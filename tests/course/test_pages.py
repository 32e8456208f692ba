"""Formulas, sliders and frames, which the site and the slideshows share."""

import base64
import io
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from workbench.course import Demo, Slider, edition
from workbench.course.pages import frames
from workbench.course.pages.frame_worker import as_webp
from workbench.course.pages.frames import FramesError, draw_frames
from workbench.course.pages.maths import mathml
from workbench.course.pages.sliders import SCRIPT, STYLE, player, sliders_of

GAPS = {"0.167em": "·", "0.222em": "_", "0.278em": " "}


def spelled(latex):
    """A formula's text, with a sign for each thin, medium and thick space."""
    elements = ElementTree.fromstring(mathml(latex, display=False)).iter()
    return "".join(GAPS.get(each.get("width"), each.text or "") for each in elements)


@pytest.mark.parametrize(
    ("latex", "expected"),
    [
        (r"\ln u", "ln·u"),
        (r"\ln(u)", "ln(u)"),
        (r"\sin x", "sin·x"),
        (r"2\log n", "2·log·n"),
        (r"\operatorname{Var} X", "Var·X"),
        (r"\max_i x_i", "maxi·xi"),
        (r"\arg\max x", "arg·max·x"),
        (r"-\ln u = a - b", "−·ln·u = a_−_b"),
        (r"(-1, +1)", "(−1,·+1)"),
        (r"a \bmod b", "a_mod_b"),
        (r"|x|/2", "|x|/2"),
        (r"x^{a+b}", "xa+b"),
        (r"1{,}000", "1,000"),
        (r"X \overset{d}{=} Y", "X =d Y"),
        (r"\text{a }\mathbb{E}", "a\xa0𝔼"),
        (r"\text{5\% of $n$}", "5%\xa0of\xa0n"),
        (r"\boldsymbol\mu", "𝝁"),
    ],
)
def test_a_formula_is_spaced_as_by_tex(latex, expected):
    assert spelled(latex) == expected


@pytest.mark.parametrize(
    ("latex", "cause"),
    [
        (r"\nosuch x", r"command \\nosuch"),
        (r"\begin{nosuch}x\end{nosuch}", "environment nosuch"),
        (r"\frac{a}{b", "braces"),
        (r"\left( a", "malformed"),
        (r"a \\ b", "belong in an environment"),
        (r"a &= b", "belong in an environment"),
    ],
)
def test_what_cannot_be_typeset_is_refused(latex, cause):
    with pytest.raises(ValueError, match=cause):
        mathml(latex, display=True)


def test_a_formula_puts_no_markup_into_the_page():
    markup = mathml(r"\text{<b>} \href{other.html}{a} \style{color: red}{b}", display=False)
    assert not re.search("<b>|href|red", markup)
    assert "&lt;b&gt;" in markup


@pytest.mark.parametrize("lesson", edition.lessons(), ids=lambda lesson: lesson.name[:2])
def test_every_formula_of_a_lesson_can_be_typeset(lesson):
    cells = json.loads(lesson.read_bytes())["cells"]
    prose = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    for dollars, latex in re.findall(r"(?<!\\)(\$\$?)(.+?)\1", prose, re.DOTALL):
        assert ElementTree.fromstring(mathml(latex, display=dollars == "$$")).find("*") is not None


@pytest.mark.slow
def test_a_browser_lines_up_the_signs_of_aligned_and_the_conditions_of_cases(page):
    def lefts(latex, text):
        page.set_content(mathml(latex, display=True))
        return [each.bounding_box()["x"] for each in page.get_by_text(text, exact=True).all()]

    first, second = lefts(r"\begin{aligned} a + b &= c \\[2pt] d &= e + f + g \end{aligned}", "=")
    assert first == pytest.approx(second, abs=1)
    first, second = lefts(r"\begin{cases} 1 & x < 0 \\ a + b & x > 1000 \end{cases}", "x")
    assert first == pytest.approx(second, abs=1)


def png_of(width):
    file = io.BytesIO()
    Image.new("RGB", (width, 10)).save(file, "PNG")
    return file.getvalue()


def saved_picture(label="rate"):
    sliders = [
        {"label": label, "captions": ["low", "high"], "start": 0},
        {"label": "draws", "captions": ["1", "10", "1,000"], "start": 1},
    ]
    data = {"image/png": base64.b64encode(png_of(300)).decode(), "text/plain": ["A figure"]}
    return {"data": data, "metadata": {"workbench": {"sliders": sliders}}}


def test_a_player_needs_a_demos_picture_and_a_frame_for_each_setting():
    printed = {"output_type": "stream", "text": "1"}
    assert sliders_of(printed) == []
    with pytest.raises(ValueError, match="not the picture of a Demo"):
        player(printed, [])
    with pytest.raises(ValueError, match="6 settings, but there are 5 frames"):
        player(saved_picture(), ["frame.webp"] * 5)


@pytest.mark.slow
def test_a_player_shows_the_latest_frame_and_owns_up_to_a_missing_one(page):
    waiting = {}
    page.route("**/*.png", lambda route: waiting.update({route.request.url[-5]: route}))
    markup = player(saved_picture('<i>"rate"'), [f"http://127.0.0.1:1/{n}.png" for n in range(6)])
    page.set_content(f"<style>{STYLE}</style><script>{SCRIPT}</script>{markup}")
    rate, draws = page.get_by_label('<i>"rate"'), page.get_by_label("draws")
    picture, status = page.locator("img"), page.get_by_role("status")
    places = [each.bounding_box() for each in (picture, draws)]

    def press(slider, key, frame):
        with page.expect_request(f"**/{frame}.png"):
            slider.press(key)
        while str(frame) not in waiting:
            page.wait_for_timeout(10)
        return waiting[str(frame)]

    assert waiting == {}
    slow = press(rate, "ArrowRight", 4)
    assert picture.get_attribute("src").startswith("data:")
    press(draws, "End", 5).fulfill(body=png_of(300))
    page.wait_for_selector("img[src$='5.png']")
    assert page.locator(".wb-readout").all_inner_texts() == ["high", "1,000"]
    assert [each.bounding_box() for each in (picture, draws)] == places

    with page.expect_request_finished():
        slow.fulfill(body=png_of(300))
    press(draws, "Home", 3).abort()
    status.get_by_text("could not be loaded").wait_for()
    assert picture.get_attribute("src").endswith("5.png")

    press(rate, "ArrowLeft", 0).fulfill(body=png_of(300))
    page.wait_for_selector("img[src$='0.png']")
    assert status.inner_text() == ""


def pixels(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"), dtype=int)


def test_a_frame_is_as_sharp_as_its_picture_and_smaller():
    def draw(figure, top):
        figure.add_subplot(title="A line", xlabel="x").plot([0, top])

    png = Demo(draw, top=Slider("top", [1], 1)).picture()
    assert np.abs(pixels(as_webp(png)) - pixels(png)).max() <= 8
    assert len(as_webp(png)) < len(png) / 2


def notebook_of(*sources):
    title = {"cell_type": "markdown", "source": "# 99 · Colours", "metadata": {}}
    code = {"cell_type": "code", "metadata": {}, "outputs": []}
    cells = [code | {"id": f"c{n}", "source": source} for n, source in enumerate(sources)]
    return {"cells": [title, *cells]}


COLOURS = """from workbench.course import Demo, Slider
open("litter.txt", "w").close()
def draw(figure, red, blue):
    figure.set_facecolor((red, 0, blue))
"""
DEMO = "Demo(draw, red=Slider('red', [0, 1], 0), blue=Slider('blue', [0, 0.2, {}], 0))"


@pytest.mark.slow
def test_frames_come_in_order_from_several_children_and_later_cells_never_run(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(frames, "_FRAMES_PER_CHILD", 3)
    monkeypatch.setattr("workbench.course.pages.frames.usable_cores", lambda: 2)
    notebook = notebook_of(COLOURS, DEMO.format(1), "1 / 0")
    notebook["cells"][2]["outputs"] = [saved_picture()]
    drawn = draw_frames(notebook)
    assert list(drawn) == ["c1"]
    corners = [pixels(frame)[0, 0].tolist() for frame in drawn["c1"]]
    assert corners == [[red, 0, blue] for red in (0, 255) for blue in (0, 51, 255)]
    assert list(tmp_path.iterdir()) == []


def test_a_notebook_with_no_demo_is_not_run():
    assert draw_frames(notebook_of("1 / 0")) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "message"),
    [
        ("import no_such", "cell 2 .*`import no_such`.* library no_such is needed"),
        ("import os\nos._exit(3)", "cell 2 .* ended with status 3"),
        (COLOURS, "cell 3 .* setting {'red': 0, 'blue': 7}, ValueError"),
    ],
    ids=["missing library", "crash", "bad setting"],
)
def test_a_failure_names_the_lesson_the_cell_and_the_cause(first, message):
    with pytest.raises(FramesError, match=f"99 · Colours.*{message}"):
        draw_frames(notebook_of(first, DEMO.format(7)))
