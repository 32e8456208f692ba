"""The checks that each module drops at the rate that it states, and scales to match.

A dropout *layer* is judged by its probe (see `probing.py`). Its count of drops must fit a binomial
law with the stated chance p. Its outputs must have the mean that it gives in eval, so either it
divides by 1 - p in training, or it multiplies by 1 - p in eval. Alpha dropout must instead keep the
mean and the variance of a standard input, and Gaussian dropout must multiply by a normal of mean 1.

A larger module may state a rate, and apply a mask somewhere *inline*, among its other work. Its
rate is counted where each mask meets the data. Its scale is harder to see, so we look at all the
numbers by which the module's own code multiplies: 1 / (1 - p) in training, or 1 - p in eval, must
be among them, and not both.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import stats
from torch.jit import ScriptModule
from torch.nn import Module

from workbench.validation.battery.exact import binomial_pvalues
from workbench.validation.independence.links import has_clear_order
from workbench.validation.models.calling import tensors_in
from workbench.validation.models.draws import SAMPLE_SIZE, Place, is_within
from workbench.validation.models.faults import Fault, Outcome
from workbench.validation.models.layers import (
    Layer,
    StatedRate,
    chances_in_reach,
    is_named_as_dropout,
    possible_rates,
    stated_rate,
)
from workbench.validation.models.probing import Factors, Mask
from workbench.validation.models.sources import Source
from workbench.validation.models.survey import Survey
from workbench.validation.models.watching import Watcher
from workbench.validation.reports.findings import Finding

#: A rate is wrong only if it is also this many standard errors away, as the spread between calls
#: measures them. The binomial law would understate that spread if decisions were slightly tied.
_STANDARD_ERRORS = 6
#: PyTorch's dropout functions have this rate if they are given none.
_DEFAULT_RATE = 0.5
#: Other noise must keep the mean of its input to within this fraction, and a few standard errors.
_MEAN_TOLERANCE = 0.1
#: A measured rate fits some other number of the module's if its p-value for that is above this.
_FITS_ABOVE = 1e-9
#: The functions that draw normals have one of these in their names.
_NORMAL_MAKERS = ("randn", "normal")


class Claim(NamedTuple):
    """A module that states a rate, with its own sources of randomness."""

    name: str
    module: Module
    rate: StatedRate
    sources: list[Source]
    #: If its mask repeats, later calls add no evidence, so only the first is counted.
    is_repeating: bool

    @property
    def wanted_scale(self) -> float:
        """The factor for kept elements. A layer that drops paths may be told not to scale."""
        return 1 / (1 - self.rate.chance) if getattr(self.module, "scale_by_keep", True) else 1.0


class Measurement(NamedTuple):
    """What a module did. Each text ends a sentence that begins "The module has p=0.1, but"."""

    place: Place
    rate_pvalue: float
    rate_text: str
    #: This is empty if the scale is right.
    scale_text: str = ""


def _rate_pvalue(dropped: int, decisions: int, chance: float) -> float:
    return float(binomial_pvalues(np.array(dropped), decisions, np.array(chance)))


def _rate_text(dropped: int, decisions: int) -> str:
    return f"drops {dropped / decisions:.2%} of {decisions:,}"


def _fits(dropped: int, decisions: int, chance: float) -> bool:
    return _rate_pvalue(dropped, decisions, chance) > _FITS_ABOVE


def _has_other_use(survey: Survey, claim: Claim) -> bool:
    """Whether a module uses its rate for a child layer, for another mask, or for a coin."""
    p = claim.rate.chance
    children = [
        stated_rate(module)
        for name, module in survey.call.modules.items()
        if name != claim.name and is_within(name, claim.name)
    ]
    draws = [draw for source in claim.sources for draw in source.draws]
    return (
        any(child and child.chance == p for child in children)
        or any(each.decisions and _fits(each.dropped, each.decisions, p) for each in claim.sources)
        or any(draw.sighting == "operator" and not draw.applied_in for draw in draws)
    )


def _is_meant_to_differ(survey: Survey, claim: Claim, dropped: int, decisions: int) -> bool:
    """Whether a mask that does not fit the rate of a larger module may be right all the same.

    It may have its rate from another number of the module's, of its configuration's or of its
    code's. Or the stated rate may be in use elsewhere. But that does not excuse the two common
    mistakes, which are to drop with the chance 1 - p, and to leave PyTorch's default in place.
    """
    p = claim.rate.chance
    if is_named_as_dropout(claim.module) or _fits(dropped, decisions, p):
        return False
    in_code = {n for each in claim.sources for draw in each.draws for n in draw.numbers_in_code}
    numbers = {*chances_in_reach(claim.module).values(), *(n for n in in_code if 0 <= n <= 1)}
    if any(_fits(dropped, decisions, n) for n in numbers if not math.isclose(n, 1 - p)):
        return True
    is_common_mistake = any(_fits(dropped, decisions, each) for each in (1 - p, _DEFAULT_RATE))
    return not is_common_mistake and _has_other_use(survey, claim)


# Layers.


def _alpha_fault(mask: Mask, scale: float, shift: float, p: float, tolerance: float) -> str:
    """Alpha dropout must take an input of mean 0 and variance 1 to an output with the same."""
    mean = (1 - p) * shift + p * mask.dropped_value
    variance = (1 - p) * (scale**2 + shift**2) + p * mask.dropped_value**2 - mean**2
    if max(abs(mean), abs(variance - 1)) <= 4 * tolerance:
        return ""
    return f"gives a standard input a mean of {mean:.3g} and a variance of {variance:.4g}"


def _scale_in_eval(survey: Survey, claim: Claim) -> float | None:
    """Return the factor by which a layer multiplies in eval, or None if it does more than that."""
    if (layer := survey.layers_in_eval.get(claim.name)) is None:  # The model skips it in eval.
        return 1.0
    return layer.mask.scale if layer.mask and not layer.mask.drops_some else None


def _scale_fault(survey: Survey, claim: Claim, mask: Mask) -> str:
    """Say what is wrong with a layer's scale, or return "" if nothing is."""
    p = claim.rate.chance
    tolerance = survey.layers[claim.name].example.tolerance
    if mask.scale is None or mask.shift is None or p == 1:
        return ""
    has_shift = abs(mask.shift) > tolerance * abs(mask.scale)
    if has_shift and mask.dropped_value:
        return _alpha_fault(mask, mask.scale, mask.shift, p, tolerance)
    # Otherwise the layer does more than dropout, or it puts a token in place of what it drops.
    if has_shift or mask.dropped_value:
        return ""
    eval_scale = _scale_in_eval(survey, claim) or 1.0
    is_usual = any(math.isclose(eval_scale, each, rel_tol=tolerance) for each in (1, 1 - p))
    if is_named_as_dropout(claim.module) and not is_usual:
        return f"multiplies by {eval_scale:.4g} in eval"
    wanted = eval_scale * claim.wanted_scale
    if math.isclose(mask.scale, wanted, rel_tol=tolerance):
        return ""
    return f"multiplies what it keeps by {mask.scale:.4g}, and not by {wanted:.4g}"


