"""Programs that crash, hang or break the protocol, and that none outlives its command."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import workbench as wb
from workbench.validation.programs.failures import ProgramError

from python_program import command

COIN = [0.75, 0.25]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def program(name, *more, **options):
    return wb.Program(command(name, *more), **options)


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("aborts", "crash", "crashed (signal SIGABRT)"),
        ("exits", "crash", "ended early, with exit status 0"),
        ("aborts-short", "crash", "crashed (signal SIGABRT)"),
        ("raises", "raised", r'raised "bad \x1b[31mp!"'),
    ],
)
@pytest.mark.parametrize("entry", ["check", "compare", "sweep"])
def test_a_failing_sampler_is_a_finding_with_its_input(entry, name, code, words):
    other = [0, 1] * 100 if entry == "compare" else COIN
    [row] = getattr(wb, entry)(program(name), other).failures
    assert row.code == code
    assert words in row.message
    assert "p=0.25, size=" in row.message
    assert "p = 0.25" in row.witness
    assert row.witness_language == "text"
    if code == "crash":
        assert row.details["stderr"] == "first words\nlast words"


def test_standard_error_is_in_every_form_of_the_report(tmp_path):
    report = wb.check(program("aborts"), COIN)
    report.save(tmp_path / "report.html")
    report.save(tmp_path / "report.json")
    loaded = wb.Report.load(tmp_path / "report.json")
    assert loaded == report
    for text in (str(loaded), loaded.to_markdown(), (tmp_path / "report.html").read_text("utf-8")):
        assert "first words\nlast words" in text


def test_the_top_of_a_long_crash_report_is_kept():
    lines = wb.check(program("reports-at-length"), COIN).failures[0].details["stderr"].splitlines()
    assert "ERROR: why" in lines
    assert lines[-1] == "2999"
    assert len(lines) < 40


def test_a_crash_that_needs_earlier_calls_gets_no_witness_of_one_call():
    report = wb.check(program("aborts-late"), COIN)
    [row] = report.failures
    assert row.code == "crash"
    assert "needs the earlier calls" in row.message
    assert row.witness == report.repeat.call


def test_a_crash_on_a_worker_comes_back():
    with ProcessPoolExecutor(1) as pool:
        assert wb.check(program("aborts"), COIN, executor=pool).failures[0].code == "crash"


@pytest.mark.slow
def test_a_hang_is_a_finding():
    [row] = wb.check(program("sleeps", timeout=3), COIN).failures
    assert row.code == "hang"
    assert "did not return within 3 s" in row.message
    assert row.details["stderr"].endswith("last words")


@pytest.mark.slow
def test_an_audit_starts_the_program_again_and_only_notes_an_extreme_crash():
    kind = wb.Kind(
        "coin", lambda p: [1 - p, p], ordinary=[(0.5,), (0.25,), (0.75,)], extreme=[(1e-10,)],
        ranges=(),
    )  # fmt: skip
    report = wb.audit(kind, program("aborts"), draws=200_000)
    [failure] = report.failures
    assert failure.code == "crash"
    assert "p=0.25" in failure.message
    assert report["coin(0.75)"].status != "skipped"
    waived = wb.audit(kind, program("aborts"), case="coin(1e-10)", draws=10_000)
    assert not waived.failures
    assert "SIGABRT" in waived["coin(1e-10)"].message


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("prints-before", r"sent 'debug: 7\\n' where a reply should begin"),
        ("prints-within", "or something was printed into the reply"),
        ("stops-short", r"sent a short reply.*Only \d"),
        pytest.param(
            "stalls-short", "short reply, and then did not return", marks=pytest.mark.slow
        ),
        ("names-no-type", "the type 'complex'"),
        ("claims-too-much", "2 GiB at most"),
        ("is-misused", "wrapped wrongly: no q"),
    ],
)
def test_a_broken_reply_is_no_verdict(name, words):
    broken = program(name, timeout=3 if name == "stalls-short" else 30)
    with pytest.raises(ProgramError, match=words) as error:
        wb.audit("bernoulli", broken, case="search: p=0.25", draws=10_000)
    assert "p=0.25, size=1 " in str(error.value)
    if name != "is-misused":  # That program is still running, and its errors may lag.
        assert str(error.value).endswith("first words\nlast words")


def test_too_few_values_fail_an_audit_and_stop_a_check():
    report = wb.audit("bernoulli", program("gives-none"), case="search: p=0.25", draws=10_000)
    assert report.failures[0].code == "shape"
    with pytest.raises(ValueError, match="returned 0 values when asked for"):
        wb.check(program("gives-none"), COIN)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (program("version-2"), r"(?s)version '2', but this workbench speaks version 1.*last words"),
        (program("silent", timeout=0.2), "no greeting within 0.2 s"),
        (wb.Program([sys.executable, "-c", "1 / 0"]), r"(?s)exit status 1 before.*ZeroDivision"),
        (wb.Program([sys.executable, "-c", "while 1: print(0.5)"]), "workbench check -"),
        (wb.Program("./no-such-program"), "cannot be started"),
        (wb.Program("SEED=1 ./sampler"), "put `env` first"),
    ],
)
def test_a_program_that_does_not_greet_is_refused(given, words):
    with pytest.raises(ProgramError, match=words):
        wb.check(given, COIN)


def test_a_banner_before_the_greeting_is_harmless():
    assert wb.check(program("banner"), COIN, n=20_000)


def test_no_shell_reads_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = f"{shlex.join(command('banner'))} ; touch one > two $(touch three)"
    assert wb.check(wb.Program(text), COIN, n=20_000)
    assert not list(tmp_path.iterdir())


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def children():
    tasks = Path("/proc/self/task").glob("*/children")
    return {pid for task in tasks for pid in task.read_text().split()}


@on_linux
def test_no_process_is_left_after_a_pass_a_crash_or_an_error():
    before = children()
    wb.check(program("coin"), COIN, n=20_000)
    wb.check(program("aborts"), COIN)
    with pytest.raises(ProgramError):
        wb.check(program("coin"), wb.laws.Permutation(3))
    with program("coin") as direct:
        direct(5)
        assert children() - before
    program("coin")(5)
    assert not children() - before


@on_linux
@pytest.mark.slow
def test_a_timeout_ends_a_child_that_has_left_the_programs_group(tmp_path):
    pids = tmp_path / "pids"
    report = wb.check(program("hangs-with-a-child", str(pids), timeout=3), COIN)
    assert report.failures[0].code == "hang"
    wait_until(lambda: not any(map(is_running, pids.read_text().split())))


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, 9])
def test_a_hung_program_and_its_child_end_when_the_command_is_killed(tmp_path, ending):
    pids = tmp_path / "pids"
    pids.touch()
    words = ["check", "--law", str(COIN), "--exec"]
    words.append(shlex.join(command("hangs-with-a-child", str(pids))))
    with subprocess.Popen(
        [sys.executable, "-m", "workbench", *words],
        # A job in the background starts with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: len(pids.read_text().split()) == 2)
        assert all(map(is_running, pids.read_text().split()))
        os.kill(process.pid, ending)
    wait_until(lambda: not any(map(is_running, pids.read_text().split())))
