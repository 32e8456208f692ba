"""Lesson 12's logits and drawings, and the checks of its exercises on sampling tokens.

The logits are those of Hugging Face's DistilGPT2 (Apache 2.0). tools/make_logits.py writes them.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy import special

from workbench.course.checks.answers import (
    Answer,
    Floats,
    Hint,
    ask,
    ask_for_many,
    require_given_rng,
    share_hint,
)
from workbench.validation.check import check

_FOLDER = Path(__file__).with_name("distilgpt2")
_ABOUT = json.loads((_FOLDER / "about.json").read_text(encoding="utf-8"))
_BARS = 12
_STEPS = 20_000


def logits_by_prompt(*, draft: bool = False) -> dict[str, NDArray[np.float64]]:
    """Load the model's logits for the token that follows each prompt.

    With `draft`, they are those that it gives when it sees only the prompt's last two words.
    """
    rows = np.load(_FOLDER / "logits.npy")[:, int(draft)].astype(np.float64)
    return dict(zip(_ABOUT["prompts"], rows, strict=True))


def word(token: int) -> str:
    """Return a token's text. Only the likeliest tokens' texts are shipped; others get a number."""
    return str(_ABOUT["words"].get(str(token), f"#{token}")).strip() or "(space)"


def bars(ax: Axes, laws: dict[str, Floats], colours: list[str]) -> None:
    """Draw the laws side by side, on the first law's likeliest tokens and on all others as one."""
    first = next(iter(laws.values()))
    tokens = np.argsort(-first, kind="stable")[: min(_BARS, np.count_nonzero(first))]
    places = np.arange(tokens.size + 1)
    width = 0.8 / len(laws)
    for index, ((label, law), colour) in enumerate(zip(laws.items(), colours, strict=True)):
        heights = [*law[tokens], 1 - law[tokens].sum()]
        ax.bar(places - 0.4 + (index + 0.5) * width, heights, width, label=label, color=colour)
    names = [*map(word, tokens), "all others"]
    ax.set_xticks(places, names, rotation=40, ha="right", rotation_mode="anchor", parse_math=False)
    ax.set(ylabel="probability")
    ax.margins(y=0.25)
    ax.legend(ncols=len(laws), loc="upper center")


def _normalised(weights: Floats) -> Floats:
    return weights / float(weights.sum() or 1)


def _above(law: Floats, least: float) -> Floats:
    """Keep the probabilities that reach `least`, and rescale them to sum to 1."""
    return _normalised(law * (law >= least))


def tempered_min_p(law_of: Answer) -> None:
    """Check the law that a temperature and then the min-p filter make of some logits."""
    row = np.array([0.5, 2, -np.inf, 1.25, -1, 0])
    for logits, t, m in (
        (row, 0.5, 0.1),
        (row, 2.0, 0.4),
        (row + 1000, 0.5, 0.02),
        (row, 1.0, 1.0),
    ):
        plain = special.softmax(logits)
        law = special.softmax(logits / t)
        right = _above(law, m * law.max())
        mistakes = {
            "Divide by the mass that is kept.": law * (right > 0),
            "The temperature comes first.": _normalised(law * (plain >= m * plain.max())),
            "The threshold is m times the largest probability.": _above(law, m),
        }
        otherwise = (
            "Keep the logits that reach the largest plus temperature * log(m), and subtract the "
            "largest before any exp."
        )
        reply = ask(law_of, logits=logits, temperature=t, m=m)
        reply.require(right, mistakes, otherwise, scale=0.01)


#: Each pair is the target model's law p and the draft model's law q.
_PAIRS = [
    (np.array([0.5, 0.3, 0.15, 0.05, 0]), np.array([0.1, 0.6, 0, 0.1, 0.2])),
    (np.array([0.2, 0.7, 0.1]), np.array([0.5, 0.25, 0.25])),
]


def _redrawn_from(weights: Floats, p: Floats, q: Floats) -> Floats:
    """Compute the law of a speculative step that redraws a rejected draft from `weights`."""
    return np.minimum(p, q) + float(1 - np.minimum(p, q).sum()) * _normalised(weights)


def expected_tokens(expected: Answer) -> None:
    """Check the mean number of tokens from one round of speculative sampling."""
    for (p, q), drafts in zip([*_PAIRS, (_PAIRS[1][0],) * 2], (3, 8, 4), strict=True):
        rate = np.minimum(p, q).sum()
        right = sum(rate**run for run in range(drafts + 1))
        mistakes = {
            "The target adds one token of its own, whatever happens.": right - 1,
            "All drafts after a rejected one are thrown away.": 1 + drafts * rate,
            "If every draft is accepted, the target still adds one.": right - rate**drafts,
        }
        otherwise = (
            "Find the chance a that one draft is accepted. The first i drafts are all accepted "
            "with chance a ** i. Try p = q too."
        )
        ask(expected, p=p, q=q, drafts=drafts).require(right, mistakes, otherwise)


def _drafter(q: Floats) -> Callable[[int], NDArray[np.int64]]:
    """Make a function that gives `size` tokens drawn from `q`, the same ones at every call."""
    return lambda size: np.random.default_rng(0).choice(q.size, size, p=q)


def speculative_step(verify: Answer) -> None:
    """Check a step that turns drafts from `q` into tokens from `p`, and keeps as many as it can."""
    for p, q in _PAIRS:
        reply, size = ask_for_many(verify, _STEPS, p=p, q=q, drafted=_drafter(q))
        tokens = reply.floats((size,))
        drafted = reply.inputs["drafted"]
        reply.forbid(~np.isin(tokens, range(p.size)), "Return tokens.", f"0 to {p.size - 1}")
        # The right law comes first, and has no advice.
        laws = {
            "": p,
            "Redraw a rejected draft from the residual, max(p - q, 0) rescaled, and not from p.": (
                _redrawn_from(p, p, q)
            ),
            "Every draft is accepted. Accept with chance p / q.": q,
            "Redraw only among the tokens where p exceeds q.": _redrawn_from(abs(p - q), p, q),
        }
        fitting = (advice for advice, law in laws.items() if check(tokens, law, alpha=1e-7))
        advice = next(fitting, "Accept x if u < p[x] / q[x], with a u of its own for each.")
        if advice:
            raise share_hint(reply, advice, tokens, p.__getitem__, "token")
        rate = np.minimum(p, q).sum()
        if not check(1 * (tokens == drafted), [1 - rate, rate], ordered=False, alpha=1e-7):
            raise Hint(
                f"The law is right, but {np.mean(tokens == drafted):.0%} of the drafts are kept, "
                f"where {rate:.0%} can be. Keeping them is what saves the time."
            )
    require_given_rng(verify, (300,), p=p, q=q, drafted=_drafter(q)(300))


CHECKS = {
    "min-p": tempered_min_p,
    "expected-tokens": expected_tokens,
    "speculative-step": speculative_step,
}
