"""Lesson 12's data and drawings, and the checks of its exercises on sampling tokens.

The logits are those of Hugging Face's DistilGPT2 (Apache 2.0). tools/make_logits.py writes them.
The book is in the public domain, and alice/README.md gives its source.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray
from scipy import optimize, special

from workbench import plots
from workbench.course.checks.answers import (
    Answer,
    Floats,
    Hint,
    ask,
    ask_for_many,
    close,
    require_given_rng,
    share_hint,
)
from workbench.validation.check import check

_FOLDER = Path(__file__).with_name("distilgpt2")
_ABOUT = json.loads((_FOLDER / "about.json").read_text(encoding="utf-8"))
_BOOK = Path(__file__).with_name("alice") / "alice.txt"
_BARS = 12
_LETTERS_IN_A_LINE = 80
_STEPS = 20_000
_OVERFLOW, _INVALID = 2, 8  # NumPy reports these two faults of floats by these bits.
_LARGE_LOGITS = "Large logits overflow. Subtract the largest before any exp."
_ZERO_CHANCES = "A token of probability 0 adds 0 to the entropy, but 0 * log(0) is NaN in floats."


def book() -> str:
    """Load *Alice's Adventures in Wonderland*, without its title page and chapter headings.

    Two words whose meaning has changed since 1865 give way to what Carroll meant by them. A sampler
    takes words out of their context, and these would then read as remarks about a character.
    """
    whole = _BOOK.read_text(encoding="utf-8")
    story = whole[whole.index("CHAPTER I") : whole.index("THE END")]
    story = story.replace("queerest", "oddest").replace("queer", "odd").replace("gay", "merry")
    return re.sub(r"CHAPTER [IVX]+\s+.*", "", story)


def logits_by_prompt(*, draft: bool = False) -> dict[str, NDArray[np.float64]]:
    """Load the model's logits for the token that follows each prompt.

    With `draft`, they are those that it gives when it sees only the prompt's last two words.
    """
    rows = np.load(_FOLDER / "logits.npy")[:, int(draft)].astype(np.float64)
    return dict(zip(_ABOUT["prompts"], rows, strict=True))


def word(token: int) -> str:
    """Return a token's text. Only the likeliest tokens' texts are shipped; others get a number."""
    return str(_ABOUT["words"].get(str(token), f"#{token}")).strip() or "(space)"


def _name_the_bars(ax: Axes, words: Iterable[str]) -> None:
    """Label one place for each word, and a last place for all the others."""
    names = [*words, "all others"]
    places = range(len(names))
    ax.set_xticks(places, names, rotation=40, ha="right", rotation_mode="anchor", parse_math=False)
    ax.set(ylabel="probability")


def bars(ax: Axes, laws: dict[str, Floats], colours: list[str]) -> None:
    """Draw the laws side by side, on the first law's likeliest tokens and on all others as one."""
    first = next(iter(laws.values()))
    tokens = np.argsort(-first, kind="stable")[: min(_BARS, np.count_nonzero(first))]
    places = np.arange(tokens.size + 1)
    width = 0.8 / len(laws)
    for index, ((label, law), colour) in enumerate(zip(laws.items(), colours, strict=True)):
        heights = [*law[tokens], 1 - law[tokens].sum()]
        ax.bar(places - 0.4 + (index + 0.5) * width, heights, width, label=label, color=colour)
    _name_the_bars(ax, map(word, tokens))
    ax.margins(y=0.25)
    ax.legend(ncols=len(laws), loc="upper center")


def _readable(text: str) -> str:
    """Spell out a punctuation mark, which is too small to read as a label."""
    return text if text[0].isalpha() else f"({unicodedata.name(text).lower()})"


