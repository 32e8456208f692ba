"""Turning the text of --law, such as "binom(n=10, p=1/6)", into a law.

Python's parser makes a syntax tree of the text, which is never evaluated. The functions here accept
only a few shapes of tree: numbers, fractions, lists, dicts, and calls of known families of laws.
`parse_law`, at the end, is the way in.
"""

import ast
import difflib
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench import laws
from workbench.cli.reading.request import quoted
from workbench.validation.laws.discrete import MOST_PARAMETER, most_parameter
from workbench.validation.laws.structured import read_structure
from workbench.validation.laws.structured.refusal import refuse_if_multivariate

MOST_CHARACTERS = 2**16
#: The most numbers in one list. Without a limit, [0] * 999999999 would fill the memory.
_MOST_NUMBERS = 2**20
_MOST_COORDINATES = 2**10


# Numbers, lists and arguments


def _literal(node: ast.expr) -> float:
    """A number or `inf`, with a sign or without. An integer up to 2**64 stays exact."""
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


def _number(node: ast.expr) -> float:
    """A literal, or a fraction of two literals."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return _literal(node.left) / _literal(node.right)
    return _literal(node)


def _numbers(node: ast.expr) -> list[float]:
    """A list of numbers, which may be joined and repeated, as in [0] + [1] * 37."""
    match node:
        case ast.List(elements) | ast.Tuple(elements):
            return [_number(element) for element in elements]
        case ast.BinOp(left, ast.Add(), right):
            found = _numbers(left) + _numbers(right)
            times = 1
        case ast.BinOp(ast.List() as left, ast.Mult(), ast.Constant(int() as times)):
            found = _numbers(left)
        case _:
            raise ValueError(f"{quoted(ast.unparse(node))} is not a list of probabilities")
    if len(found) * times > _MOST_NUMBERS:
        raise ValueError(f"a list may hold {_MOST_NUMBERS:,} numbers")
    return found * times


def _nested(node: ast.expr) -> object:
    """An argument of a law of rows: a number, a truth value, a list, or a list of lists."""
    match node:
        case ast.Constant(bool() as truth):
            return truth
        case ast.List([ast.List(), *_] as rows):
            return [[_number(x) for x in getattr(row, "elts", [row])] for row in rows]
        case ast.List() | ast.Tuple() | ast.BinOp(op=ast.Add() | ast.Mult()):
            return _numbers(node)
    return _number(node)


def _arguments(call: ast.Call, needed: list[str], optional: list[str]) -> dict[str, ast.expr]:
    """Match a call's positional and keyword arguments to the names that its family takes."""
    names = needed + optional
    given = dict(zip(names, call.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    each_once = len(given) == len(call.args) + len(call.keywords)
    if not (each_once and set(needed) <= set(given) <= set(names)):
        wanted = ", ".join(needed + [f"{name} (optional)" for name in optional])
        raise ValueError(f"{ast.unparse(call.func)} takes {wanted}")
    return given


# Laws of whole rows


class RowFamily(NamedTuple):
    """A family of laws of whole rows: the function that makes one, and its parameters' names."""

    make: Callable[..., Any]
    needed: list[str]
    optional: tuple[str, ...] = ()


def _multinomial(n: float, p: list[float]) -> Any:
    if np.ndim(n) or not (0 <= n <= MOST_PARAMETER and n == int(n)):
        raise ValueError(f"n must be a whole number from 0 to 1e15, but is {n}")
    if np.ndim(p) != 1:
        raise ValueError(f"{p} is not a list of probabilities")
    # SciPy would change the last probability to make them sum to 1.
    total = sum(p)
    if not (abs(total - 1) <= 1e-8 and min(p) >= 0):
        raise ValueError(f"p must be 0 or more and sum to 1, but sums to {total:.10g}")
    return stats.multinomial(int(n), [each / total for each in p])


def _multivariate_normal(mean: list[float], cov: Any = 1) -> Any:
    if np.size(mean) > _MOST_COORDINATES:
        raise ValueError(f"mean may have {_MOST_COORDINATES:,} coordinates")
    return stats.multivariate_normal(mean, cov, allow_singular=True)


def _multivariate_t(loc: list[float], shape: Any = 1, df: float = 1) -> Any:
    if np.size(loc) > _MOST_COORDINATES:
        raise ValueError(f"loc may have {_MOST_COORDINATES:,} coordinates")
    return stats.multivariate_t(loc, shape, df, allow_singular=True)


def _square(name: str, matrix: Any) -> Any:
    """Refuse a matrix that is too large to decompose. A list stands for a diagonal matrix."""
    if np.ndim(matrix) and len(matrix) > _MOST_COORDINATES:
        raise ValueError(f"{name} may have {_MOST_COORDINATES:,} rows")
    return matrix


def _of_scale(family: Any, df: float, scale: Any) -> Any:
    return family(df, _square("scale", scale))


def _matrix_normal(mean: Any, rowcov: Any = 1, colcov: Any = 1) -> Any:
    if np.size(mean) > _MOST_COORDINATES:
        raise ValueError(f"mean may have {_MOST_COORDINATES:,} entries")
    return stats.matrix_normal(mean, _square("rowcov", rowcov), _square("colcov", colcov))


ROW_FAMILIES = {
    "multinomial": RowFamily(_multinomial, ["n", "p"]),
    "multivariate_hypergeom": RowFamily(stats.multivariate_hypergeom, ["m", "n"]),
    "multivariate_normal": RowFamily(_multivariate_normal, ["mean"], ("cov",)),
    "dirichlet": RowFamily(stats.dirichlet, ["alpha"]),
    "multivariate_t": RowFamily(_multivariate_t, ["loc"], ("shape", "df")),
    "uniform_direction": RowFamily(stats.uniform_direction, ["dim"]),
    "vonmises_fisher": RowFamily(stats.vonmises_fisher, ["mu", "kappa"]),
    "ortho_group": RowFamily(stats.ortho_group, ["dim"]),
    "special_ortho_group": RowFamily(stats.special_ortho_group, ["dim"]),
    "wishart": RowFamily(partial(_of_scale, stats.wishart), ["df", "scale"]),
    "invwishart": RowFamily(partial(_of_scale, stats.invwishart), ["df", "scale"]),
    "matrix_normal": RowFamily(_matrix_normal, ["mean"], ("rowcov", "colcov")),
    "Permutation": RowFamily(laws.Permutation, ["n"], ("start",)),
    "WithoutReplacement": RowFamily(
        laws.WithoutReplacement, ["weights", "k"], ("in_draw_order", "start")
    ),
    "Bits": RowFamily(laws.Bits, ["width"]),
}


# The forms of a law

#: Past these shape parameters, SciPy's distribution functions take minutes or give NaN.
_MOST_SHAPE = {
    "irwinhall": 100,
    **dict.fromkeys(["ksone", "kstwo"], 10**4),
    **dict.fromkeys(["nchypergeom_fisher", "nchypergeom_wallenius"], 10**4),
    **dict.fromkeys(["hypergeom", "ncf", "nct", "ncx2", "skellam", "zipfian"], 10**6),
}
_ALLOWED_FORMS = """A law is one of:
  norm(0, 1) or binom(n=10, p=1/6)   a scipy.stats distribution, with numbers or fractions
  normal                             a normal law of any mean and deviation
  [1/4, 1/4, 1/2]                    the probabilities of 0, 1, 2, ...
  {1: 0.3, 2: 0.7} or {'heads': 1/2, 'tails': 1/2}
  multinomial(10, [0.2, 0.3, 0.5]) or dirichlet([1, 2, 3]), and other laws of whole rows
  Permutation(52), Bits(32) or WithoutReplacement(37, 6, in_draw_order=False, start=1)"""
_SCIPY_FAMILIES = {
    name: family
    for name, family in vars(stats).items()
    if isinstance(family, stats.rv_continuous | stats.rv_discrete)
}


class WrittenLaw(NamedTuple):
    """A law as `wb.check` takes it, with what the reader of a file must know about it."""

    law: Any
    #: The law's outcomes, if they are words.
    labels: frozenset[str] = frozenset()
    #: The shape of one draw.
    shape: tuple[int, ...] = ()

    @property
    def row_length(self) -> int:
        """How many numbers one draw has."""
        return math.prod(self.shape)

    def arranged(self, values: NDArray[Any]) -> NDArray[Any]:
        """Fold each row of a table into a matrix, if the law's draws are matrices."""
        is_flat = len(self.shape) > 1 and values.shape[-1:] == (self.row_length,)
        if is_flat and values.shape[-2:] != self.shape:
            return values.reshape(values.shape[:-1] + self.shape)
        return values


def _label(node: ast.expr | None) -> str | float:
    """A key of a dict. The parser gives None as the key of `**other`."""
    match node:
        case None:
            raise ValueError("** is not allowed")
        case ast.Constant(str() as word):
            return word
        case ast.Name(word):
            raise ValueError(f"the label {quoted(word)} needs quotes around it")
    return _number(node)


def _labelled(node: ast.Dict) -> WrittenLaw:
    """The law of a dict from labels to probabilities."""
    labels = [_label(key) for key in node.keys]
    words = any(isinstance(label, str) for label in labels)
    if words:  # One word makes words of all labels, as in {0: 0.5, 1: 0.3, '2+': 0.2}.
        labels = [str(label) for label in labels]
    law = dict(zip(labels, map(_number, node.values), strict=True))
    if len(law) < len(labels):
        raise ValueError("a label is given twice")
    return WrittenLaw(law, frozenset(map(str, labels) if words else ()))


def _of_rows(family: RowFamily, call: ast.Call) -> WrittenLaw:
    given = _arguments(call, family.needed, list(family.optional))
    law = family.make(**{key: _nested(node) for key, node in given.items()})
    rows = read_structure(law)
    assert rows is not None
    return WrittenLaw(law, shape=rows.shape)


def _family_name(node: ast.expr) -> str:
    """The name of a known family, without a prefix such as `scipy.stats`."""
    name = ast.unparse(node)
    name = re.sub(r"^((scipy\.)?stats\.|(wb\.|workbench\.)?laws\.)", "", name)
    if name == "normal":
        raise ValueError("normal stands alone; a given mean and deviation are norm(mean, sd)")
    if name not in _SCIPY_FAMILIES and name not in ROW_FAMILIES:
        refuse_if_multivariate(vars(stats).get(name))
        close = difflib.get_close_matches(name.lower()[:40], [*_SCIPY_FAMILIES, *ROW_FAMILIES], n=3)
        guess = f" (close names: {', '.join(close)})" if close else ""
        raise ValueError(f"{quoted(name)} is not a distribution in scipy.stats{guess}")
    return name


def _called(call: ast.Call) -> WrittenLaw:
    """The law that a call such as norm(0, 1) names."""
    name = _family_name(call.func)
    if name in ROW_FAMILIES:
        return _of_rows(ROW_FAMILIES[name], call)
    family = _SCIPY_FAMILIES[name]
    shapes = (family.shapes or "").replace(",", " ").split()
    discrete = isinstance(family, stats.rv_discrete)
    optional = ["loc"] if discrete else ["loc", "scale"]
    given = _arguments(call, shapes, optional)
    if name == "poisson_binom":  # Its parameter is a list, unlike any other family's.
        return WrittenLaw(family(_numbers(given.pop("p")), *map(_number, given.values())))
    parameters = {key: _number(node) for key, node in given.items()}
    most = _MOST_SHAPE.get(name, most_parameter(name) if discrete else math.inf)
    for key in shapes:
        if abs(parameters[key]) > most:
            raise ValueError(f"{name}'s {key} is past its limit of {most:,}")
    return WrittenLaw(family(**parameters))


def _law(node: ast.expr) -> WrittenLaw:
    match node:
        case ast.Name("normal") | ast.Constant("normal"):
            return WrittenLaw("normal")
        case ast.List() | ast.BinOp(ast.List() | ast.BinOp()):
            return WrittenLaw(_numbers(node))
        case ast.Dict():
            return _labelled(node)
        case ast.Call():
            return _called(node)
        case ast.Name() | ast.Attribute():
            return _called(ast.Call(node, [], []))
    raise ValueError("it has none of the forms below")


def parse_law(text: str) -> WrittenLaw:
    """Read the text of --law. Bad text raises a ValueError that lists the forms allowed."""
    if len(text) > MOST_CHARACTERS:
        raise ValueError(
            f"--law has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}; "
            "give a larger law to wb.check in Python"
        )
    try:
        return _law(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError as error:
        cause = error.msg
    except (RecursionError, MemoryError):
        cause = "it is nested too deeply"
    except (ValueError, TypeError, ArithmeticError) as error:
        cause = str(error)
    raise ValueError(f"cannot read --law {quoted(text)}: {cause}.\n{_ALLOWED_FORMS}")
