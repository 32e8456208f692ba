"""Keeping `torch.compile` out of our calls, without importing PyTorch.

It traces NumPy code too, and cannot follow ours. Nor may it freeze a draw into its graph.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def eager(function: F) -> F:
    """Make each call of `function` a graph break."""
    untraced = None

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        nonlocal untraced
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **keywords)
        if untraced is None:
            untraced = sys.modules["torch"].compiler.disable(function)
        return untraced(*arguments, **keywords)

    return cast(F, call)
