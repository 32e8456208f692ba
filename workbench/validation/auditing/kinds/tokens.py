"""fn(logits, temperature, top_k, top_p, min_p), which gives a token for each row."""

from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.tokens.scenes import Scenes

KIND = Kind(
    "tokens",
    arguments="logits, temperature, top_k, top_p, min_p",
    cases=lambda inputs: Scenes(inputs, speculative=False).cases(),
    edges=lambda inputs: Scenes(inputs, speculative=False).edges(),
    may_be_seeded=True,
)
