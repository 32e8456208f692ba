"""A large result's memory is used again, but never while any array can still see it."""

import gc
import os
import pickle

import numpy as np
import pytest

import workbench as wb
from workbench.backends.numba.engine import host

from support import assert_same_bits

SIZE = 2**23

pytestmark = pytest.mark.skipif(not host._CAN_LEND, reason="this system has no MADV_FREE")


@pytest.fixture(autouse=True)
def no_spares():
    gc.collect()
    host._spare.clear()


def test_a_dropped_result_s_block_is_used_again():
    address = wb.Generator(0).bits(SIZE).ctypes.data
    assert len(host._spare) == 1
    again = wb.Generator(1).bits(SIZE)
    assert again.ctypes.data == address
    assert not host._spare
    assert_same_bits(again, wb.Generator(1, backend="numpy").bits(SIZE))


@pytest.mark.slow
@pytest.mark.parametrize(
    "keep", [lambda x: x[-9:], lambda x: x.view(np.int8)[::-1][:9].T, lambda x: memoryview(x)[:9]]
)
def test_any_view_keeps_the_block(keep):
    rng = wb.Generator(0)
    view = keep(rng.bits(SIZE))
    before = np.array(view)
    gc.collect()
    rng.bits(SIZE)
    assert_same_bits(view, before)


def test_idle_blocks_stay_within_the_limit(monkeypatch):
    monkeypatch.setattr(host, "most_spare_bytes", 100 * 2**20)
    held = [host.empty((SIZE,), np.dtype(np.float32)) for _ in range(5)]
    held.append(host.empty((4 * SIZE,), np.dtype(np.float32)))
    del held
    assert [len(block) >> 20 for block in host._spare] == [36, 36]


@pytest.mark.filterwarnings("ignore:.*fork:")
def test_a_result_is_an_ordinary_private_array():
    x = wb.Generator(0).bits(SIZE)
    assert_same_bits(pickle.loads(pickle.dumps(x)), x)
    if not (child := os.fork()):
        x[0] = 0
        os._exit(0)
    os.waitpid(child, 0)
    assert x[0] == 0x6627E8D5


def test_an_impossible_size_is_a_memory_error():
    with pytest.raises(MemoryError, match="GiB"):
        host.empty((2**47,), np.dtype(np.uint8))
