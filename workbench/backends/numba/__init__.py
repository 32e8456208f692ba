"""The fast CPU backend: vectorised kernels on all cores, equal to the reference bit for bit.

The backend is this module, and the functions that it imports are its kernels: see
`protocol.Backend`. Most files here have a twin of the same name in ../numpy/. The twin gives the
method, and the file here explains how to get the same values quickly. engine/ holds the machinery
that all kernels share, and engine/__init__.py is the place to start reading.
"""

import llvmlite
import numba

from workbench.backends.host import Host
from workbench.backends.numba.binomial import binomial
from workbench.backends.numba.categorical import categorical
from workbench.backends.numba.dropout import apply_mask, draw_mask, dropout, multiply
from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.host import empty
from workbench.backends.numba.fast_path import prepare
from workbench.backends.numba.integers import integers
from workbench.backends.numba.multinomial import multinomial
from workbench.backends.numba.normal import normal
from workbench.backends.numba.permutation import permutation
from workbench.backends.numba.philox import bits
from workbench.backends.numba.tokens import sample_tokens, token_probs
from workbench.backends.numba.truncated_normal import truncated_normal
from workbench.backends.numba.uniform import bernoulli, uniform
from workbench.backends.numba.weights import summarise
from workbench.backends.numba.without_replacement import without_replacement

name = choice = "numba"
prepared: dict[object, object] = {}
device = Host(summarise)


def versions() -> dict[str, str]:
    return {
        "Numba": numba.__version__,
        "llvmlite": llvmlite.__version__,
        "threads": str(host.pool.size),
    }
