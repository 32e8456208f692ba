"""Lesson 12: its logits, its drawings, whose code would teach nothing, and its checks.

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
_BARS, _STEPS = 12, 20_000


def logits_by_prompt(*, draft: bool = False) -> dict[str, NDArray[np.float64]]:
    """The model's, or with `draft` those that it gives when it sees only the last two words."""
    rows = np.load(_FOLDER / "logits.npy")[:, int(draft)].astype(np.float64)
    return dict(zip(_ABOUT["prompts"], rows, strict=True))


def word(token: int) -> str:
    """Only the likeliest tokens' words are shipped. Any other is written as its number."""
    return str(_ABOUT["words"].get(str(token), f"#{token}")).strip() or "(space)"


def bars(ax: Axes, laws: dict[str, Floats], colours: list[str]) -> None:
    """The laws side by side, on the tokens that the first one likes best, and all others as one."""
    first = next(iter(laws.values()))
    tokens = np.argsort(-first, kind="stable")[: min(_BARS, np.count_nonzero(first))]
    places, width = np.arange(tokens.size + 1), 0.8 / len(laws)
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
    return _normalised(law * (law >= least))


def tempered_min_p(law_of: Answer) -> None:
    row = np.array([0.5, 2, -np.inf, 1.25, -1, 0])
    for logits, t, m in (
        (row, 0.5, 0.1),
        (row, 2.0, 0.4),
        (row + 1000, 0.5, 0.02),
        (row, 1.0, 1.0),
    ):
        plain, law = special.softmax(logits), special.softmax(logits / t)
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


_PAIRS = [
    (np.array([0.5, 0.3, 0.15, 0.05, 0]), np.array([0.1, 0.6, 0, 0.1, 0.2])),
    (np.array([0.2, 0.7, 0.1]), np.array([0.5, 0.25, 0.25])),
]


def _redrawn_from(weights: Floats, p: Floats, q: Floats) -> Floats:
    return np.minimum(p, q) + float(1 - np.minimum(p, q).sum()) * _normalised(weights)


def expected_tokens(expected: Answer) -> None:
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
    return lambda size: np.random.default_rng(0).choice(q.size, size, p=q)


def speculative_step(verify: Answer) -> None:
    for p, q in _PAIRS:
        reply, size = ask_for_many(verify, _STEPS, p=p, q=q, drafted=_drafter(q))
        tokens, drafted = reply.floats((size,)), reply.inputs["drafted"]
        reply.forbid(~np.isin(tokens, range(p.size)), "Return tokens.", f"0 to {p.size - 1}")
        suspects = {
            "": p,
            "Redraw a rejected draft from the residual, max(p - q, 0) rescaled, and not from p.": (
                _redrawn_from(p, p, q)
            ),
            "Every draft is accepted. Accept with chance p / q.": q,
            "Redraw only among the tokens where p exceeds q.": _redrawn_from(abs(p - q), p, q),
        }
        fitting = (own for own, law in suspects.items() if check(tokens, law, alpha=1e-7))
        if advice := next(fitting, "Accept x if u < p[x] / q[x], with a u of its own for each."):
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
