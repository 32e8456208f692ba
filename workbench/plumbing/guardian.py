"""Kill a child program with all that it started, even if we have been killed ourselves.

The child leads a process group and a session of its own, so one signal usually ends all of it. But
some tools leave the group, as `timeout` does, and some leave the session too. On Linux we find
those by their session, or else by a mark in their environment, which they inherit.

Run as a script, this file is the *guardian*. It waits on a pipe that only its parent holds. The
pipe closes however the parent ends, and the guardian then kills the child. It imports nothing of
ours, so that it starts in a few milliseconds.
"""

import contextlib
import os
import sys

#: The name of the variable that marks a child and its descendants.
MARK = "WORKBENCH_CHILD"
_SIGKILL = 9


def _is_descendant(process: int, leader: int, mark: str) -> bool:
    if os.getsid(process) == leader:
        return True
    with open(f"/proc/{process}/environ", "rb") as file:  # noqa: PTH123
        return f"{MARK}={mark}".encode() in file.read().split(b"\0")


def kill_all(leader: int, mark: str) -> None:
    """Kill the process `leader`, which was started with this mark, and its descendants."""
    with contextlib.suppress(OSError):  # The whole group may have ended already.
        os.killpg(leader, _SIGKILL)
    names = os.listdir("/proc") if sys.platform == "linux" else []  # noqa: PTH208
    for process in map(int, filter(str.isdecimal, names)):
        with contextlib.suppress(OSError):  # A process may have ended, or be another user's.
            if _is_descendant(process, leader, mark):
                os.kill(process, _SIGKILL)


if __name__ == "__main__":
    sys.stdin.read()
    kill_all(int(sys.argv[1]), sys.argv[2])
