"""`ProgramSampler`, which makes a program look like one of the functions that the validator calls.

It turns a call's arguments into a request, and the reply into an array. A program that has crashed
or hung is started again for the next call. That loses nothing, since a request holds all that
decides its values.
"""

import functools
import inspect
import math
import os
import secrets
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.printing import counted
from workbench.validation.forcing import ForcingLibrary
from workbench.validation.forcing.program import Position
from workbench.validation.programs.connection import Connection, command_text
from workbench.validation.programs.failures import ProgramError, SamplerFailed
from workbench.validation.programs.protocol import Request, Value
from workbench.validation.programs.signature import (
    GRAD,
    RNG,
    SEED,
    SIZE,
    TRAINING,
    Signature,
    in_words,
)
from workbench.validation.programs.source import SourceWriter

#: What a call gives: the values, and with them a dropout's `backward` if it offers one.
Result: TypeAlias = NDArray[Any] | tuple[NDArray[Any], Callable[[Any], NDArray[Any]]]
#: The generator that an adapter hands to its sampler.
PROGRAM_LIBRARY = ForcingLibrary("program")
#: A sampler with a generator of its own gets seeds from 1 to this, which every library takes.
_MOST_OWN_SEED = 2**31 - 1
#: After a restart, a call gets this many times as long extra as the very first call took.
_WARM_UP_ALLOWANCE = 3


class FlatValues(np.ndarray[Any, Any]):
    """A program's values in one run. They stand for any shape that holds so many."""


def _flat(values: NDArray[Any], arguments: Mapping[str, Value]) -> NDArray[Any]:
    return values.view(FlatValues)


def with_likely_shape(values: NDArray[Any], arguments: Mapping[str, Value]) -> NDArray[Any]:
    """Give values the shape that the arguments suggest: a row for each draw, or an input's."""
    size = arguments.get(SIZE)
    if isinstance(size, int):
        has_rows = 0 < size < values.size and not values.size % size
        return values.reshape(size, -1) if has_rows else values
    shapes = [np.shape(each) for each in arguments.values() if np.ndim(each) > 1]
    return values.reshape(shapes[0]) if shapes and math.prod(shapes[0]) == values.size else values


def _own_seed(position: Position) -> int:
    """Give the seed for one call of a sampler that has a generator of its own.

    Seeds that are near each other start many generators in related states, and equal ones would
    make two calls alike. So we count the calls, and scramble the count. Each step of the scramble
    can be undone, so no two counts give the same seed. It maps 0 to 0, so no other count gives 0.
    """
    seed = (position.seed * 0x9E3779B1 + position.taken) % _MOST_OWN_SEED + 1
    for multiplier in (0x2C1B3C6D, 0x297A2D39):
        seed = (seed ^ seed >> 15) * multiplier & _MOST_OWN_SEED
    return seed ^ seed >> 15


def _close_all(connections: list[Connection], owner: int) -> None:
    # A fork of this process has copies of the pipes, but the programs are not its to end.
    while connections:
        connection = connections.pop()
        if os.getpid() == owner:
            connection.close(gently=True)


class Rehearsal:
    """Passed in place of a generator, this ends a call with `Rehearsed` before anything is sent."""


class Rehearsed(BaseException):
    """Carries the arguments that a call would have sent."""

    def __init__(self, arguments: Mapping[str, Value]) -> None:
        self.arguments = arguments


