"""The kinds that `audit` knows by name, with a module or a folder for each family.

    continuous.py   uniform, normal, truncated-normal, exponential, gamma and beta
    counts.py       bernoulli, binomial, poisson and multinomial
    classes.py      categorical and logits, and the vectors of probabilities that others use too
    shuffles.py     integers, permutation and without-replacement
    dropout/        dropout, alpha-dropout and gaussian-dropout
    tokens/         tokens and speculative

To add a kind, define it in one of these or in a new module, and name it in the tuple below.
Messages list the kinds in that tuple's order.
"""

from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds.classes import CATEGORICAL, LOGITS
from workbench.validation.auditing.kinds.continuous import (
    BETA,
    EXPONENTIAL,
    GAMMA,
    NORMAL,
    TRUNCATED_NORMAL,
    UNIFORM,
)
from workbench.validation.auditing.kinds.counts import BERNOULLI, BINOMIAL, MULTINOMIAL, POISSON
from workbench.validation.auditing.kinds.dropout.cases import (
    ALPHA_DROPOUT,
    DROPOUT,
    GAUSSIAN_DROPOUT,
)
from workbench.validation.auditing.kinds.shuffles import INTEGERS, PERMUTATION, WITHOUT_REPLACEMENT
from workbench.validation.auditing.kinds.tokens.cases import SPECULATIVE, TOKENS

_LISTED = (
    UNIFORM,
    INTEGERS,
    NORMAL,
    TRUNCATED_NORMAL,
    EXPONENTIAL,
    GAMMA,
    BETA,
    BERNOULLI,
    BINOMIAL,
    POISSON,
    CATEGORICAL,
    LOGITS,
    MULTINOMIAL,
    PERMUTATION,
    WITHOUT_REPLACEMENT,
    DROPOUT,
    ALPHA_DROPOUT,
    GAUSSIAN_DROPOUT,
    TOKENS,
    SPECULATIVE,
)
KINDS: dict[str, Kind] = {kind.name: kind for kind in _LISTED}
