"""Shows a figure with sliders in a live notebook, and as a plain picture on a static page."""

import base64
import io
import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from workbench import plots
from workbench.course.last_pictures import WIDGET_VIEW, leave_for_server

_ASLEEP = "Run the notebook up to here to use the sliders of this figure."
# A Demo has three outputs: this style, the widget, and the picture, which outlives the kernel.
# JupyterLab replaces a dead widget by an error, and after a reload of the page it no longer updates
# other outputs. So there the widget shows its own copy of the picture, and is hidden once dead.
# `last_pictures.py` sees to it that the picture is saved all the same.
_STYLE = """<style>
.wb-demo .widget-label, .wb-demo .widget-readout { min-width: max-content; flex: none; }
.wb-demo .widget-readout { width: 14em; max-width: none; text-align: left; }
.wb-demo > .widget-label { min-width: 0; height: auto; white-space: normal; }
.wb-demo img, .jp-OutputArea-child:has(.wb-style),
.jp-OutputArea-child:has(.wb-style) + :not(:has(.wb-demo)) > *,
.jp-OutputArea-child:has(.wb-style) + :has(.wb-demo) + * { display: none; }
.jp-OutputArea-child .wb-demo img { display: block; }
.jp-OutputArea-child:has(.wb-style) + :not(:has(.wb-demo))::after {
  content: "%s";
  display: block; margin-left: 6em; color: var(--jp-content-font-color2);
}
</style><span class="wb-style"></span>"""


class Slider(NamedTuple):
    """A control that slides through `values`, numbers or names, and starts at `start`."""

    label: str
    values: Sequence[Any]
    start: Any


def _caption(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.6g}"
    return f"{value:,}" if type(value) is int else str(value)


class Demo:
    """A figure that is drawn again whenever one of its sliders is let go.

    `draw(figure, **settings)` fills an empty figure. Each keyword is a `Slider`, whose value `draw`
    gets by that name. Make the `Demo` a cell's last line.
    """

    def __init__(self, draw: Callable[..., Any], /, **sliders: Slider) -> None:
        for name, slider in sliders.items():
            if slider.start not in slider.values:
                raise ValueError(
                    f"{name} starts at {slider.start!r}, which is not among its values"
                )
        self._draw = draw
        self.sliders = sliders

    def picture(self, **settings: Any) -> bytes:
        """Draw a PNG for these settings. Any other slider stands at its starting value."""
        starts = {name: slider.start for name, slider in self.sliders.items()}
        with plots.styled():
            figure = Figure(figsize=(9.5, 4.2))
            png = io.BytesIO()
            self._draw(figure, **(starts | settings))
            figure.savefig(png, format="png", metadata={"Software": None})
        return png.getvalue()

    def settings(self) -> Iterator[dict[str, Any]]:
        """Yield every setting of the sliders. The last slider moves fastest."""
        choices = itertools.product(*(slider.values for slider in self.sliders.values()))
        return (dict(zip(self.sliders, choice, strict=True)) for choice in choices)

    def corners(self) -> Iterator[dict[str, Any]]:
        """Yield every setting that has each slider at one of its ends."""
        ends = [(slider.values[0], slider.values[-1]) for slider in self.sliders.values()]
        return (dict(zip(self.sliders, corner, strict=True)) for corner in itertools.product(*ends))

    def widget(self, png: bytes, on_redraw: Callable[[bytes], Any] = lambda png: None) -> Any:
        """Build the sliders, above a picture that starts as `png`. `on_redraw` gets new PNGs."""
        import ipywidgets

        image = ipywidgets.Image(value=png, format="png", layout={"max_width": "100%"})
        trouble = ipywidgets.Label()
        controls = {
            name: ipywidgets.SelectionSlider(
                description=slider.label,
                options=[(_caption(value), value) for value in slider.values],
                value=slider.start,
                continuous_update=False,  # Otherwise redraws would queue up during a drag.
                style={"description_width": "15em"},
                layout={"width": "56em", "max_width": "95%"},
            )
            for name, slider in self.sliders.items()
        }

        def redraw(_: Any) -> None:
            try:
                settings = {name: control.value for name, control in controls.items()}
                image.value = self.picture(**settings)
                on_redraw(image.value)
                trouble.value = ""
            except Exception as error:  # Jupyter would put the error in a log that nobody opens.
                trouble.value = f"The picture is out of date: {type(error).__name__}: {error}"

        for control in controls.values():
            control.observe(redraw, "value")
        box = ipywidgets.VBox([*controls.values(), ipywidgets.Box([image]), trouble])
        return box.add_class("wb-demo")

    def __repr__(self) -> str:
        return f"A figure with sliders for: {', '.join(s.label for s in self.sliders.values())}"

    def _bundle(self, png: bytes) -> dict[str, Any]:
        return {"text/plain": repr(self), "image/png": base64.b64encode(png).decode()}

    def _metadata(self) -> dict[str, Any]:
        """Describe the sliders beside the saved picture, so that a web page can show them too."""
        sliders = [
            {
                "label": slider.label,
                "captions": [_caption(value) for value in slider.values],
                "start": slider.values.index(slider.start),
            }
            for slider in self.sliders.values()
        ]
        return {"workbench": {"sliders": sliders}}

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return self._bundle(self.picture())

    def _ipython_display_(self) -> None:
        """Send the three outputs, or only the picture if the widget cannot be built."""
        from IPython import display

        publish: Any = display.display
        png = self.picture()
        picture_id = uuid.uuid4().hex

        def show(png: bytes, update: bool = True) -> None:
            publish(
                self._bundle(png),
                metadata=self._metadata(),
                raw=True,
                display_id=picture_id,
                update=update,
            )

        def keep(png: bytes) -> None:
            show(png)
            leave_for_server(model_id, png)

        try:
            model_id: str = self.widget(png, keep).model_id
        except ImportError:
            print("The sliders need ipywidgets: pip install ipywidgets")
        except Exception as error:
            print(f"The sliders are missing, as ipywidgets failed: {type(error).__name__}: {error}")
        else:
            # ipywidgets 7 and 8 display a widget by different methods, but both send this.
            view = {"version_major": 2, "version_minor": 0, "model_id": model_id}
            publish({"text/html": _STYLE % _ASLEEP}, raw=True)
            publish({WIDGET_VIEW: view, "text/plain": _ASLEEP}, raw=True)
        show(png, update=False)
