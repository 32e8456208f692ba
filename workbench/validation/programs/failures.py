"""The two ways in which a call of another program can go wrong.

If the *sampler* crashes, hangs or raises, that says something about the sampler, and so becomes a
finding. If the *wrapping* is wrong, because the program cannot start or breaks the protocol, then
nothing has been learnt about the sampler. That is an error, and there is no verdict.
"""

from dataclasses import dataclass

from workbench.plumbing.printing import visible
from workbench.validation.programs import protocol
from workbench.validation.programs.protocol import Request

#: The codes of a failure, which become those of its finding. The last two are a reply's types.
CRASH, HANG = "crash", "hang"
RAISED, UNSUPPORTED = protocol.RAISED, protocol.UNSUPPORTED
#: What a sampler with each code did in one call, and what it does at some random words.
_VERBS = {
    CRASH: ("crashed", "crashes"),
    HANG: ("did not return", "does not return"),
    RAISED: ("raised", "raises"),
    UNSUPPORTED: ("did not offer this input:", "does not offer this input:"),
}
_ERROR_LINES_AT_EACH_END = 15
_MOST_QUOTED_CHARACTERS = 200


def excerpt(first: str, last: str) -> str:
    """Give the `last` lines of a program's standard error, in a form that is safe to print.

    A long report of a crash names the cause at its top, as a sanitizer's does. So if the `first`
    lines that a call printed are not among the last, they come before them.
    """
    head = first.strip().splitlines()[:_ERROR_LINES_AT_EACH_END]
    tail = last.strip().splitlines()[-2 * _ERROR_LINES_AT_EACH_END :]
    if "\n".join(head) not in "\n".join(tail):
        tail = [*head, "...", *tail[-_ERROR_LINES_AT_EACH_END:]]
    return "\n".join(map(visible, tail))


class ProgramError(ValueError):
    """The program cannot be started, does not fit the call, or does not follow the protocol."""


@dataclass(eq=False)
class SamplerFailed(RuntimeError):
    """The sampler in a program crashed, hung, raised, or does not offer this input."""

    code: str
    #: The words that follow the code's verb, such as "(signal SIGSEGV)" or "within 30 s".
    how: str
    request: Request
    #: The call in words, such as "./sampler with n=5, p=0.5, size=9".
    call: str
    #: The last lines of the program's standard error.
    errors: str

    def __post_init__(self) -> None:
        # An exception is pickled as its class and its `args`, as when a worker sends it back.
        self.args = (self.code, self.how, self.request, self.call, self.errors)

    @property
    def what(self) -> str:
        """What it did, as the end of a sentence that starts with "It"."""
        return f"{_VERBS[self.code][0]} {self.how}"

    @property
    def habit(self) -> str:
        """The same in the present tense."""
        return f"{_VERBS[self.code][1]} {self.how}"

    @property
    def last_words(self) -> str:
        """A sentence that quotes the last line of standard error, after a space, or else ""."""
        line = self.errors.rpartition("\n")[2].strip()[-_MOST_QUOTED_CHARACTERS:]
        return f' Its standard error ended with "{line}".' if line else ""

    @property
    def details(self) -> dict[str, str]:
        """What a finding about this failure keeps beside its message."""
        return {"stderr": self.errors} if self.errors else {}

    def __str__(self) -> str:
        return f"{self.call} {self.what}.{self.last_words}"
