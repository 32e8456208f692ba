"""Threads, forks and imports, each in an interpreter of its own."""

import os

import pytest

from support import run_python as run


def test_threads_that_share_a_generator_get_each_call_once():
    output = run(
        """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-6)
        shared, alone = wb.Generator(1), wb.Generator(1)
        for size, calls in ((2, 3000), (300_000, 40)):
            with ThreadPoolExecutor(8) as pool:
                got = list(pool.map(lambda _: hash(shared.bits(size).tobytes()), range(calls)))
            print(sorted(got) == sorted(hash(alone.bits(size).tobytes()) for _ in range(calls)))
        """,
        WORKBENCH_NUM_THREADS="4",
    )
    assert output.split() == ["True", "True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_forking_while_another_thread_compiles_and_samples(tmp_path):
    output = run(
        """
        import multiprocessing, threading, time
        rng, done = wb.Generator(1), threading.Event()
        def busy():
            while not done.is_set():
                rng.bits(500_000)
        def work(child):
            rng.bits(500_000)
            return int(child.bits(500_000)[-1])
        threading.Thread(target=busy).start()
        time.sleep(0.2)
        children = rng.spawn(4)
        for _ in range(3):
            with multiprocessing.get_context("fork").Pool(4) as pool:
                results = pool.map(work, children, chunksize=1)
        done.set()
        print("distinct", len(set(results)), results == [work(child) for child in children])
        """,
        WORKBENCH_NUM_THREADS="3",
        NUMBA_CACHE_DIR=str(tmp_path),
    )
    assert "distinct 4 True" in output


def test_a_thread_may_sample_after_the_main_thread_has_ended():
    output = run(
        """
        import threading
        rng = wb.Generator(1)
        rng.bits(4)
        def late():
            threading.main_thread().join()
            print(rng.bits(500_000).size)
        threading.Thread(target=late).start()
        """,
        WORKBENCH_NUM_THREADS="2",
    )
    assert output.strip() == "500000"


def test_a_bad_thread_count_is_named():
    output = run("wb.Generator()", check=False, WORKBENCH_NUM_THREADS="many")
    assert "WORKBENCH_NUM_THREADS must be a positive integer, but is 'many'" in output


def test_heavy_libraries_load_only_when_used():
    output = run(
        """
        import sys
        wb.Generator(0, backend="numpy").normal(size=3)
        print([m for m in ("scipy", "numba", "matplotlib", "cupy", "IPython") if m in sys.modules])
        """
    )
    assert output.strip() == "[]"
