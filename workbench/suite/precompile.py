"""Compiles the cases' kernels, from the last case back, until it meets `validate` coming on."""

import sys

from workbench.catalogue import ENTRIES
from workbench.generator import Generator

if __name__ == "__main__":
    for entry in reversed(ENTRIES.values()):
        for case in entry.cases(int(sys.argv[1])):
            case.draw(Generator(0, backend="numba"))