def overlap(ax: Axes, p: Floats, q: Floats, names: Sequence[str]) -> None:
    """Draw a target's law `p` beside a draft's law `q`, split into what they share and the rest."""
    tokens = np.argsort(-np.maximum(p, q), kind="stable")[:8]
    places = np.arange(tokens.size + 1)

    def heights(part: Floats) -> Floats:
        return np.append(part[tokens], np.delete(part, tokens).sum())

    shared = np.minimum(p, q)
    accepted, rejected, residual = heights(shared), heights(q - shared), heights(p - shared)
    left, right = places - 0.2, places + 0.2
    ax.bar(right, accepted, 0.36, color=plots.BLUE)
    parts = {
        "accepted": ax.bar(left, accepted, 0.36, color=plots.BLUE),
        "rejected": ax.bar(left, rejected, 0.36, bottom=accepted, fill=False, hatch="///"),
        "from the residual": ax.bar(right, residual, 0.36, bottom=accepted, color=plots.GREEN),
    }
    totals = accepted.sum(), rejected.sum(), residual.sum()
    labels = [f"{name}: {total:.0%}" for name, total in zip(parts, totals, strict=True)]
    _name_the_bars(ax, (_readable(names[token]) for token in tokens))
    ax.set_ylim(0, 1.25 * (accepted + np.maximum(rejected, residual)).max())
    ax.set(xlabel="token (left bar: the draft; right bar: the target)")
    ax.legend(parts.values(), labels, ncols=3, loc="upper center")


def one_step(
    figure: Figure, text: str, names: Sequence[str], stages: Mapping[str, Floats], drawn: int
) -> None:
    """Draw how the law after `text` passes through `stages`, and the token `drawn` joins the text.

    `names` holds every token's text. The last stage is the law that the token is drawn from.
    """
    laws = list(stages.values())
    tokens = np.argsort(-laws[0], kind="stable")[:7]
    axes = figure.subplots(1, len(laws), sharex=True, sharey=True)
    for ax, title, law in zip(axes, stages, laws, strict=True):
        shares = [*law[tokens], np.delete(law, tokens).sum()]
        colours = [plots.SKY] * tokens.size + [plots.GREY]
        drawn_bars = ax.barh(range(len(shares)), shares, color=colours)
        ax.bar_label(drawn_bars, [f"{s:.0%}" if s else "cut" for s in shares], padding=3)
        ax.set(title=title, xlabel="probability")
        ax.margins(x=0.3)
    labels = [*(names[token] for token in tokens), f"{len(names) - tokens.size:,} others"]
    axes[0].set_yticks(range(len(labels)), labels)
    axes[0].invert_yaxis()
    row = np.append(tokens, drawn).tolist().index(drawn)
    drawn_bars[row].set_color(plots.ORANGE)

    # The loop runs under the panels: from the draw to the text, and from the text to the model.
    sentence = figure.supxlabel(
        f"4. Draw, and append: “{text} {names[drawn].upper()}”",
        fontweight="bold",
        bbox={"boxstyle": "round", "facecolor": "white", "edgecolor": plots.ORANGE, "lw": 2},
    )
    for ax, side, style in ((axes[-1], 1.03, "->"), (axes[0], -0.03, "<-")):
        arrow = {"arrowstyle": style, "connectionstyle": "angle,angleA=90,angleB=0", "lw": 2}
        ax.annotate(
            "",
            xy=(side, 0.5),
            xycoords=sentence,
            xytext=(0.9 if side > 1 else 0.1, -0.13),
            textcoords="axes fraction",
            arrowprops=arrow,
        ).set_in_layout(False)


def page(ax: Axes, words: Sequence[str], repeats: Sequence[bool], strays: Sequence[bool]) -> None:
    """Set the words in lines, shading each repeat and boxing each stray."""
    shaded: dict[str, Any] = {"facecolor": plots.SKY, "edgecolor": "none", "alpha": 0.5}
    boxed: dict[str, Any] = {"facecolor": "none", "edgecolor": plots.RED, "linewidth": 2}
    line = column = 0
    for text, is_repeat, is_stray in zip(words, repeats, strays, strict=True):
        if column + len(text) > _LETTERS_IN_A_LINE:
            line, column = line + 1, 0
        mark = boxed if is_stray else shaded
        box = {"boxstyle": "square,pad=0.15", **mark} if is_stray or is_repeat else None
        ax.text(column, line, text, family="monospace", size=13, bbox=box, in_layout=False)
        column += len(text) + 1
    ax.set(xlim=(-0.5, _LETTERS_IN_A_LINE), ylim=(line + 1.6, -1))
    ax.set_axis_off()
    keys = [Patch(**shaded), Patch(**boxed)]
    ax.legend(keys, ["a repeat", "a stray"], ncols=2, loc="lower center", borderaxespad=0)


