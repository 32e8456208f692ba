"""The workbench, through its public interface."""

from functools import partial

from workbench import backends
from workbench.catalogue.work import Job, Prepared
from workbench.generator import Generator
from workbench.timing.libraries.base import Calls, Library
from workbench.timing.libraries.peers import on_tensors
from workbench.timing.works import EXPERIMENT, WORKS


def backend(name: str) -> Library:
    rng, loaded = Generator(0, backend=name), backends.load(name)
    versions = tuple(loaded.versions().items())

    def ways(work: str, job: Job) -> Calls:
        if isinstance(way := WORKS[work].ours, Prepared):  # the tensor's device picks the backend
            device = "gpu" if name == "cupy" else "cpu"
            return {} if name == "numpy" else on_tensors({"": way}, device, job)
        if job.x is not None:
            job = job._replace(x=loaded.device.upload(job.x))
        call = partial(way, rng, job)
        if work == EXPERIMENT:
            return {} if name == "numpy" else {"fused": call}
        return {"": call}

    return Library(f"workbench {name}", "ours", ways, backends.to_host, versions)
