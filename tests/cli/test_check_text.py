import bz2
import gzip
import lzma
import re

import numpy as np
import pytest

from workbench.cli.reading import decoding, table, text_file
from workbench.cli.reading.files import read_file
from workbench.cli.reading.request import FileRequest

VALUES = [1.52, -0.5, 3.0]
X = {"columns": ("x",)}
COMMA = {"decimal": ","}
COIN = {"labels": frozenset({"heads", "tails", "on edge"})}


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_file(path, FileRequest(**options))

    return read_text


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1.52\n-0.5\n3", {}),
        ("\ufeff1.52\r\n-0.5\r\n3\r\n", {}),
        ("1.52\r-0.5\r3\r", {}),
        ("   1.520e+00\n  -5.000e-01\n   3.000e+00\n", {}),
        ("0x1.851eb851eb852p+0\n-0x1p-1\n0x1.8p+1\n", {}),
        ("Height (m)\n1.52\n−0.5\n3\n", {}),
        ('Heights, run 3\n""\nx\n1.52\n\n-0.5\n  \n3\n\n', {}),
        ("Heights\nx\n1.52\n-0.5\n3\n", X),
        ("# seed 1\n# x\n1.52\n-0.5\n3\n", {}),
        ("# n x\n1 1.52\n2 -0.5\n3 3\n", X),
        ("x,\n1.52,\n-0.5,\n3,\n", {}),
        ("name,X\nAnn Lee,1.52\nBo,-0.5\nCy,3\n", {}),
        ("n, X\n7, 1.52\n8, -0.5\n9, 3\n", X),
        ("Run 3;;\n;;\nname;x;note\na;1.52;\nb;-0.5;redone\n;;\nc;3;\n", {}),
        ("Year,2024\nn,x\n1,1.52\n2,-0.5\n3,3\n", X),
        ("sep=;\nn;x\n1;1,52\n2;-0,5\n3;3\n", X | COMMA),
        ("1,52\n-0,5\n3\n", COMMA),
        ("Height, m\n1,52\n-0,5\n3,0\n", COMMA),
        ('n,x\n1,"1,52"\n2,"-0,5"\n3,3\n', X | COMMA),
        ("\tx\n1\t1.52\n2\t-0.5\n3\t3\n", X),
        ("Run 3 of 4\n n      x\n 1   1.52\n 2  -0.5\n 3   3\n", {"columns": ("2",)}),
        ('"","x"\n"1",1.52\n"2",-0.5\n"3",3\n', X),
        ('"x"\n"1" 1.52\n"2" -0.5\n"3" 3\n', X),
        ('"x"\n"1" 1,52\n"2" -0,5\n"3" 3\n', X | COMMA),
        (",0\n0,1.52\n1,-0.5\n2,3\n", {"columns": ("0",)}),
        ("1.52 -0.5 3 ", {"columns": ("all",)}),
        ("1.52 -0.5\n3\n", {"columns": ("all",)}),
        ("2024\n1.52\n-0.5\n3\n", {"header": True}),
        ("x\n1.52\n-0.5\n3\n", {"header": True}),
        ("Run 3 of 4\n0,1\n7,1.52\n8,-0.5\n9,3\n", {"header": True, "columns": ("1",)}),
        ("# x\n1.52\n-0.5\n3\n", {"header": False}),
        ("state,x\nSD,1.52\nND,-0.5\nmean,3\n", X),
        ("method,x\nmean,1.52\nmedian,-0.5\nmean,3\n", {"columns": ("2",)}),
        ("x,,,\n1.52,,mean,0.01\n-0.5,,sd,1.2\n3,,n,3\n,,max,3\n", X),
        ("x,,,\n1.52,,mean,0.01\n-0.5\n3\n", X),
        ("x\n1.52,,mean,0.01\n-0.5\n3\n", X),
        ("x;;mean;1,34\n1,52;;;\n-0,5;;;\n3;;;\n", X | COMMA),
        ("x,tags\n1.52,1;2\n-0.5,3;4\n3,5;6\n", X),
        ("a|b,1.52\nc|d,-0.5\ne|f,3\n", {"columns": ("2",)}),
        ("x tags\n1.52 a;b\n-0.5 c;d\n3 e;f\n", X),
        ("name;x\nLee, Ann;1.52\nLi, Bo;-0.5\nRay, Cy;3\n", {}),
        ('note,x\n"two\nlines",1.52\n5" nail,-0.5\n,3\n', X),
        ("1.52\n-0.5\n3\n# seed 1\n#\n# made by me, today\n# a, b\n# c, d\n", {}),
        ("# n x\n1 1.52\n2 -0.5\n3 3\n# 4\n", X),
        ("x values\n# n m x\n1 7 1.52\n2 8 -0.5\n3 9 3\n", X),
        ("name,x\nA\0nn,1.52\nBo,-0.5\nCy,3\n", X),
        ("id,x\n# 1,1.52\n# 2,-0.5\n# 3,3\n", X),
        ("x\ty\n17\t1.52\t1\n4\t-0.5\t2\n9\t3\t3\n", X),
        ("x\nMazda RX4\t1.52\nDatsun 710\t-0.5\nValiant\t3\n", X),
        ("Größe\n1.52\n-0.5\n3\n".encode("cp1252"), {"encoding": "cp1252"}),
        ("n\tx\r\n1\t1.52\r\n2\t-0.5\r\n3\t3\r\n".encode("utf-16"), X | {"encoding": "utf-16"}),
    ],
)
def test_every_form_gives_the_clean_values(read, text, options):
    assert read(text, **options).values.tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no values"),
        ("x\n", X, "a header but no values"),
        ("a\nb\n", {}, "no row of numbers"),
        ("x\n1\nNA\n2\n", {}, "line 3: a value is missing ('NA')"),
        ("NA\n1\n2\n", {}, "line 1: a value is missing"),
        ('""\n1\n2\n', {}, "line 1: a value is missing"),
        ('x\n""\n1\n2\n', {}, "line 2: a value is missing"),
        ("n,x\na,\nb,2\nc,3\n", {}, "line 2, column 2 ('x'): a value is missing"),
        ("n,x\n1,\n2,\n3,\n", {}, "may only number the rows"),
        ("n x\n1 5\n2\n3 7\n4 8\n", X, "line 3: a value is missing"),
        ("1.5x\n2\n3\n", {}, "line 1: '1.5x' is not a number"),
        ("O.5\n2\n3\n", {}, "line 1: 'O.5' is not a number"),
        ("#DIV/0!\n2\n3\n", {}, "line 1: '#DIV/0!' is not a number"),
        ("x\noops\n2\n3\n", {}, "line 2: 'oops' is not a number"),
        ("n,x\na,oops\nb,2\nc,3\n", {}, "line 2, column 2 ('x'): 'oops' is not a number"),
        ("1\n1_000\n3\n", {}, "line 2: '1_000' is not a number"),
        ('"","x"\n"1",1.5\n"2",2.5\n', {}, "1, 2 ('x'); choose with --column"),
        ('"","x"\n"1","a"\n"2","b"\n', {}, "may only number the rows"),
        ("1.5 2.5\n3.5 4.5\n", {}, "--column all"),
        ("1,52\n1,61\n", {}, "line 1: the comma in '1,52' may be part of a number"),
        ("1,52\n1,61\n", {"columns": ("1",)}, "--decimal ,"),
        ("1,52 1,61 1,70\n", {"columns": ("all",)}, "--decimal ,"),
        ("x\n1,52\n1,61\n", X, "--decimal ,"),
        ("x, m\n1,52\n1,61\n", X, "--decimal ,"),
        ("Ann 1,52\nBo 1,61\n", {}, "--decimal ,"),
        ('"x"\n"1" 1,52\n"2" 1,61\n', X, "--decimal ,"),
        ("1,52\n2\n3\n4\n", {}, "line 1: '1,52' is not a number; pass --decimal ,"),
        ("n;x\n1;1,52\n2;1,61\n", X, "line 2, column 2 ('x'): '1,52' is not a number; pass"),
        ("n,x\n1,1,52\n2,1,61\n3,1,70\n", X, "line 2 has 3 cells, but line 1 names 2"),
        ("n,x\n1,1.5\n2,1,61\n3,1.7\n4,2\n", X, "line 3: there are too many cells"),
        ("1,5\n1.234\n", COMMA, "line 2: '1.234' is not a number with --decimal ,"),
        ("n,x\na,1.5\nb,2.5\nMean,2.0\n", {}, "line 4: 'Mean' starts a summary"),
        ("x,x\n1.5,2\n", X, "share a name"),
        ('x\n1\n"2\n3\n', {}, "line 3 has a stray quote"),
        ("x,n\n1,5\n2,-1\n", {"counts": "n"}, "line 3, column 2 ('n'): a count must be whole"),
        ("x;n\n1;5\n2;1.000\n", {"counts": "n"}, "may be in thousands"),
        ("x,n\n1,5\n", X | {"counts": "x"}, "twice"),
        ("side\nheads\nNA\n", COIN, "line 3: a value is missing"),
        ("x\nGröße\n1\n".encode("cp1252"), {}, "line 2 is not UTF-8"),
        ("1\n2\n".encode("utf-16"), {}, "line 1 is not UTF-8"),
        ("1\n2\n".encode("utf-16-le"), {}, "--encoding utf-16"),
        ("1\n2\0\0005\n3\n", {}, "line 2 is not UTF-8"),
        ("1\n2\0005\n3\n", {}, r"line 2: '2\x005' is not a number"),
        ("1\n", {"encoding": "klingon"}, "--encoding must be"),
        ("1\n", {"thousands": ",", "decimal": ","}, "--thousands must be"),
        ('919\n"1,204"\n950\n', {}, "--decimal , if it is 1.204, or --thousands , if it is 1204"),
        ("1,204\n1,350\n", {}, "--thousands ,"),
        ("919\n1,20\n", {"thousands": ","}, "line 2: '1,20' is not a number"),
        ("2023-24\n1\n2\n", {}, "If line 1 is a header, pass --header"),
        ("2023,2024\n1.5,2.5\n3.5,4.5\n", {"columns": ("2024",)}, "pass --header"),
        ("x\n1\n2\n", {"header": False}, "line 1: 'x' is not a number"),
        ("x,\n1,52\n1,61\n", X, "--decimal ,"),
        ("x,y\n1.5,2\n3.5\n4.5,6\n7,8\n", X, "line 3: a value is missing"),
        ("x,,,\n1.5,,mean,2\n2.5,,,\n3.5,,,\n", {}, "line 2: there are too many cells"),
        ("x\ty\n1\t2\t3\n1\t4\t5\n", X, "no column 'x'"),
        ('n,x\n"a\nb",1\nc,oops\n', X, "line 4, column 2"),
        ('n,x\n"a,1\nb,2\n"c,3\nd,4\n', X, "line 2 has a stray quote"),
        ("x values\n# n x\n1 5\n2 6\n3 7\n", X, "line 2: there are too many cells"),
        ("1\n2\ncrashed\n", {}, "line 3: 'crashed' is not a number"),
        ("n,x\na,1.5\nb,2.5\nMean,2.0\n", X, "line 4: 'Mean' starts a summary"),
        ("n,x\n" + "a,1\nb,3\n" * 6 + "Count,12\nSD:,1.04\n", X, "line 15: 'SD:' starts a summary"),
        ("n,x\nmean,2.33\na,1\nb,2\nc,4\n", X, "line 2: 'mean' starts a summary"),
        ("n,m,x\na,b,1\nc,d,2\n,TOTAL,99\n", X, "line 4: 'TOTAL' starts a summary"),
        ("x,n\nheads,5\ntails,4\nTotal,9\n", COIN | X | {"counts": "n"}, "starts a summary"),
        ("n,x\na,heads\nb,tails\nSum,2\n", COIN | X, "line 4: 'Sum' starts a summary"),
    ],
)
def test_a_refusal_names_the_cause(read, text, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(text, **options)


def test_a_fault_far_below_the_head_is_found(read):
    with pytest.raises(ValueError, match="line 1001: '1,5' is not a number"):
        read("1\n" * 1000 + "1,5\n")


def test_lines_that_are_not_data_are_named(read):
    title, header, blank, span = read("Lab 3\n\nx\n1\n\n2\n\n").notes
    assert "line 1 ('Lab 3')" in title
    assert "line 3 ('x')" in header
    assert "line 5;" in blank
    assert "lines 4 to 6" in span
    assert read("1\n2\n").notes == []


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        ("1\n2\n# done\n", {}, "comment: line 3."),
        ("state,x\nND,1\nSD,5\nNE,2\n", X, "like a summary: line 3."),
        ("x\n7\t1\n4\t2\n", X, "R's row names"),
        ("0\n1\n2\n", {}, "line 1 ('0'). If pandas wrote it"),
    ],
)
def test_a_doubtful_line_is_named(read, text, options, note):
    assert note in " ".join(read(text, **options).notes)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('919\n"1,204"\n"1,000,000.5"\n', {"thousands": ","}),
        ("919\n1,204\n1,000,000.5\n", {"thousands": ","}),
        ('n,x\n1,919\n2,"1,204"\n3,"1,000,000.5"\n', X | {"thousands": ","}),
        ("919\n1.204\n1.000.000,5\n", {"thousands": "."}),
        ("919\n1 204\n1\u202f000\u202f000,5\n", COMMA | {"thousands": " "}),
        ("919\n1'204\n1’000’000.5\n", {"thousands": "'"}),
    ],
)
def test_thousands(read, text, options):
    assert read(text, **options).values.tolist() == [919, 1204, 1_000_000.5]


