"""The site builds with no warning, and works in a browser with no network."""

import functools
import http.server
import re
import subprocess
import sys
import threading
from urllib.parse import unquote

import pytest

from support import ROOT, optional_library

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    optional_library("myst_nb")
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, ROOT / "tools" / "site" / "build.py", folder]
    built = subprocess.run(command, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    return folder


def pages(site):
    return [path for path in sorted(site.rglob("*.html")) if "_static" not in path.parts]


def broken_links(site):
    for page in pages(site):
        for link in re.findall(r'(?:href|src)="(?![a-z]+:)([^"]+)"', page.read_text("utf-8")):
            name, _, anchor = unquote(link).partition("#")
            target = page.parent / name.partition("?")[0] if name else page
            if not target.is_file() or (
                anchor and f'id="{anchor}"' not in target.read_text("utf-8")
            ):
                yield page.name, link


def test_the_site(site, page):
    """One test, since each worker would build the site again."""
    assert list(broken_links(site)) == []
    for path in [*pages(site), *site.rglob("*.ipynb"), site / "searchindex.js"]:
        assert "notebooks" not in path.parts or "BEGIN SOLUTION" not in path.read_text("utf-8")

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home, requests = f"http://127.0.0.1:{server.server_port}", []
        page.on("request", lambda request: requests.append(request.url))
        page.set_viewport_size({"width": 375, "height": 700})
        for path in pages(site):
            page.goto(f"{home}/{path.relative_to(site).as_posix()}")
            assert page.evaluate("document.documentElement.scrollWidth") <= 375, path.name
        page.goto(f"{home}/notebooks/13_integers_and_shuffles.html")
        assert page.locator("math[display=block]").first.bounding_box()["height"] > 10
        assert page.get_by_text("Sattolo's algorithm").is_hidden()
        page.goto(f"{home}/search.html?q=ziggurat")
        page.locator("#search-results a[href*='04_gaussians']").first.wait_for()
        page.goto(f"{home}/api.html")
        assert "each exactly as likely" in page.inner_text("article")
        server.shutdown()
    assert [url for url in requests if not url.startswith((home, "data:"))] == []

    (site / "figures.html").write_text('<a href="index.html#nowhere">')
    assert list(broken_links(site)) == [("figures.html", "index.html#nowhere")]
