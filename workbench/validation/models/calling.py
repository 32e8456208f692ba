"""A model with its inputs: running it in either mode, and stepping in around its modules."""

import functools
import inspect
import math
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FrameType, MethodType
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_map_only

from workbench.validation.pipelines.references import held_modules
from workbench.validation.pipelines.state import Snapshot
from workbench.validation.values.wording import place_in_source, place_of

#: A function that runs in place of a module's `forward`. It gets the module's name, the real
#: `forward`, and the call's positional and keyword arguments.
Around: TypeAlias = Callable[[str, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]
#: A chain of calls, each as a file and a span in it. A span tells apart two calls on one line.
CallSite: TypeAlias = tuple[tuple[str, tuple[int | None, ...]], ...]

#: The name of the outermost module, to which PyTorch gives an empty one.
WHOLE_MODEL = "(model)"
_DEEPEST_NESTING = 5
_BYTES_OF_AN_INSTRUCTION = 2

_OUR_FOLDER = Path(__file__).parents[2]
_LIBRARY_FOLDERS = (Path(torch.__file__).parent, _OUR_FOLDER)


def tensors_in(thing: Any, depth: int = 0) -> Iterator[Tensor]:
    """Yield the tensors in a model's arguments or results, however those are packed."""
    if isinstance(thing, Tensor):
        yield thing
    elif depth < _DEEPEST_NESTING and not isinstance(thing, Module | type):
        if isinstance(thing, Mapping):
            parts = list(thing.values())
        elif isinstance(thing, list | tuple):
            parts = list(thing)
        else:
            parts = [] if inspect.ismodule(thing) else list(getattr(thing, "__dict__", {}).values())
        for part in parts:
            yield from tensors_in(part, depth + 1)


@functools.cache
def _is_users_file(file: str) -> bool:
    """Whether code in this file belongs to the model, and not to PyTorch, Python or us."""
    path = Path(file)
    is_pythons = path.is_relative_to(sysconfig.get_path("stdlib")) or file.startswith("<frozen")
    if is_pythons and not {"site-packages", "dist-packages"}.intersection(path.parts):
        return False
    return not any(path.is_relative_to(folder) for folder in _LIBRARY_FOLDERS)


_place_in_source = functools.cache(place_in_source)


def definition_line(module: Module) -> str:
    """Say where a module's `forward` is defined."""
    forward = inspect.unwrap(inspect.getattr_static(type(module), "forward"))
    return place_of(forward) if inspect.isfunction(forward) else "compiled code"


def _running_frames() -> Iterator[FrameType]:
    """Yield the calls of the model's own code that are under way, from the innermost outwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__") != f"{__package__}.runner":
        if _is_users_file(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


@functools.lru_cache(maxsize=4096)
def _span_in_source(code: CodeType, offset: int) -> tuple[int | None, ...]:
    """Return the lines and columns of the expression to which an instruction belongs."""
    return list(code.co_positions())[offset // _BYTES_OF_AN_INSTRUCTION]


def running_calls() -> CallSite:
    """Say which expression each running function of the model's own code has reached."""
    return tuple(
        (frame.f_code.co_filename, _span_in_source(frame.f_code, frame.f_lasti))
        for frame in _running_frames()
    )


def current_line(module: Module) -> str:
    """Name the line of the model's own code that is running, inside or around this module.

    A model that is put together from PyTorch's layers has no code of its own, so it gets the line
    at which the module's `forward` is defined.
    """
    if (frame := next(_running_frames(), None)) is None:
        return definition_line(module)
    is_in_cell = "get_ipython" in frame.f_globals
    return _place_in_source(frame.f_code.co_filename, frame.f_lineno, is_in_cell=is_in_cell)


def numbers_in_running_code() -> tuple[float, ...]:
    """Return the floats that are written in the model's own function that is running."""
    frame = next(_running_frames(), None)
    return tuple(each for each in frame.f_code.co_consts if type(each) is float) if frame else ()


def _position_of_training_flag(model: Module) -> float | None:
    """Return the place among the arguments of one called `training`, or None if there is none.

    It is infinite for an argument that can only be passed by name. A Keras layer has its arguments
    on `call`.
    """
    for method in (getattr(type(model), name, None) for name in ("forward", "call")):
        parameters = inspect.signature(method).parameters if inspect.isfunction(method) else {}
        if "training" in parameters:
            is_by_name = parameters["training"].kind is inspect.Parameter.KEYWORD_ONLY
            return math.inf if is_by_name else list(parameters).index("training") - 1
    return None


def _fresh_copy(tensor: Tensor) -> Tensor:
    """Copy an input, cut off from whatever made it, so that no gradient can flow back there."""
    return tensor.detach().clone().requires_grad_(tensor.requires_grad).clone()


def _require_ready(model: Any, given: list[Tensor]) -> None:
    if not isinstance(model, Module):
        raise TypeError(
            f"model must be a torch.nn.Module, but is a {type(model).__name__}; "
            "to judge one dropout function, call wb.audit('dropout', fn)"
        )
    if given and not any(tensor.numel() for tensor in given):
        raise ValueError("the inputs are empty, so no noise would show; pass a batch of data")
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if torch.nn.parameter.is_lazy(tensor):
            raise ValueError(f"{name} has no shape yet; run the model once, and then audit it")
        if tensor.is_meta:
            raise ValueError(f"{name} is on the meta device, so the model cannot run")


class ModelCall:
    """The user's model and inputs, with a record of their state before the audit.

    If it `is_in_lockstep`, other ranks are being audited too. The model may wait for them inside
    a step, so the number of steps must not depend on what this rank has found.
    """

    def __init__(
        self,
        model: Module,
        inputs: tuple[Any, ...],
        keywords: dict[str, Any],
        *,
        is_in_lockstep: bool,
    ) -> None:
        _require_ready(model, list(tensors_in((inputs, keywords))))
        self.is_in_lockstep = is_in_lockstep
        self.model = model
        self.inputs = inputs
        self.keywords = keywords
        self.modules = {name or WHOLE_MODEL: module for name, module in model.named_modules()}
        # PyTorch does not know of a layer in a plain list, which is also where Keras keeps them.
        registered = set(map(id, self.modules.values()))
        for path, module in held_modules(model).items():
            if id(module) not in registered:
                self.modules.setdefault(path, module)
        self.before = Snapshot(model, inputs, keywords)
        self._came_in_eval = not model.training
        # The wrapper of data parallelism adds no noise, and would wait for the other ranks.
        is_wrapped = isinstance(model, torch.nn.parallel.DistributedDataParallel)
        self._inner = model.module if is_wrapped else model

    def start(self, *, training: bool) -> None:
        """Put the model back as it came, but for its generators, and then into this mode."""
        self.before.restore_contents()
        self._training = training
        try:
            if training:
                self.model.train()
            elif not self._came_in_eval:
                # A model that came in eval is judged as it is. Calling `eval` again would hide a
                # layer that was added, or switched back to training, after the user's own call.
                self.model.eval()
        except NotImplementedError as error:
            raise TypeError(
                "the model cannot switch between training and eval, as an exported one cannot; "
                "audit the model that it was made from"
            ) from error

    def arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return the inputs for one step. Tensors are copied, since a model may write to them."""
        inputs, keywords = tree_map_only(Tensor, _fresh_copy, (list(self.inputs), self.keywords))
        position = _position_of_training_flag(self._inner)
        if position is not None and position < len(inputs):
            inputs[int(position)] = self._training
        elif position is not None or "training" in keywords:
            keywords["training"] = self._training
        return tuple(inputs), keywords

    def run(self, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Run one step."""
        try:
            return self._inner(*inputs, **keywords)
        except Exception as error:
            mode = "training" if self._training else "eval"
            error.add_note(f"The audit was calling model(*inputs, **keywords) in {mode} mode.")
            raise

    @contextmanager
    def stepping_in(self, around: Around) -> Iterator[None]:
        """Have `around` called in place of each module's `forward`.

        PyTorch's hooks would miss a module whose `forward` is called directly.
        """

        def replacement(name: str, module: Module) -> MethodType:
            forward = module.forward

            # Libraries look at a module's `forward`, and expect a method with its real signature.
            @functools.wraps(getattr(forward, "__func__", Module.forward))
            def step_in(_: Module, /, *arguments: Any, **keywords: Any) -> Any:
                return around(name, forward, arguments, keywords)

            return MethodType(step_in, module)

        own_forwards = {}
        for name, module in self.modules.items():
            if hasattr(module, "forward"):  # A scripted container has none.
                own_forwards[name] = vars(module).get("forward")
                vars(module)["forward"] = replacement(name, module)
        try:
            yield
        finally:
            for name, own in own_forwards.items():
                attributes = vars(self.modules[name])
                attributes.pop("forward", None)
                if own is not None:
                    attributes["forward"] = own
