"""The lectures as slideshows, on a projector of 1366 by 768, with a lecturer's keys."""

import subprocess
import sys

import pytest

from workbench.course import edition

from projector import SCREEN, faults_of_slides, open_slides

pytestmark = pytest.mark.slow

#: The slide in view, and how many of its steps are still hidden.
PLACE = """() => [
    [...document.querySelectorAll(".slide")].findIndex(slide => slide.offsetHeight > 0),
    document.querySelectorAll(".current .waiting").length,
]"""
STEPS = """() => [...document.querySelectorAll(".slide")].map(
    slide => slide.querySelectorAll(".step").length)"""


def test_a_room_can_read_every_slide(page, tmp_path):
    faults = {}
    for lesson in edition.lessons():
        open_slides(page, tmp_path, lesson)
        faults[lesson.stem] = faults_of_slides(page)
    assert {name: found for name, found in faults.items() if found} == {}


def test_each_fault_of_a_slide_is_noticed(page, tmp_path):
    lesson = edition.numbered_lesson(2)
    slides = {
        "overflows": "\n\n".join(["A line."] * 20),
        "runs off the side": "$$" + " + ".join(["x"] * 60) + "$$",
        "thin strip": "Little.",
        "picture is only": "\n\n".join(["A line."] * 8 + ["@output sliding-rulers"]),
    }
    lecture = tmp_path / "lecture.md"
    lecture.write_text("".join(f"## Title\n\n{body}\n\n" for body in slides.values()))
    open_slides(page, tmp_path, lesson, lecture)
    for number, fault in enumerate(slides, 1):
        assert any(fault in found for found in faults_of_slides(page)[number]), fault
    page.add_style_tag(content="p { font-size: 23px }")
    assert "its prose is 23 px" in faults_of_slides(page)[3]


def test_nothing_of_an_overfull_slide_goes_by_unseen_or_unprinted(page, tmp_path):
    from playwright.sync_api import expect

    lecture = tmp_path / "lecture.md"
    lecture.write_text(
        "## Long\n\n"
        + "- A point\n" * 16
        + "\n@pause\n\nThe answer\n\n## Last\n\n"
        + f"$${' + '.join('x' * 40)} + z$$"
    )
    open_slides(page, tmp_path, edition.numbered_lesson(2), lecture)
    page.keyboard.press("Space")
    expect(page.locator("li").last).to_be_in_viewport(ratio=0.9)
    page.keyboard.press("Space")
    expect(page.get_by_text("The answer")).to_be_in_viewport(ratio=0.9)
    page.keyboard.press("Space")
    assert page.evaluate(PLACE) == [1, 0]
    expect(page.locator("mi").last).to_be_in_viewport(ratio=0.9)
    page.keyboard.press("Home")
    expect(page.locator("li").first).to_be_in_viewport(ratio=0.9)
    page.emulate_media(media="print")
    assert page.locator(".slide").first.bounding_box()["height"] > SCREEN["height"]


def test_a_lecturer_goes_through_it_all_with_any_one_key_and_moves_a_slider(page, tmp_path):
    from playwright.sync_api import expect

    command = [sys.executable, "-m", "workbench", "slides", tmp_path, "--lesson", "1"]
    subprocess.run(command, check=True)
    [path] = tmp_path.glob("01_*.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size(SCREEN)
    page.goto(path.as_uri())
    every_place = [
        [slide, hidden]
        for slide, steps in enumerate(page.evaluate(STEPS))
        for hidden in reversed(range(steps))
    ]
    assert len(every_place) > page.locator(".slide").count()  # Some slides have a pause.

    def walk(key):
        places = []
        for _ in every_place:
            places.append(page.evaluate(PLACE))
            # A slider that was just dragged has the focus, and must not swallow the key.
            page.evaluate("document.querySelector('.current input')?.focus()")
            page.keyboard.press(key)
        return places

    for forward, back in [
        ("ArrowRight", "ArrowLeft"),
        ("Space", "Shift+Space"),
        ("PageDown", "PageUp"),
    ]:
        assert walk(forward) == every_place
        assert walk(back) == every_place[::-1]

    slider, picture = page.locator(".current input").first, page.locator(".current img")
    while not slider.is_visible():
        page.get_by_label("Next").click()
    first = picture.get_attribute("src")
    page.keyboard.press("ArrowUp")
    expect(picture).not_to_have_attribute("src", first)
    second = picture.get_attribute("src")
    slider.click(position={"x": 2, "y": 10})
    expect(picture).not_to_have_attribute("src", second)

    slide = page.evaluate(PLACE)[0]
    page.reload()
    assert page.evaluate(PLACE)[0] == slide
    page.keyboard.press("b")
    assert page.locator(".current").is_hidden()
    page.keyboard.press("x")
    assert page.locator(".current").is_visible()
    page.keyboard.press("b")
    page.keyboard.press("PageDown")
    assert page.evaluate(PLACE)[0] == slide
    assert [url for url in requests if not url.startswith((path.as_uri(), "data:"))] == []
