"""Builds device.cpp around some kernels, and talks to it."""

import hashlib
import os
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

HERE = Path(__file__).parent
FLAGS = [
    *("-std=c++17", "-O1", "-g1", "-ffp-contract=off", "-fno-strict-aliasing"),
    *("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
]
ALLOCATE, FREE, WRITE, READ, LAUNCH = range(5)


class DeviceFault(RuntimeError):
    """A sanitizer or the emulator stopped a kernel. The message is its report."""


def build(source, kernels, cache):
    """Return the path of the program, compiling it unless `cache` already has it."""
    text = source + "\n#define KERNELS(X) " + " ".join(f"X({kernel})" for kernel in kernels) + "\n"
    stand_ins = b"".join(path.read_bytes() for path in sorted(HERE.glob("*.[ch]*")))
    program = cache / hashlib.sha256(f"{FLAGS}{text}".encode() + stand_ins).hexdigest()[:16]
    if not program.exists():
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            Path(folder, "kernels.cu").write_text(text, encoding="utf-8")
            command = ["g++", *FLAGS, "-I.", HERE / "device.cpp", "-o", "device"]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            Path(folder, "device").replace(program)
    return program


class DeviceProcess:
    def __init__(self, program, kernels, *, backwards=False):
        self.kernels, self.backwards = list(kernels), backwards
        self.most_warps = 2**63
        self.unused = []  # freed at the next request, since a finaliser may run inside one
        self.downloads = []  # the size of each copy to the host
        self._lock, self._fault = threading.Lock(), None
        self._process = subprocess.Popen(
            [program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0"},
        )

    def _ask(self, request, first, second, payload=b"", reply=0):
        if self._fault:  # as on a card, every later call reports it again
            raise self._fault
        with self._lock:
            frees = [struct.pack("3Q", FREE, self.unused.pop(), 0) for _ in range(len(self.unused))]
            self._process.stdin.write(
                b"".join([*frees, struct.pack("3Q", request, first, second), payload])
            )
            self._process.stdin.flush()
            answer = self._process.stdout.read(reply)
        if len(answer) < reply:
            self._fault = DeviceFault(self._process.stderr.read().decode())
            raise self._fault
        return answer

    def allocate(self, size):
        return struct.unpack("Q", self._ask(ALLOCATE, 0, size, reply=8))[0]

    def write(self, address, content):
        self._ask(WRITE, address, len(content), content)

    def read(self, address, size, is_download=True):
        if is_download:
            self.downloads.append(size)
        return self._ask(READ, address, size, reply=size)

    def launch(self, kernel, blocks, threads, arguments):
        """`arguments` are pairs of a kind letter and bytes."""
        packed = (struct.pack("2Q", ord(kind), len(data)) + data for kind, data in arguments)
        payload = struct.pack("4Q", blocks, threads, self.backwards, self.most_warps) + b"".join(
            packed
        )
        self._ask(LAUNCH, self.kernels.index(kernel), len(arguments), payload, reply=8)

    def close(self):
        self._process.kill()
        self._process.communicate()
