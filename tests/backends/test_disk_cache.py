"""Numba's cache saves time, and nothing that happens to it may cost more than that."""

import shutil

import numba
import numpy as np
import pytest

from workbench.backends.numba.engine import compile

from support import ROOT, full_disk, run_python


def double(x):
    return 2 * x


def flip_a_bit(content):
    damaged = bytearray(content)
    damaged[len(damaged) // 2] ^= 1
    return bytes(damaged)


DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
    "one bit": flip_a_bit,
}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def comes_from_the_cache():
    compiled = compile._compile_variant(double, "test")
    assert compiled(np.int64(21)) == 42
    return bool(compiled.stats.cache_hits)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_file_is_compiled_again_and_mended(cache, pattern, damage):
    assert not comes_from_the_cache()
    (path,) = cache.rglob(pattern)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert not comes_from_the_cache()
    assert comes_from_the_cache()


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_file_that_cannot_be_read_or_replaced_is_done_without(cache, pattern):
    comes_from_the_cache()
    (path,) = cache.rglob(pattern)
    path.unlink()
    path.mkdir()  # stops root too, as permissions would not
    assert not comes_from_the_cache()


def test_a_full_disk_is_done_without(cache):
    with full_disk():
        assert not comes_from_the_cache()
    assert not comes_from_the_cache()
    assert comes_from_the_cache()


def test_an_edit_to_any_file_of_the_backend_changes_the_cache_files_names(tmp_path, cache):
    """A file that the digest left out could be edited, and stale machine code would still run."""
    backends = tmp_path / "backends"
    shutil.copytree(ROOT / "workbench" / "backends", backends, ignore=lambda *_: ["__pycache__"])
    backend = backends / "numba"
    digests = [compile._digest_of_sources(backend)]
    comes_from_the_cache()
    (index,) = cache.rglob("*.nbi")
    assert digests[0] in index.name

    (backend / "engine" / "deeper").mkdir()
    sources = [*backend.rglob("*.py"), backends / "constants.py"]
    assert {backend / "uniform.py", backend / "engine" / "words.py"} <= set(sources)
    for path in [*sources, backend / "engine" / "deeper" / "new.py"]:
        with path.open("a") as file:
            file.write("# edited\n")
        digests.append(compile._digest_of_sources(backend))
        assert digests[-1] != digests[-2], path


@pytest.mark.slow
def test_the_cache_is_used_and_notices_a_constant_in_another_file(tmp_path):
    shutil.copytree(ROOT / "workbench", tmp_path / "workbench", ignore=lambda *_: ["__pycache__"])
    code = "print(*(wb.Generator(0, backend=name).bits() for name in ('numba', 'numpy')))"
    settings = {"cwd": tmp_path, "NUMBA_DEBUG_CACHE": "1"}
    assert "data saved" in run_python(code, **settings)
    assert "data loaded" in run_python(code, **settings)

    constants = tmp_path / "workbench" / "backends" / "constants.py"
    constants.write_bytes(constants.read_bytes().replace(b"ROUNDS = 10", b"ROUNDS = 7"))
    fast, plain = run_python(code, **settings).split()[-2:]
    assert fast == plain != str(0x6627E8D5)
