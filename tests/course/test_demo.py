import base64
import sys
from types import SimpleNamespace

import ipywidgets
import pytest

from workbench.course import Demo, Slider, last_pictures
from workbench.course.demo import WIDGET_VIEW


def line(figure, slope):
    figure.add_subplot().plot([0, 1], [0, 1 / slope])


def demo():
    return Demo(line, slope=Slider("slope", [0, 1, 2], 1))


def test_a_slider_redraws_the_picture_and_an_error_is_shown():
    own = demo()
    slider, box, trouble = own.widget(own.picture()).children
    slider.value = 2
    assert box.children[0].value == own.picture(slope=2) != own.picture()
    slider.value = 0
    assert "ZeroDivisionError" in trouble.value
    slider.value = 1
    assert trouble.value == ""


@pytest.fixture
def outputs(monkeypatch):
    """What a notebook would hold for the cell, by display id or else by position."""
    held = {}

    def display(bundle, raw, metadata=None, display_id=None, update=False):
        assert update == (display_id in held)
        held[display_id or len(held)] = bundle

    monkeypatch.setattr("IPython.display.display", display)
    return held.values()


def test_the_picture_is_an_output_of_its_own_that_follows_the_slider(outputs):
    demo()._ipython_display_()
    _, widget, picture = outputs
    assert "image/png" not in widget
    assert base64.b64decode(picture["image/png"]) == demo().picture()

    reference = "IPY_MODEL_" + widget[WIDGET_VIEW]["model_id"]
    ipywidgets.widget_serialization["from_json"](reference, None).children[0].value = 2
    _, _, picture = outputs
    assert base64.b64decode(picture["image/png"]) == demo().picture(slope=2)


def test_the_server_saves_the_last_picture_though_the_page_holds_an_older_one(outputs, monkeypatch):
    monkeypatch.setenv(last_pictures.FOLDER_VARIABLE, "")  # This restores it after the test.
    hooks = []
    manager = SimpleNamespace(register_pre_save_hook=hooks.append)
    last_pictures._load_jupyter_server_extension(SimpleNamespace(contents_manager=manager))

    demo()._ipython_display_()
    demo()._ipython_display_()
    on_page = [{"data": dict(bundle)} for bundle in outputs]
    reference = "IPY_MODEL_" + on_page[1]["data"][WIDGET_VIEW]["model_id"]
    ipywidgets.widget_serialization["from_json"](reference, None).children[0].value = 2

    cells = [{"source": "prose"}, {"outputs": [{"text": "printed"}, *on_page]}]
    hooks[0](model={"type": "file", "content": "no notebook"}, path="notes.txt")
    hooks[0](model={"type": "notebook", "content": {"cells": cells}}, path="lesson.ipynb")
    moved, untouched = (base64.b64decode(on_page[k]["data"]["image/png"]) for k in (2, 5))
    assert (moved, untouched) == (demo().picture(slope=2), demo().picture())


def test_without_ipywidgets_it_is_a_picture_and_says_why(outputs, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    demo()._ipython_display_()
    assert list(outputs) == [demo()._repr_mimebundle_()]
    assert "pip install ipywidgets" in capsys.readouterr().out


def test_if_ipywidgets_fails_it_is_a_picture_and_says_why(outputs, monkeypatch, capsys):
    monkeypatch.delattr(ipywidgets, "SelectionSlider")
    demo()._ipython_display_()
    assert list(outputs) == [demo()._repr_mimebundle_()]
    assert "SelectionSlider" in capsys.readouterr().out


def test_a_start_outside_the_values_is_refused():
    with pytest.raises(ValueError, match="slope starts at 3"):
        Demo(line, slope=Slider("slope", [1, 2], 3))
