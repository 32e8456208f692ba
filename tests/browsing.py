"""Driving `workbench lab` in a real browser."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import time

import pytest

from support import ROOT

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
PATIENCE_MS = 180_000
#: Makes the whole notebook part of the page, and not only the cells that are in view. It is a
#: saved setting because JupyterLab, as it starts, overwrites one that is changed in the page.
NO_WINDOWING = '{"windowingMode": "none"}'
NOTEBOOK_SETTINGS = "lab/user-settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
RUN_THROUGH_THE_DEMO = """async () => {
    const {content: notebook, sessionContext} = jupyterapp.shell.currentWidget;
    await sessionContext.ready;
    const cells = [...notebook.model.cells].map(cell => cell.sharedModel.getSource());
    notebook.activeCellIndex = cells.findIndex(source => source.includes("Slider(")) + 1;
    await jupyterapp.commands.execute("notebook:run-all-above");
}"""


@contextlib.contextmanager
def lesson_in_lab(page, home, number, *, signatures="own"):
    """A server for as long as the `with` lasts. It trusts what was saved with its `signatures`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--no-browser", "--ip=127.0.0.1", "--LabApp.expose_app_in_browser=1"]
    options += ["--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    homes = {f"JUPYTER_{kind}_DIR": str(home / kind) for kind in ("CONFIG", "RUNTIME")}
    homes["JUPYTER_DATA_DIR"] = str(home / signatures)
    settings = home / "CONFIG" / NOTEBOOK_SETTINGS
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(NO_WINDOWING)
    command = [sys.executable, "-m", "workbench", "lab", home / "class", "--lesson", str(number)]
    log = home / "server.log"
    with (
        log.open("w") as stderr,
        subprocess.Popen(
            [*command, "--port", str(port), *options],
            env=os.environ | homes | {"PYTHONPATH": str(ROOT)},
            stderr=stderr,
        ) as server,
    ):
        try:
            page.goto(address_once_listening(server, log))
            yield demo_cell(page)
            page.goto("about:blank")
        finally:
            server.terminate()


def address_once_listening(server, log):
    """Jupyter prints its address a moment before it opens the port."""
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        if found := re.search(r"(http://127\.0\.0\.1:(\d+)/\S*token=\w+)\n", log.read_text()):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", int(found[2]))) == 0:
                    return found[1]
        time.sleep(0.1)
    pytest.fail(f"JupyterLab did not start:\n{log.read_text()}")


def demo_cell(page):
    cell = page.locator(".jp-CodeCell").filter(has_text="Slider(").first
    cell.locator(".jp-Cell-outputWrapper").scroll_into_view_if_needed()
    return cell


def slide(cell, share):
    """Click this far along the first slider, and return the one picture that then shows."""
    from playwright.sync_api import expect

    track, picture = cell.locator(".noUi-base").first, cell.locator("img:visible")
    track.wait_for()
    before = picture.get_attribute("src")
    track.click(position={"x": share * track.bounding_box()["width"], "y": 2})
    expect(picture).not_to_have_attribute("src", before, timeout=PATIENCE_MS)
    return picture.screenshot()
