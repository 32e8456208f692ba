"""The reference backend: whole-array NumPy, written to be read. It defines every value."""

from numpy import __version__, empty

from workbench.backends.host import Host
from workbench.backends.numpy.binomial import binomial
from workbench.backends.numpy.categorical import categorical, summarise
from workbench.backends.numpy.dropout import apply_mask, draw_mask, dropout, multiply
from workbench.backends.numpy.integers import integers
from workbench.backends.numpy.multinomial import multinomial
from workbench.backends.numpy.normal import normal
from workbench.backends.numpy.permutation import permutation
from workbench.backends.numpy.philox import bits
from workbench.backends.numpy.tokens import sample_tokens, token_probs
from workbench.backends.numpy.truncated_normal import truncated_normal
from workbench.backends.numpy.uniform import bernoulli, uniform
from workbench.backends.numpy.without_replacement import without_replacement

name = choice = "numpy"
prepared = None
device = Host(summarise)


def prepare(kernel: str, *dtypes: object) -> None:
    return None


def versions() -> dict[str, str]:
    return {"NumPy": __version__}
