"""One style for every figure, in `style.py`, and the charts of a report, in `evidence.py`."""

from workbench.plots.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    colour_of,
    new_axes,
    save,
    styled,
    use_style,
)

__all__ = [
    "BLUE",
    "GREEN",
    "GREY",
    "ORANGE",
    "PURPLE",
    "RED",
    "SKY",
    "colour_of",
    "new_axes",
    "save",
    "styled",
    "use_style",
]
