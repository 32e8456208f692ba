"""Recording our calls as single nodes in the graphs of `torch.fx.symbolic_trace`.

That tracer runs a model's Python with proxies in place of tensors, and records what is done to
them. It keeps PyTorch's own layers whole, but steps into any other. Inside ours it would follow one
side of `if training` and forget the other. So a call that meets a proxy records itself as one node,
which runs the real call each time that the graph runs.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Proxy, _symbolic_trace

from workbench.backends.host import is_recording
from workbench.samplers.shard import Shard


def tracer_of(*arguments: Any) -> Any:
    """Return the tracer that these arguments belong to, or None if the call should really run."""
    if torch.compiler.is_compiling():
        return None
    for argument in arguments:
        if isinstance(argument, Proxy):
            return argument.tracer
    # `make_fx` sets this flag too, but it records operators, and so needs no proxy from us.
    if _symbolic_trace._is_fx_tracing_flag and not is_recording():
        raise RuntimeError(
            "torch.fx would keep one mask for good, since x depends on no input or parameter of "
            "the traced model; pass x in as an input, or use torch.export"
        )
    return None


def _shard_from(global_shape: tuple[int, ...], index: tuple[slice, ...]) -> Shard:
    return Shard(global_shape, index)


def _for_graph(tracer: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were given. A graph cannot hold a shard, so a node makes one."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(shard := given.get("shard"), Shard):
        parts = (shard.global_shape, shard.index)
        given["shard"] = tracer.create_proxy("call_function", _shard_from, parts, {})
    return given


def record_function(
    tracer: Any, function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Add a call of `function` to the graph, and return the proxy of its result."""
    return tracer.create_proxy("call_function", function, arguments, _for_graph(tracer, options))


def recorded(
    function: Callable[..., Any], arguments: tuple[Any, ...], seed: Any, shard: Any
) -> Any:
    """Record a call if it is being traced, and return its proxy. None means that it should run."""
    tracer = tracer_of(*arguments, seed)
    if tracer is None:
        return None
    return record_function(tracer, function, arguments, {"seed": seed, "shard": shard})


def record_layer(tracer: Any, layer: Any, x: Any, options: dict[str, Any]) -> Any:
    """Add a call of `layer` to the graph. The traced model keeps the layer, and so its mode."""
    path = tracer.path_of_module(layer)
    return tracer.create_proxy("call_module", path, (x,), _for_graph(tracer, options))


def training_flag(tracer: Any) -> Any:
    """Return a proxy of the traced model's `training`, which the graph reads at each run."""
    return tracer.create_proxy("get_attr", "training", (), {})