def _normalised(weights: Floats) -> Floats:
    return weights / float(weights.sum() or 1)


def _above(law: Floats, least: float) -> Floats:
    """Keep the probabilities that reach `least`, and rescale them to sum to 1."""
    return _normalised(law * (law >= least))


def tempered_min_p(law_of: Answer) -> None:
    """Check the law that a temperature and then the min-p filter make of some logits."""
    row = np.array([0.5, 2, -np.inf, 1.25, -1, 0])
    for logits, temperature, m in (
        (row, 0.5, 0.1),
        (row, 2.0, 0.3),
        (row + 1000, 0.5, 0.02),
        (row, 1.0, 1.0),
    ):
        plain, law = special.softmax(logits), special.softmax(logits / temperature)
        right = _above(law, m * law.max())
        multiplied = special.softmax(logits * temperature)
        gaps = logits - logits.max()
        mistakes = {
            "Divide by the mass that is kept.": law * (right > 0),
            "The temperature comes first: min-p looks at the law that it has changed.": (
                _normalised(law * (plain >= m * plain.max()))
            ),
            "The threshold is m times the largest probability.": _above(law, m),
            "Divide the logits by the temperature; do not multiply.": (
                _above(multiplied, m * multiplied.max())
            ),
            "The right tokens are kept, but their proportions must be the tempered ones.": (
                _normalised(plain * (right > 0))
            ),
            "On the original logits, the gap log(m) is multiplied by the temperature.": (
                _normalised(law * (gaps >= np.log(m) / temperature))
            ),
            "A logit of 0 does not remove a token. Give a token that is cut the logit -inf.": (
                special.softmax(np.where(right > 0, logits / temperature, 0))
            ),
        }
        otherwise = "Find the tempered law, compare it with m times its largest value, and rescale."
        reply = ask(law_of, logits=logits, temperature=temperature, m=m)
        # At m = 1 only the favourite reaches the threshold, and it does so exactly.
        if m == 1:
            mistakes, otherwise = {}, "A token that is exactly at the threshold is kept: use >=."
        elif logits.max() > 100 and not np.isfinite(reply.floats(row.shape)).all():
            otherwise = _LARGE_LOGITS
        reply.require(right, mistakes, otherwise, scale=0.01)


#: Each pair is the target model's law p and the draft model's law q.
_PAIRS = [
    (np.array([0.5, 0.3, 0.15, 0.05, 0]), np.array([0.1, 0.6, 0, 0.1, 0.2])),
    (np.array([0.2, 0.7, 0.1]), np.array([0.5, 0.25, 0.25])),
]


def _ratio(above: Floats, below: Floats) -> Floats:
    """Divide one law by another, giving 1 where the divisor is 0."""
    return np.divide(above, below, out=np.ones(above.size), where=below > 0)


def _redrawn_from(weights: Floats, p: Floats, q: Floats) -> Floats:
    """Compute the law of a speculative step that redraws a rejected draft from `weights`."""
    return np.minimum(p, q) + float(1 - np.minimum(p, q).sum()) * _normalised(weights)


def _accepted_with(chances: Floats, p: Floats, q: Floats) -> Floats:
    """Compute the law of a speculative step that accepts each token with these chances."""
    accepted = q * np.minimum(chances, 1)
    return accepted + float(1 - accepted.sum()) * _normalised(np.maximum(p - q, 0))


def _tokens_in_a_pass(rate: float, drafts: int) -> float:
    """Compute the mean number of tokens in a pass, if each draft is accepted with chance `rate`."""
    return float(sum(rate**run for run in range(drafts + 1)))