def _measure_layer(survey: Survey, claim: Claim, layer: Layer, mask: Mask) -> Measurement | None:
    is_frozen = mask.dropped.shape[1] > 1 and (mask.dropped == mask.dropped[0]).all()
    calls = mask.dropped[:1] if claim.is_repeating or is_frozen else mask.dropped
    dropped = int(calls.sum())
    p = claim.rate.chance
    pvalue = _rate_pvalue(dropped, calls.size, p)
    fractions = calls.mean(axis=1)
    standard_error = fractions.std() / math.sqrt(len(calls))
    # Some layers drop an exact count in each call, which can only be p n rounded.
    is_exact_count = len(calls) > 1 and calls.shape[1] > 1 and dropped > 0 and not np.ptp(fractions)
    rounding = 1 / calls.shape[1] if is_exact_count else 0
    if abs(fractions.mean() - p) < _STANDARD_ERRORS * standard_error + rounding:
        pvalue = 1.0
    elif _is_meant_to_differ(survey, claim, dropped, calls.size):
        return None
    # A scale that suits the rate which the layer really has is no second fault.
    has_other_rate = is_exact_count or pvalue < _FITS_ABOVE
    is_suited = has_other_rate and _fits(dropped, calls.size, 1 - 1 / max(mask.scale or 1, 1))
    scale_text = "" if is_suited else _scale_fault(survey, claim, mask)
    return Measurement(layer.example.place, pvalue, _rate_text(dropped, calls.size), scale_text)


def _is_plain_dropout(claim: Claim, layer: Layer) -> bool:
    """Whether a layer is called a dropout, and has no weights or other inputs to work with."""
    others = tensors_in((layer.example.arguments, layer.example.keywords))
    learns = any(weight.requires_grad for weight in claim.module.parameters())
    is_alone = not (learns or list(others) or list(claim.module.children()))
    is_named_so = is_named_as_dropout(claim.module) or "drop" in claim.rate.attribute
    return is_named_so and is_alone and 0 < claim.rate.chance < 1


