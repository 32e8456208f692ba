"""One running program, and what to make of it when a request gets no proper reply.

    what came back      how the program ended           what that is
    nothing             by itself                       the sampler crashed
    nothing             killed, at the deadline         the sampler hung
    part of a reply     by a signal                     the sampler crashed
    part of a reply     in any other way                an error in the wrapping
    something else      killed at once                  an error in the wrapping

After any of these the program is gone, and the next request needs a new `Connection`.
"""

import contextlib
import os
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from workbench.plumbing.piped import PipedChild
from workbench.plumbing.printing import visible
from workbench.plumbing.processes import describe_exit
from workbench.validation.programs import protocol
from workbench.validation.programs.failures import (
    CRASH,
    HANG,
    ProgramError,
    SamplerFailed,
    excerpt,
)
from workbench.validation.programs.protocol import CutShort, Malformed, Request

_MOST_MESSAGE_LENGTH = 300
_WHAT_A_PROGRAM_IS = (
    "A program must call its adapter's `serve`; `workbench adapter` writes an example. "
    "If it simply prints values, pipe them into `workbench check -`."
)


def command_text(command: Sequence[str]) -> str:
    return visible(shlex.join(command))


def _started(command: Sequence[str]) -> PipedChild:
    try:
        return PipedChild(command)
    except OSError as error:
        name = command[0]
        advice = ""
        if isinstance(error, FileNotFoundError) and os.sep not in name and Path(name).is_file():
            advice = f" For a file in this folder, write .{os.sep}{name}."
        elif Path(name).is_file():
            advice = (
                " Give a built program, or put its interpreter first, as in 'node example.mjs'."
            )
        elif Path(" ".join(command[:2])).exists():
            advice = " A path with a space in it needs quotes of its own, inside the command."
        elif "=" in name:
            advice = " No shell reads the command, so to set a variable, put `env` first."
        raise ProgramError(f"{name!r} cannot be started: {error.strerror}.{advice}") from None


class Connection:
    """Starts a program, and reads its greeting within `timeout` seconds. Always `close` it."""

    def __init__(self, command: Sequence[str], timeout: float) -> None:
        #: Whether the program is still there to take a request.
        self.is_open = True
        #: How long the first request took, which includes any warming up. Until then it is None.
        self.first_seconds: float | None = None
        name = command_text(command)
        self._child = _started(command)
        try:
            with self._child.within(timeout):
                self.greeting = protocol.read_greeting(self._child.output)
        except Malformed as fault:
            self.close()
            raise self._error(f"{name} {fault}.") from None
        except CutShort as progress:
            exit_code = self.close(gently=True)
            if exit_code is None:
                what = f"sent no greeting within {timeout:g} s (--timeout or timeout= allows more)"
            else:
                what = f"ended with {describe_exit(exit_code)} before its greeting"
            sentences = (f"{name} {what}.", str(progress), _WHAT_A_PROGRAM_IS)
            raise self._error(" ".join(filter(None, sentences))) from None
        except BaseException:
            self.close()
            raise

    def close(self, *, gently: bool = False) -> int | None:
        """End the program. Return its exit code if it ended by itself, and else None."""
        self.is_open = False
        return self._child.stop(gently=gently)

    def interrupt(self) -> None:
        """From another thread, end the request that is under way, as if the program had crashed."""
        self._child.kill()

    @property
    def _errors(self) -> str:
        return excerpt(self._child.first_errors, self._child.last_errors)

    def _error(self, text: str) -> ProgramError:
        errors = self._errors
        return ProgramError(f"{text} Its standard error ended with:\n{errors}" if errors else text)

    def ask(
        self, request: Request, seconds: float, describe: Callable[[Request], str]
    ) -> tuple[NDArray[Any] | SamplerFailed, int]:
        """Send a request, and return what the sampler gave, with its generator's new position.

        What it gave is its values or its failure. `describe` words a request for a message. Raises
        `ProgramError` if the wrapping is at fault.
        """

        def failure(code: str, how: str) -> SamplerFailed:
            return SamplerFailed(code, how, request, describe(request), self._errors)

        start = time.monotonic()
        try:
            with self._child.within(seconds):
                # If the program has stopped reading, what it sent before that tells us why.
                with contextlib.suppress(OSError):
                    protocol.write_request(request, self._child.input)
                reply = protocol.read_reply(self._child.output, request)
        except Malformed as fault:
            self.close()
            raise self._error(f"{describe(request)} {fault}.") from None
        except CutShort as progress:
            exit_code = self.close(gently=True)
            if self._child.was_too_slow:
                ending = failure(HANG, f"within {seconds:.3g} s")
            else:
                causes = {None: "it closed its output", 0: "it ended early, with exit status 0"}
                cause = causes.get(exit_code) or describe_exit(exit_code)
                ending = failure(CRASH, f"({cause})")
            was_signalled = exit_code is not None and exit_code < 0
            if str(progress) and not was_signalled:
                text = f"{describe(request)} sent a short reply, and then {ending.what}. {progress}"
                raise self._error(text) from None
            return ending, request.skip
        except BaseException:  # After Ctrl-C, say, the rest of this reply would pass for the next.
            self.close()
            raise
        if self._child.was_too_slow:  # The deadline passed just as the reply came.
            self.close()
        self.first_seconds = self.first_seconds or time.monotonic() - start

        if not isinstance(reply.content, str):
            return reply.content, reply.position
        text = visible(" ".join(reply.content.split()))[:_MOST_MESSAGE_LENGTH].rstrip(".")
        if reply.type == protocol.MISUSED:
            raise self._error(f"{describe(request)} is wrapped wrongly: {text}.")
        return failure(reply.type, f'"{text}"'), reply.position
