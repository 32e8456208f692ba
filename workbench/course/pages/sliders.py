"""Writes a figure's sliders for a page with no kernel, where they choose among drawn frames.

A page holds `STYLE` and `SCRIPT` once, and the result of `player` for each figure. The script
listens to the whole document, so a player works wherever and whenever it is put into the page.
"""

import base64
import html
import io
import json
import math
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, TypedDict

from PIL import Image

SCRIPT = resources.files(__package__).joinpath("sliders.js").read_text("utf-8")
STYLE = resources.files(__package__).joinpath("sliders.css").read_text("utf-8")


class SavedSlider(TypedDict):
    """A slider, as a `Demo` describes it in the metadata of its picture."""

    label: str
    captions: list[str]  # one for each of its values
    start: int  # the index of the value that the picture shows


def sliders_of(output: Mapping[str, Any]) -> list[SavedSlider]:
    """List the sliders of a cell's saved output. There are none unless it is a Demo's picture."""
    return list(output.get("metadata", {}).get("workbench", {}).get("sliders", ()))


def count_settings(output: Mapping[str, Any]) -> int:
    """Count the frames that a saved output's sliders need, which is 0 if it has no sliders."""
    sliders = sliders_of(output)
    return math.prod(len(slider["captions"]) for slider in sliders) if sliders else 0


def player(output: Mapping[str, Any], frames: Sequence[str]) -> str:
    """Return the HTML of a Demo's sliders, above an image that starts as its saved picture.

    `frames` has the address of each setting's frame, in the order of `Demo.settings`. An address
    is a URL relative to the page, or a data: URL.
    """
    sliders = sliders_of(output)
    if not sliders:
        raise ValueError("this output is not the picture of a Demo, so it has no sliders")
    if len(frames) != count_settings(output):
        labels = ", ".join(slider["label"] for slider in sliders)
        raise ValueError(
            f"the sliders for {labels} have {count_settings(output)} settings, but there are "
            f"{len(frames)} frames; if the Demo has changed, run its notebook again and save it"
        )
    png = "".join("".join(output["data"]["image/png"]).split())
    width, height = Image.open(io.BytesIO(base64.b64decode(png))).size
    description = html.escape("".join(output["data"].get("text/plain", "")))
    return (
        f'<div class="wb-sliders" data-frames="{_attribute(frames)}">'
        f'<div class="wb-controls">{"".join(map(_control, sliders))}</div>'
        f'<img src="data:image/png;base64,{png}" width="{width}" height="{height}"'
        f' alt="{description}">'
        '<div class="wb-trouble" role="status"></div>'
        "</div>"
    )


def _attribute(texts: Sequence[str]) -> str:
    return html.escape(json.dumps(list(texts), ensure_ascii=False, separators=(",", ":")))


def _control(slider: SavedSlider) -> str:
    captions = slider["captions"]
    caption = html.escape(captions[slider["start"]])
    longest = html.escape(max(captions, key=len))
    # Without autocomplete="off", a reload would restore the slider but not its picture.
    return (
        f"<label><span>{html.escape(slider['label'])}</span>"
        f'<input type="range" min="0" max="{len(captions) - 1}" value="{slider["start"]}"'
        f' autocomplete="off" aria-label="{html.escape(slider["label"])}"'
        f' aria-valuetext="{caption}" data-captions="{_attribute(captions)}">'
        f'<span class="wb-readout" data-longest="{longest}">{caption}</span></label>'
    )
