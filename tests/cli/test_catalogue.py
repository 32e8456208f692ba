"""One file in the catalogue is all that `doctor`, `validate` and `bench` need of a sampler."""

import hashlib
import shutil
import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from workbench import timing
from workbench.catalogue import ENTRIES

from support import ROOT

ENTRY = """
from workbench.catalogue.entry import Cases, Golden, SuiteCase, stats
from workbench.catalogue.work import Job, Work

GOLDEN = {"angle": Golden(lambda rng: rng.angle(1000), "HASH")}


def cases(n: int) -> Cases:
    yield SuiteCase("angle", lambda rng: rng.angle(n), stats.uniform(0, 360))


WORKS = {
    "angle": Work(
        "angle in degrees",
        lambda size: Job(size, (size,), "float64", stats.uniform(0, 360)),
        ours=lambda rng, job: rng.angle(job.size),
        numpy_and_cupy={"uniform": lambda rng, job: rng.uniform(0, 360, job.size)},
    )
}
"""
COMMANDS = """
import functools, sys
import workbench as wb
from workbench import backends
from workbench.cli import app

wb.Generator.angle = lambda rng, size: rng.uniform(0, 360, size, dtype="float64")
backends.NAMES = ("numpy",)
assert not app(["doctor"], standalone_mode=False)
assert "scipy" not in sys.modules

from workbench import suite
suite.validate = functools.partial(suite.validate, n=10_000)
app("validate --report report.json".split(), standalone_mode=False)
app("bench --quick --work angle --peer numpy --output run.json".split(), standalone_mode=False)
"""


def test_the_cases_keep_their_places_and_so_their_seeds():
    names = [case.name for entry in ENTRIES.values() for case in entry.cases(1000)]
    released = "\n".join(names[: names.index("normal on [-2, 2] bfloat16") + 1])
    assert hashlib.sha256(released.encode()).hexdigest()[:16] == "f98056405892f4a8"


@pytest.mark.slow
def test_a_new_entry_is_hashed_validated_and_timed(tmp_path):
    angles = wb.Generator(0x9E3779B97F4A7C15, backend="numpy").uniform(
        0, 360, 1000, dtype="float64"
    )
    known = hashlib.sha256(np.asarray(angles, "<f8")).hexdigest()[:16]
    package = tmp_path / "workbench"
    shutil.copytree(ROOT / "workbench", package, ignore=shutil.ignore_patterns("*.nb?"))
    (package / "catalogue" / "angle.py").write_text(ENTRY.replace("HASH", known))
    command = [sys.executable, "-c", COMMANDS]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert ran.returncode == 0, ran.stdout + ran.stderr

    hashes = sum(len(entry.GOLDEN) for entry in ENTRIES.values())
    assert f"all {hashes + 1} golden hashes match" in ran.stdout
    report = wb.Report.load(tmp_path / "report.json")
    assert report["angle"].status != "fail"
    assert report.findings.index(report["angle"]) > report.findings.index(
        report["dropout of whole rows"]
    )
    assert timing.Results.load(tmp_path / "run.json").speedup("angle", 100) > 0
