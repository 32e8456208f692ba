"""A stream's chunks may be drawn on any executor, and the report is the same."""

import multiprocessing
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import workbench as wb

from remote_samplers import CASES, normals

pytestmark = pytest.mark.usefixtures("long_streams")


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_report_is_the_same_on_any_executor(name, processes):
    draw, law, verdict = CASES[name]
    alone = wb.check(draw, law, n=100_003, seed=4)
    assert (alone.verdict, alone.n) == (verdict, 100_003)
    with ThreadPoolExecutor(5) as threads:
        for executor in (threads, processes):
            assert wb.check(draw, law, n=100_003, seed=4, executor=executor) == alone


def test_chunks_are_merged_in_their_order():
    def ramp(size, seed):
        starts.setdefault(seed, len(starts) * size)
        return (starts[seed] + np.arange(size) + 0.5) / 16_000

    starts = {}
    alone = wb.check(ramp, stats.uniform(), n=16_000, seed=0)
    assert "sorted" in alone.failures[0].message
    with ThreadPoolExecutor(4) as threads:
        assert wb.check(ramp, stats.uniform(), n=16_000, seed=0, executor=threads) == alone
        first, second = list(starts)[:2]
        starts[first], starts[second] = starts[second], starts[first]
        swapped = wb.check(ramp, stats.uniform(), n=16_000, seed=0, executor=threads)
    assert "sorted" not in swapped.failures[0].message


def test_how_chunks_are_batched_changes_nothing(monkeypatch):
    one_by_one = wb.check(normals, stats.norm(), n=50_000, seed=1)
    monkeypatch.setattr("workbench.validation.data.streaming._LEAST_TASKS", 4)
    assert wb.check(normals, stats.norm(), n=50_000, seed=1) == one_by_one


class Lazy(Executor):
    """An executor that runs a task only when its result is asked for, and counts those waiting."""

    def __init__(self):
        self.futures = []
        self.most_waiting = 0

    def submit(self, task, *arguments):
        future = Future()

        def result():
            future.set_result(None)
            return task(*arguments)

        future.result = result
        self.futures.append(future)
        self.most_waiting = max(self.most_waiting, sum(not f.done() for f in self.futures))
        return future


def test_few_tasks_wait_at_once_and_an_error_cancels_them(monkeypatch):
    def fails_late(size, seed):
        seeds.append(seed)
        return normals(size, seed) if len(seeds) < 100 else 1 / 0

    monkeypatch.setattr("workbench.validation.data.streaming._LARGEST_CHUNK", 100)
    seeds = []
    executor = Lazy()
    with pytest.raises(ZeroDivisionError):
        wb.check(fails_late, stats.norm(), n=10**12, seed=0, executor=executor)
    assert len(set(seeds)) == 100
    assert executor.most_waiting < 10
    assert all(future.done() for future in executor.futures)


def test_a_rejection_sampler_may_return_none_of_a_last_few():
    rng = np.random.default_rng(0)
    report = wb.check(lambda size: rng.random(size // 2), stats.uniform(), n=10_001)
    assert (report.verdict, report.n) == ("pass", 10_001)
    report = wb.check(lambda size, seed: normals(size // 2, seed), stats.norm(), n=226, seed=0)
    assert (report.verdict, report.n) == ("pass", 226)  # That is 15 chunks of 15, and one of 1.


def test_misuse_is_refused_before_any_draw(processes):
    with pytest.raises(ValueError, match="executor needs seed="):
        wb.check(np.zeros, stats.norm(), executor=processes)
    with pytest.raises(TypeError, match="If it takes a seed after the size, pass seed="):
        wb.check(normals, stats.norm(), executor=processes)
    with pytest.raises(TypeError, match="a source that is a function"):
        wb.check([0.1, 0.2], stats.norm(), executor=processes)
    with pytest.raises(TypeError, match="executor must be"):
        wb.check(normals, stats.norm(), seed=0, executor=4)
    with pytest.raises(TypeError, match="cannot be sent to another process"):
        wb.check(lambda size, seed: 0, stats.norm(), seed=0, executor=processes)
