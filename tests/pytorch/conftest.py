import importlib
from types import SimpleNamespace

import pytest

from support import optional_library


@pytest.fixture
def torch():
    module = optional_library("torch")
    module.manual_seed(0)
    return module


@pytest.fixture
def wt(torch):
    return importlib.import_module("workbench.torch")


#: Each layer of the family: its class and options, an input's shape, and the axes it decides on.
FAMILY = {
    "Dropout": ("Dropout", {}, (6, 7, 5), 3),
    "Dropout1d": ("Dropout1d", {}, (6, 7, 5), 2),
    "Dropout2d": ("Dropout2d", {}, (6, 7, 2, 3), 2),
    "Dropout3d": ("Dropout3d", {}, (6, 7, 2, 3, 2), 2),
    "AlphaDropout": ("AlphaDropout", {}, (6, 7, 2, 3), 4),
    "FeatureAlphaDropout": ("FeatureAlphaDropout", {}, (6, 7, 2, 3), 2),
    "DropPath": ("DropPath", {}, (42, 2, 2, 3), 1),
    "DropPath, unscaled": ("DropPath", {"scale_by_keep": False}, (42, 2, 2, 3), 1),
}


@pytest.fixture(params=FAMILY)
def member(request, torch, wt):
    """One layer of the family at rate 0.3, with an input `x` and its right `noise` shape."""
    name, options, shape, axes = FAMILY[request.param]
    return SimpleNamespace(
        name=name,
        layer=getattr(wt, name)(0.3, **options),
        x=torch.randn(shape),
        noise=shape[:axes] + (1,) * (len(shape) - axes),
    )


@pytest.fixture
def compiled(torch):
    """torch.compile, with nothing remembered from other tests."""
    torch.compiler.reset()
    return torch.compile
