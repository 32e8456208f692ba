"""Count the sm_90 instructions that the plain kernels run for an element. Nothing is timed.

The count is of the shortest way through a kernel's SASS that draws and stores 16 bytes. So it
includes the thread's start, and leaves out the slow paths of division. It needs the `nvrtc`
extra, and `nvdisasm` on the PATH (pip install nvidia-cuda-nvdisasm).
"""

import re
import subprocess
import tempfile
from collections import deque
from pathlib import Path

from cupy.cuda import compiler

from workbench.backends.cupy import sources

#: Each kernel, with the elements that a thread makes.
KERNELS = {
    "dropout<F32, true>": 4,
    "dropout<F16, true>": 8,
    "dropout<BF16, true>": 8,
    "unit_uniform": 4,
    "normal<F32, true>": 8,
}


def sass(kernel: str) -> list[str]:
    names = [kernel] if "<" in kernel else None
    program = compiler._NVRTCProgram(
        sources.source(sources.KERNELS[kernel]), name_expressions=names, method="cubin"
    )
    cubin, lowered = program.compile((*sources.OPTIONS, "-ftz=true", "-arch=sm_90"))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "kernel.cubin").write_bytes(cubin + b"\0")  # which CuPy cuts off
        text = subprocess.check_output(["nvdisasm", "-c", path], text=True, stderr=subprocess.PIPE)
    own = text.partition(f"\n.text.{lowered[kernel] if names else kernel}:")[2]
    return re.findall(r"(\.L_\w+:|(?<=\*/) +\S[^;\n]*(?= ?;))", own.partition("\n//---")[0])


def shortest_run(lines: list[str], elements: int) -> int:
    """A breadth-first search. Forced words would skip Philox's multiplies, so those are counted."""
    labels = {line[:-1]: i for i, line in enumerate(lines) if line.endswith(":")}
    waiting, seen = deque([(0, 4 * elements, False, 0)]), set()
    while True:
        at, multiplies_due, has_stored, count = state = waiting.popleft()
        if state[:3] in seen or at == len(lines):
            continue
        seen.add(state[:3])
        line = lines[at].strip()
        if line.endswith(":"):
            waiting.appendleft((at + 1, *state[1:]))
            continue
        if "EXIT" in line and has_stored and not multiplies_due:
            return count + 1
        multiplies_due = max(multiplies_due - ("IMAD.WIDE" in line), 0)
        after = multiplies_due, has_stored or "STG.E.128" in line, count + 1
        if "BRA" in line:
            waiting.append((labels[re.findall(r"\.L_\w+", line)[0]], *after))
        is_conditional = re.match(r"@|BRA !?U?P", line)
        if "CALL" not in line and (is_conditional or not re.search("BRA|EXIT", line)):
            waiting.append((at + 1, *after))


if __name__ == "__main__":
    for kernel, elements in KERNELS.items():
        print(f"{kernel:36}{shortest_run(sass(kernel), elements) / elements:6.1f}")
