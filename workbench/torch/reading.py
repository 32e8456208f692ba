"""Reading what a module's `forward` uses, without running it.

Python compiles `F.dropout(x, self.drop.p)` into instructions that load a name, and then one
attribute after another. We call each such run a *chain*: here ("F", "dropout"), ("x",) and
("self", "drop", "p"). Looking a chain up in the function's globals, or in the module, gives the
object that it means, whatever name it was imported under. If that object is another Python
function, we read it too. So no source file is needed, and no list of models.

This sees what the code mentions, not what a given input runs. It misses a function that is only
fetched at run time, such as from a dictionary.
"""

import contextlib
import dis
import functools
import inspect
import sys
from dataclasses import dataclass, field
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from torch import nn

from workbench.plumbing.bytecode import with_inner_code

Chain: TypeAlias = tuple[str, ...]
#: We read a `forward` and three levels of calls. Deeper code is a library's, not the model's.
_DEPTH = 4
#: We never read the functions of these packages, and read PyTorch's only if we are asked to.
_NOT_READ = {"workbench", "numpy", *sys.stdlib_module_names}
_LOADS_A_NAME = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "STORE_FAST_LOAD_FAST")


@dataclass
class Uses:
    """What a `forward`, and the functions that it calls, mention."""

    #: This says whether PyTorch's own Python functions are read too.
    includes_pytorch: bool = False
    #: These are the functions and other objects at which its chains end.
    objects: list[Any] = field(default_factory=list)
    #: Each of these is a module, the chain that reaches it, and an attribute that is read from it.
    reads: list[tuple[nn.Module, str, str]] = field(default_factory=list)
    #: These are the names of all its globals and attributes, such as a tensor's methods.
    names: set[str] = field(default_factory=set)
    #: These are the keywords of its calls.
    keywords: set[str] = field(default_factory=set)


@functools.lru_cache(maxsize=1024)
def _chains(code: CodeType) -> list[Chain]:
    chains: list[Chain] = [()]
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if operation.startswith(_LOADS_A_NAME):
            # Newer Pythons load two variables in one instruction. Attributes belong to the second.
            chains.append((name[-1] if isinstance(name, tuple) else name,))
        elif operation in ("LOAD_ATTR", "LOAD_METHOD") and chains[-1]:
            chains[-1] += (name,)
        elif operation != "EXTENDED_ARG":
            chains.append(())
    return [chain for chain in chains if chain]


def _local_imports(code: CodeType) -> dict[str, Any]:
    """Return what the code's own `import` lines bind, among the modules that are already loaded."""
    bound, module, value = {}, None, None
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            module = sys.modules.get(instruction.argval)
            value = sys.modules.get(instruction.argval.partition(".")[0])
        elif instruction.opname == "IMPORT_FROM":
            # `import a.b as c` ends by taking b, which is the module itself.
            value = _attribute(module, instruction.argval) or module
        elif instruction.opname in ("STORE_FAST", "STORE_DEREF") and value is not None:
            bound[instruction.argval], value = value, None
    return bound


def _attribute(owner: Any, name: str) -> Any:
    """Look up an attribute without running a property or a lazy import. None means unknown."""
    if isinstance(owner, nn.Module) and name in owner._modules:
        return owner._modules[name]
    if isinstance(owner, ModuleType) and owner.__name__.startswith("torch.ops"):
        return getattr(owner, name, None)  # An operator is made when it is first asked for.
    found = inspect.getattr_static(owner, name, None)
    if isinstance(found, staticmethod | classmethod):
        return found.__func__
    is_method = (
        isinstance(found, FunctionType) and inspect.getattr_static(type(owner), name, None) is found
    )
    return MethodType(found, owner) if is_method else found


def _scope(function: FunctionType, owner: Any) -> dict[str, Any]:
    """Return the values of those names in a function that are known before it runs."""
    code = function.__code__
    known = function.__globals__ | dict.fromkeys(code.co_varnames)  # Variables hide globals.
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            known[name] = cell.cell_contents
    if owner is not None and code.co_argcount:
        known[code.co_varnames[0]] = owner
    return known


def _read(callee: Any, uses: Uses, depth: int, seen: dict[Any, int], owner: Any = None) -> None:
    """Add to `uses` what `callee` mentions, if it is Python code, following `depth` calls.

    `seen` holds the depth to which each function has been read. `owner` is a method's `self`.
    """
    if isinstance(callee, functools.partial):
        uses.objects.append(callee.func)
        return _read(callee.func, uses, depth, seen, owner)
    if isinstance(callee, MethodType):
        return _read(callee.__func__, uses, depth, seen, callee.__self__)
    if not isinstance(callee, FunctionType) or seen.get(callee, 0) >= depth:
        return None
    seen[callee] = depth
    _read(getattr(callee, "__wrapped__", None), uses, depth, seen, owner)
    package = callee.__globals__.get("__name__", "").partition(".")[0]
    if package in _NOT_READ or (package == "torch" and not uses.includes_pytorch):
        return None
    for code in with_inner_code(callee.__code__):
        scope = _scope(callee, owner) | _local_imports(code)
        uses.names.update(code.co_names)
        for constant in code.co_consts:  # A call's keywords are stored as a tuple of strings.
            if isinstance(constant, tuple):
                uses.keywords.update(each for each in constant if isinstance(each, str))
        for chain in _chains(code):
            _read(_look_up(chain, scope, uses), uses, depth - 1, seen)
    if "super" in callee.__code__.co_names and owner is not None:
        for parent in type(owner).__mro__:
            if inherited := vars(parent).get(callee.__name__):
                uses.objects.append(inherited)
                _read(inherited, uses, depth, seen, owner)
    return None


def _look_up(chain: Chain, scope: dict[str, Any], uses: Uses) -> Any:
    """Return the object that a chain means, and note it and each module's attribute on the way."""
    found = scope.get(chain[0])
    for length, name in enumerate(chain[1:], start=1):
        if isinstance(found, nn.Module):
            uses.reads.append((found, ".".join(chain[:length]), name))
        found = _attribute(found, name)
    if found is not None:
        uses.objects.append(found)
    return found


def uses_of(module: nn.Module, *, includes_pytorch: bool = False) -> Uses:
    """Read the module's `forward` and what that calls, but not the `forward` of any child."""
    uses = Uses(includes_pytorch)
    seen: dict[Any, int] = {}
    forward = _attribute(module, "forward")
    uses.objects.append(forward)
    _read(forward, uses, _DEPTH, seen)
    # A wrapper that was put on the instance usually ends by calling the class's `forward`.
    _read(inspect.getattr_static(type(module), "forward"), uses, _DEPTH, seen, module)
    return uses