def test_floats_come_back_bit_for_bit(read):
    values = np.random.default_rng(0).normal(size=40_000) * np.logspace(-300, 300, 40_000)
    assert read("\n".join(map(repr, values.tolist()))).values.tobytes() == values.tobytes()


@pytest.mark.parametrize(
    ("first", "last", "dtype"),
    [(-1, 2**53 + 1, "int64"), (2**53 + 1, 2**64 - 1, "uint64"), (0.5, 2**60, "float64")],
)
@pytest.mark.parametrize("between", [0, 20_000])
def test_large_integers_stay_exact(read, first, last, dtype, between):
    written = [first, *[1] * between, last]
    values = read("\n".join(map(str, written))).values
    assert (values.tolist(), values.dtype) == (written, dtype)


def test_labels_that_pandas_would_convert_stay_words(read):
    labels = ["NA", "None", "nan", "null", "True", "007"]
    assert read("\n".join(labels), labels=frozenset(labels)).values.tolist() == labels


@pytest.mark.parametrize("mark", [" ", ",", "\t"])
def test_one_long_line_of_values(read, mark):
    values = np.arange(30_000) + 0.5
    text = "draws\n\n" + "".join(f"{value}{mark}" for value in values) + "\n\n"
    np.testing.assert_array_equal(read(text, columns=("all",)).values, values)