def _mean_fault(survey: Survey, claim: Claim, factors: Factors) -> str:
    """Whatever its noise, a dropout layer must give on average what it gives in eval."""
    if (wanted := _scale_in_eval(survey, claim)) is None:
        return ""
    means = factors.values.mean(axis=1)
    allowed = _MEAN_TOLERANCE * wanted + _STANDARD_ERRORS * means.std() / math.sqrt(len(means))
    if abs(means.mean() - wanted) <= allowed:
        return ""
    return f"multiplies by {means.mean():.3g} on average, and by {wanted:.3g} in eval"


def _is_gaussian(claim: Claim) -> bool:
    makers = [maker for source in claim.sources for maker in source.makers]
    draws_normals = any(word in maker for maker in makers for word in _NORMAL_MAKERS)
    return draws_normals or "gauss" in type(claim.module).__name__.lower()


def _measure_gaussian(claim: Claim, layer: Layer, factors: Factors) -> Measurement:
    """Judge normal factors. Libraries take p for the rate, the variance or the deviation."""
    # Rounding to the dtype changes the moments a little, which too many values would show.
    values = (factors.values[:1] if claim.is_repeating else factors.values).ravel()
    values = values[: int(layer.example.tolerance**-2)]
    p = claim.rate.chance
    variances = np.array([p / (1 - p), p, p * p])
    mean_tails = stats.norm.sf(abs(values.mean() - 1) * np.sqrt(values.size / variances))
    law = stats.chi2(max(values.size - 1, 1), scale=variances / values.size)
    variance_tails = np.minimum(law.cdf(values.var()), law.sf(values.var()))
    # There are two tests with two tails each, and the layer need fit only one of the variances.
    pvalue = min(4 * float(np.minimum(mean_tails, variance_tails).max()), 1.0)
    text = (
        f"its factors have a mean of {values.mean():.4g} and a variance of {values.var():.4g}, "
        f"and not 1 and {variances[0]:.4g}"
    )
    return Measurement(layer.example.place, pvalue, text)


# Masks that are applied inline.


def _has_independent_decisions(source: Source) -> bool:
    masks = [draw.mask for draw in source.draws if draw.mask is not None]
    return bool(masks) and not has_clear_order(np.concatenate(masks)[: 4 * SAMPLE_SIZE])


def _has_patches(source: Source) -> bool:
    return source.decisions > 0 and not _has_independent_decisions(source)


def _inline_scale_fault(survey: Survey, claim: Claim, masks: list[Source]) -> str:
    """Say what is wrong with the scale of a module's masks, or return "" if nothing is."""
    p = claim.rate.chance
    zeroing = [draw for source in masks for draw in source.draws if draw.drops_to_zero]
    by_library = [d for source in masks for d in source.draws if "dropout" in d.maker]
    by_hand = [draw for draw in zeroing if "dropout" not in draw.maker]
    if p in (0, 1) or claim.wanted_scale == 1:
        return ""
    modules = {claim.name, *(draw.applied_in for draw in by_hand if draw.applied_in)}

    def uses(watcher: Watcher, wanted: float) -> bool:
        return any(watcher.operators.has_factor(name, wanted) for name in modules)

    divides = uses(survey.training, 1 / (1 - p))
    multiplies = uses(survey.evaluation, 1 - p)
    if by_hand and not (divides or multiplies):
        return f"never divides by {1 - p:.4g}"
    # A factor that both modes use, such as 0.5, has nothing to do with dropout.
    divides = divides and not uses(survey.evaluation, 1 / (1 - p))
    multiplies = multiplies and not uses(survey.training, 1 - p)
    if multiplies and (divides or (by_library and not by_hand)):
        return f"scales in training, and multiplies by {1 - p:.4g} in eval as well"
    if divides and by_library and not by_hand:
        return f"divides by {1 - p:.4g}, which the dropout function has already done"
    return ""


