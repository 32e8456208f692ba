"""`Program`, which tells the validator what to run in place of a Python function.

Each of `check`, `compare`, `audit` and `sweep` starts it through `running`, and so has processes of
its own, which end when it does.
"""

import contextlib
import functools
import math
import numbers
import os
import secrets
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

from workbench.validation.forcing import ForcingLibrary, read_library
from workbench.validation.forcing.program import Position
from workbench.validation.programs.sampler import (
    ProgramSampler,
    Result,
    with_likely_shape,
)
from workbench.validation.values.arguments import whole_number

Command: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
USUAL_TIMEOUT = 30.0


def _words_of(command: Command) -> list[str]:
    if isinstance(command, os.PathLike):
        words: list[Any] = [command]
    elif isinstance(command, str):
        try:
            # On Windows a backslash is part of a path, and escapes nothing.
            words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
        except ValueError as error:
            raise ValueError(f"the command {command!r} cannot be split: {error}") from None
    elif isinstance(command, Sequence) and all(isinstance(x, str | os.PathLike) for x in command):
        words = list(command)
    else:
        raise TypeError(f"command must be a text, a path or a list of those, but is {command!r}")
    if not words:
        raise ValueError("the command is empty")
    if isinstance(words[0], os.PathLike):
        # A path drops its "./", without which the program would be looked for on the PATH.
        words[0] = os.path.join(os.curdir, words[0])  # noqa: PTH118
    return [os.fspath(word) for word in words]


class Program:
    """A sampler in another program, which `check`, `compare`, `audit` and `sweep` take for `fn`.

    The program is built around an adapter, which `workbench adapter` writes for C, C++, JavaScript
    or Rust. `command` is a list of arguments, or a text that is split into them. No shell ever
    sees it. `parameters` sets names in the program's signature, as `{"loc": 3}` does; an audit
    chooses those of its kind itself. The program may take `timeout` seconds to start, and as long
    for one call.

    It can also be called, as `program(0.0, 1.0, 1000)` or `program(size=1000, seed=7)`. That starts
    a process, which is kept until `close`, the end of a `with`, or the end of Python.
    """

    def __init__(
        self,
        command: Command,
        parameters: Mapping[str, Any] | None = None,
        *,
        timeout: float = USUAL_TIMEOUT,
    ) -> None:
        self.command = _words_of(command)
        if not isinstance(parameters, Mapping | None):
            raise TypeError(f"parameters must map names to values, but is {parameters!r}")
        self.parameters = dict(parameters or {})
        if not (isinstance(timeout, numbers.Real) and 0 < float(timeout) < math.inf):
            raise ValueError(f"timeout must be a positive number of seconds, but is {timeout!r}")
        self.timeout: float = float(timeout)
        self._sampler: ProgramSampler | None = None

    def __repr__(self) -> str:
        parameters = f", {self.parameters!r}" if self.parameters else ""
        return f"Program({self.command!r}{parameters})"

    def __call__(self, *values: Any, seed: int | None = None, **named: Any) -> Result:
        """Draw from the sampler. The values depend on `seed` alone, if one is given.

        A dropout that offers its gradient gives (y, backward).
        """
        sampler = self._sampler or ProgramSampler(self.command, self.parameters, self.timeout)
        self._sampler = sampler
        sampler.signature.require_known(named)
        names = sampler.signature.names_for_values(len(values), self.parameters | named)
        seed = secrets.randbits(31) if seed is None else whole_number("seed", seed, 0, 2**32 - 1)
        given = dict(zip(names, values, strict=True)) | named
        return sampler.draw(Position(seed), given, with_likely_shape, own_seed=seed)

    def close(self) -> None:
        """End the process that calling this program has started, if there is one."""
        if self._sampler:
            self._sampler.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def is_program(fn: Any) -> bool:
    """Whether this is a `Program`, perhaps with some values bound by `functools.partial`."""
    return isinstance(fn.func if isinstance(fn, functools.partial) else fn, Program)


@contextlib.contextmanager
def running(fn: Any) -> Iterator[Any]:
    """Give a `ProgramSampler` for a program, which ends with the block, and else `fn` itself."""
    if not is_program(fn):
        yield fn
        return
    bound = functools.partial(fn)  # This merges with a partial that is already there.
    program = bound.func
    assert isinstance(program, Program)
    parameters = program.parameters | bound.keywords
    sampler = ProgramSampler(program.command, parameters, program.timeout, bound.args)
    with contextlib.closing(sampler):
        yield sampler


def takes_seed(fn: Any) -> bool:
    """Whether this is a program whose values a seed decides. It is started, to be asked."""
    with running(fn) as sampler:
        return isinstance(sampler, ProgramSampler) and sampler.library is not None


def library_for(fn: Any, rng_library: Any) -> ForcingLibrary | None:
    """Read an `rng_library` argument. A program needs none, since its signature says as much."""
    if not isinstance(fn, ProgramSampler):
        return read_library(rng_library)
    if rng_library is not None:
        raise TypeError("a program gets its generator from its adapter, so leave out rng_library")
    return fn.library
