"""The kinds that `audit` knows by name: a file each, which sets `KIND`."""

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
from workbench.validation.auditing.kinds.dropout.cases import DROPOUT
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
    TOKENS,
    SPECULATIVE,
)
KINDS: dict[str, Kind] = {kind.name: kind for kind in _LISTED}