def expected_tokens(expected: Answer) -> None:
    """Check the mean number of tokens from one round of speculative sampling."""
    for (p, q), drafts in zip(_PAIRS, (3, 8), strict=True):
        rate = np.minimum(p, q).sum()
        right = _tokens_in_a_pass(rate, drafts)
        wrong_rates = {
            "That uses the chance of a rejection, where the chance of acceptance belongs.": (
                1 - rate
            ),
            "A guess need not match a second draw from p. It is accepted by the ratio.": p @ q,
            "Guesses come from q, so weight each token's chance of acceptance by q.": (
                p @ np.minimum(1, _ratio(p, q))
            ),
        }
        mistakes = {
            "The target adds one token of its own, whatever happens.": right - 1,
            "All drafts after a rejected one are thrown away.": 1 + drafts * rate,
            "All drafts after a rejected one are thrown away, and the target adds one token.": (
                drafts * rate
            ),
            "If every draft is accepted, the target still adds one.": right - rate**drafts,
            "That is for guesses without end. A pass has only `drafts` of them.": 1 / (1 - rate),
            "That leaves out the passes in which no guess is rejected.": (
                right - (drafts + 1) * rate**drafts
            ),
        } | {advice: _tokens_in_a_pass(made, drafts) for advice, made in wrong_rates.items()}
        otherwise = (
            "Find the chance a that one draft is accepted. The first i drafts are all accepted "
            "with chance a ** i."
        )
        ask(expected, p=p, q=q, drafts=drafts).require(right, mistakes, otherwise)

    # Floats hold these chances exactly, so every way to find the rate gives exactly 1. Otherwise a
    # formula that divides by 1 - rate would pass or fail according to how its rate was rounded.
    same = np.array([0.25, 0.5, 0.25])
    edges = {
        "When p equals q, every guess is accepted. Does your formula then divide by 0?": (
            same,
            same,
        ),
        "Both laws may give a token 0, and p / q is then 0 / 0. Simplify q * min(1, p / q).": (
            np.array([0.5, 0, 0.5]),
            np.array([0.25, 0, 0.75]),
        ),
    }
    for advice, (p, q) in edges.items():
        try:
            reply = ask(expected, p=p, q=q, drafts=4)
        except Hint as error:
            raise Hint(f"{advice} {error}") from error
        reply.require(_tokens_in_a_pass(np.minimum(p, q).sum(), 4), {}, advice)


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
        ratio = _ratio(p, q)
        # The right law comes first, and has no advice.
        laws = {
            "": p,
            "Redraw a rejected draft from the residual, max(p - q, 0) rescaled, and not from p.": (
                _redrawn_from(p, p, q)
            ),
            "The residual is where p exceeds q, and not where q exceeds p.": q,
            "Redraw only among the tokens where p exceeds q.": _redrawn_from(abs(p - q), p, q),
            "A second draw from q is no better than the first. Redraw from the residual.": (
                _redrawn_from(q, p, q)
            ),
            "The ratio is upside down. Accept with chance p / q.": (
                _accepted_with(_ratio(q, p), p, q)
            ),
            "Accept with chance p / q, and not with chance p.": _accepted_with(p, p, q),
            "Where p is below q, a draft must still be accepted sometimes: with chance p / q.": (
                _accepted_with((p >= q).astype(np.float64), p, q)
            ),
            "That keeps the drafts that should be rejected. Accept if u < p[x] / q[x].": (
                _accepted_with(1 - np.minimum(ratio, 1), p, q)
            ),
        }
        fitting = (advice for advice, law in laws.items() if check(tokens, law, alpha=1e-7))
        otherwise = (
            "Accept x if u < p[x] / q[x], and otherwise redraw from the residual. Each draft needs "
            "a u of its own, and a redraw of its own."
        )
        advice = next(fitting, otherwise)
        if np.array_equal(tokens, drafted):
            advice = "Every draft is accepted. Accept with chance p / q."
        if advice:
            raise share_hint(reply, advice, tokens, p.__getitem__, "token")
        rate = np.minimum(p, q).sum()
        if not check(1 * (tokens == drafted), [1 - rate, rate], ordered=False, alpha=1e-7):
            raise Hint(
                f"The law is right, but {np.mean(tokens == drafted):.0%} of the drafts are kept, "
                f"where {rate:.0%} can be. Keeping them is what saves the time."
            )
    require_given_rng(verify, (300,), p=p, q=q, drafted=_drafter(q)(300))


