"""The dropout family for PyTorch, in place of the layers and functions of `torch.nn`."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError(
        'workbench.torch needs PyTorch: run pip install torch, or in a checkout ".[torch]"',
        name="torch",
    )

from workbench.torch.family import (
    AlphaDropout,
    Dropout1d,
    Dropout2d,
    Dropout3d,
    DropPath,
    FeatureAlphaDropout,
    alpha_dropout,
    drop_path,
    dropout1d,
    dropout2d,
    dropout3d,
    feature_alpha_dropout,
)
from workbench.torch.functional import Dropout, dropout
from workbench.torch.replace import replace_dropout

__all__ = [
    "AlphaDropout",
    "DropPath",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Dropout3d",
    "FeatureAlphaDropout",
    "alpha_dropout",
    "drop_path",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
    "replace_dropout",
]
