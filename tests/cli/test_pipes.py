"""Standard input, pipes, raw binary and -n."""

import base64
import bz2
import contextlib
import gzip
import io
import itertools
import lzma
import os
import pickle
import shlex
import signal
import subprocess
import sys
import tarfile
import threading
import tracemalloc
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.cli import app
from workbench.cli.common import read_draws
from workbench.cli.reading import decoding, raw
from workbench.cli.reading.files import read_file
from workbench.cli.reading.request import FileRequest
from workbench.plumbing.formats import FORMATS
from workbench.validation.comparing import sides
from workbench.validation.data import streaming
from workbench.validation.judging import pipeline

needs_unix = pytest.mark.skipif(os.name != "posix", reason="needs named pipes and terminals")
NORMAL = "--law 'norm(0, 1)'"
Z = np.random.default_rng(1).normal(size=3000)


@pytest.fixture(autouse=True)
def g(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.random.default_rng(0)


class Pipe(io.RawIOBase):
    """Hands over at most one of its parts at a time, as a pipe hands over what has arrived."""

    def __init__(self, parts):
        self.parts = iter(parts)
        self.left = memoryview(b"")

    def readable(self):
        return True

    def readinto(self, buffer):
        self.left = self.left or memoryview(next(self.parts, b""))
        count = min(len(buffer), len(self.left))
        buffer[:count] = self.left[:count]
        self.left = self.left[count:]
        return count


def in_parts(data, size):
    return (data[start : start + size] for start in range(0, len(data), size))


def as_stdin(parts):
    return io.TextIOWrapper(io.BufferedReader(Pipe([parts] if isinstance(parts, bytes) else parts)))


def run(command, stdin=b""):
    """Run a command whose standard input is these bytes, or these parts one after another."""
    with (
        mock.patch.object(sys, "stdin", as_stdin(stdin)),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as ending,
    ):
        app(shlex.split(command))
    return SimpleNamespace(exit_code=ending.value.code, stderr=errors.getvalue())


def report_of(command, stdin=b""):
    result = run(f"{command} --report out.json", stdin)
    assert result.exit_code in (0, 1, 3), result.stderr
    return wb.Report.load("out.json")


def refusal(command, stdin=b""):
    result = run(command, stdin)
    assert result.exit_code == 2, result.stderr
    return result.stderr


def outcome(report):
    return report.verdict, report.n, [(row.name, row.pvalue) for row in report.findings]


@pytest.fixture
def read(monkeypatch):
    """A function that reads the values from a pipe of these parts."""

    def read_pipe(parts, **options):
        monkeypatch.setattr(sys, "stdin", as_stdin(parts))
        return read_file("-", FileRequest(**options)).values

    return read_pipe


def saved(save, *arrays):
    stream = io.BytesIO()
    save(stream, *arrays)
    return stream.getvalue()


def lines(values):
    return "".join(f"{value!r}\n" for value in values.tolist()).encode()


FILES = {
    "z.txt": lines(Z),
    "z.csv": b"# run 3\r\nz\r\n" + lines(Z).replace(b"\n", b"\r\n"),
    "z.txt.gz": gzip.compress(lines(Z)),
    "z.txt.bz2": bz2.compress(lines(Z)),
    "z.txt.xz": lzma.compress(lines(Z)),
    "z.npy": saved(np.save, Z),
    "z.npz": saved(np.savez, Z),
    "packed.npz": saved(np.savez_compressed, Z),
}


# Text and NumPy's files in a pipe


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("draws", [None, 1000])
def test_a_pipe_gives_the_values_of_a_file_however_its_bytes_arrive(name, draws, read, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    assert read_file(name, FileRequest(draws=draws)).values.tolist() == Z[:draws].tolist()
    parts = [*in_parts(FILES[name][:200], 1), *in_parts(FILES[name][200:], 997)]
    assert read(parts, draws=draws).tolist() == Z[:draws].tolist()


@pytest.mark.parametrize("name", FILES)
def test_an_input_that_ends_before_n_is_refused(name):
    message = refusal(f"check - {NORMAL} -n 3001", FILES[name])
    assert "standard input: it ends after 3,000 of the 3,001 draws" in message


def test_a_report_names_standard_input_and_its_command_repeats_it():
    report = report_of("check - --law 'norm(0, 2)' --raw float64 -n 2e3", Z.tobytes())
    assert (report.verdict, report.function) == ("fail", "")
    assert report.subject.startswith("standard input: 2,000 values")
    assert report.repeat.call == "workbench check - --law 'norm(0, 2)' --raw float64 -n 2e3"
    assert "same bytes on standard input" in report.repeat.caption


def test_a_file_may_be_called_dash(tmp_path):
    (tmp_path / "-").write_bytes(lines(Z))
    assert report_of("check ./- --law 'norm(0, 2)'").repeat.call.startswith("workbench check ./- ")


@pytest.mark.parametrize(
    ("top", "line", "options", "first"),
    [
        ("", "1.5\n", {}, [1.5]),
        ("Run 3\n# seed 4\nx\n", "1.5\n\n", {}, [1.5]),
        ("0\n", "1.5\n", {"header": True}, [1.5]),
        ("n,x\n", '"a\n1,2\nb",1.5\n', {"columns": ("x",)}, [1.5]),
        ("n,x\n", "a,1.5\n,\n", {"columns": ("x",)}, [1.5]),
        ("", "1.25 ", {"columns": ("all",)}, [1.25]),
        ("", "1,25;", {"columns": ("all",), "decimal": ","}, [1.25]),
        ("", "1 2 3\n", {"columns": ("all",)}, [1, 2, 3]),
        ("side\n", "H\nT\n", {"labels": frozenset("HT")}, ["H", "T"]),
    ],
)
def test_endless_text_is_read_up_to_n(top, line, options, first, read):
    parts = itertools.chain([(top + line).encode()], itertools.repeat(line.encode() * 100))
    assert read(parts, draws=1000, **options).tolist() == (first * 1000)[:1000]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_letter_may_arrive_in_two_parts(encoding, read):
    text = "é\n1\n2\n3\n".encode(encoding)
    assert read(in_parts(text, 1), encoding=encoding, draws=2).tolist() == [1, 2]


@pytest.mark.parametrize("rest", [b"Done.\n", b"\xff\0\0\0", b"1,2,3\n", b"1e"])
def test_what_follows_the_nth_draw_is_not_judged(rest, read):
    assert read([b"z\n" + lines(Z) + rest], draws=Z.size).tolist() == Z.tolist()


@pytest.mark.parametrize(
    ("data", "options"),
    [(b"z\n" + lines(Z), ""), (FILES["z.npy"], ""), (Z.tobytes(), "--raw float64")],
    ids=["text", "npy", "raw"],
)
def test_nothing_is_awaited_after_the_nth_draw(data, options):
    def parts():
        yield data[:-8] if data == FILES["z.npy"] else data
        raise AssertionError("a program that stays silent now would never be left")

    draws = Z.size - (data == FILES["z.npy"])
    assert run(f"check - {NORMAL} -n {draws} {options}", parts()).exit_code == 0


@pytest.mark.parametrize("order", "CF")
def test_n_counts_values_or_rows_as_the_law_and_the_command_do(order, read):
    grid = np.arange(40).reshape(10, 4)
    for data, options in (
        (saved(np.save, np.asarray(grid, order=order)), {}),
        (saved(np.savez_compressed, np.asarray(grid, order=order)), {}),
        (saved(lambda *given: np.savetxt(*given, "%d"), grid), {"columns": tuple("1234")}),
    ):
        assert read([data], draws=8, **options).tolist() == grid[:2].tolist()
        assert read([data], draws=9, **options).tolist() == list(range(9))
        assert read([data], draws=3, row_length=4, **options).tolist() == grid[:3].tolist()
        assert read([data], draws=3, draws_are_rows=True, **options).tolist() == grid[:3].tolist()


def test_n_reads_the_start_of_an_array_that_is_past_the_limit(read):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    start = saved(np.lib.format.write_array_header_1_0, header)
    endless = itertools.chain([start], itertools.repeat(Z.tobytes()))
    assert read(endless, draws=10).tolist() == Z[:10].tolist()
    assert "read fewer with -n" in refusal(f"check - {NORMAL}", start)


def test_an_array_in_a_pipe_must_be_whole_and_alone():
    assert "cut short: 5 bytes" in refusal(f"check - {NORMAL}", FILES["z.npy"][:-5])
    assert "more bytes follow" in refusal(f"check - {NORMAL}", itertools.repeat(FILES["z.npy"]))


@pytest.mark.parametrize("part", [b"1.5\n", b"1.5 ", b"\n", b"# nothing\n"])
def test_endless_text_without_n_is_refused_at_the_limit(part, monkeypatch):
    monkeypatch.setattr(decoding, "MOST_BYTES", 10**5)
    message = refusal(f"check - {NORMAL}", itertools.repeat(part * 100))
    assert "limit for text is 100,000 bytes; pass -n" in message


def test_endless_text_that_holds_no_draws_is_refused_in_spite_of_n(monkeypatch):
    monkeypatch.setattr(decoding, "MOST_LINE_CHARACTERS", 10**5)
    command = f"check - {NORMAL} -n 100"
    assert "no row of numbers" in refusal(command, itertools.repeat(b"yes\n" * 100))
    assert "--column all" in refusal(command, itertools.repeat(b"1.5 " * 100))


# Raw binary


@pytest.mark.parametrize(
    "name", ["bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)), *FORMATS]
)
def test_every_dtype_is_read_in_both_byte_orders(name, read, g):
    dtype = FORMATS[name].dtype if name in FORMATS else np.dtype(name)
    values = (g.normal(size=50) if name in FORMATS else g.integers(-99, 99, 50)).astype(dtype)
    little = values.view(f"u{dtype.itemsize}").astype(f"<u{dtype.itemsize}")
    big = little.byteswap()
    for text, words in (
        (name, little),
        (f"{name}le", little),
        (f"{name}be", big),
        (f">{name}", big),
    ):
        found = read(in_parts(words.tobytes(), 3), raw=raw.parse_raw(text), most_values=50)
        assert (found.dtype, found.tobytes()) == (dtype, values.tobytes())


def test_numpys_codes_need_their_byte_order():
    assert raw.parse_raw(">u8") == raw.parse_raw("uint64be")
    assert "must be one of bool, int8" in refusal(f"check - {NORMAL} --raw u8")


def shuffles(g):
    return g.permuted(np.tile(np.arange(5, dtype="u1"), (2000, 1)), axis=1)


@pytest.mark.parametrize(
    ("draw", "text", "law", "options"),
    [
        (lambda g: Z.astype("f4"), "norm(0, 1.2)", stats.norm(0, 1.2), {}),
        (lambda g: Z, "normal", "normal", {"thin": 3}),
        (lambda g: np.sort(Z), "norm", stats.norm(), {"ordered": False}),
        (lambda g: Z.round(2), "norm", stats.norm(), {"rounding": 0.01}),
        (lambda g: g.random(3000).astype("f2"), "uniform", stats.uniform(), {"closed": True}),
        (lambda g: g.random(3000) < 0.25, "[3/4, 1/4]", [0.75, 0.25], {}),
        (lambda g: g.integers(2**32, size=3000, dtype="u4"), "Bits(32)", wb.laws.Bits(32), {}),
        (shuffles, "Permutation(5)", wb.laws.Permutation(5), {}),
        (
            lambda g: stats.ortho_group(2).rvs(200, g),
            "ortho_group(2)",
            stats.ortho_group(2),
            {},
        ),
    ],
)
@pytest.mark.slow
def test_raw_values_get_the_report_of_their_array(draw, text, law, options, g):
    values = draw(g)
    flags = {"thin": "--thin 3", "ordered": "--unordered", "rounding": "--rounding 0.01"}
    given = " ".join(flags.get(name, "--closed") for name in options)
    command = f"check - --law '{text}' --raw {values.dtype} {given}"
    report = report_of(command, in_parts(values.tobytes(), 1001))
    assert outcome(report) == outcome(wb.check(values, law, **options))


def test_a_long_stream_gets_one_report_from_a_file_a_pipe_and_n(g, monkeypatch):
    monkeypatch.setattr(pipeline, "MOST_COLLECTED", 1000)
    values = g.normal(size=20_001)
    values.tofile("z.bin")
    options = f"{NORMAL} --raw float64"
    expected = outcome(report_of(f"check z.bin {options}"))
    assert expected[:2] == ("pass", 20_001)
    assert outcome(report_of(f"check - {options}", in_parts(values.tobytes(), 4093))) == expected
    endless = itertools.repeat(values.tobytes())
    assert outcome(report_of(f"check - {options} -n 20_001", endless)) == expected


def test_the_last_value_of_a_long_stream_is_judged(g, monkeypatch):
    monkeypatch.setattr(pipeline, "MOST_COLLECTED", 1000)
    values = np.append(g.random(20_000), 1.5)
    report = report_of("check - --law uniform --raw float64", values.tobytes())
    assert [row.name for row in report.failures] == ["support"]


@pytest.mark.slow
def test_memory_does_not_grow_with_a_pipe_of_unknown_length(g, monkeypatch):
    monkeypatch.setattr(pipeline, "MOST_COLLECTED", 2**16)
    monkeypatch.setattr(streaming, "_LARGEST_CHUNK", 2**16)

    def peak(parts):
        stdin = (g.integers(2, size=2**16).tobytes() for _ in range(parts))
        tracemalloc.start()
        result = run("check - --law '[1/2, 1/2]' --raw int64 --unordered", stdin)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert result.exit_code == 0
        return most

    # The longer pipe holds 100 MiB more.
    assert peak(220) - peak(20) < 10 * 2**20


@pytest.mark.parametrize(
    ("options", "data", "cause"),
    [
        ("--raw float64 -n 1e4", Z.tobytes(), "ends after 3,000 of the 10,000 draws"),
        ("--raw float64 -n 3000", Z.tobytes()[:-1], "ends after 2,999 of the 3,000 draws"),
        ("--raw float64", Z.tobytes()[:-3], "after 5 of the 8 bytes of a float64 value"),
        ("--raw float64", b"\1", "after 1 of the 8 bytes"),
        ("--raw bool", bytes([0, 1] * 50 + [2]), "byte 100 is 2, and a bool is 0 or 1"),
        ("--raw float64", FILES["z.npy"], "is a .npy file"),
        ("--raw float64", FILES["z.npz"], "is a .npz file"),
        ("--raw uint8", gzip.compress(Z.tobytes()), "unpack it"),
        ("--raw float32", FILES["z.txt"], "it is text"),
        ("--raw float32", "身高,名\n".encode() + "1.5,é\n".encode() * 999, "it is text"),
        ("--raw uint32", b"0xdeadbeef\n" * 100, "it is text"),
        ("--raw uint16", b"0.25," * 100, "it is text"),
        ("--raw uint8", FILES["z.csv"], "it is text"),
        ("--raw bool", b"0\n1\n" * 100, "it is text"),
        ("", Z.tobytes(), "--raw float32"),
        ("", bytes([1, 5, 2, 6, 3] * 100), "--raw float32"),
        ("-n 10", np.arange(100).tobytes(), "--raw float32"),
        ("", b"", "it is empty"),
        ("--raw int8", b"", "it is empty"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_bytes_are_refused_with_their_cause(options, data, cause, tmp_path):
    (tmp_path / "data").write_bytes(data)
    for name, shown in (("-", "standard input"), ("data", "data")):
        message = refusal(f"check {name} --law uniform {options}", data)
        assert message.startswith(f"Error: {shown}: ")
        assert cause in message


NOISE = np.random.default_rng(2).bytes(4000)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.zst", bytes.fromhex("28b52ffda400")),
        ("a.zst", bytes.fromhex("502a4d1804000000")),
        ("a.lz4", bytes.fromhex("04224d186440")),
        ("a.7z", bytes.fromhex("377abcaf271c")),
        ("a.rar", b"Rar!\x1a\x07"),
        ("a.zip", FILES["packed.npz"]),
        ("a.lzma", lzma.compress(NOISE, lzma.FORMAT_ALONE)),
        ("a.tar", tarfile.TarInfo("words").tobuf()),
        ("a.xls", bytes.fromhex("d0cf11e0a1b11ae1")),
        *(("a.pkl", pickle.dumps(Z, protocol)) for protocol in (2, 3, 4, 5)),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_a_name_refuses_is_refused_in_a_pipe(name, start, tmp_path):
    (tmp_path / name).write_bytes(start + NOISE)
    options = "--raw uint32 --law 'Bits(32)' -n 1000"
    advice = {"a.xls": "save its sheet", "a.pkl": "never loaded"}.get(name, "unpack it")
    assert advice in refusal(f"check {name} {options}")
    assert advice in refusal(f"check - {options}", in_parts(start + NOISE, 7))


@pytest.mark.parametrize(
    "start",
    [
        np.array([93, -1, -1], "<i4").tobytes(),
        b"\x1f\x8b",
        b"BZh9",
        b"PK",
        b"\x28\xb5\x2f",
        b"7z",
        b"\x80\x04\x95",
        b"\xff\xfe",
    ],
)
def test_raw_values_may_start_with_a_short_magic_number(start, read):
    data = start + NOISE
    assert read([data], raw=raw.parse_raw("uint8"), most_values=5000).tobytes() == data


@pytest.mark.parametrize(
    "data",
    [
        NOISE.hex("\n", 30).encode(),
        NOISE.hex().encode(),
        base64.b64encode(NOISE),
        "".join(f"{byte:5}\n" for byte in NOISE).encode(),
        "Le générateur est en panne, et ne donne rien. ".encode("cp1252") * 200,
        *(lines(Z).decode().encode(code) for code in ("utf-16", "utf-16-be", "utf-32")),
    ],
    ids=["xxd", "hex", "base64", "padded", "cp1252", "utf-16", "utf-16-be", "utf-32"],
)
def test_any_text_is_refused_as_raw_values_of_any_type(data):
    laws = {"uint8": "Bits(8)", "uint16": "Bits(16)", "int32": "poisson(4)", "float32": "uniform"}
    for dtype, law in laws.items():
        assert "it is text" in refusal(f"check - --raw {dtype} --law '{law}' -n 1000", data)


@pytest.mark.parametrize(
    ("dtype", "law", "outcomes", "verdict"),
    [
        ("uint8", "randint(48, 58)", range(48, 58), "pass"),
        ("uint8", "randint(48, 58)", range(48, 59), "fail"),
        ("uint8", "Bits(8)", [65], "fail"),
        ("uint16", "randint(12336, 12346)", range(12336, 12346), "pass"),
        ("int32", "randint(0, 1000)", range(40, 100), "fail"),
        ("float32", "{0.7: 1/2, 0.9: 1/2}", [0.7, 0.9], "pass"),
    ],
)
def test_printable_values_get_a_verdict(dtype, law, outcomes, verdict, g):
    data = g.choice(outcomes, 2000).astype(dtype).tobytes()
    assert report_of(f"check - --raw {dtype} --law '{law}'", data).verdict == verdict


@pytest.mark.parametrize(
    ("law", "narrow", "wide"),
    [
        ("Bits(64)", "uint32", "int64"),
        ("Bits(8)", "bool", "int8"),
        ("poisson(300)", "uint8", "int16"),
        ("poisson(1e10)", "uint32", "int64"),
        ("randint(0, 4294967296)", "int32", "uint32"),
        ("binom(1000, 0.01)", "bool", "uint8"),
        ("zipf(2)", "int8", "int64"),
        ("norm(0, 10)", "uint32", "int8"),
        ("uniform(0, 256)", "int8", "uint8"),
        ("{-1: 1/2, 1: 1/2}", "uint8", "int8"),
        ("[1/3] * 3", "bool", "int8"),
        ("Permutation(256, start=1)", "uint8", "uint16"),
        ("WithoutReplacement(256, 3)", "int8", "uint8"),
    ],
)
def test_a_dtype_must_hold_the_laws_values(law, narrow, wide):
    assert f"--raw {narrow} holds only" in refusal(f"check - --law '{law}' --raw {narrow}")
    assert "it is empty" in refusal(f"check - --law '{law}' --raw {wide}")


@pytest.mark.parametrize(
    ("ending", "options", "is_noted"),
    [
        (b"0.1", "", True),
        (b"0.1", "-n 3001", True),
        (b"0.1", "-n 3001 --column all", True),
        (b"0.1", "-n 3000", False),
        (b"0.1\n", "", False),
        (b"0.1 ", "--column all", False),
        (b"# done", "", False),
    ],
)
def test_a_last_value_that_may_be_cut_is_named(ending, options, is_noted):
    report = report_of(f"check - {NORMAL} {options}", lines(Z) + ending)
    remark = "no line break ends it: line 3001 ('0.1')"
    assert any(remark in note.message for note in report.notes) == is_noted


def test_a_row_that_is_cut_is_refused(g):
    command = "check - --law 'Permutation(5)' --raw uint8"
    message = refusal(command, shuffles(g).tobytes()[:-1])
    assert "after 4 of the 5 bytes of a row of 5 uint8 values" in message
    assert "-n 1999" in message


@pytest.mark.parametrize(
    "outcomes", [[9, 10], [10, 50], [10, 50, 100], [32, 48], range(48, 58), range(32, 127)]
)
@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_values_that_are_printable_are_not_taken_for_text(outcomes, dtype, read, g):
    values = g.choice(outcomes, 500).astype(dtype)
    found = read([values.tobytes()], raw=raw.parse_raw(dtype), most_values=500)
    assert found.tolist() == values.tolist()


@pytest.mark.parametrize(
    "option",
    [
        "--column x",
        "--counts n",
        "--decimal ,",
        "--thousands .",
        "--no-header",
        "--encoding utf-16",
    ],
)
def test_the_options_of_a_table_are_refused_with_raw(option):
    message = refusal(f"check - {NORMAL} --raw float64 {option}", Z.tobytes())
    assert message.endswith(f"no use for {option.split()[0]}\n")


def test_options_that_contradict_each_other_are_refused():
    assert "are words" in refusal("""check - --law '{"H": 0.5, "T": 0.5}' --raw uint8""")
    assert "--counts" in refusal(f"check - {NORMAL} -n 5 --counts n")
    assert "given 2 times" in refusal(f"check - {NORMAL} --raw int8 --raw int16")
    assert "pass -n 134217728" in refusal("check - --law normal --raw float64 -n 1e9", Z.tobytes())


def test_endless_raw_values_without_n_are_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(raw, "MOST_STORED_BYTES", 10**6)
    message = refusal(f"check - {NORMAL} --raw float64", itertools.repeat(Z.tobytes()))
    assert "limit of 1,000,000 bytes; pass -n" in message


def test_n_may_be_written_in_several_ways():
    assert {read_draws(text) for text in ("1e6", "1_000_000", "1000000", "0.1E7")} == {10**6}
    for text in ("0", "-1", "1.5", "nan", "inf", "1e16", "1e999999999", "many", ""):
        with pytest.raises(ValueError, match="-n must be a whole number"):
            read_draws(text)


# compare and independent


def test_either_side_of_compare_may_be_standard_input(g):
    other = g.normal(0, 1.5, 2000)
    np.save("other.npy", other)
    as_a = report_of("compare - other.npy --raw float64", Z.tobytes())
    as_b = report_of("compare other.npy - -n 1000", itertools.repeat(lines(Z)))
    assert outcome(as_a) == outcome(wb.compare(Z, other))
    assert outcome(as_b) == outcome(wb.compare(other[:1000], Z[:1000]))
    assert as_a.subject.startswith("a is standard input, and b is other.npy")
    assert as_b.repeat.call == "workbench compare other.npy - -n 1000"
    assert "only one input can be -" in refusal("compare - -", lines(Z))


def test_each_raw_side_may_have_its_own_type(g):
    other = g.normal(size=2000).astype(">f4")
    other.tofile("other.bin")
    report = report_of("compare - other.bin --raw float64 --raw float32be", Z.tobytes())
    assert outcome(report) == outcome(wb.compare(Z, other.astype("f4")))


@pytest.mark.parametrize("name", ["z.txt", "z.npy"])
def test_the_advice_for_a_pipe_that_is_not_raw_works(name, g):
    other = g.normal(size=2000)
    other.tofile("other.bin")
    options = "--raw float64 --raw none"
    assert options in refusal("compare other.bin - --raw float64", FILES[name])
    report = report_of(f"compare other.bin - {options}", FILES[name])
    assert outcome(report) == outcome(wb.compare(other, Z))


def test_a_raw_side_takes_the_rows_of_the_other(g):
    a, b = g.integers(9, size=(2, 1000, 2), dtype="u1")
    np.save("b.npy", b)
    report = report_of("compare - b.npy --raw uint8 -n 500", a.tobytes())
    assert outcome(report) == outcome(wb.compare(a[:500], b[:500]))


@pytest.mark.parametrize("options", ["--raw float64", "--raw float64 -n 5001", ""])
def test_compare_refuses_too_many_values_without_reading_on(options, monkeypatch):
    monkeypatch.setattr(sides, "MAX_VALUES", 5000)
    Z.tofile("z.bin")
    data = saved(np.save, np.zeros(5001)) if not options else Z.tobytes()
    endless = itertools.repeat(data)
    assert "pass -n 5000 or less" in refusal(f"compare - z.bin {options}", endless)


def test_independent_reads_standard_input_and_raw_values(g):
    Z.tofile("z.bin")
    command = "independent - z.bin --raw float64 -n 2000"
    assert run(command, g.normal(size=5000).tobytes()).exit_code == 0
    assert run(command, Z.tobytes()).exit_code == 1


# Real pipes, terminals and processes


@needs_unix
@pytest.mark.parametrize("name", ["z.txt", "z.npy", "z.npz", "raw"])
def test_a_named_pipe_is_read(name, tmp_path):
    os.mkfifo("pipe")
    data = FILES.get(name, Z.tobytes())
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[data], daemon=True)
    writer.start()
    report = report_of(f"check pipe {NORMAL} {'' if name in FILES else '--raw float64'}")
    writer.join()
    assert (report.verdict, report.n) == ("pass", Z.size)
    assert "are one pipe" in refusal("compare pipe ./pipe")


@needs_unix
def test_a_pipe_that_does_not_wait_is_awaited(monkeypatch):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)

    def write_late():
        os.write(writer, b"1\n2\n3\n")
        os.close(writer)

    threading.Timer(0.1, write_late).start()
    with os.fdopen(reader) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert read_file("-", FileRequest()).values.tolist() == [1, 2, 3]


@needs_unix
def test_a_terminal_or_a_closed_input_is_named(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(ValueError, match="standard input: it is closed"):
        read_file("-", FileRequest())
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard), os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with pytest.raises(ValueError, match="standard input: it is a terminal"):
            read_file("-", FileRequest())


@needs_unix
def test_a_device_needs_n():
    assert "never ends; pass -n" in refusal("check /dev/zero --law 'Bits(8)' --raw uint8")


def test_standard_input_is_read_from_where_it_stands(tmp_path, monkeypatch):
    (tmp_path / "data").write_bytes(b"skip" + FILES["z.npy"])
    with (tmp_path / "data").open() as stdin:
        stdin.buffer.raw.seek(4)
        monkeypatch.setattr(sys, "stdin", stdin)
        assert read_file("-", FileRequest()).values.tolist() == Z.tolist()


@needs_unix
@pytest.mark.slow
def test_ctrl_c_ends_the_command_quietly_and_leaves_no_copy(tmp_path):
    words = [sys.executable, "-m", "workbench", *shlex.split(f"check - {NORMAL} --raw float64")]
    with subprocess.Popen(
        words,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(Z.tobytes() * 100)  # This is more than a pipe holds, so it is read.
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate()
    assert (process.returncode, output.strip()) == (130, b"")
    assert not list(tmp_path.iterdir())