def _temperature_of(logits: Floats, entropy: float) -> float:
    """Find the temperature that gives this entropy, or NaN if there is none."""

    def excess(log_temperature: float) -> float:
        return float(
            special.entr(special.softmax(logits / np.exp(log_temperature))).sum() - entropy
        )

    if excess(-20) * excess(20) > 0:
        return np.nan
    return float(np.exp(optimize.brentq(excess, -20, 20)))


class _WatchedSearch:
    """A student's search for a temperature, which notes the faults that NumPy meets on its way.

    A NaN compares false with everything. So a search that meets one quietly goes the wrong way, and
    its result does not show why.
    """

    def __init__(self, search: Answer) -> None:
        self.search = search
        self.faults = 0

    def __call__(self, logits: Floats, perplexity: float) -> Any:
        with np.errstate(all="call", call=self._note):
            return self.search(logits, perplexity)

    def _note(self, description: str, flags: int) -> None:
        self.faults |= flags

    def advice(self, otherwise: str) -> str:
        """Follow `otherwise` with the likely source of a NaN, if the search made one."""
        if not self.faults & _INVALID:
            return otherwise
        source = _LARGE_LOGITS if self.faults & _OVERFLOW else _ZERO_CHANCES
        if source == otherwise:
            return otherwise
        return f"Your function made a NaN, which may have misled it. {source} {otherwise}"


def temperature_for_perplexity(temperature_for: Answer) -> None:
    """Check the temperature at which the softmax of some logits has a given perplexity."""
    row = np.array([2, 0.5, 1.25, -1, 0, -2.5, 0.25, -0.5])
    search = (
        "Perplexity rises with the temperature, so halve a bracket around the answer. Where the "
        "perplexity at the middle is too high, keep the colder half."
    )
    reach = "The answer may lie anywhere from 0.001 to 1,000, and must be right to 0.1%."
    for logits, perplexity, otherwise in (
        (row, 1.8, search),
        (row, 6.5, search),
        (row * 300, 5.0, reach),
        (row / 100, 3.0, reach),
        (np.append(row, -np.inf), 4.0, _ZERO_CHANCES),
        (row + 1000, 1.8, _LARGE_LOGITS),
    ):
        right = _temperature_of(logits, np.log(perplexity))
        mistakes = {
            "That is 1 / temperature. The logits are divided by the temperature.": 1 / right,
            "That makes the entropy equal to the target. The perplexity is exp(entropy).": (
                _temperature_of(logits, perplexity)
            ),
            "That mixes two bases. With exp, the entropy needs natural logarithms.": (
                _temperature_of(logits, np.log(perplexity) * np.log(2))
            ),
            "That mixes two bases. With natural logarithms, the perplexity is exp(entropy).": (
                _temperature_of(logits, np.log2(perplexity))
            ),
        }
        watched = _WatchedSearch(temperature_for)
        try:
            reply = ask(watched, logits=logits, perplexity=perplexity)
        except Hint as error:
            raise Hint(f"{watched.advice(otherwise)} {error}") from error
        otherwise = watched.advice(otherwise)
        if close(reply.floats(), right, rtol=0.1):
            otherwise = "That is near, but it must be right to 0.1%. Narrow the search further."
        reply.require(right, mistakes, otherwise, rtol=1e-3)


CHECKS = {
    "min-p": tempered_min_p,
    "expected-tokens": expected_tokens,
    "speculative-step": speculative_step,
    "temperature-for-perplexity": temperature_for_perplexity,
}
