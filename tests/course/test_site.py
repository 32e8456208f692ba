"""The site builds with no warning, and works in a browser with no network, on a phone too."""

import functools
import http.server
import json
import os
import re
import subprocess
import sys
import threading
from urllib.parse import unquote

import pytest

from workbench.course import edition

from support import ROOT, optional_library

pytestmark = pytest.mark.slow

#: The one lesson whose frames are drawn. It has few, and its first cells are quick.
LIVE = "01_from_bits_to_uniforms"
PHONE = {"width": 375, "height": 700}
#: Lists what hides content sideways without saying so.
CUT_WITH_NO_CUE = """() => [...document.querySelectorAll("article :not(math *)")]
    .filter(box => !box.dataset.more)
    .filter(box => getComputedStyle(box).overflowX !== "visible")
    .filter(box => box.clientWidth > 1 && box.scrollWidth > box.clientWidth + 3)
    .map(box => box.textContent.slice(0, 60))"""
OPEN_THE_FOLDS = """async () => {
    document.querySelectorAll("article details").forEach(fold => fold.open = true);
    await document.fonts.ready;
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
}"""
REPORT_CELLS = """cells => cells.filter(cell => cell.textContent.trim()).map(cell => {
    const {left, right, width} = cell.getBoundingClientRect();
    return {left, right, width, padding: parseFloat(getComputedStyle(cell).paddingLeft)};
})"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The first worker to need the site builds it, and any other waits for that."""
    optional_library("myst_nb")
    fcntl = pytest.importorskip("fcntl")
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder, record = shared / "site", shared / "site.json"
    with (shared / "site.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not record.exists():
            command = [sys.executable, ROOT / "tools/site/build.py", folder, "--frames", LIVE[:2]]
            built = subprocess.run(command, capture_output=True, text=True)
            record.write_text(json.dumps([built.returncode, built.stdout + built.stderr]))
    status, printed = json.loads(record.read_text())
    assert status == 0, printed
    return folder


@pytest.fixture
def home(site):
    """The address of a server for the site."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def touchscreen(page, home):
    """A page that takes taps. The test fails if it asks another host for anything."""
    screen = page.context.browser.new_page(viewport=PHONE, has_touch=True)
    elsewhere = []

    def refuse(route):
        elsewhere.append(route.request.url)
        route.abort()

    screen.route(re.compile(rf"^(?!{re.escape(home)}/)https?:"), refuse)
    yield screen
    assert elsewhere == []


@pytest.fixture
def tools(monkeypatch):
    """Lets a test import the modules of tools/site."""
    optional_library("myst_nb")
    monkeypatch.syspath_prepend(ROOT / "tools" / "site")


def pages(site):
    return [path for path in sorted(site.rglob("*.html")) if "_static" not in path.parts]


def broken_links(site):
    read = functools.cache(lambda path: path.read_text("utf-8"))
    for page in pages(site):
        for link in re.findall(r'(?:href|src)="(?![a-z]+:)([^"]+)"', read(page)):
            name, _, anchor = unquote(link).partition("#")
            target = page.parent / name.partition("?")[0] if name else page
            if not target.is_file() or (anchor and f'id="{anchor}"' not in read(target)):
                yield page.name, link


def test_no_link_is_broken(site, tmp_path):
    assert list(broken_links(site)) == []
    (tmp_path / "index.html").write_text('<a href="index.html#nowhere">')
    assert list(broken_links(tmp_path)) == [("index.html", "index.html#nowhere")]


@pytest.mark.parametrize("lesson", edition.lessons(), ids=lambda lesson: lesson.name[:2])
def test_a_lesson_says_how_to_run_it_and_gives_no_solution_away(site, lesson):
    text = (site / "notebooks" / f"{lesson.stem}.html").read_text("utf-8")
    words = re.sub(r"<.*?>", "", text)
    assert f"workbench lab --lesson {int(lesson.name[:2])}\n" in words
    assert f'href="../lectures/{lesson.stem}.html"' in text
    assert f'href="../downloads/{lesson.name}"' in text
    download = json.loads((site / "downloads" / lesson.name).read_bytes())
    assert download == edition.student_edition(json.loads(lesson.read_bytes()))
    assert "BEGIN SOLUTION" not in text + (site / "lectures" / f"{lesson.stem}.html").read_text()
    assert "wb-style" not in text
    assert ('class="wb-sliders"' in text) == (lesson.stem == LIVE)


def test_every_page_fits_a_phone_and_what_scrolls_says_so(site, home, touchscreen):
    for path in pages(site):
        if path.parent.name != "lectures":
            touchscreen.goto(f"{home}/{path.relative_to(site).as_posix()}")
            touchscreen.evaluate(OPEN_THE_FOLDS)
            assert touchscreen.evaluate("document.documentElement.scrollWidth") <= 375, path.name
            assert touchscreen.evaluate(CUT_WITH_NO_CUE) == [], path.name
            for cell in touchscreen.locator(".workbench-report td").evaluate_all(REPORT_CELLS):
                assert 0 <= cell["left"] < cell["right"] <= 375, path.name
            prose = touchscreen.locator("article details p:not(.cell_output *)").all_inner_texts()
            assert not re.search(r"\$\S.*\$", "\n".join(prose)), f"{path.name} has raw maths"


def test_the_cue_follows_a_wide_formula_as_it_scrolls(home, touchscreen):
    touchscreen.goto(f"{home}/notebooks/{LIVE}.html")
    formula = touchscreen.wait_for_selector(".formula[data-more=right]:visible")
    cue = "box => getComputedStyle(box, '::after').content"
    assert formula.evaluate(cue) == '"scroll for more →"'
    assert formula.query_selector("math").bounding_box()["x"] >= formula.bounding_box()["x"]
    formula.evaluate("box => box.scrollLeft = box.scrollWidth")
    touchscreen.wait_for_selector(".formula[data-more=left]")
    assert formula.evaluate(cue) == '"← scroll for more"'


@pytest.mark.parametrize("width", [900, 768, 375])
def test_both_menus_open_at_a_tap_and_lead_somewhere(home, touchscreen, width):
    touchscreen.set_viewport_size({"width": width, "height": 700})
    touchscreen.goto(f"{home}/notebooks/{LIVE}.html")
    touchscreen.locator(".primary-toggle:visible").tap()
    touchscreen.locator("dialog[open]").get_by_text("04 · ").tap()
    touchscreen.wait_for_url("**/04_gaussians.html")

    touchscreen.locator(".secondary-toggle:visible").tap()
    touchscreen.locator("dialog[open]").get_by_text("Further reading").tap()
    touchscreen.wait_for_url("**#further-reading")
    touchscreen.locator("dialog[open]").wait_for(state="detached")


def test_the_search_finds_a_lesson_by_number_and_any_page_by_word_or_number(home, touchscreen):
    def found(query):
        touchscreen.goto(f"{home}/search.html?q={query}")
        touchscreen.get_by_text(re.compile("Search finished|did not match")).wait_for()
        links = touchscreen.locator("#search-results li > a")
        return links.evaluate_all("links => links.map(link => link.pathname)")

    for query in ("04", "4", "lesson 4", "Lesson 04"):
        first, *others = found(query)
        assert first == "/notebooks/04_gaussians.html", query
        assert first not in others, query
    assert found("11")[0] == "/notebooks/11_every_input.html"
    assert found("1")[0] == f"/notebooks/{LIVE}.html"
    assert f"/notebooks/{LIVE}.html" in found("65539")
    assert "/notebooks/04_gaussians.html" in found("ziggurat")


def test_reports_have_padding_and_folds_hide_their_maths_until_opened(home, touchscreen):
    touchscreen.set_viewport_size({"width": 1300, "height": 800})
    touchscreen.goto(f"{home}/notebooks/{LIVE}.html")
    cells = touchscreen.locator(".workbench-report td").evaluate_all(REPORT_CELLS)
    assert min(cell["padding"] for cell in cells) >= 6

    fold = touchscreen.locator("details:has(math[display=block])").first
    formula = fold.locator("math[display=block]").first
    assert formula.is_hidden()
    fold.locator("summary").tap()
    assert formula.bounding_box()["height"] > 10

    touchscreen.goto(f"{home}/api.html")
    assert "each exactly as likely" in touchscreen.inner_text("article")


def test_sliders_move_with_no_server_and_fetch_only_the_frame_in_view(site, touchscreen):
    fetched = []
    touchscreen.on("request", lambda request: fetched.append(request.url))
    touchscreen.goto((site / "notebooks" / f"{LIVE}.html").as_uri())
    assert not any(url.endswith(".webp") for url in fetched)

    player = touchscreen.locator(".wb-sliders:visible").first
    player.locator("input").first.tap(position={"x": 2, "y": 10})
    picture = player.locator("img[src$='.webp']")
    address = picture.get_attribute("src")
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 600
    assert len({url for url in fetched if url.endswith(".webp")}) == 1
    assert address.startswith((site / "_frames" / LIVE).as_uri())
    assert f"../_frames/{LIVE}/" in (site / "lectures" / f"{LIVE}.html").read_text("utf-8")


def test_a_spoilers_result_is_folded_and_a_reader_can_open_it(home, touchscreen):
    touchscreen.goto(f"{home}/notebooks/00_start_here.html")
    fold = touchscreen.locator(".cell_output details:has(.workbench-report)").first
    assert fold.locator(".workbench-report").is_hidden()
    fold.locator("summary").first.tap()
    assert fold.locator(".workbench-report").is_visible()


def test_a_site_past_100_megabytes_is_refused(tools, tmp_path):
    import build

    frame = tmp_path / "_frames" / "03_lesson" / "vote" / "0.webp"
    frame.parent.mkdir(parents=True)
    frame.touch()
    os.truncate(frame, 100_000_000)
    build.require_small(tmp_path)
    (tmp_path / "index.html").write_text("one page too many")
    with pytest.raises(ValueError, match=r"may take 100 MB; 100\.0 MB of it is in .*vote"):
        build.require_small(tmp_path)
