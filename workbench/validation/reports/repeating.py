"""Writing the call that repeats a `check` or a `compare` which did not pass.

The call is one Python expression. An argument is written out if it is short and we can spell it
exactly, as we can `stats.norm(0, 2)` or `[0.5, 0.5]`. Any other gets a name, such as `fn` or `law`,
and the caption says what each name stands for. The caption also says whether the draws repeat:
they do for a seeded function, and the report holds no draws of any other source.
"""

import ast
import inspect
import sys
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from workbench.validation.laws.families import FAMILIES, read_object
from workbench.validation.reports.findings import Repeat
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import FloatGrid, Recording
from workbench.validation.values.wording import literal

#: An argument with more items, or whose source has more characters, is given a name.
_MOST_ITEMS = 1000
_LONGEST_SOURCE = 400
#: These arguments of SciPy's frozen laws say how to draw or integrate, and not what the law is.
_NOT_PARAMETERS = ("seed", "maxpts", "abseps", "releps")
_IMPORTS = {
    "np": "import numpy as np",
    "stats": "from scipy import stats",
    "wb": "import workbench as wb",
}


class _Unwritable(Exception):
    """A value has no short and exact source."""


class _Source(str):
    """Source that stays as it is inside a list, a tuple or a dict that is being written."""

    def __repr__(self) -> str:
        return str(self)


def _array_source(array: Any) -> str:
    """Write a NumPy array or scalar. Its dtype matters, since tolerances follow from it."""
    has_python_type = array.dtype.kind in "biufU" and array.dtype.type is not np.longdouble
    if not (has_python_type and 0 < array.size <= _MOST_ITEMS):
        raise _Unwritable
    items = _source(array.tolist())
    if array.dtype.kind in "bU" or array.dtype in (np.float64, np.int64):
        return items
    name = array.dtype.name
    return f"np.array({items}, np.{name})" if array.ndim else f"np.{name}({items})"


def _call_source(function: str, arguments: Any, keywords: Mapping[str, Any]) -> str:
    written = [_source(value) for value in arguments]
    written += [f"{name}={_source(value)}" for name, value in keywords.items()]
    return f"{function}({', '.join(written)})"


def _family_source(family: Any) -> str:
    """Write one of SciPy's own families. A user's family may have taken the name of one."""
    public: Any = getattr(stats, str(family.name), None)
    if type(public) is not type(family) or (public.a, public.b) != (family.a, family.b):
        raise _Unwritable
    return f"stats.{family.name}"


def _constructor_arguments(law: Any) -> tuple[list[Any], dict[str, Any]]:
    """Read the arguments that made a law, from its attributes of the same names."""
    arguments = []
    keywords = {}
    for name, parameter in inspect.signature(type(law)).parameters.items():
        if name in _NOT_PARAMETERS:
            continue
        if not hasattr(law, name):
            raise _Unwritable
        value = getattr(law, name)
        is_required = parameter.default is parameter.empty
        if is_required and parameter.kind is not parameter.KEYWORD_ONLY:
            arguments.append(value)
        elif is_required or _source(value) != repr(parameter.default):
            keywords[name] = value
    return arguments, keywords


def _constructor_source(function: str, law: Any) -> str:
    """Write the call that makes this law, if that call gives the very same parameters.

    It may not: SciPy's multinomial widens float32 probabilities, and adjusts them a second time.
    """
    arguments, keywords = _constructor_arguments(law)
    source = _call_source(function, arguments, keywords)
    try:
        with warnings.catch_warnings(action="ignore"):
            again = type(law)(*arguments, **keywords)
    except (TypeError, ValueError):
        raise _Unwritable from None
    if _call_source(function, *_constructor_arguments(again)) != source:
        raise _Unwritable
    return source


def _law_source(law: Any) -> str:
    """Write a law of SciPy's, or one of `wb.laws`."""
    if isinstance(law, FAMILIES):
        return _family_source(law)
    if isinstance(getattr(law, "dist", None), FAMILIES):
        return _call_source(_family_source(law.dist), law.args, law.kwds)
    name = type(law).__name__
    family = name.removesuffix("_frozen")
    if type(law).__module__.startswith("scipy.") and family != name and hasattr(stats, family):
        return _constructor_source(f"stats.{family}", law)
    # `wb.laws` stands above the validator, so we cannot import it. Whoever made such a law has.
    if getattr(sys.modules.get("workbench.laws"), name, None) is type(law):
        return _constructor_source(f"wb.laws.{name}", law)
    raise _Unwritable


