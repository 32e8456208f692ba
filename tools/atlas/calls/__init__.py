"""The calls that the atlas judges, with a module for each library.

Each sampler is called with ordinary parameters in each float dtype that it offers. Some are also
called with parameters that strain their method, or are audited, which chooses parameters for them.
"""

from ..entry import Entry
from .cpp import cpp_entries
from .javascript import d3_entries, tfjs_entries
from .jax import jax_entries
from .keras import keras_entries
from .numpy import numpy_entries, scipy_entries
from .python import python_entries
from .torch import torch_entries
from .torch_distributions import torch_distribution_entries


def all_entries() -> list[Entry]:
    return [
        *numpy_entries(),
        *scipy_entries(),
        *torch_entries(),
        *torch_distribution_entries(),
        *jax_entries(),
        *python_entries(),
        *cpp_entries(),
        *tfjs_entries(),
        *d3_entries(),
        *keras_entries(),
    ]
