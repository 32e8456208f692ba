"""Measuring slides in a real browser, as a room would see them."""

import base64
import json

from workbench.course.pages.sliders import count_settings
from workbench.course.slides import slideshow

SCREEN = {"width": 1366, "height": 768}
SMALLEST_PROSE = 24
SMALLEST_CODE = 20
#: A figure is drawn with type of 16.7 pixels, which a slide must not shrink by much.
LEAST_ENLARGEMENT = 0.95
LEAST_HEIGHT = 170
MEASURE = """() => [...document.querySelectorAll(".slide")].map((slide, index, slides) => {
    slides.forEach(other => other.classList.toggle("current", other === slide));
    const body = slide.querySelector(".body"), stage = slide.getBoundingClientRect();
    const scale = stage.width / slide.offsetWidth;
    const all = selector => [...slide.querySelectorAll(selector)];
    const smallest = selector => Math.min(999, ...all(selector).map(
        own => scale * parseFloat(getComputedStyle(own).fontSize)));
    const boxes = all(".step > *").map(own => own.getBoundingClientRect());
    const parts = all(".step *").map(own => own.getBoundingClientRect().right);
    return {
        below: Math.max(
            body.scrollHeight - body.clientHeight, slide.scrollHeight - slide.clientHeight),
        beside: Math.max(0, ...parts) - body.getBoundingClientRect().right,
        height: Math.max(0, ...boxes.map(box => box.bottom))
            - Math.min(stage.bottom, ...boxes.map(box => box.top)),
        prose: smallest("h2, p, li, td, th, label span, :not(pre) > code"),
        code: smallest("pre"),
        enlargement: Math.min(999, ...all("img").map(own => scale * Math.min(
            own.clientWidth / own.naturalWidth, own.clientHeight / own.naturalHeight))),
        isOpening: slide.matches(".opening"),
    };
})"""


def open_slides(page, folder, lesson, lecture=None):
    """Show a lesson's slides. To save drawing, each frame of a Demo is its saved picture."""
    frames = {}
    for cell in json.loads(lesson.read_bytes())["cells"]:
        for output in filter(count_settings, cell.get("outputs", ())):
            picture = folder / f"{lesson.stem}-{cell['id']}.png"
            picture.write_bytes(base64.b64decode(output["data"]["image/png"]))
            frames[cell["id"]] = [picture.name] * count_settings(output)
    path = folder / f"{lesson.stem}.html"
    path.write_text(slideshow(lesson, frames, lecture=lecture), encoding="utf-8")
    page.set_viewport_size(SCREEN)
    page.goto(path.as_uri())
    page.wait_for_function("!document.querySelector('[aria-busy]')")
    page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
    page.evaluate("document.fonts.load('1em \"Slide Math\"')")


def faults_of_slides(page):
    """What would trouble a room, by the slide's number."""
    faults = {}
    for number, size in enumerate(page.evaluate(MEASURE), 1):
        checks = {
            f"it overflows by {size['below']} px": size["below"] > 2,
            f"it runs off the side by {size['beside']:.0f} px": size["beside"] > 2,
            "it is a thin strip": size["height"] < LEAST_HEIGHT and not size["isOpening"],
            f"its prose is {size['prose']:g} px": size["prose"] < SMALLEST_PROSE,
            f"its code is {size['code']:g} px": size["code"] < SMALLEST_CODE,
            f"its picture is only {size['enlargement']:.0%} of its own size": (
                size["enlargement"] < LEAST_ENLARGEMENT
            ),
        }
        if found := [fault for fault, is_found in checks.items() if is_found]:
            faults[number] = found
    return faults
