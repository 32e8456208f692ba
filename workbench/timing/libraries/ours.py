"""The workbench, through its public interface."""

from functools import partial

from workbench import backends
from workbench.catalogue.work import Job
from workbench.generator import Generator
from workbench.timing.libraries.base import Calls, Library
from workbench.timing.works import EXPERIMENT, WORKS


def backend(name: str) -> Library:
    rng, loaded = Generator(0, backend=name), backends.load(name)
    versions = tuple(loaded.versions().items())

    def ways(work: str, job: Job) -> Calls:
        if job.x is not None:
            job = job._replace(x=loaded.device.upload(job.x))
        call = partial(WORKS[work].ours, rng, job)
        if work == EXPERIMENT:
            return {} if name == "numpy" else {"fused": call}
        return {"": call}

    return Library(f"workbench {name}", "ours", ways, backends.to_host, versions)