def _source(value: Any) -> str:
    """Write source that gives this value again, or raise `_Unwritable`."""
    if value is None or type(value) in (bool, int, float, str, range):
        return literal(value)
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return _array_source(value)
    if not isinstance(value, Mapping) and type(value) not in (list, tuple):
        return _law_source(value)
    if len(value) > _MOST_ITEMS:
        raise _Unwritable
    if isinstance(value, Mapping):
        text = repr({_Source(_source(key)): _Source(_source(value[key])) for key in value})
    else:
        items = [_Source(_source(item)) for item in value]
        text = literal(items) if type(value) is list else repr(tuple(items))
    # Giving up here, and not at the end, spares us the other rows of a large table.
    if len(text) > _LONGEST_SOURCE:
        raise _Unwritable
    return text


class Argument(NamedTuple):
    """An argument of the call, with the name that it gets if it cannot be written out."""

    value: Any
    name: str
    #: What the name stands for, as in "the sampler".
    meaning: str
    is_keyword: bool = False

    def source(self) -> str | None:
        try:
            text = _source(read_object(self.value))
        except _Unwritable:
            return None
        return text if len(text) <= _LONGEST_SOURCE else None


def plain_rounding(rounding: Any) -> str | float | None:
    """The `rounding` argument as text or a number, whichever library's dtype it was given as."""
    stated = Recording.read(rounding).stated
    if isinstance(stated, FloatGrid):
        return str(stated)
    return rounding if rounding is None or isinstance(rounding, str) else float(rounding)


def _caption(named: list[Argument], *, is_seeded: bool) -> str:
    """Say what the names in the call stand for, and whether the draws will be the same."""
    names = " and ".join(f"{argument.meaning} as {argument.name}" for argument in named)
    sentences = []
    has_function = any(callable(each.value) for each in named if each.name != "law")
    if has_function and is_seeded:
        sentences.append("The draws repeat if the seed is all that they depend on.")
    elif has_function:
        sentences.append(
            "With no seed the draws may differ next time; rng_library= or seed= would fix them."
        )
    if any(not callable(each.value) for each in named if each.name != "law"):
        sentences.append("The report does not hold the data, so keep a copy.")
    sentences.append(f"To repeat the test, with {names}:" if names else "To repeat the test:")
    return " ".join(sentences)


def with_repeat(report: Report, repeat: Repeat) -> Report:
    """Give the report this way to repeat it, which is also the witness of each of its failures.

    A failure whose witness is in a program's own language keeps that.
    """
    findings = [
        replace(row, witness=repeat.call)
        if row.status == "fail" and row.witness_language == "python"
        else row
        for row in report.findings
    ]
    return replace(report, findings=findings, repeat=repeat)


def with_call(
    report: Report, entry: Any, arguments: list[Argument], options: Mapping[str, Any]
) -> Report:
    """Give a report that did not pass the call of `entry`, such as `check`, that repeats it.

    `options` hold plain values. Those at their defaults are left out, except for alpha.
    """
    if report.passed:
        return report
    written = []
    named = []
    for argument in arguments:
        source = argument.source()
        if source is None:
            named.append(argument)
        keyword = f"{argument.name}=" if argument.is_keyword else ""
        written.append(keyword + (source or argument.name))
    written += [
        f"{name}={value!r}"
        for name, value in options.items()
        if name == "alpha" or value != entry.__kwdefaults__[name]
    ]
    call = f"wb.{entry.__name__}({', '.join(written)})"
    used = {node.id for node in ast.walk(ast.parse(call)) if isinstance(node, ast.Name)}
    imports = "\n".join(line for name, line in _IMPORTS.items() if name in used)
    caption = _caption(named, is_seeded=report.seed is not None)
    return with_repeat(report, Repeat(caption, call, imports))
