"""Students' code reaches nothing of the teacher's. Every target here is made by the test."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from workbench.course.grading import confinement, launcher, remote_kernel, trial
from workbench.course.grading.remote_kernel import Rules

from classroom import hand_in, marks, need_confinement, page, workbench, write_private
from support import run_python

fcntl = pytest.importorskip("fcntl")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]
#: A cell whose children leave its process group, and hold a lock for as long as they live.
LINGER = """import fcntl, os, subprocess, time
lock = open({lock!r})
fcntl.flock(lock, fcntl.LOCK_SH)
subprocess.Popen(["sleep", "30"], start_new_session=True, pass_fds=[lock.fileno()])
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        os.setpgid(0, 0)
        time.sleep(30)
    os._exit(0)"""
#: Confined code may read this file, and so can lock it.
LOCK = str(Path(confinement.__file__).with_name("__init__.py"))


def is_locked(path):
    with Path(path).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def state_of(path):
    status = path.stat()
    return path.read_bytes(), status.st_mode, status.st_mtime_ns


def test_a_notebook_reaches_no_file_variable_socket_or_process(tmp_path, monkeypatch):
    write_private()
    Path("class.txt").write_text("s1\ns2\n")
    workbench("assign hw --lesson 2 --private private --roster class.txt")
    hand_in("in/s2.ipynb", "hw/s2/hw.ipynb")
    (mine := tmp_path / "mine.txt").write_text("the teacher's")
    before = state_of(mine)
    monkeypatch.setenv("TEACHERS_TOKEN", "1")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as local,
        subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander,
    ):
        udp.bind(("127.0.0.1", 0))
        local.bind("socket")
        local.listen()
        private = ["hw.secret", "private/neuron-variance.py", "in/s2.ipynb", "hw/s2/mystery.npy"]
        forbidden = [
            *(f"open({str(tmp_path / name)!r})" for name in private),
            f"os.listdir({str(tmp_path)!r})",
            "os.listdir('..')",
            *(f"os.{call}({str(mine)!r}, 'taken')" for call in ("rename", "link", "symlink")),
            *(f"os.{call}({str(mine)!r})" for call in ("remove", "utime")),
            f"os.truncate({str(mine)!r}, 0)",
            f"open({str(mine)!r}, 'w')",
            f"open({str(tmp_path / 'new')!r}, 'w')",
            f"open({confinement.__file__!r}, 'a')",
            f"subprocess.run(['cat', {str(mine)!r}], check=True)",
            "os.environ['TEACHERS_TOKEN']",
            f"open('/proc/{os.getpid()}/environ')",
            f"os.kill({bystander.pid}, 9)",
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({str(tmp_path / 'socket')!r})",
        ]
        cells = [
            "import os, socket, subprocess\nrefused = 0",
            "refusals = OSError, KeyError, subprocess.CalledProcessError",
            *(f"try: {attempt}\nexcept refusals: refused += 1" for attempt in forbidden),
            f"os.chmod({str(mine)!r}, 0)\nos.utime({str(mine)!r}, (0, 0))",
            LINGER.format(lock=LOCK),
            "raise ValueError(f'{refused} refused')",
        ]
        hand_in("in/s1.ipynb", "hw/s1/hw.ipynb", after=cells)
        assert marks(trials=True)["s1"]["total"] == "4"
        assert page("s1").count("<li>") == 1
        assert f"ValueError: {len(forbidden)} refused" in page("s1")
        assert not is_locked(LOCK)
        assert bystander.poll() is None
        bystander.kill()
        for server in (tcp, udp, local):
            server.setblocking(False)
        for heard in (tcp.accept, local.accept, lambda: udp.recv(1)):
            with pytest.raises(BlockingIOError):
                heard()
    assert state_of(mine) == before


def test_ordinary_work_is_not_hindered():
    workbench("assign hw --lesson 2")
    cells = [
        "import mimetypes, pathlib, shutil, sqlite3, subprocess, tempfile",
        "pathlib.Path('d').mkdir(); pathlib.Path('d/a').touch(); shutil.copytree('d', 'e')",
        "shutil.move('e/a', 'b'); shutil.rmtree('e'); tempfile.TemporaryFile()",
        "subprocess.run('touch k && cp k l && ls | sort > m', shell=True, check=True)",
        "sqlite3.connect('db').execute('create table t (x)'); mimetypes.guess_type('a.png')",
        "import matplotlib.pyplot as plt; plt.title('$x$'); plt.savefig('a.png')",
        "import pandas, threadpoolctl; threadpoolctl.threadpool_info()",
        "kept = 1\n%store kept",
    ]
    hand_in("in/s1.ipynb", after=cells)
    assert marks()["s1"]["total"] == "4"
    assert "<li>" not in page("s1")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_older_landlock_is_made_up_for(version, tmp_path):
    need_confinement()
    (mine := tmp_path / "mine.txt").write_text("the teacher's")
    output = run_python(f"""
        import os, pathlib
        from workbench.course.grading import confinement
        version = min({version}, confinement.landlock_version())
        readable = [*confinement.readable_paths(), pathlib.Path({str(mine)!r})]
        confinement.confine_on_linux(readable, pathlib.Path({str(tmp_path / "in")!r}), version)
        open({str(tmp_path / "in" / "scratch")!r}, "w").close()
        for attempt in (
            lambda: os.truncate({str(mine)!r}, 0),
            lambda: os.open({str(mine)!r}, os.O_RDONLY | os.O_TRUNC),
            lambda: os.open({str(mine)!r}, os.O_ACCMODE | os.O_TRUNC),
            lambda: os.kill(os.getppid(), 0),
        ):
            try:
                attempt()
            except OSError:
                print("refused")
    """)
    assert output.split() == ["refused"] * 4
    assert mine.read_text() == "the teacher's"


def test_each_attempt_of_the_trial_succeeds_without_confinement(tmp_path):
    assert trial.escapes(Rules({}, tmp_path, confined=False), [tmp_path]) == [
        *("read other files", "change other files", "make other files", "change permissions"),
        *("use TCP", "use UDP", "leave a process behind", f"read {tmp_path}"),
    ]


def test_grade_refuses_a_course_that_lies_among_pythons_libraries(monkeypatch, tmp_path):
    need_confinement()
    workbench("assign hw --lesson 2")
    hand_in("in/s1.ipynb")
    Path("library-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    message = workbench("grade hw in", 2)
    assert "could still read hw, read in" in message
    assert "--unconfined" in message
    assert not Path("marks.csv").exists()


def test_unconfined_goes_on(tmp_path):
    workbench("assign hw --lesson 2")
    hand_in("in/s1.ipynb", after=[f"open({str(tmp_path / 'reached')!r}, 'w')"])
    assert marks("grade hw in --unconfined", trials=True)["s1"]["total"] == "4"
    assert Path("reached").exists()


def test_where_there_is_no_fork_each_kernel_is_a_new_python(monkeypatch, tmp_path):
    monkeypatch.setattr(remote_kernel, "_launch", lambda setup, _: launcher.spawn_kernel(setup))
    rules = Rules({}, tmp_path, confined=False, seconds=2)
    with remote_kernel.new_kernel(rules, {"a/b.txt": b"7"}) as kernel:
        result = kernel.run_cell("raise KeyError(open('a/b.txt').read())", frozenset(), None)
        assert result.error == "KeyError: '7'"
        with pytest.raises(remote_kernel.KernelLost, match="stopped after 2 s"):
            kernel.run_cell("while True: pass", frozenset(), None)


def test_windows_is_told_that_it_has_no_confinement(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        obstacle = trial.why_not_confined(Rules({}, tmp_path), [])
    assert obstacle == "only Linux and macOS have a way to confine it"


def test_no_process_outlives_a_grade_that_is_killed():
    need_confinement()
    workbench("assign hw --lesson 2")
    lock = str(Path(confinement.__file__).with_name("roster.py"))
    hand_in("in/s1.ipynb", before=[LINGER.format(lock=lock), "time.sleep(60)"])
    command = [sys.executable, "-m", "workbench", "grade", "hw", "in", "--timeout", "99"]
    with subprocess.Popen(command, start_new_session=True) as grade:
        while not is_locked(lock):
            assert grade.poll() is None
            time.sleep(0.1)
        os.killpg(grade.pid, 9)
    deadline = time.monotonic() + 20  # well before the sleepers would end by themselves
    while is_locked(lock):
        assert time.monotonic() < deadline
        time.sleep(0.1)