def test_lines_are_counted_across_blocks(read):
    with pytest.raises(ValueError, match="line 30003: there are too many cells"):
        read('n,x\n"a\nb",1\n' + "c,2\n" * 29_999 + "d,3,4\n", **X)


@pytest.mark.parametrize(("name", "packer"), [("a.txt.gz", gzip), ("a.bz2", bz2), ("A.XZ", lzma)])
def test_compressed_text(read, monkeypatch, name, packer):
    packed = packer.compress(b"x\n1.52\n-0.5\n3\n")
    assert read(packed, name).values.tolist() == VALUES
    for damaged in (packed[:-5], packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:], b"1\n2\n"):
        with pytest.raises(ValueError, match="damaged"):
            read(damaged, name)
    monkeypatch.setattr(decoding, "MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="1,000 bytes"):
        read(packer.compress(b"1\n" * 1000), name)


def test_what_a_broken_sampler_prints_is_kept(read):
    values = read("-nan\n1\ninf\n").values
    np.testing.assert_array_equal(values, [np.nan, 1, np.inf])


def test_logical_values_are_ones_and_zeros(read):
    assert read("TRUE\nFALSE\nTRUE\n").values.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("face,count\n1,52\n2,48\n", {"counts": "count"}),
        ("1,52\n2,48\n", {"counts": "2", "decimal": "."}),
    ],
)
def test_counts(read, text, options):
    data = read(text, **options)
    assert (data.values.tolist(), data.counts.tolist()) == ([1, 2], [52, 48])


