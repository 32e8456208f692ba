"""A law from its text, which is parsed and never evaluated."""

import ast
import difflib
import math
import re
from typing import Any, NamedTuple

from scipy import stats

from workbench.cli.reading.literals import arguments, nested, number, numbers
from workbench.cli.reading.request import quoted
from workbench.cli.reading.row_laws import ROW_FAMILIES, RowFamily
from workbench.validation.laws.pmfs import most_parameter
from workbench.validation.laws.structured import read_structure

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
  multinomial(10, [0.2, 0.3, 0.5]) or dirichlet([1, 2, 3]), and other laws of whole rows
  Permutation(52), Bits(32) or WithoutReplacement(37, 6, in_draw_order=False, start=1)"""
_FAMILIES = {
    name: family
    for name, family in vars(stats).items()
    if isinstance(family, stats.rv_continuous | stats.rv_discrete)
}


class WrittenLaw(NamedTuple):
    law: Any
    labels: frozenset[str] = frozenset()  # its outcomes, if they are words
    row_length: int = 1  # the numbers in one draw


def _label(node: ast.expr | None) -> str | float:
    match node:
        case None:
            raise ValueError("** is not allowed")
        case ast.Constant(str() as word):
            return word
        case ast.Name(word):
            raise ValueError(f"the label {quoted(word)} needs quotes around it")
    return number(node)


def _labelled(node: ast.Dict) -> WrittenLaw:
    labels = [_label(key) for key in node.keys]
    words = any(isinstance(label, str) for label in labels)
    if words:  # as in {0: 0.5, 1: 0.3, '2+': 0.2}
        labels = [str(label) for label in labels]
    law = dict(zip(labels, map(number, node.values), strict=True))
    if len(law) < len(labels):
        raise ValueError("a label is given twice")
    return WrittenLaw(law, frozenset(map(str, labels) if words else ()))


def _of_rows(family: RowFamily, call: ast.Call) -> WrittenLaw:
    given = arguments(call, family.needed, list(family.optional))
    law = family.make(**{key: nested(node) for key, node in given.items()})
    rows = read_structure(law)
    assert rows is not None
    return WrittenLaw(law, row_length=math.prod(rows.shape))


def _family_name(node: ast.expr) -> str:
    name = ast.unparse(node)
    name = re.sub(r"^((scipy\.)?stats\.|(wb\.|workbench\.)?laws\.)", "", name)
    if name == "normal":
        raise ValueError("normal stands alone; a given mean and deviation are norm(mean, sd)")
    if name not in _FAMILIES and name not in ROW_FAMILIES:
        close = difflib.get_close_matches(name.lower()[:40], [*_FAMILIES, *ROW_FAMILIES], n=3)
        guess = f" (close names: {', '.join(close)})" if close else ""
        raise ValueError(f"{quoted(name)} is not a distribution in scipy.stats{guess}")
    return name


def _frozen(call: ast.Call) -> WrittenLaw:
    name = _family_name(call.func)
    if name in ROW_FAMILIES:
        return _of_rows(ROW_FAMILIES[name], call)
    family = _FAMILIES[name]
    shapes = (family.shapes or "").replace(",", " ").split()
    discrete = isinstance(family, stats.rv_discrete)
    optional = ["loc"] if discrete else ["loc", "scale"]
    given = arguments(call, shapes, optional)
    if name == "poisson_binom":
        return WrittenLaw(family(numbers(given.pop("p")), *map(number, given.values())))
    parameters = {key: number(node) for key, node in given.items()}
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
            return WrittenLaw(numbers(node))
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
    except (ValueError, TypeError, ArithmeticError) as error:
        cause = str(error)
    raise ValueError(f"cannot read --law {quoted(text)}: {cause}.\n{_ALLOWED}")
