"""A law from its text, which is parsed and never evaluated."""

import ast
import difflib
import math
from typing import Any, NamedTuple

from scipy import stats

from workbench.cli.reading.request import quoted
from workbench.validation.laws.pmfs import MOST_PARAMETER, most_parameter

MOST_CHARACTERS = 2**16

# Past these shape parameters, SciPy's distribution functions take minutes or give NaN.
_MOST_SHAPE = {
    "irwinhall": 100,
    **dict.fromkeys(["ksone", "kstwo"], 10**4),
    **dict.fromkeys(["nchypergeom_fisher", "nchypergeom_wallenius"], 10**4),
    **dict.fromkeys(["hypergeom", "ncf", "nct", "ncx2", "skellam", "zipfian"], 10**6),
}
_ALLOWED = """A law is one of:
  norm(0, 1) or binom(n=10, p=1/6)   a scipy.stats distribution, with numbers or fractions
  normal                             a normal law of any mean and deviation
  [1/4, 1/4, 1/2]                    the probabilities of 0, 1, 2, ...
  {1: 0.3, 2: 0.7} or {'heads': 1/2, 'tails': 1/2}
  multinomial(10, [0.2, 0.3, 0.5])"""
_FAMILIES = {
    name: family
    for name, family in vars(stats).items()
    if isinstance(family, stats.rv_continuous | stats.rv_discrete)
}


class WrittenLaw(NamedTuple):
    law: Any
    labels: frozenset[str] = frozenset()  # its outcomes, if they are words
    row_length: int = 1  # the numbers in one draw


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


def _number(node: ast.expr) -> float:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return _literal(node.left) / _literal(node.right)
    return _literal(node)


def _numbers(node: ast.expr) -> list[float]:
    if not isinstance(node, ast.List | ast.Tuple):
        raise ValueError(f"{quoted(ast.unparse(node))} is not a list of probabilities")
    return [_number(element) for element in node.elts]


def _label(node: ast.expr | None) -> str | float:
    match node:
        case None:
            raise ValueError("** is not allowed")
        case ast.Constant(str() as word):
            return word
        case ast.Name(word):
            raise ValueError(f"the label {quoted(word)} needs quotes around it")
    return _number(node)


def _labelled(node: ast.Dict) -> WrittenLaw:
    labels = [_label(key) for key in node.keys]
    words = any(isinstance(label, str) for label in labels)
    if words:  # as in {0: 0.5, 1: 0.3, '2+': 0.2}
        labels = [str(label) for label in labels]
    law = dict(zip(labels, map(_number, node.values), strict=True))
    if len(law) < len(labels):
        raise ValueError("a label is given twice")
    return WrittenLaw(law, frozenset(map(str, labels) if words else ()))


def _arguments(call: ast.Call, needed: list[str], optional: list[str]) -> dict[str, ast.expr]:
    names = needed + optional
    given = dict(zip(names, call.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    each_once = len(given) == len(call.args) + len(call.keywords)
    if not (each_once and set(needed) <= set(given) <= set(names)):
        wanted = ", ".join(needed + [f"{name} (optional)" for name in optional])
        raise ValueError(f"{ast.unparse(call.func)} takes {wanted}")
    return given


def _multinomial(call: ast.Call) -> WrittenLaw:
    given = _arguments(call, ["n", "p"], [])
    n, probs = _number(given["n"]), _numbers(given["p"])
    if not (0 <= n <= MOST_PARAMETER and n == int(n)):
        raise ValueError(f"n must be a whole number from 0 to 1e15, but is {n}")
    # SciPy would change the last probability to make them sum to 1.
    total = sum(probs)
    if not (abs(total - 1) <= 1e-8 and min(probs) >= 0):
        raise ValueError(f"p must be 0 or more and sum to 1, but sums to {total:.10g}")
    law = stats.multinomial(int(n), [p / total for p in probs])
    return WrittenLaw(law, row_length=len(probs))


def _family_name(node: ast.expr) -> str:
    name = ast.unparse(node).removeprefix("scipy.").removeprefix("stats.")
    if name == "normal":
        raise ValueError("normal stands alone; a given mean and deviation are norm(mean, sd)")
    if name not in _FAMILIES and name != "multinomial":
        close = difflib.get_close_matches(name.lower()[:40], [*_FAMILIES, "multinomial"], n=3)
        guess = f" (close names: {', '.join(close)})" if close else ""
        raise ValueError(f"{quoted(name)} is not a distribution in scipy.stats{guess}")
    return name


def _frozen(call: ast.Call) -> WrittenLaw:
    name = _family_name(call.func)
    if name == "multinomial":
        return _multinomial(call)
    family = _FAMILIES[name]
    shapes = (family.shapes or "").replace(",", " ").split()
    discrete = isinstance(family, stats.rv_discrete)
    optional = ["loc"] if discrete else ["loc", "scale"]
    given = _arguments(call, shapes, optional)
    if name == "poisson_binom":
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
        case ast.List():
            return WrittenLaw(_numbers(node))
        case ast.Dict():
            return _labelled(node)
        case ast.Call():
            return _frozen(node)
        case ast.Name() | ast.Attribute():
            return _frozen(ast.Call(node, [], []))
    raise ValueError("it has none of the forms below")


def read_law(text: str) -> WrittenLaw:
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
    except (ValueError, ArithmeticError) as error:
        cause = str(error)
    raise ValueError(f"cannot read --law {quoted(text)}: {cause}.\n{_ALLOWED}")
