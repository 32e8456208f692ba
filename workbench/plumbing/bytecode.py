"""Reading a function's compiled code."""

from collections.abc import Iterator
from types import CodeType


def with_inner_code(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner_code(constant)
