"""Helpers that tests in several folders share."""

import contextlib
import importlib.util
import json
import os
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import workbench as wb

FLOATS = [np.float16, np.float32, np.float64]
ZEROS = (0, 0, 0, 0)
ONES = (0xFFFFFFFF,) * 4
_ml_dtypes = importlib.util.find_spec("ml_dtypes") and importlib.import_module("ml_dtypes")
BFLOAT16 = _ml_dtypes and _ml_dtypes.bfloat16
needs_bfloat16 = pytest.mark.skipif(not BFLOAT16, reason="bfloat16 needs ml_dtypes")
ALL_FLOATS = [*FLOATS, pytest.param(BFLOAT16, marks=needs_bfloat16)]
finfo = _ml_dtypes.finfo if _ml_dtypes else np.finfo
ROOT = Path(__file__).parent.parent


def recorded(name):
    return json.loads((ROOT / "tests" / "data" / name).read_bytes())


def assert_same_bits(actual, expected):
    """Equal in dtype, shape and bits, signs of zero included. Any NaN equals any NaN."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.dtype.name == expected.dtype.name == "bfloat16":  # whose NaN NumPy does not know
        with np.errstate(invalid="ignore"):
            actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected, strict=True)
    if actual.dtype.kind == "f":
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def compiled(function):
    """A Numba helper or step, which only compiled code can call, for Python."""
    return importlib.import_module("numba").njit(lambda *arguments: function(*arguments))


def failed(report):
    return {finding.name for finding in report.failures}


def reference(seed=0):
    return wb.Generator(seed, backend="numpy")


class FixedWords(wb.Generator):
    """A generator whose every Philox block holds the same four words."""

    def __init__(self, block, *, backend):
        super().__init__(0, backend=backend)
        self.block = block

    def _next_stream(self):
        return super()._next_stream()._replace(fixed_block=self.block)


class Library:
    """The public interface on one CPU backend, as the conformance suite sees it."""

    Mask = wb.Mask
    categorical_grad = staticmethod(wb.categorical_grad)

    def __init__(self, backend):
        self.backend = backend

    def generator(self, seed=0):
        return wb.Generator(seed, backend=self.backend)

    def from_state(self, state):
        return wb.Generator.from_state(state, backend=self.backend)

    def Dropout(self, *arguments, **keywords):
        return wb.Dropout(*arguments, backend=self.backend, **keywords)

    def fixed(self, block):
        return FixedWords(block, backend=self.backend)

    def sample_tokens(self, *arguments, **keywords):
        return wb.sample_tokens(*arguments, backend=self.backend, **keywords)

    def token_probs(self, *arguments, **keywords):
        return wb.token_probs(*arguments, backend=self.backend, **keywords)


def run_python(code, *, cwd=ROOT, check=True, **environment):
    """All that `code` prints in an interpreter of its own, which has `np` and `wb`."""
    source = "import numpy as np, workbench as wb\n" + textwrap.dedent(code)
    command, env = [sys.executable, "-c", source], os.environ | environment
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=240)
    assert not check or result.returncode == 0, result.stderr
    return result.stdout + result.stderr


@contextlib.contextmanager
def full_disk(room=2048):
    """No file may grow past `room` bytes."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def seed_global_generators():
    """Seed the generators that Python, NumPy and PyTorch use when a call is given none."""
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


def outputs_of(tmp_path, program, *argument_lists):
    """Run the program once for each list of arguments, all at once, as the ranks of a job are.

    Returns for each run the JSON lists that it printed.
    """
    script = tmp_path / "train.py"
    script.write_text(program)
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": loopback}
    children = [
        subprocess.Popen([sys.executable, script, *each], stdout=subprocess.PIPE, env=environment)
        for each in argument_lists
    ]
    try:
        outputs = [child.communicate(timeout=300)[0].decode() for child in children]
    finally:
        for child in children:
            child.kill()
    assert [child.returncode for child in children] == [0] * len(children)
    return [[json.loads(x) for x in text.splitlines() if x.startswith('["')] for text in outputs]


def optional_library(name):
    if not importlib.util.find_spec(name):
        skip_outside_ci(f"{name} is not installed")
    is_first_import = name not in sys.modules
    library = importlib.import_module(name)
    if is_first_import:  # It was not there to be seeded when the test began.
        seed_global_generators()
    return library


def skip_outside_ci(reason):
    """A user's machine may lack a tool. CI must not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
