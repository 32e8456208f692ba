"""Rewrite a call's source: fill in its arguments, or cut it down to what a sentence should quote.

A witness needs the whole call, and a reader only the sampler and its parameters:

    torch.distributions.Uniform(low=torch.tensor(2, dtype=dtype), high=3).sample([size])
    torch.distributions.Uniform(low=2, high=3)

The second is made from the first, so a sentence cannot name other parameters than were run.
"""

import ast
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.validation.values.arguments import to_numpy
from workbench.validation.values.wording import literal

from .entry import Entry
from .libraries import LIBRARIES

#: An argument made only of these says how to draw, and not from which law.
_PLUMBING = {"rng", "size", "dtype", "Tensor"}
#: These functions only wrap a parameter, which is their argument at this position.
_WRAPPERS = {
    "float": 0,
    "jnp.asarray": 0,
    "np.asarray": 0,
    "torch.asarray": 0,
    "torch.tensor": 0,
    "torch.full": 1,
}
#: These methods only make as many draws, or copies, as `size` asks for.
_REPEATING_METHODS = ("sample", "rvs", "expand")
#: What a sentence calls `rng`, where the samplers are its methods.
_GENERATOR_NAMES = {"numpy": "Generator", "random": "random"}
#: We cannot parse C++ or JavaScript, so there patterns find the plumbing and the numbers.
_FOREIGN_PLUMBING = re.compile(r'\.source\(rng\)|\[size\], |, (size|seed|"float32")(?=[,)])')
#: An argument such as 2.0 is quoted as 2. In `1 / 2.0` the point stays, since C++ needs it.
_WHOLE_ARGUMENT = re.compile(r"((?:\(|, )-?\d+)\.0(?=[,)])")
_FOREIGN_NUMBER = re.compile(r"(?<![\w.])\d+\.?\d*(?:e[-+]?\d+)?")


def _parsed(expression: str) -> ast.expr:
    return ast.parse(expression, mode="eval").body


class _Substitution(ast.NodeTransformer):
    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return _parsed(self._sources[node.id]) if node.id in self._sources else node


def substituted(expression: str, sources: Mapping[str, str]) -> str:
    """Put each of these sources in place of the variable that it is listed under."""
    return ast.unparse(_Substitution(sources).visit(_parsed(expression)))


def in_fewest_digits(number: float, dtype: str) -> float:
    """Return 0.3 for the float32 0.30000001192092896, since a float32 sampler rounds it back."""
    if dtype != "float32" or not number % 1:
        return number
    return float(str(np.float32(number)))


def argument_source(entry: Entry, argument: Any) -> str:
    """Write source for a number or an array that an audit gave the entry's sampler."""
    if isinstance(argument, int):
        return literal(argument)
    if isinstance(argument, float):
        return literal(in_fewest_digits(argument, entry.dtype))
    values = [in_fewest_digits(each, entry.dtype) for each in to_numpy("", argument).tolist()]
    maker = {"torch": "torch.tensor", "jax": "jnp.asarray"}.get(entry.array_library, "np.asarray")
    return f"{maker}({literal(values)}, dtype=dtype)"


class _Inlining(ast.NodeTransformer):
    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func) != "fn":
            return self.generic_visit(node)
        names = ["rng", *self._entry.argument_names()]
        sources = dict(zip(names, map(ast.unparse, node.args), strict=True))
        return _parsed(substituted(self._entry.with_dtype(self._entry.call), sources))


def with_call_inlined(entry: Entry, program: str) -> str:
    """Put the library's own call in place of each `fn(...)` in one of the validator's witnesses."""
    return ast.unparse(_Inlining(entry).visit(ast.parse(program)))


def _is_plumbing(argument: ast.expr) -> bool:
    names = {node.id for node in ast.walk(argument) if isinstance(node, ast.Name)}
    return bool(names) and names <= _PLUMBING


def _as_number(node: ast.expr) -> float | None:
    """Return the value of a literal such as -2, and None for any other expression."""
    is_negated = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
    inner = node.operand if is_negated else node
    is_number = isinstance(inner, ast.Constant) and type(inner.value) in (int, float)
    return ast.literal_eval(node) if is_number else None


class _Shortening(ast.NodeTransformer):
    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        return self.visit(node.elt)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = ast.unparse(node.func)
        if function == "torch.empty":
            return ast.Name("Tensor")
        if function in _WRAPPERS:
            wrapped = node.args[_WRAPPERS[function]]
            # Source can write an infinity only as float('-inf').
            is_text = isinstance(wrapped, ast.Constant) and isinstance(wrapped.value, str)
            return ast.Name(wrapped.value) if is_text else self.visit(wrapped)
        if isinstance(node.func, ast.Attribute) and node.func.attr in _REPEATING_METHODS:
            return self.visit(node.func.value)
        self.generic_visit(node)
        node.args = [each for each in node.args if not _is_plumbing(each)]
        node.keywords = [each for each in node.keywords if not _is_plumbing(each.value)]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """Work out arithmetic on numbers, and leave out a scale of 1 or a shift of 0."""
        self.generic_visit(node)
        right = _as_number(node.right)
        if right is not None and _as_number(node.left) is not None:
            return _parsed(repr(eval(ast.unparse(node))))
        neutral = 0 if isinstance(node.op, ast.Add | ast.Sub) else 1
        return node.left if right == neutral else node


def short_call(library: str, call: str) -> str:
    """Cut a call down to the sampler and its parameters."""
    if LIBRARIES[library].language != "python":
        return _WHOLE_ARGUMENT.sub(r"\1", _FOREIGN_PLUMBING.sub("", call))
    short = ast.unparse(_Shortening().visit(_parsed(call)))
    return substituted(short, {"rng": _GENERATOR_NAMES.get(library, "rng")})


def sampler_name(library: str, call: str) -> str:
    """Return the dotted name of the function or class that draws."""
    return re.split(r"[(<]", short_call(library, call))[0]


def sizes_of_numbers(library: str, call: str) -> list[float]:
    """Return the absolute value of each number in the short call, lengths of runs included."""
    if LIBRARIES[library].language != "python":
        return [float(each) for each in _FOREIGN_NUMBER.findall(short_call(library, call))]
    nodes = ast.walk(_parsed(short_call(library, call)))
    numbers = (_as_number(node) for node in nodes if isinstance(node, ast.Constant))
    return [number for number in numbers if number is not None]
