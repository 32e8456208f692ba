"""Saves the picture that a Demo's sliders last drew, even after the page has been reloaded.

JupyterLab saves the outputs that the page holds. A reloaded page finds its widgets again, so the
sliders still work, but it has forgotten which output each picture belongs to. It ignores the
kernel's updates, and would save the picture from before the reload.

So the picture takes another way. The kernel leaves it in a folder, under the id of its widget, and
the server puts it into the notebook just before each save. This module is both ends of that way.
It is an extension of the Jupyter server, which `workbench lab` switches on.
"""

import base64
import itertools
import os
import tempfile
from pathlib import Path
from typing import Any

from workbench.plumbing.saving import write_whole

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
#: The server names the folder in this environment variable, which its kernels inherit.
FOLDER_VARIABLE = "WORKBENCH_LAST_PICTURES"


def leave_for_server(widget_id: str, png: bytes) -> None:
    """Leave a widget's newest picture for the server, if this kernel's server collects them."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        write_whole(Path(folder, widget_id), base64.b64encode(png).decode())


def put_into(notebook: dict[str, Any], folder: Path) -> None:
    """Bring each Demo's picture up to date. It is the output that follows the Demo's widget."""
    left = {path.name: path for path in folder.iterdir()}
    for cell in notebook.get("cells", []):
        bundles = (output.get("data", {}) for output in cell.get("outputs", []))
        for widget, picture in itertools.pairwise(bundles):
            widget_id = widget.get(WIDGET_VIEW, {}).get("model_id")
            if widget_id in left and "image/png" in picture:
                picture["image/png"] = left[widget_id].read_text(encoding="ascii")


def _load_jupyter_server_extension(server: Any) -> None:
    """Start collecting pictures. The server calls this function, by this name, as it starts."""
    folder = tempfile.TemporaryDirectory(prefix="workbench-pictures-")  # It goes with the server.
    os.environ[FOLDER_VARIABLE] = folder.name

    def before_saving(model: dict[str, Any], **_: Any) -> None:
        if model.get("type") == "notebook" and "content" in model:
            put_into(model["content"], Path(folder.name))

    server.contents_manager.register_pre_save_hook(before_saving)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]
