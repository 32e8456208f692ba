"""A second process that fills Numba's disk cache, on the core that would otherwise be idle."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def meanwhile(module: str, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `module` until the block ends. If it fails, this process compiles at the first call."""
    command = [sys.executable, "-m", module, *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()