def _measure_inline(survey: Survey, claim: Claim) -> Measurement | None:
    """Judge a module by the worst of the masks that should have its rate, if it has any."""
    sources = claim.sources
    if claim.is_repeating:
        sources = [Source(source.place, source.draws[:1]) for source in sources]
    masks = [
        source
        for source in sources
        if source.decisions
        and _has_independent_decisions(source)
        and not _is_meant_to_differ(survey, claim, source.dropped, source.decisions)
    ]
    if not masks:
        return None
    pvalues = [_rate_pvalue(each.dropped, each.decisions, claim.rate.chance) for each in masks]
    worst = masks[int(np.argmin(pvalues))]
    return Measurement(
        worst.place,
        min(min(pvalues) * len(masks), 1.0),
        _rate_text(worst.dropped, worst.decisions),
        _inline_scale_fault(survey, claim, masks),
    )


def _measure_skips(survey: Survey, claim: Claim) -> Measurement | None:
    """Judge a module that tosses one coin in each call, and then runs some layers or skips them."""
    layers_run = survey.training.inner_calls[claim.name]
    calls = len(layers_run)
    coins = [draw for source in claim.sources for draw in source.draws if not draw.applied_in]
    has_one_coin = len(claim.sources) == 1 and len(coins) == calls and not claim.is_repeating
    if not ("drop" in claim.rate.attribute and has_one_coin and len(set(layers_run)) == 2):
        return None
    skips = layers_run.count(min(layers_run))
    pvalue = _rate_pvalue(skips, calls, claim.rate.chance)
    text = f"skips its layers in {skips} calls of {calls}"
    return Measurement(claim.sources[0].place, pvalue, text)


# All modules.


def _measure(survey: Survey, claim: Claim) -> Measurement | None:
    layer = survey.layers.get(claim.name)
    if layer and layer.mask and (layer.mask.drops_some or is_named_as_dropout(claim.module)):
        return _measure_layer(survey, claim, layer, layer.mask)
    if layer and isinstance(layer.behaviour, Factors) and _is_plain_dropout(claim, layer):
        if fault := _mean_fault(survey, claim, layer.behaviour):
            return Measurement(layer.example.place, 1.0, "", fault)
        if _is_gaussian(claim):
            return _measure_gaussian(claim, layer, layer.behaviour)
    return _measure_inline(survey, claim) or _measure_skips(survey, claim)


def _claims(name: str, module: Module, own: list[Source], is_repeating: bool) -> list[Claim]:
    """Return the module's stated rate, or else each possible rate that one of its masks follows."""
    if rate := stated_rate(module):
        return [Claim(name, module, rate, own, is_repeating)]
    return [
        Claim(name, module, rate, own, is_repeating)
        for rate in possible_rates(module)
        if any(
            source.decisions and _fits(source.dropped, source.decisions, chance)
            for source in own
            for chance in (rate.chance, 1 - rate.chance)
        )
    ]


def check_rates(
    survey: Survey, sources: list[Source], repeating: Collection[str], threshold: float
) -> list[Outcome]:
    """Return the outcomes for rates and for scales. The masks of `repeating` modules repeat."""
    measured = []
    skipped = []
    for name, module in survey.call.modules.items():
        own = [source for source in sources if source.place.module == name]
        if own and isinstance(module, ScriptModule):
            text = "The layers inside a scripted module cannot be seen; audit it before scripting."
            skipped.append(Finding(f"rate: {name}", "skipped", text))
        if not survey.training.has_run(name):
            continue
        for claim in _claims(name, module, own, name in repeating):
            rate = claim.rate
            if measurement := _measure(survey, claim):
                measured.append((name, f"{measurement.place} has {rate.text}, but", measurement))
            elif own and (
                is_named_as_dropout(module)
                or "drop" in rate.attribute
                or any(map(_has_patches, own))
            ):
                text = f"No plain mask was found for {rate.text}, so that was not checked."
                skipped.append(Finding(f"rate: {name}", "skipped", text))
    rates = Outcome(
        "rate",
        passed=f"Each module that states a rate drops at that rate ({len(measured)} measured).",
        advice="Check that p is passed on, and is not taken for the chance of keeping.",
        threshold=threshold,
        remarks=skipped,
    )
    scales = Outcome(
        "scale",
        passed="Each of those modules scales its output to match its rate.",
        advice="The next layer then sees other values on average in training than in eval. If that "
        "is meant, as where a zero stands for a missing input, pass accept='scale'.",
    )
    for name, opening, each in measured:
        pvalue = min(each.rate_pvalue * len(measured), 1.0)
        rates.faults.append(Fault("wrong-rate", (name,), f"{opening} {each.rate_text}.", pvalue))
        if each.scale_text:
            scales.faults.append(Fault("wrong-scale", (name,), f"{opening} {each.scale_text}."))
    return [rates, scales]
