"""`audit_loader` with spawned workers, and in a real job of two ranks."""

import pytest

from support import outputs_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("torch")]

PRELUDE = """
import json, sys
import numpy as np, torch
from torch.utils.data import DataLoader, DistributedSampler, get_worker_info
import workbench as wb

class Data:
    def __init__(self):
        self.copied, self.seeded = np.random.default_rng(0), np.random.default_rng(0)
    def __len__(self):
        return 40
    def __getitem__(self, index):
        return index + torch.rand(1) + self.copied.random() + self.seeded.random()

def seed_one(worker):
    info = get_worker_info()
    info.dataset.seeded = np.random.default_rng(info.seed)

def seed_both(worker):
    info = get_worker_info()
    info.dataset.seeded, info.dataset.copied = np.random.default_rng(info.seed).spawn(2)

def show(loader):
    report = wb.audit_loader(loader, samples=16)
    print(json.dumps([report.verdict, {row.code: row.cause for row in report.failures}]))
"""
SPAWNED = """
if __name__ == "__main__":
    show(DataLoader(
        Data(), 4, num_workers=2, worker_init_fn=seed_one, persistent_workers=True,
        multiprocessing_context="spawn",
    ))
"""
RANK = """
rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", sys.argv[2], rank=rank, world_size=2)
for seed, shuffle_seed in [(rank, 0), (0, 0), (rank, rank)]:
    torch.manual_seed(seed)
    sampler = DistributedSampler(Data(), seed=shuffle_seed)
    show(DataLoader(Data(), 4, sampler=sampler, num_workers=1, worker_init_fn=seed_both))
torch.distributed.destroy_process_group()
"""


def test_spawned_workers_are_judged(tmp_path):
    assert outputs_of(tmp_path, PRELUDE + SPAWNED, []) == [
        [["fail", {"workers-share-noise": "dataset.copied"}]]
    ]


def test_real_ranks_are_compared(tmp_path):
    store = (tmp_path / "store").as_uri()
    first, second = outputs_of(tmp_path, PRELUDE + RANK, ["0", store], ["1", store])
    assert first == second
    assert [(verdict, list(failures)) for verdict, failures in first] == [
        ("pass", []),
        ("fail", ["ranks-share-noise"]),
        ("fail", ["shards-overlap"]),
    ]
