"""Keeping `torch.compile` out of our calls, without importing PyTorch.

It traces NumPy code too, and cannot follow ours. Nor may it freeze a draw into its graph.
`torch.compiler.disable` would wrap each call, at the cost of a hundred draws, so we mark the code.
"""

import contextlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_COMPILER = "torch._dynamo"
_functions: list[Any] = []


def _hide(function: Any) -> None:
    with contextlib.suppress(AttributeError, KeyError, TypeError):  # never break PyTorch's import
        frames = sys.modules["torch"]._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP  # this frame, and all that it calls
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def eager(function: F) -> F:
    """Make each call of `function` a graph break."""
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    _functions.append(function)
    if _COMPILER in sys.modules:
        _hide(function)
    return function


class _CompilerWatch:
    """An import hook that finds nothing."""

    def find_spec(self, name: str, *_: object) -> None:
        for function in _functions if name == _COMPILER else ():
            _hide(function)


sys.meta_path.insert(0, _CompilerWatch())
