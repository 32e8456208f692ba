"""The probes in programs/probes/: one sampler for each language, which does as `task` says."""

import contextlib
import enum
import functools

import numpy as np

from workbench.validation.programs.connection import Connection
from workbench.validation.programs.protocol import Request
from workbench.validation.programs.signature import as_sent

from program_builds import EXTENSIONS, built
from support import ROOT


class Task(enum.IntEnum):
    """What a probe does. Each probe lists these in the same order."""

    # These give `size` draws, of one word each. The last gives 1 in place of any u above 1 - 1e-11.
    WORDS, HALF_WORDS, DOUBLES, FLOATS, REACHES_ONE = range(5)
    #: The bytes of `size` words, as the type at index `n` of TYPES; for bool, each word's top bit.
    TYPED = 5
    # The lengths of the array `x` and then its values; and its values as float32.
    ARRAY, FLOAT_ARRAY = 6, 7
    # These give, `size` times: `x`; `n` as an int64; `n` as an int32; and whether there is an `n`.
    # JavaScript has no integer types, so its SMALL_INTEGER gives a plain array of the BigInt 4 n.
    NUMBER, INTEGER, SMALL_INTEGER, HAS = range(8, 12)
    REFUSES, UNSUPPORTED, MISSPELT, PRINTS, PRINTS_AND_CRASHES = range(12, 17)
    #: Refuses if its first uniform is below 0.05, and else prints "passed".
    RARELY_REFUSES = 17


TYPES = [
    *("float16", "bfloat16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    "bool",
]
#: With these, any warning stops a build.
STRICT = {
    "c": ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"],
    "cpp": ["-std=c++11", "-pedantic", "-Wall", "-Wextra", "-Werror"],
    "js": [],
    "rust": ["--deny", "warnings"],
}
#: Words whose parts are the zeros, infinities, NaNs and extremes of each float and each integer.
SPECIAL_WORDS = [
    *(0, 1, 2**63 - 1, 2**63, 2**64 - 1),
    *(0x7C00_FC00_7E00_7BFF, 0x03FF_0400_8001_3C00, 0x7F80_FF80_7FC0_7F7F),
    *(0x7F800000_FF800000, 0x7FF0 << 48, 0xFFF0 << 48),
]


def probe_source(language, main=None):
    """A probe's source. `main` takes the place of its last line, which calls `serve`."""
    path = ROOT / "tests" / "programs" / "probes" / f"probe.{EXTENSIONS[language]}"
    *sampler, serving = path.read_text(encoding="utf-8").splitlines()
    return "\n".join([*sampler, main or serving, ""])


@functools.cache
def built_probe(language, base_folder):
    """The command that runs a probe, which is built once however many modules use it."""
    return built(language, probe_source(language), base_folder / "probes", flags=STRICT[language])


def request(task, size=1, *, seed=0, skip=0, forced=None, **arguments):
    """`forced` maps positions to words."""
    arguments = {"task": task, **arguments, "size": size}
    rows = np.array(sorted((forced or {}).items()), np.uint64).reshape(-1, 2)
    return Request(
        {name: as_sent(name, each) for name, each in arguments.items()}, seed, skip, rows
    )


class Probe:
    """A running probe, which takes requests as the validator sends them."""

    def __init__(self, language, command):
        self.language = language
        self.command = command
        self.connection = Connection(command, timeout=120)
        #: The position of the generator after the latest request.
        self.position = None

    def ask(self, request):
        """The values, or the sampler's failure."""
        result, self.position = self.connection.ask(request, 120, lambda _: "the probe")
        return result

    def __call__(self, *arguments, **keywords):
        return self.ask(request(*arguments, **keywords))

    def close(self):
        self.connection.close()


def started(language, command):
    return contextlib.closing(Probe(language, command))