class ProgramSampler:
    """Calls a program as the validator calls a function: fn(rng, *values), or fn(*values).

    `parameters` holds the values that the user has fixed. `first_values` are for the parameters
    that come first, as `functools.partial` gives them. Always `close` it.
    """

    def __init__(
        self,
        command: Sequence[str],
        parameters: Mapping[str, Any],
        timeout: float,
        first_values: Sequence[Any] = (),
    ) -> None:
        self.command = command
        self.timeout = timeout
        #: The seconds that one call may take, if those are to be fewer than the timeout.
        self.patience = math.inf
        #: The latest request, and the values that it gave, if it gave any.
        self.last_request: Request | None = None
        self.last_values: NDArray[Any] | None = None
        self._warm_up_seconds = 0.0
        self._unseeded = Position(secrets.randbits(32))
        #: A report names a sampler by this.
        self.__name__ = command_text(command)
        self._own_processes()

        connection = Connection(self.command, self.timeout)
        self._idle.append(connection)
        try:
            self.greeting = connection.greeting
            self.signature = Signature(self.greeting.signature, command_text(self.command))
            self.signature.require_known(parameters)
            first_names = self.signature.first_names(len(first_values), parameters)
        except BaseException:
            self.close()
            raise
        self._fixed = {**parameters, **dict(zip(first_names, first_values, strict=True))}
        #: The parameters that get the values of a call, once `expect` has been told of the call.
        self._names: list[str] = []
        self.source_writer = SourceWriter(self.greeting.language)
        # An audit tries a dropout in inference if it finds this keyword among its parameters.
        declared = [inspect.Parameter("values", inspect.Parameter.VAR_POSITIONAL)]
        if TRAINING in self.signature and TRAINING not in self._fixed:
            declared.append(
                inspect.Parameter(TRAINING, inspect.Parameter.KEYWORD_ONLY, default=True)
            )
        self.__signature__ = inspect.Signature(declared)

    def expect(self, call: Sequence[str]) -> None:
        """Prepare for calls with values of these names, or raise if the program takes others."""
        self._names = self.signature.names_for_call(call, self._fixed)
        settled = self.signature.defaults | self._fixed
        shown = {name: settled[name] for name in settled if name not in (*self._names, TRAINING)}
        self.__name__ = self.describe(Request(self.signature.sendable(shown)))

    def _own_processes(self) -> None:
        """Begin with no running program. A copy in another process starts its own when called."""
        #: The programs that wait for a request. Each thread that calls takes one, or starts one.
        self._idle: list[Connection] = []
        self._busy: set[Connection] = set()
        self._owner = os.getpid()
        weakref.finalize(self, _close_all, self._idle, self._owner)

    def __getstate__(self) -> dict[str, Any]:
        processes: dict[str, Any] = {"_idle": [], "_busy": set(), "_owner": None}
        return vars(self) | processes | {"last_request": None, "last_values": None}

    def close(self) -> None:
        """End the running programs. A later call starts a new one, with none of their state."""
        for connection in list(self._busy):  # Another thread is waiting for each of these.
            connection.interrupt()
        _close_all(self._idle, self._owner)

    @property
    def library(self) -> ForcingLibrary | None:
        """The generator to hand to the sampler, or None if it takes neither that nor a seed."""
        return PROGRAM_LIBRARY if RNG in self.signature or SEED in self.signature else None

    def describe(self, request: Request) -> str:
        """Word a call for a message, as in "./sampler with n=5, p=0.5, size=9"."""
        return " with ".join(
            filter(None, [command_text(self.command), in_words(request.arguments)])
        )

    def request(self, arguments: Mapping[str, Value], seed: int) -> Request:
        """Make the request for a first call with this seed, whichever generator is to get it."""
        return Request({SEED: seed, **arguments} if SEED in self.signature else arguments, seed)

    def send(self, request: Request, position: Position | None = None) -> NDArray[Any]:
        """Return a request's values, or raise `SamplerFailed`. Any `position` is moved on."""
        if self._owner != os.getpid():
            self._own_processes()
        self.last_request, self.last_values = request, None
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Connection(self.command, self.timeout)
        is_cold = connection.first_seconds is None
        patience = self.patience + (_WARM_UP_ALLOWANCE * self._warm_up_seconds if is_cold else 0)
        self._busy.add(connection)
        try:
            result, taken = connection.ask(request, min(patience, self.timeout), self.describe)
        finally:
            self._busy.discard(connection)
            if connection.is_open:
                self._idle.append(connection)
        self._warm_up_seconds = self._warm_up_seconds or connection.first_seconds or 0.0
        if position:
            position.taken = taken
        if isinstance(result, SamplerFailed):
            raise result
        self.last_values = result
        return result

    def draw(
        self,
        position: Position | Rehearsal,
        given: Mapping[str, Any],
        shaped: Callable[[NDArray[Any], Mapping[str, Value]], NDArray[Any]],
        own_seed: int | None = None,
    ) -> Result:
        """Make one call. A dropout that offers its gradient gives (y, backward).

        A sampler with a generator of its own gets `own_seed`, or else one from the position.
        """
        arguments = self.signature.arguments(self._fixed | dict(given))
        if isinstance(position, Rehearsal):
            raise Rehearsed(arguments)
        if SEED in self.signature:
            request = self.request(arguments, _own_seed(position) if own_seed is None else own_seed)
            # Such a sampler takes no words, so its position counts its calls. A tape must not
            # take those for words.
            position.taken += position.tape is None
            values = self.send(request)
        else:
            request = Request(arguments, position.seed, position.taken, position.words_to_force())
            values = self.send(request, position)
        if GRAD not in self.signature:
            return shaped(values, arguments)

        def backward(grad: Any) -> NDArray[Any]:
            # The program may use a mask that it has kept from its latest call.
            if self.last_request is not request:
                self.send(request)
            with_grad = dict(request.arguments) | self.signature.sendable({GRAD: grad})
            return shaped(self.send(request._replace(arguments=with_grad)), arguments)

        return shaped(values, arguments), backward

    def __call__(self, *values: Any, **named: Any) -> Any:
        position: Position | Rehearsal = self._unseeded
        if isinstance(values[0], Position | Rehearsal):
            position, values = values[0], values[1:]
        names = self._names or self.signature.names_for_values(len(values), self._fixed)
        return self.draw(position, dict(zip(names, values, strict=True)) | named, _flat)

    def sized(self, row: tuple[int, ...] | None) -> Callable[[Position, int], NDArray[Any]]:
        """Give draw(rng, size) for a check, whose draws have this shape, or any if it is None."""
        self.expect([SIZE])
        return functools.partial(self._draws, row)

    def _draws(self, row: tuple[int, ...] | None, rng: Position, size: int) -> NDArray[Any]:
        result = self(rng, size)
        values = np.asarray(result[0] if GRAD in self.signature else result)
        width = max(values.size // size, 1) if row is None else math.prod(row)
        if values.size != size * width:
            each = f", each of shape {row}" if row else ""
            assert self.last_request is not None
            raise ProgramError(
                f"{self.describe(self.last_request)} returned {counted(values.size, 'value')} when "
                f"asked for {counted(size, 'draw')}{each}"
            )
        return (
            with_likely_shape(values, {SIZE: size}) if row is None else values.reshape(size, *row)
        )
