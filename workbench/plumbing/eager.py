"""Keeping `torch.compile` out of our calls, without importing PyTorch.

PyTorch's compiler traces the Python code that a model calls, NumPy code included. It cannot follow
our code, and it must not freeze a random draw into its graph. So each of our calls has to be a
*graph break*: the compiler stops before the call, lets it run as plain Python, and goes on after.

The public way, `torch.compiler.disable`, wraps each call at the cost of a hundred draws. We mark
the function's code object instead, through a private part of PyTorch. The mark can be set only once
PyTorch is loaded, so an import hook sets it if the compiler is imported after us.
"""

import contextlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_COMPILER = "torch._dynamo"
_eager_functions: list[Any] = []


def _hide_from_compiler(function: Any) -> None:
    # If a release of PyTorch changes these private names, importing PyTorch must still work.
    with contextlib.suppress(AttributeError, KeyError, TypeError):
        frames = sys.modules["torch"]._C._dynamo.eval_frame
        # The first action is for the function itself, and the second for all that it calls.
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def eager(function: F) -> F:
    """Make each call of `function` a graph break. The function is marked, and not wrapped."""
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    _eager_functions.append(function)
    if _COMPILER in sys.modules:
        _hide_from_compiler(function)
    return function


class _CompilerWatch:
    """An import hook that finds no module, but marks our functions when the compiler is loaded."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == _COMPILER:
            for function in _eager_functions:
                _hide_from_compiler(function)


sys.meta_path.insert(0, _CompilerWatch())
