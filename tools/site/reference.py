"""Writes the API reference from the docstrings. It parses the source, so it needs no PyTorch."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import workbench as wb
from workbench import course, timing

_Definition = ast.ClassDef | ast.FunctionDef
_WIDTH = 88


def _is_setter(node: _Definition) -> bool:
    return any(ast.unparse(decorator).endswith(".setter") for decorator in node.decorator_list)


def _definitions(body: list[ast.stmt]) -> dict[str, _Definition]:
    """Find the classes and functions in `body`, by name.

    The last definition of a name wins, since a function follows its overloads. A property's
    docstring is on its getter, so setters are passed over.
    """
    return {
        node.name: node for node in body if isinstance(node, _Definition) and not _is_setter(node)
    }


def _signature(name: str, node: ast.FunctionDef) -> str:
    """Write the call as a user would, with no annotations and no `self`."""
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    line = f"{name}({re.sub(r'^(self|cls)(, |$)', '', ast.unparse(node.args))})"
    return "\n".join(textwrap.wrap(line, _WIDTH, subsequent_indent="    "))


def _escaped(prose: str) -> str:
    """Escape each * and < outside code, which Markdown would take for emphasis or for a tag."""
    code_or_sign = re.compile(r"(`[^`]*`|^    .*)|([*<])", re.M)
    return code_or_sign.sub(lambda match: match[1] or f"\\{match[2]}", prose)


def _markdown(docstring: str) -> str:
    """Turn a docstring into Markdown, with each of its examples in a fenced block."""
    parts = re.split(r"(^>>> .*?(?=\n\n|\Z))", docstring, flags=re.M | re.S)
    prose = [_escaped(part) for part in parts[::2]]
    examples = [f"```pycon\n{example}\n```" for example in parts[1::2]]
    return "".join(a + b for a, b in zip(prose, [*examples, ""], strict=True))


def _entry(name: str, node: _Definition, level: int) -> Iterator[str]:
    """Yield the paragraphs for one function, or for a class and its documented methods."""
    yield f"{'#' * level} `{name}`"
    members = _definitions(node.body) if isinstance(node, ast.ClassDef) else {}
    called = members.get("__init__", node)
    is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
    if isinstance(called, ast.FunctionDef) and not is_property:
        yield f"```python\n{_signature(name, called)}\n```"
    yield _markdown(ast.get_docstring(node) or "")
    for member_name, member in members.items():
        if not member_name.startswith("_") and ast.get_docstring(member):
            yield from _entry(f"{name.rpartition('.')[2]}.{member_name}", member, level + 1)


def _in_file(path: Path | str) -> dict[str, _Definition]:
    return _definitions(ast.parse(Path(path).read_bytes()).body)


def _entries() -> Iterator[str]:
    for prefix, module in {
        "wb": wb,
        "wb.laws": wb.laws,
        "timing": timing,
        "course": course,
    }.items():
        yield f"## `{module.__name__}`"
        for name in module.__all__:
            value = inspect.unwrap(getattr(module, name))
            if inspect.isclass(value) or inspect.isfunction(value):
                node = _in_file(inspect.getfile(value))[value.__name__]
                if value is wb.Generator:  # Its base holds NumPy's spellings, and `as_numpy`.
                    base = value.__bases__[0]
                    node.body += _in_file(inspect.getfile(base))[base.__name__].body
                yield from _entry(f"{prefix}.{name}", node, 3)
    yield "## `workbench.torch`"
    folder = Path(wb.__file__).parent / "torch"
    # The package's own imports say which file holds each public name.
    for node in ast.parse((folder / "__init__.py").read_bytes()).body:
        if isinstance(node, ast.ImportFrom) and node.module:
            in_file = _in_file(folder / f"{node.module.rpartition('.')[2]}.py")
            for name in (alias.name for alias in node.names):
                yield from _entry(f"workbench.torch.{name}", in_file[name], 3)


def reference_page() -> str:
    return "\n\n".join(["# API reference", *_entries()]) + "\n"
