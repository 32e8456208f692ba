"""The ways in which a case can end before it has passed."""

import traceback
from collections.abc import Sequence
from pathlib import Path

_OUR_FOLDER, _MOST_FRAMES = str(Path(__file__).parent), 12


class Ending(Exception):
    def __init__(self, code: str, text: str, cause: str = "") -> None:
        super().__init__(text)
        self.code, self.cause = code, cause


class WrongAnswer(Ending):
    """No statistics are needed to see it."""


class Departure(Ending):
    """A statistical test failed. Its `text` holds the cause already, if it has one."""

    def __init__(self, code: str, text: str, cause: str, tests: Sequence[str]) -> None:
        super().__init__(code, text, cause)
        self.tests = tests


class Remark(Ending):
    """The sampler follows a convention that is worth knowing about."""


class Skip(Ending):
    """The case was not judged."""


class Raised(Exception):
    """The sampler raised. Whether that is a fault depends on the input."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(f"{type(error).__name__}: {str(error)[:300]}")
        self.error = error
        stack = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in stack if not frame.filename.startswith(_OUR_FOLDER)]
        self.traceback = "".join(traceback.format_list(frames[-_MOST_FRAMES:])).rstrip()
        #: The same for errors of one type from one line.
        self.origin = (type(error), *((frame.filename, frame.lineno) for frame in frames[-1:]))


class Hung(BaseException):
    """Not an Exception, so that the sampler's own handlers let it pass."""
