"""Shutting a student's code in, so that it cannot touch anything of the teacher's.

Confined code may read Python's installation and the system's libraries, and may read and write
one scratch folder. It has no network, and whatever it starts ends with it.

On Linux a process confines itself, for good, by two mechanisms that need no privilege:

* Landlock decides which files it may open. We name the kinds of access that we want controlled,
  and then the folders in which some of them are allowed.
* A seccomp filter decides which system calls it may make at all. Landlock does not control
  everything: not a file's permissions, for one, nor UDP. So the filter lists the calls that
  computing needs, and any other fails, also one that a later kernel adds. Calls that would move a
  process to a new group do nothing, so one signal to the group ends all that a notebook started.

On macOS, `sandbox-exec` starts the process under a profile with the same rules. Other systems have
no confinement. None of this is taken on trust: `trial.py` tries to break out before any marking.

The sources are the manual pages landlock(7), seccomp(2) and seccomp_rule_add(3).
"""

import contextlib
import ctypes
import errno
import os
import socket
import struct
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parents[2]

# What Python, a compiled library or a `!` command needs from the operating system.
_SYSTEM = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/usr/share/fonts", "/usr/share/zoneinfo", "/etc/ld.so.cache", "/etc/localtime"),
    "/etc/mime.types",
    *("/dev/urandom", "/dev/zero", "/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"),
    *("/System/Library", "/Library/Fonts"),
)


def library_folders() -> list[Path]:
    """The folders on Python's path into which libraries were installed.

    The path may also hold the teacher's working folder, or a checkout with a course inside it.
    """
    folders = (Path(entry).resolve() for entry in sys.path if entry)
    return [folder for folder in folders if any(folder.glob("*.dist-info"))]


def readable_paths() -> list[Path]:
    """All that confined code may read, apart from its scratch folder."""
    # An environment's prefix is not opened whole, since `python -m venv .` makes a course one.
    of_python = [
        *(Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib")),
        *(Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix)),
        Path(sys.prefix, "pyvenv.cfg"),
        Path(sys.executable),
    ]
    paths = [*of_python, *library_folders(), PACKAGE, *map(Path, _SYSTEM)]
    return sorted({path.resolve() for path in paths if path.exists()})


# ----------------------------------------------------------------------------------------- Landlock

# These system calls have the same numbers on every processor.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_VERSION = 1
_RULE_FOR_A_PATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_REMOVE_FOLDER, _REMOVE_FILE, _MAKE_FOLDER, _MAKE_FILE = 1 << 4, 1 << 5, 1 << 7, 1 << 8
_MOVE_BETWEEN_FOLDERS, _TRUNCATE = 1 << 13, 1 << 14
_READING = _EXECUTE | _READ_FILE | _READ_FOLDER
# Making links is left out, so that the removal of a scratch folder cannot be led elsewhere.
_WRITING = (
    _WRITE_FILE | _TRUNCATE | _MAKE_FILE | _REMOVE_FILE | _MAKE_FOLDER | _REMOVE_FOLDER
) | _MOVE_BETWEEN_FOLDERS
_RIGHTS_ON_A_FILE = _EXECUTE | _READ_FILE | _WRITE_FILE | _TRUNCATE
#: From this version on, Landlock can keep signals among the confined processes.
_VERSION_WITH_SIGNALS = 6
_SIGNALS_STAY_INSIDE = 1 << 1
#: Libraries read these to find each other, and their own size.
_FACTS_ABOUT_ITSELF = ("maps", "stat", "statm", "status")


def _call_libc(function: str, *arguments: int | bytes | None) -> int:
    widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_version() -> int:
    try:
        return _call_libc("syscall", _CREATE_RULESET, None, 0, _ASK_FOR_VERSION)
    except OSError as error:
        cause = f"this Linux has no Landlock, which came with 5.13 ({error.strerror})"
        raise OSError(cause) from None


