"""The generators of the table, and the words that both judges are given.

dieharder reads 32-bit words. A generator of 31 or 24 bits would fail it for its missing bits alone.
Packing the outputs end to end would mend that, but would move each output to other places in the
word, and so hide its faults from both judges. So a narrow output fills the top of its word, and the
spare bits below come from a sound generator.
"""

import contextlib
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Draw = Callable[[int], NDArray[Any]]


class Generator(NamedTuple):
    name: str
    description: str
    #: How many bits one output has.
    bits: int
    #: NumPy's class for this generator, or None if it is in classic.cpp.
    in_numpy: type[np.random.BitGenerator] | None = None

    @property
    def width(self) -> int:
        """How many bits the word that holds one output has."""
        return 32 if self.bits <= 32 else 64


GENERATORS = (
    Generator("RANDU", "congruential, modulo 2³¹", 31),
    Generator("minstd_rand", "congruential, modulo 2³¹ − 1", 31),
    Generator("drand48", "congruential, modulo 2⁴⁸, top bits; also `java.util.Random`", 32),
    Generator("MMIX", "congruential, modulo 2⁶⁴, top bits", 32),
    Generator("random()", "glibc's additive lagged Fibonacci", 31),
    Generator("ranlux24_base", "subtract with borrow", 24),
    Generator("MWC1616", "two of multiply with carry", 32),
    Generator("MWC64", "multiply with carry, as in KISS; about 2⁶¹ states", 32),
    Generator("xorshift32", "shifts and xors", 32),
    Generator("xorshift128", "shifts and xors", 32),
    Generator("xorshift128+", "shifts and xors, then a sum", 64),
    Generator("xoshiro256+", "shifts and xors, then a sum", 64),
    Generator("WELL512a", "shifts and xors", 32),
    Generator("MT19937", "the Mersenne Twister: shifts and xors", 32),
    Generator("PCG64", "NumPy's default", 64, np.random.PCG64),
    Generator("Philox", "NumPy's Philox4x64", 64, np.random.Philox),
)


def compile_classic(folder: Path) -> Path:
    """Build classic.cpp in this folder, and return the program's path."""
    program = folder / "classic"
    source = Path(__file__).with_name("classic.cpp")
    subprocess.run(["g++", "-O2", source, "-o", program], check=True)
    return program


@contextlib.contextmanager
def outputs(generator: Generator, program: Path) -> Iterator[Draw]:
    """Start the generator afresh, and give a function that returns its next outputs."""
    if generator.in_numpy is not None:
        yield generator.in_numpy(0).random_raw
        return
    dtype = np.dtype(f"uint{generator.width}")
    # The program ends when its pipe is closed, on leaving this block.
    with subprocess.Popen([program, generator.name], stdout=subprocess.PIPE) as child:
        yield lambda size: np.frombuffer(child.stdout.read(size * dtype.itemsize), dtype)


@contextlib.contextmanager
def words(generator: Generator, program: Path) -> Iterator[Draw]:
    """Give a function that returns full words. They do not depend on the sizes asked for."""
    spare = generator.width - generator.bits
    filler = np.random.SFC64(0)
    with outputs(generator, program) as draw:

        def filled(size: int) -> NDArray[Any]:
            return draw(size) << spare | (filler.random_raw(size) >> 64 - spare).astype(np.uint32)

        yield filled if spare else draw
