"""The laws that known mistakes give. They only name a failure's cause, and never decide one."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from workbench.validation.auditing.tokens.conventions import Ranking, Settings
from workbench.validation.values.sample import Floats

Suspects = Iterator[tuple[str, Floats]]


def of_filters(row: Ranking, settings: Settings) -> Suspects:
    law, (temperature, _, _, min_p) = row.law(settings), settings
    if settings.in_use == ("top_k",):
        yield "top-k that keeps k + 1 tokens", row.law(settings, 1)
        yield "top-k that keeps k - 1 tokens", row.law(settings, -1)
    if settings.in_use == ("top_p",):
        yield "top-p that leaves out the token that crosses p", row.law(settings, -1)
        yield "top-p that keeps a token after the one that crosses p", row.law(settings, 1)
    if min_p and settings.in_use == ("min_p",):
        kept = (whole := row.law(Settings())) >= min(min_p, whole.max())
        yield "min-p that is not scaled by the largest probability", whole * kept
    for name in settings.in_use:
        off = {name: Settings._field_defaults[name]}
        yield f"a {name} that is ignored", row.law(settings._replace(**off))
    if temperature not in (0, 1):
        for cause, power in (
            ("logits that are multiplied by the temperature", -1),
            ("a temperature that is applied twice", 2),
        ):
            yield cause, row.law(settings._replace(temperature=temperature**power))
    yield "probabilities that are passed where logits belong", special.softmax(law)
    yield "a draw of the likeliest token", 1.0 * (law == law.max())
    yield "a rank among the sorted tokens, returned in place of the token", law[row.order]


def _speculated(drafted: Floats, p: Floats, q: Floats, fallback: Floats) -> Floats:
    """The law of a draft that is accepted with chance p / q, and else replaced."""
    accepted = drafted * np.minimum(np.divide(p, q, out=np.ones_like(p), where=q > 0), 1)
    return np.asarray(accepted + (1 - accepted.sum()).clip(0) * fallback / (fallback.sum() or 1))


def of_speculation(target: Ranking, draft: Ranking, settings: Settings) -> Suspects:
    p, q = target.law(settings), draft.law(settings)
    whole_p, whole_q = (each.law(Settings(settings.temperature)) for each in (target, draft))
    yield (
        "a rejected draft that is redrawn from the target, and not the residual",
        _speculated(q, p, q, p),
    )
    yield "a draft that is always accepted", q
    for used_p, used_q in ((whole_p, whole_q), (p, whole_q), (whole_p, q)):
        for residual in (p - q, used_p - used_q):
            law = _speculated(q, used_p, used_q, residual.clip(0))
            yield "a filtered draft that is accepted by unfiltered probabilities", law
    yield "an acceptance ratio that is upside down", _speculated(q, q, p, (p - q).clip(0))
    yield "a residual of |p - q|", _speculated(q, p, q, abs(p - q))
