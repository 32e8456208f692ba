"""Finding the dropout in a module that is not a layer of its own, and so cannot be replaced.

It hides in a compiled graph, inside one of PyTorch's fused operators, in a call that a `forward`
makes, in a plain list, or in a mask that someone wrote from scratch. Such a mask can be made from
any random numbers, so we list every draw. PyTorch tags each operator that draws, and we ask for
that tag by the operator's name. Each finding is a sentence for the user.
"""

import functools
import re
from typing import Any

import torch
from torch import nn

from workbench.torch.reading import Uses, uses_of

#: PyTorch's functions and operators that drop have one of these in their names.
_DROPS = re.compile("dropout")
_DROPS_INSIDE = re.compile(
    r"scaled_dot_product|multi_head_attention|^(lstm|gru|rnn_tanh|rnn_relu)$"
)
#: A class of such a name is meant as a dropout, however it is written.
_NAMED_AS_DROPOUT = re.compile(r"drop_?(out|path|block|connect)|stochastic_?depth", re.IGNORECASE)


@functools.cache
def _draws(name: str) -> bool:
    """Whether PyTorch has a random operator of this name, other than those that do dropout."""
    operator: Any = getattr(torch.ops.aten, name, None)
    if not hasattr(operator, "overloads") or _DROPS.search(name) or _DROPS_INSIDE.search(name):
        return False
    overloads = (getattr(operator, overload) for overload in operator.overloads())
    return any(torch.Tag.nondeterministic_seeded in overload.tags for overload in overloads)


def _in_graph(module: Any) -> str | None:
    """Look through the operators of a scripted or traced module."""
    if not hasattr(module, "forward"):
        return None  # It is a container, whose children are visited one by one.
    operators = set(re.findall(r"aten::(\w+)", str(module.inlined_graph)))
    if any(_DROPS.search(name) or _DROPS_INSIDE.search(name) for name in operators):
        return "its dropout is compiled in; call replace_dropout before scripting or tracing"
    if draws := sorted(filter(_draws, operators)):
        return f"its compiled code draws random numbers with {' and '.join(draws)}()"
    return None


def _built_in(module: nn.Module) -> str | None:
    """Find the dropout that one of PyTorch's own layers does inside a fused operator."""
    if isinstance(module, nn.MultiheadAttention) and module.dropout:
        way_round = "only attention that is written out step by step can use ours"
    elif isinstance(module, nn.RNNBase) and module.dropout and module.num_layers > 1:
        way_round = "put ours between single layers"
    else:
        return None
    return f"its dropout={module.dropout} is built into PyTorch's operator; {way_round}"


def _pytorch_functions(uses: Uses) -> list[str]:
    """Name the functions and operators of PyTorch's that the code mentions."""
    names = set()
    for each in uses.objects:
        if callable(each) and not isinstance(each, nn.Module):
            home = getattr(each, "__module__", None) or ""
            if home.partition(".")[0] == "torch":
                # An operator's name ends in its overload, as "dropout.default" does.
                names.add(getattr(each, "__name__", "").partition(".")[0])
    return sorted(names)


def _in_forward(uses: Uses) -> list[str]:
    """Find the calls by which a `forward` can have PyTorch do dropout."""
    functions = _pytorch_functions(uses)
    findings = []
    if called := [name for name in functions if _DROPS.search(name.lower())]:
        findings.append(f"its forward can call PyTorch's own {' and '.join(called)}()")
    if fused := [name for name in functions if _DROPS_INSIDE.search(name)]:
        findings.append(
            f"any dropout that it asks of {' and '.join(fused)} is built into that operator"
        )
    rates = {
        f"{chain}.p"
        for owner, chain, attribute in uses.reads
        if attribute == "p" and "." in chain and _is_dropout_layer(owner)
    }
    if rates:
        findings.append(
            f"its forward reads {' and '.join(sorted(rates))}, so a fused call may do that "
            "layer's work with PyTorch's mask"
        )
    elif not findings and (keywords := sorted(filter(_DROPS.search, uses.keywords))):
        findings.append(f"its forward passes {keywords[0]}= to a call that we cannot follow")
    return findings


def _is_dropout_layer(module: nn.Module) -> bool:
    return any(_NAMED_AS_DROPOUT.search(each.__name__) for each in type(module).__mro__)


def _unregistered(module: nn.Module) -> list[str]:
    """Find dropout layers in a plain list or dictionary, where PyTorch does not look for them."""
    findings = []
    for name, value in vars(module).items():
        if name != "_modules" and isinstance(value, list | tuple | dict):
            members = value.values() if isinstance(value, dict) else value
            layers = {each for each in members if isinstance(each, nn.Module)}
            if layers and any(map(_is_dropout_layer, layers.difference(module.modules()))):
                findings.append(
                    f"self.{name} holds a dropout layer that is not registered, so eval() misses "
                    "it too; use nn.ModuleList or nn.ModuleDict"
                )
    return findings


def _random_calls(module: nn.Module) -> list[str]:
    """Name the calls by which a `forward` can draw random numbers from PyTorch."""
    # A function such as `gumbel_softmax` is no operator, but its code calls one.
    uses = uses_of(module, includes_pytorch=True)
    methods = [name for name in uses.names if hasattr(torch.Tensor, name)]
    calls = set(filter(_draws, _pytorch_functions(uses) + methods))
    # A distribution that the `forward` makes does not exist yet, so we cannot read its methods.
    if any(map(_is_distribution_class, uses.objects)):
        calls |= uses.names & {"sample", "rsample"}
    return sorted(calls)


def _is_distribution_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, torch.distributions.Distribution)


def _is_home_made(module: nn.Module, uses: Uses) -> bool:
    """Whether the module is named as a dropout, but leaves the work to no child and not to us."""
    calls_ours = any(
        (getattr(each, "__module__", None) or "").startswith("workbench.") for each in uses.objects
    )
    return _is_dropout_layer(module) and not list(module.children()) and not calls_ours


def dropout_in(module: nn.Module) -> str | None:
    """Say what dropout this module does by itself with a mask that is not ours, if it does any."""
    if isinstance(module, torch.jit.ScriptModule):
        return _in_graph(module)
    uses = uses_of(module)
    findings = _in_forward(uses) + _unregistered(module)
    if built_in := _built_in(module):
        findings.insert(0, built_in)
    if calls := _random_calls(module):
        findings.append(
            f"it makes its own noise with {' and '.join(calls)}(); if that is a dropout mask, "
            "use a layer of ours in its place"
        )
    if not findings and _is_home_made(module, uses):
        findings = [
            "it makes its own noise, and we cannot be sure that a layer of ours is the same"
        ]
    return "; ".join(findings) or None
