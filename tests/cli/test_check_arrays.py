import contextlib
import io
import zipfile

import ml_dtypes
import numpy as np
import pytest

from workbench.cli.reading.files import read_file
from workbench.cli.reading.request import FileRequest
from workbench.plumbing.formats import FORMATS

GRID = np.arange(12).reshape(3, 4)
ARRAYS = [GRID.astype("f2"), GRID.astype(">f8").T, GRID > 5, np.array(["heads", "tails"])]


def header_only(shape):
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: array.dtype.str)
@pytest.mark.parametrize(
    ("name", "save", "mapped"),
    [("a.npy", np.save, True), ("a.npz", np.savez, True), ("a.npz", np.savez_compressed, False)],
)
def test_shape_and_dtype_are_kept(tmp_path, array, name, save, mapped):
    save(tmp_path / name, array)
    values = read_file(tmp_path / name, FileRequest()).values
    np.testing.assert_array_equal(values, array, strict=True)
    assert isinstance(values, np.memmap) == mapped


def test_bfloat16_must_be_named(tmp_path):
    np.save(tmp_path / "a.npy", GRID.astype(ml_dtypes.bfloat16))
    with pytest.raises(ValueError, match="--rounding bfloat16"):
        read_file(tmp_path / "a.npy", FileRequest())
    values = read_file(tmp_path / "a.npy", FileRequest(float_format=FORMATS["bfloat16"])).values
    assert values.astype(float).tolist() == GRID.tolist()


def test_an_archive_of_several_arrays_needs_a_choice(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, face=[1, 2], times=[52, 48])
    with pytest.raises(ValueError, match="--column: 'face', 'times'"):
        read_file(path, FileRequest())
    with pytest.raises(ValueError, match="no array 'x'"):
        read_file(path, FileRequest(columns=("x",)))
    assert read_file(path, FileRequest(columns=("times",))).values.tolist() == [52, 48]
    data = read_file(path, FileRequest(counts="times"))
    assert (data.values.tolist(), data.counts.tolist()) == ([1, 2], [52, 48])


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez_compressed)])
def test_objects_are_never_unpickled(tmp_path, name, save):
    save(tmp_path / name, np.array([1, None]))
    with pytest.raises(ValueError, match="never unpickled"):
        read_file(tmp_path / name, FileRequest())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty|numpy.save"),
        (b"1.5\n2.5\n", "numpy.save"),
        (header_only((0,)), "no values"),
        (header_only((4,)) + bytes(24), "cut short"),
        (header_only((4,)) + bytes(40), "8 more bytes"),
        (header_only((2**20, 2**20)), "the limits are 134,217,728 values"),
    ],
    ids=["empty", "text", "no values", "short", "long", "huge"],
)
def test_the_header_alone_refuses_a_bad_array(tmp_path, content, message):
    (tmp_path / "a.npy").write_bytes(content)
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", content)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(ValueError, match=message):
            read_file(tmp_path / name, FileRequest())


def test_a_damaged_archive_is_refused(tmp_path):
    path = tmp_path / "a.npz"
    np.savez_compressed(path, GRID)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="damaged"):
        read_file(path, FileRequest())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_changed_value_fails_the_crc(tmp_path, save):
    path = tmp_path / "a.npz"
    save(path, np.random.default_rng(0).random(10_000))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        read_file(path, FileRequest())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_no_changed_byte_of_an_archive_changes_the_values(tmp_path, save):
    path = tmp_path / "a.npz"
    save(path, GRID)
    whole = path.read_bytes()
    for index, byte in enumerate(whole):
        path.write_bytes(whole[:index] + bytes([byte ^ 0x11]) + whole[index + 1 :])
        with contextlib.suppress(ValueError, OSError):
            assert read_file(path, FileRequest()).values.tolist() == GRID.tolist()
