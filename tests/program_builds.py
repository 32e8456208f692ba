"""Builds samplers in other languages, each beside a copy of its adapter."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support import ROOT, skip_outside_ci

ADAPTERS = ROOT / "workbench" / "adapters"
EXTENSIONS = {"c": "c", "cpp": "cpp", "js": "mjs", "rust": "rs"}
LANGUAGES = list(EXTENSIONS)
TOOLS = {"c": "cc", "cpp": "c++", "js": "node", "rust": "rustc"}


def tool_for(language):
    """The path of the language's compiler or interpreter. Without one, the test is skipped."""
    name = TOOLS[language]
    path = shutil.which(name)
    if not path and language == "rust":
        # rustup puts the compiler here, and only a login shell has that on its path.
        path = shutil.which(name, path=Path.home() / ".cargo" / "bin")
    if not path:
        (pytest.skip if language == "rust" else skip_outside_ci)(f"{name} is not installed")
    return path


def built(language, source_text, folder, *, flags=()):
    """Write a program into `folder`, compile it if need be, and give the command that runs it.

    `flags` go to the compiler. A folder holds one program of each language.
    """
    tool = tool_for(language)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for adapter in (ADAPTERS / language).glob("workbench.*"):
        shutil.copy(adapter, folder)
    source = folder / f"sampler.{EXTENSIONS[language]}"
    source.write_text(source_text, encoding="utf-8")
    if language == "js":
        return [tool, str(source)]

    program = folder / f"sampler-{language}"
    libraries = ["-lm"] if language == "c" else []
    command = [tool, *flags, source.name, "-o", program.name, *libraries]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    return [str(program)]
