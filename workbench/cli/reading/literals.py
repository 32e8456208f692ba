"""The numbers, lists and arguments in a law's text."""

import ast
import math

from workbench.cli.reading.request import quoted

MOST_LISTED = 2**20


def _literal(node: ast.expr) -> float:
    match node:
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant() | ast.Name() as operand):
            return -_literal(operand) if isinstance(sign, ast.USub) else _literal(operand)
        case ast.Name("inf"):
            return math.inf
        case ast.Constant(float() as value):
            return value
        case ast.Constant(int() as value) if not isinstance(value, bool):
            return value if value <= 2**64 else float(value)
    raise ValueError(f"{quoted(ast.unparse(node))} is not a number or a simple fraction")


def number(node: ast.expr) -> float:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return _literal(node.left) / _literal(node.right)
    return _literal(node)


def numbers(node: ast.expr) -> list[float]:
    """Such as [0] + [1] * 37."""
    match node:
        case ast.List(elements) | ast.Tuple(elements):
            return [number(element) for element in elements]
        case ast.BinOp(left, ast.Add(), right):
            found, times = numbers(left) + numbers(right), 1
        case ast.BinOp(ast.List() as left, ast.Mult(), ast.Constant(int() as times)):
            found = numbers(left)
        case _:
            raise ValueError(f"{quoted(ast.unparse(node))} is not a list of probabilities")
    if len(found) * times > MOST_LISTED:
        raise ValueError(f"a list may hold {MOST_LISTED:,} numbers")
    return found * times


def nested(node: ast.expr) -> object:
    """A number, a truth value, a list, or a list of lists."""
    match node:
        case ast.Constant(bool() as truth):
            return truth
        case ast.List([ast.List(), *_] as rows):
            return [[number(x) for x in getattr(row, "elts", [row])] for row in rows]
        case ast.List() | ast.Tuple() | ast.BinOp(op=ast.Add() | ast.Mult()):
            return numbers(node)
    return number(node)


def arguments(call: ast.Call, needed: list[str], optional: list[str]) -> dict[str, ast.expr]:
    names = needed + optional
    given = dict(zip(names, call.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    each_once = len(given) == len(call.args) + len(call.keywords)
    if not (each_once and set(needed) <= set(given) <= set(names)):
        wanted = ", ".join(needed + [f"{name} (optional)" for name in optional])
        raise ValueError(f"{ast.unparse(call.func)} takes {wanted}")
    return given
