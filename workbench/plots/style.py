"""The figures' style: colours that colour-blind readers tell apart, and text for a projector."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.plumbing.saving import write_whole

# The first six colours are from the Okabe-Ito palette.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
GREY = "#666666"

_LIBRARY_COLOURS = {
    "workbench numba": BLUE,
    "workbench numpy": SKY,
    "workbench cupy": GREEN,
    "NumPy": ORANGE,
    "cupy.random": ORANGE,  # It never shares a plot with NumPy.
    "SciPy": "#8C6D1F",
    "PyTorch": RED,
    "torch.compile": "#7A2E00",
    "mkl_random": GREY,
    "JAX": PURPLE,
    "copy": "#000000",
}

_STYLE: dict[Any, Any] = {
    "figure.figsize": (8, 4.2),
    "figure.dpi": 100,
    "figure.facecolor": "white",
    "figure.constrained_layout.use": True,
    "figure.titleweight": "bold",
    "font.size": 12,
    "axes.titlesize": 13,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={[BLUE, ORANGE, GREEN, RED, PURPLE, SKY]})",
    "lines.linewidth": 2,
    "legend.frameon": False,
}


def colour_of(library: str) -> str:
    """The colour that a backend, such as "numba", or a peer, such as "PyTorch", has everywhere."""
    return _LIBRARY_COLOURS.get(library) or _LIBRARY_COLOURS.get(f"workbench {library}", GREY)


def use_style() -> None:
    """Apply the style to all later figures, as the lessons do."""
    mpl.rcParams.update(_STYLE)


@contextmanager
def styled() -> Iterator[None]:
    """Apply the style for a while, leaving the user's own settings alone."""
    # Matplotlib's rc_context would also undo what pyplot sets as it starts, after which a notebook
    # would show no more figures. So only our own settings are restored.
    before = {key: mpl.rcParams[key] for key in _STYLE}
    try:
        use_style()
        yield
    finally:
        mpl.rcParams.update(before)


def new_axes(*, detached: bool = False) -> Axes:
    """New axes in our style. pyplot does not know of `detached` axes, and never shows them."""
    with styled():
        if detached:
            return Figure().add_subplot()
        from matplotlib import pyplot

        return pyplot.figure().add_subplot()


def save(ax: Axes, target: Path | IO[bytes]) -> None:
    """Write the figure that holds `ax` as a PNG."""
    figure = ax.figure
    assert isinstance(figure, Figure)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=120, metadata={"Software": None})
    if isinstance(target, str | Path):
        write_whole(target, png.getvalue())
    else:
        target.write(png.getvalue())
