import importlib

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


@pytest.fixture
def compiled(torch):
    """torch.compile, with nothing remembered from other tests."""
    torch.compiler.reset()
    return torch.compile
