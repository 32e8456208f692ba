"""The ways in which a case can end before it has passed."""

from collections.abc import Sequence


class Ending(Exception):
    def __init__(self, code: str, text: str, cause: str = "") -> None:
        super().__init__(text)
        self.code, self.cause = code, cause


class WrongAnswer(Ending):
    """No statistics are needed to see it."""


class Departure(Ending):
    """A statistical test failed. Its `text` holds the cause already, if it has one."""

    def __init__(self, code: str, text: str, cause: str, aspect: str, tests: Sequence[str]) -> None:
        super().__init__(code, text, cause)
        self.aspect, self.tests = aspect, tests


class Remark(Ending):
    """The sampler follows a convention that is worth knowing about."""


class Skip(Ending):
    """The case was not judged."""


class Raised(Exception):
    """The sampler raised. Whether that is a fault depends on the input."""


class Hung(BaseException):
    """Not an Exception, so that the sampler's own handlers let it pass."""
