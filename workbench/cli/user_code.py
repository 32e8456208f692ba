"""A user's function or kind, named as module:name or file.py:name."""

import importlib
import importlib.util
import operator
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any


@cache
def _run_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"audited_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load(target: str) -> Any:
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise ValueError(
            f"write the function as module:function or file.py:function, not {target!r}"
        )
    is_file = place.endswith(".py")
    sys.path.insert(0, str(Path(place).resolve().parent if is_file else Path.cwd()))
    try:
        module = _run_file(Path(place).resolve()) if is_file else importlib.import_module(place)
        return operator.attrgetter(name)(module)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        raise ValueError(f"{target} cannot be loaded: {type(error).__name__}: {error}") from None
