"""Samplers that are wrong on purpose, each in one way that real code has been.

>>> import numpy as np
>>> fault = FAULTS["logits-overflow"]
>>> sample = fault.make(np.random.default_rng(0))
>>> sample(np.full(5, 1000, np.float32), 3)
array([5, 5, 5])

`inspect.getsource(sample)` shows the sampler alone, and `fault.story` tells what happened.
"""

# Importing a module enters its samplers in FAULTS, in the order in which they are written.
from workbench.gallery import (  # noqa: F401
    binomial,
    categorical,
    dropout,
    multinomial,
    normal,
    streams,
    uniform,
)
from workbench.gallery.catalogue import FAULTS, Fault

__all__ = ["FAULTS", "Fault"]
