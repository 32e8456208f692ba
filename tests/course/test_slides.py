"""The lessons as slideshows, on a projector of 1366 by 768."""

import nbformat
import pytest

from workbench.course import edition

from browsing import RUN_THROUGH_THE_DEMO, lesson_in_lab, slide

pytestmark = pytest.mark.slow

SCREEN = {"width": 1366, "height": 768}
OPEN = """async path => {
    await jupyterapp.commands.execute("deck:stop");
    jupyterapp.shell.currentWidget.dispose();
    const kernelPreference = {shouldStart: false, canStart: false};
    const panel = await jupyterapp.commands.execute("docmanager:open", {path, kernelPreference});
    await panel.revealed;
}"""
TYPESET = """() => {
    const texts = [...document.querySelectorAll(".jp-MarkdownCell")];
    return texts.length && texts.every(
        own => own.querySelector(".jp-RenderedMarkdown > *") && !own.innerText.includes("$$"));
}"""
#: For each slide: its index, its top and bottom, and how far it would scroll.
WALK_THROUGH = """slides => {
    const notebook = jupyterapp.shell.currentWidget.content, sizes = [];
    for (const index of slides) {
        const {node} = notebook.widgets[notebook.activeCellIndex = index];
        node.querySelectorAll("details").forEach(answer => answer.open = true);
        if (!node.matches(".jp-deck-mod-onscreen") || !node.offsetHeight) throw `no ${index}`;
        const boxes = node.querySelectorAll(
            ".jp-RenderedMarkdown, .cm-scroller, .jp-OutputArea-output");
        const sideways = [...boxes].map(box => box.scrollWidth - box.clientWidth);
        const {top, bottom} = node.getBoundingClientRect();
        const downwards = node.scrollHeight - node.clientHeight;
        sizes.push([index, top, bottom, Math.max(downwards, ...sideways)]);
    }
    return sizes;
}"""


def start_the_show(page):
    page.evaluate("jupyterapp.commands.execute('deck:start')")
    page.locator(".jp-deck-mod-onscreen").first.wait_for()


def overflowing(page, slides):
    return [
        index
        for index, top, bottom, hidden in page.evaluate(WALK_THROUGH, slides)
        if top < 0 or bottom > page.viewport_size["height"] or hidden > 2
    ]


def test_no_slide_overflows(page, tmp_path):
    page.set_viewport_size(SCREEN)
    edition.copy_lessons(tmp_path / "class", solutions=True)
    with lesson_in_lab(page, tmp_path, 2):
        for lesson in edition.lessons():
            cells = nbformat.read(lesson, as_version=4).cells
            slides = [i for i, c in enumerate(cells) if c.metadata.slideshow.slide_type == "slide"]
            assert len(slides) > len(cells) / 2
            page.evaluate(OPEN, lesson.name)
            page.wait_for_function(TYPESET)
            start_the_show(page)
            assert overflowing(page, slides) == [], lesson.name
        page.set_viewport_size(SCREEN | {"height": 300})
        assert overflowing(page, slides)


def test_sliders_are_live_in_a_slideshow(page, tmp_path):
    page.set_viewport_size(SCREEN)
    with lesson_in_lab(page, tmp_path, 13) as demo:
        page.evaluate(RUN_THROUGH_THE_DEMO)
        page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex -= 1")
        start_the_show(page)
        assert page.locator(".jp-Cell:visible").count() == 1
        assert slide(demo, 0.9) != slide(demo, 0.1)
        picture = demo.locator("img:visible").bounding_box()
        assert picture["y"] + picture["height"] <= SCREEN["height"]
