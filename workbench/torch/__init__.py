"""Dropout for PyTorch, in place of `torch.nn.Dropout` and `torch.nn.functional.dropout`."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError(
        'workbench.torch needs PyTorch: run pip install torch, or in a checkout ".[torch]"',
        name="torch",
    )

from workbench.torch.functional import Dropout, dropout

__all__ = ["Dropout", "dropout"]
