"""The libraries that the atlas knows: their languages, their pages, and which are installed."""

import functools
import importlib.metadata
import json
import platform
import re
import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

ROOT = Path(__file__).parents[2]
#: npm installs the packages of our package.json here.
NPM_FOLDER = ROOT / "build" / "atlas-npm"
FIRST_PAGE = "atlas.md"
SECOND_PAGE = "atlas-beyond.md"
#: For each C++ library, the command that compiles against it.
COMPILERS = {"libstdc++": ("g++",), "libc++": ("clang++", "-stdlib=libc++")}


def _python_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package).partition("+")[0]
    except importlib.metadata.PackageNotFoundError:
        return None


def _keras_version(backend: str) -> str | None:
    keras, beneath = _python_version("keras"), release(backend)
    return keras and beneath and f"{keras} on {beneath}"


def _npm_version(package: str) -> str | None:
    manifest = NPM_FOLDER / "node_modules" / package / "package.json"
    if not (shutil.which("node") and manifest.exists()):
        return None
    return json.loads(manifest.read_text(encoding="utf-8"))["version"]


def _macros(library: str) -> dict[str, str]:
    """Return the macros that <random> defines, or none if the compiler or the header is missing."""
    compiler = COMPILERS[library]
    if not shutil.which(compiler[0]):
        return {}
    command = [*compiler, "-x", "c++", "-dM", "-E", "-"]
    done = subprocess.run(command, input="#include <random>\n", capture_output=True, text=True)
    return {} if done.returncode else dict(re.findall(r"#define (\w+) (.*)", done.stdout))


def _libstdcxx_version() -> str | None:
    macros = _macros("libstdc++")
    # On macOS, g++ is another name for clang with libc++.
    return macros["__VERSION__"].strip('"').split()[0] if "__GLIBCXX__" in macros else None


def _libcxx_version() -> str | None:
    # The macro begins with the two digits of the major version, as in 14000 or 170006.
    return _macros("libc++").get("_LIBCPP_VERSION", "")[:2] or None


class Library(NamedTuple):
    title: str
    #: Finds the installed version, or None if the library is not installed.
    version: Callable[[], str | None]
    page: str = FIRST_PAGE
    #: The name of its module in `languages/`.
    language: Literal["python", "cpp", "javascript"] = "python"
    #: Whether its samplers take only a seed. Then no word can be forced through them.
    takes_seed: bool = False
    #: For Keras, the library on which it runs.
    backend: str = ""


def _keras_on(backend: str) -> Library:
    version = partial(_keras_version, backend)
    return Library("Keras", version, SECOND_PAGE, takes_seed=True, backend=backend)


#: The libraries in the order of the pages, each under the name that the command takes.
LIBRARIES = {
    "numpy": Library("NumPy", partial(_python_version, "numpy")),
    "scipy": Library("SciPy", partial(_python_version, "scipy")),
    "torch": Library("PyTorch", partial(_python_version, "torch")),
    "jax": Library("JAX", partial(_python_version, "jax")),
    "random": Library("Python", platform.python_version),
    "libstdc++": Library("libstdc++", _libstdcxx_version, SECOND_PAGE, "cpp"),
    "libc++": Library("libc++", _libcxx_version, SECOND_PAGE, "cpp"),
    "tfjs": Library(
        "TensorFlow.js",
        partial(_npm_version, "@tensorflow/tfjs-backend-cpu"),
        SECOND_PAGE,
        "javascript",
        takes_seed=True,
    ),
    "d3-random": Library(
        "d3-random", partial(_npm_version, "d3-random"), SECOND_PAGE, "javascript"
    ),
    "keras-torch": _keras_on("torch"),
    "keras-jax": _keras_on("jax"),
}


@functools.cache
def release(library: str) -> str | None:
    """Name the library with its version, as in "PyTorch 2.13.0", or give None if it is missing."""
    version = LIBRARIES[library].version()
    return version and f"{LIBRARIES[library].title} {version}"
