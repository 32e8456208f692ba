"""Samplers that other processes can import."""

import os
import signal

import numpy as np
from scipy import stats

import workbench as wb

SHARED = np.random.default_rng(0).normal(size=2**20)


def normals(size, seed):
    return wb.Generator(seed).normal(size=size, dtype=np.float32)


def cut_tails(size, seed):
    z = normals(size, seed)
    return z[abs(z) < 3]


def ignores_its_seed(size, seed):
    return SHARED[:size]


def some_nan(size, seed):
    return normals(size, seed) * (np.nan if seed % 2 else 1)


def half_uniforms(size, seed):
    return wb.Generator(seed).uniform(size=size, dtype=np.float16)


def poissons(size, seed):
    return np.random.default_rng(seed).poisson(3, size)


def coins(size, seed):
    return np.random.default_rng(seed).choice(["heads", "tails"], size)


def late_edges(size, seed):
    """The first chunk of seed 4 has none."""
    return np.where(np.arange(size) < seed % 2, f"edge {seed}", coins(size, seed))


def rows(size, seed):
    return np.random.default_rng(seed).multinomial(6, [0.1, 0.2, 0.3, 0.4], size)


def dies_once(marker, fatal_seed, size, seed):
    if seed == fatal_seed and not marker.exists():
        marker.write_text(str(os.getpid()))
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return normals(size, seed)


def train_on_part(x, shard):
    layer = wb.Dropout(0.3, rng=11)
    return [(layer(x, shard=shard), layer.backward(2 * x)) for _ in range(3)]


CASES = {
    "normal": (normals, stats.norm(), "pass"),
    "fitted": (normals, "normal", "pass"),
    "short returns": (cut_tails, stats.norm(), "fail"),
    "repeats": (ignores_its_seed, stats.norm(), "fail"),
    "NaN": (some_nan, stats.norm(), "fail"),
    "float16": (half_uniforms, stats.uniform(), "pass"),
    "poisson": (poissons, stats.poisson(3), "pass"),
    "labels": (coins, {"heads": 0.5, "tails": 0.5}, "pass"),
    "a late label": (late_edges, {"heads": 0.5, "tails": 0.5}, "fail"),
    "multinomial": (rows, stats.multinomial(6, [0.1, 0.2, 0.3, 0.4]), "pass"),
    "wrong rows": (rows, stats.multinomial(7, [0.1, 0.2, 0.3, 0.4]), "fail"),
}
