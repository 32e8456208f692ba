"""Turning the dropout layers of an existing model into ours.

A layer is not rebuilt. Its *class* is changed, and the object stays the one that the model, the
hooks and the user's own variables already refer to. So its rate, its mode and its hooks are kept,
a layer that is registered twice stays one layer, and a model that is itself a layer works too.

Dropout that is not a layer cannot be changed in that way. `unreached.py` finds it, to be listed.
"""

import functools
import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import nn

from workbench.samplers.arguments import show
from workbench.torch import family, stochastic_depth, unreached
from workbench.torch.functional import Dropout, Layer

_OURS: dict[type, type] = {
    nn.Dropout: Dropout,
    nn.Dropout1d: family.Dropout1d,
    nn.Dropout2d: family.Dropout2d,
    nn.Dropout3d: family.Dropout3d,
    nn.AlphaDropout: family.AlphaDropout,
    nn.FeatureAlphaDropout: family.FeatureAlphaDropout,
}


class Entry(NamedTuple):
    """One module: its `name` in `model.named_modules()`, its class before, and the `reason`."""

    name: str
    kind: str
    reason: str


@dataclass(frozen=True, repr=False)
class Replacement:
    """What `replace_dropout` did. Printing it groups the modules that have the same reason."""

    changed: tuple[Entry, ...]
    unreached: tuple[Entry, ...]

    def __repr__(self) -> str:
        lines = _section("Changed", self.changed) + _section("Could not reach", self.unreached)
        return "\n".join(lines)


def _section(title: str, entries: tuple[Entry, ...]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for name, kind, reason in entries:
        groups.setdefault(f"{kind}: {reason}", []).append(name or "(the model itself)")
    lines = [f"{title}: {len(entries)}"]
    for heading, names in groups.items():
        lines += textwrap.wrap(heading, 100, initial_indent="  ", subsequent_indent="  ")
        lines += textwrap.wrap(
            ", ".join(names), 100, initial_indent=" " * 4, subsequent_indent=" " * 4
        )
    return lines


@functools.cache
def _blend(first: type, second: type) -> type:
    """Return a class that is both a user's and ours. Where they differ, `first` prevails.

    So the user's own methods, and any `isinstance` that finds the layer, keep working.
    """

    def reduce(self: Any, protocol: int) -> Any:
        # Pickle finds a class by importing its name, and no module holds the blended class.
        return _blank_blend, (first, second), self.__getstate__()

    methods: dict[str, Any] = {"__reduce_ex__": reduce}
    if first is family.DropPath:
        methods["__call__"] = _call_with_keyword_of(second)
    return type(first.__name__, (first, second), methods)


def _call_with_keyword_of(theirs: Any) -> Callable[..., Any]:
    """Return a `__call__` that takes the tensor under the name that their `forward` gave it."""
    keyword = list(inspect.signature(theirs.forward).parameters)[-1]

    def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if keyword in keywords:
            arguments = (keywords.pop(keyword), *arguments)
        return theirs.__call__(self, *arguments, **keywords)

    return call


def _blank_blend(first: type, second: type) -> Any:
    """Make an empty layer for pickle to fill. Saved models name this function, so it stays here."""
    return object.__new__(_blend(first, second))


def _why_it_must_stay(module: nn.Module, base: type[nn.Module]) -> str | None:
    """Say why changing the class of this layer, which is a `base`, would be wrong or useless."""
    if type(module).forward is not base.forward:
        return f"it has a forward of its own; rebuild it on workbench.torch.{base.__name__}"
    if "forward" in vars(module):
        return "something has wrapped its forward; call replace_dropout before that happens"
    if clashes := [name for name in ("noise_shape", "_drop") if hasattr(module, name)]:
        return f"it has its own {clashes[0]}, a name that our layer uses; replace it by hand"
    return None


def _convert(module: nn.Module, base: type) -> str:
    """Make one of PyTorch's layers ours, and say what it has become."""
    ours = _OURS[base]
    theirs: type = type(module)
    module.__class__ = ours if theirs is base else _blend(theirs, ours)
    if ours is Dropout:
        module.noise_shape = None
    return f"now a workbench.torch.{ours.__name__}"


def _visit(module: nn.Module) -> tuple[str | None, str | None]:
    """Change one module if we can. Say what was done and what could not be, or None for either."""
    if isinstance(module, Layer):
        return None, unreached.dropout_in(module)
    base = next((each for each in _OURS if isinstance(module, each)), None)
    if base is not None:
        obstacle = _why_it_must_stay(module, base)
        return (None, obstacle) if obstacle else (_convert(module, base), None)
    if settings := stochastic_depth.recognise(module):
        vars(module).pop("drop_prob", None)  # Our layer has this as another name for `p`.
        theirs: type = type(module)
        module.__class__ = _blend(family.DropPath, theirs)
        module.p, module.scale_by_keep = settings
        return "now a workbench.torch.DropPath, since it behaved as one in trials", None
    return None, unreached.dropout_in(module)


def replace_dropout(model: nn.Module) -> Replacement:
    """Turn each dropout layer of `model` into ours, in place, and list the dropout that is left.

    Rates, modes, hooks and the `state_dict` stay as they were. A second call changes nothing.

    >>> replace_dropout(nn.Sequential(nn.Dropout(0.1), nn.GRU(4, 4, 2, dropout=0.1)))
    Changed: 1
      Dropout: now a workbench.torch.Dropout
        0
    Could not reach: 1
      GRU: its dropout=0.1 is built into PyTorch's operator; put ours between single layers
        1
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, but is {show(model)}")
    changed, left = [], []
    compiled: set[nn.Module] = set()
    for name, module in model.named_modules():
        if module in compiled:
            continue
        kind = type(module).__name__
        if isinstance(module, torch.jit.ScriptModule) and hasattr(module, "forward"):
            kind = module.original_name
            compiled.update(module.modules())  # Its graph holds those of its children.
        done, undone = _visit(module)
        if done:
            changed.append(Entry(name, kind, done))
        if undone:
            left.append(Entry(name, kind, undone))
    return Replacement(tuple(changed), tuple(left))
