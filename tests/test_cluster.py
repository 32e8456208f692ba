"""A real Dask cluster of two worker processes, on loopback."""

import gc
import importlib.util
import os
import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench.validation.data.streaming import chunk_seed

from remote_samplers import dies_once, normals, poissons, train_on_part
from support import assert_same_bits, reference, skip_outside_ci


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    if not importlib.util.find_spec("distributed"):
        skip_outside_ci("the cluster tests need Dask, from the extra `cluster`")
    from distributed import Client, LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    folder = tmp_path_factory.mktemp("dask")
    with (
        LocalCluster(n_workers=2, processes=True, local_directory=folder, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.slow
def test_sharded_dropout_equals_the_whole(client):
    x = reference().normal(size=(301, 203), dtype=np.float32)
    shards = [wb.Shard.cyclic(x.shape, at, (2, 3)) for at in np.ndindex(2, 3)]
    parts = client.gather([client.submit(train_on_part, x[s.index], s) for s in shards])
    assembled = np.full((3, 2, *x.shape), np.nan, np.float32)
    for shard, part in zip(shards, parts, strict=True):
        assembled[..., *shard.index] = part
    assert_same_bits(assembled, train_on_part(x, None))


@pytest.mark.slow
def test_a_client_serves_as_an_executor_and_sends_lambdas(client):
    def check(**how):
        return wb.check(lambda n, seed: poissons(n, seed), stats.poisson(3), seed=2, **how)

    assert check(executor=client) == check()


@pytest.mark.slow
def test_a_worker_killed_in_mid_run_changes_nothing(client, tmp_path):
    def pids():
        client.wait_for_workers(2, timeout=120)
        return set(client.run(os.getpid).values())

    before, marker = pids(), tmp_path / "killed"
    draw = partial(dies_once, marker, chunk_seed(3, 9))
    report = wb.check(draw, stats.norm(), n=10**7, seed=3, executor=client.get_executor())
    assert int(marker.read_text()) in before - pids()
    assert report.findings == wb.check(normals, stats.norm(), n=10**7, seed=3).findings


@pytest.mark.slow
def test_the_client_s_memory_does_not_grow_with_n(client):
    def peak(n):
        gc.collect()
        tracemalloc.start()
        try:
            assert wb.check(normals, stats.norm(), n=n, seed=5, executor=client).n == n
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2**20)  # imports
    small, large = peak(2**24), peak(2**28)
    assert large < small + 2**23  # the extra values take 1 GB