@pytest.mark.parametrize(
    "text",
    [
        "heads\non edge\non edge\nlost\n",
        '"","side"\n"1","heads"\n"2","on edge"\n"3","on edge"\n"4","lost"\n',
    ],
)
def test_labels(read, text):
    assert read(text, **COIN).values.tolist() == ["heads", "on edge", "on edge", "lost"]


def test_rows_of_a_multinomial(read):
    assert read("a,b,c\n5,3,2\n4,4,2\n", row_length=3).values.tolist() == [[5, 3, 2], [4, 4, 2]]
    numbered = "n,a,b\n1,5,3\n2,4,4\n"
    assert read(numbered, row_length=2, columns=("b", "a")).values.tolist() == [[3, 5], [4, 4]]
    with pytest.raises(ValueError, match="once for each"):
        read(numbered, row_length=3)


@pytest.mark.parametrize(
    ("module", "limit", "unit"),
    [
        (decoding, "MOST_BYTES", "bytes"),
        (decoding, "MOST_LINES", "lines"),
        (text_file, "MOST_LINE_CHARACTERS", "characters"),
        (text_file, "MOST_PADDED_CELLS", "cells"),
        (table, "MOST_VALUES", "values"),
        (table, "MOST_COLUMNS", "columns"),
    ],
)
def test_limits(read, monkeypatch, module, limit, unit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(ValueError, match=f" 2 {unit}"):
        read("5 6 7\n" * 3, columns=("1",))


@pytest.mark.parametrize("mark", [",", "\t", ";"])
def test_a_whole_row_that_starts_like_a_comment_is_data(read, mark):
    data = read("tag,x\na,1\n# 1,99\nb,2\nc,3\n# done\n".replace(",", mark), **X)
    assert data.values.tolist() == [1, 99, 2, 3]
    assert "comment: line 6." in " ".join(data.notes)


def test_side_cells_do_not_hide_a_missing_value(read):
    assert read("x,,c\n1,,a\n2,,b\n,,c\n", **X).values.tolist() == [1, 2]
    with pytest.raises(ValueError, match="line 3: a value is missing"):
        read("x,,c\n1,,a\n,,b\n2,,c\n", **X)


@pytest.mark.parametrize(("place", "value"), [(20, 170.0), (40, 170.6)])
def test_a_row_called_mean_is_data_in_mid_file_or_when_only_near_the_mean(read, place, value):
    rows = ["a,169", "b,171"] * 20
    rows.insert(place, f"mean,{value}")
    assert read("\n".join(["method,x", *rows]), **X).values[place] == value


def test_hexadecimal_integers_are_read_exactly(read):
    assert read("0xb471c84b\n0\n-0X1F\n0x1e5\n").values.tolist() == [0xB471C84B, 0, -31, 0x1E5]
    words = [2**64 - 1, 2**63 + 1, 5]
    assert read("word\n" + "".join(f"{word:#x}\n" for word in words)).values.tolist() == words


@pytest.mark.parametrize("text", ["7471c84b\n00000012\n", "b471c84b\n12\nFF\n"])
def test_bare_hexadecimal_is_told_to_add_its_prefix(text, read):
    with pytest.raises(ValueError, match=r"write 0x before each, as printf's %#x does$"):
        read(text)
