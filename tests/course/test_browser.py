"""`workbench lab` in a real browser."""

import pytest

from browsing import PATIENCE_MS, RUN_THROUGH_THE_DEMO, demo_cell, lesson_in_lab, slide

IS_CLIPPED = """own => own.scrollWidth > own.clientWidth
    || own.getBoundingClientRect().right > own.closest(".wb-demo").getBoundingClientRect().right"""
SAVE = "jupyterapp.shell.currentWidget.context.save()"
AS_DATA_URL = """async image => {
    const bytes = new Uint8Array(await (await fetch(image.src)).arrayBuffer());
    const text = Array.from(bytes, byte => String.fromCharCode(byte)).join("");
    return "data:image/png;base64," + btoa(text);
}"""

pytestmark = pytest.mark.slow


def test_a_picture_follows_its_slider_and_outlives_a_reload_and_the_server(page, tmp_path):
    from playwright.sync_api import expect

    with lesson_in_lab(page, tmp_path, 1) as cell:
        copies = cell.locator(".jp-RenderedImage img")
        page.evaluate(RUN_THROUGH_THE_DEMO)
        first = copies.get_attribute("src")
        slid = slide(cell, 0.98)
        expect(copies).not_to_have_attribute("src", first, timeout=PATIENCE_MS)
        before_reload = copies.get_attribute("src")
        page.evaluate(SAVE)

        page.reload()
        assert slide(demo_cell(page), 0.02) != slid
        last = demo_cell(page).locator("img:visible").evaluate(AS_DATA_URL)
        assert last != before_reload
        page.evaluate(SAVE)

    for signatures, notice in [("own", "Error displaying widget"), ("other", "use the sliders")]:
        with lesson_in_lab(page, tmp_path, 1, signatures=signatures) as cell:
            expect(cell).to_contain_text(notice, timeout=PATIENCE_MS)  # the widget has given up
            expect(cell.locator("img:visible")).to_have_attribute("src", last)
            assert "Error displaying widget" not in page.inner_text("body")


def test_the_longest_values_and_labels_of_sliders_are_not_clipped(page, tmp_path):
    with lesson_in_lab(page, tmp_path, 9) as cell:
        page.evaluate(RUN_THROUGH_THE_DEMO)
        slide(cell, 1 / 3)
        texts = cell.locator(".widget-slider").locator(".widget-label, .widget-readout").all()
        assert "columns (model-parallel)" in [text.inner_text() for text in texts]
        assert [text.inner_text() for text in texts if text.evaluate(IS_CLIPPED)] == []