def _restrict_files(readable: list[Path], scratch: Path, version: int) -> None:
    # Version 1 knows 13 kinds of access to files, and the next two versions each add one.
    controlled = (1 << (12 + min(version, 3))) - 1
    scope = _SIGNALS_STAY_INSIDE if version >= _VERSION_WITH_SIGNALS else 0
    attributes = struct.pack("=QQQ", controlled, 0, scope)
    ruleset = _call_libc("syscall", _CREATE_RULESET, attributes, len(attributes), 0)

    rights = dict.fromkeys(readable, _READING)
    rights |= dict.fromkeys((Path("/proc/self", name) for name in _FACTS_ABOUT_ITSELF), _READ_FILE)
    rights |= dict.fromkeys([scratch, Path(os.devnull)], _READING | _WRITING)
    for path, allowed in rights.items():
        allowed &= controlled if path.is_dir() else controlled & _RIGHTS_ON_A_FILE
        descriptor = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", allowed, descriptor)
        _call_libc("syscall", _ADD_RULE, ruleset, _RULE_FOR_A_PATH, rule, 0)
        # The descriptor stays open, or Linux could make a file of /proc anew, without its rule.
    _call_libc("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


# ------------------------------------------------------------------------------------------ seccomp

#: Each of these acts on the caller alone, or on a file that Landlock has a say in.
_HARMLESS_CALLS = """
    brk mmap munmap mremap mprotect madvise mincore msync mbind get_mempolicy membarrier
    read readv pread64 preadv write writev pwrite64 pwritev lseek close close_range sendfile
    dup dup2 dup3 pipe pipe2 fsync fdatasync ftruncate fadvise64 flock umask
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2
    readlink readlinkat getdents getdents64 getcwd chdir fchdir
    creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
    sendto recvfrom getsockname getpeername getsockopt shutdown
    fork vfork execve exit exit_group wait4 waitid futex rseq set_robust_list set_tid_address
    arch_prctl sched_yield sched_getaffinity getcpu getrlimit getrusage times sysinfo uname
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
    sigaltstack restart_syscall pause alarm setitimer getitimer
    nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time getrandom
    getpid getppid gettid getpgid getpgrp getsid getuid geteuid getgid getegid getgroups
"""
_HARMLESS_FCNTL_COMMANDS = "DUPFD DUPFD_CLOEXEC GETFD SETFD GETFL SETFL GETLK SETLK SETLKW"
#: These report success and do nothing, since ordinary programs make them in passing.
_IGNORED_CALLS = "setsid setpgid chmod fchmod fchmodat fchown"
_ALLOW = 0x7FFF0000
#: This action skips a call, and returns the error number that is added to it. Zero is success.
_FAIL_WITH = _IGNORE = 0x00050000
_NOT_EQUAL, _MASKED_EQUAL = 1, 7
_ALL_BITS = 2**32 - 1
_NEW_NAMESPACES = 0x7E020000  # every CLONE_NEW... flag
#: An argument's place, a mask, and the value that the argument's masked bits must have.
Condition = tuple[int, int, int]


def _calls_with_conditions(version: int) -> Iterator[tuple[str, Condition]]:
    """The calls that are harmless with some arguments only. Any one condition allows a call."""
    import fcntl
    import termios

    # Before version 3, Landlock lets a file be emptied by opening it for anything but writing.
    for name, flags in (("open", 1), ("openat", 2)):
        yield name, (flags, os.O_TRUNC, 0)
        yield name, (flags, os.O_ACCMODE, os.O_WRONLY)
        yield name, (flags, os.O_ACCMODE, os.O_RDWR)
    # An event loop needs a connected pair of sockets, which can reach no third.
    yield "socketpair", (1, 0xF, socket.SOCK_STREAM)
    yield "clone", (0, _NEW_NAMESPACES, 0)
    yield "prlimit64", (0, _ALL_BITS, 0)  # 0 means the caller
    for command in _HARMLESS_FCNTL_COMMANDS.split():
        yield "fcntl", (1, _ALL_BITS, getattr(fcntl, f"F_{command}"))
    for request in ("TCGETS", "TIOCGWINSZ", "FIONREAD", "FIONBIO", "FIOCLEX", "FIONCLEX"):
        yield "ioctl", (1, _ALL_BITS, getattr(termios, request))
    for name in ("kill", "tgkill"):
        anyone = (0, 0, 0)
        itself = (0, _ALL_BITS, os.getpid())
        yield name, anyone if version >= _VERSION_WITH_SIGNALS else itself


def _restrict_calls(seccomp: Any, version: int) -> None:
    seccomp.seccomp_init.restype = ctypes.c_void_p
    # Told that a call does not exist, the C library tries an older one.
    rules = ctypes.c_void_p(seccomp.seccomp_init(_FAIL_WITH | errno.ENOSYS))

    def add(action: int, name: str, *conditions: Condition, test: int = _MASKED_EQUAL) -> None:
        packed = b"".join(
            struct.pack("=IIQQ", place, test, mask, value) for place, mask, value in conditions
        )
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        # A name that this processor or this libseccomp lacks adds no rule, and so stays forbidden.
        seccomp.seccomp_rule_add_array(rules, action, number, len(conditions), packed)

    for name in _HARMLESS_CALLS.split():
        add(_ALLOW, name)
    for name in _IGNORED_CALLS.split():
        add(_IGNORE, name)
    for name, condition in _calls_with_conditions(version):
        add(_ALLOW, name, condition)
    # Copying a file sets its times and looks for its attributes. Setting the times of a path to
    # "now" must still fail, since `Path.touch` takes success to mean that the file exists.
    add(_IGNORE, "utimensat", (2, 0, 0), test=_NOT_EQUAL)
    add(_IGNORE, "utimensat", (1, 2**64 - 1, 0))
    for name in ("listxattr", "llistxattr", "flistxattr", "fgetxattr", "fsetxattr"):
        add(_FAIL_WITH | errno.ENOTSUP, name)
    add(_FAIL_WITH | errno.EACCES, "socket")  # for a clearer message than "not implemented"
    if (status := seccomp.seccomp_load(rules)) < 0:
        raise OSError(f"this Linux refused a seccomp filter ({os.strerror(-status)})")


def _give_up_privileges() -> None:
    """Even a process of root's is left with no special powers, and no way to gain any."""
    no_new_privileges = 38
    capabilities_version = 0x20080522
    _call_libc("prctl", no_new_privileges, 1, 0, 0, 0)
    _call_libc("capset", struct.pack("=Ii", capabilities_version, 0), bytes(24))


def confine_on_linux(readable: list[Path], scratch: Path, version: int) -> None:
    """Confine this process, which must have only one thread, with this version of Landlock."""
    try:
        seccomp = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        raise OSError("libseccomp is not installed; Debian's package is libseccomp2") from None
    _give_up_privileges()
    _restrict_files(readable, scratch, version)
    _restrict_calls(seccomp, version)


# -------------------------------------------------------------------------------------------- macOS

# It allows no fork, since nothing there could keep a child in its group.
_MAC_PROFILE = """(version 1) (deny default)
(allow process-exec sysctl-read file-read-metadata) (allow signal (target self))
(allow file-read* (literal "/"))
(allow file-read* file-write* (literal "/dev/null") (subpath (param "SCRATCH")))
"""


def confined_on_macos(command: list[str], readable: list[Path], scratch: Path) -> list[str]:
    """The command that runs `command` confined. Paths go as parameters, and need no quoting."""
    profile = _MAC_PROFILE
    parameters = ["-D", f"SCRATCH={scratch.resolve()}"]
    for number, path in enumerate([*readable, Path(sys.base_prefix).resolve()]):
        profile += f'(allow file-read* (subpath (param "READ{number}")))\n'
        parameters += ["-D", f"READ{number}={path}"]
    return ["sandbox-exec", "-p", profile, *parameters, *command]


# ------------------------------------------------------------------------------------------- Limits

_MOST_FILE_BYTES = 10**8
_MOST_NEW_TASKS = 512


def _limit(name: str, most: int) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):  # not every system has them all
        import resource

        resource.setrlimit(getattr(resource, name), (most, most))


def limit_memory(megabytes: int) -> None:
    """Allow this much more than the libraries have already taken. Only Linux says how much."""
    if sys.platform == "linux":
        data_pages = int(Path("/proc/self/statm").read_text().split()[5])
        _limit("RLIMIT_DATA", data_pages * os.sysconf("SC_PAGE_SIZE") + megabytes * 2**20)


def limit_resources(megabytes: int, processor_seconds: int) -> None:
    """Keep a runaway program from taking the whole machine."""
    limit_memory(megabytes)
    _limit("RLIMIT_CPU", processor_seconds)
    _limit("RLIMIT_FSIZE", _MOST_FILE_BYTES)
    _limit("RLIMIT_CORE", 0)
    if sys.platform == "linux":
        # This limit counts the teacher's other processes and threads too.
        tasks_now = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        _limit("RLIMIT_NPROC", tasks_now + _MOST_NEW_TASKS)
