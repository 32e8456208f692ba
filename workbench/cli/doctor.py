"""`workbench doctor`"""

import platform
from functools import partial

import typer
from rich.console import Console

import workbench
from workbench import backends
from workbench.generator import Generator


def _hashes_match(backend: str) -> dict[str, bool]:
    from workbench.golden import HASHES, fingerprint

    generator = partial(Generator, backend=backend)
    with Console(stderr=True).status(f"{backend}: sampling, and compiling on a first run"):
        return {name: fingerprint(name, generator) == known for name, known in HASHES.items()}


def doctor() -> None:
    """List each backend, its versions and whether it gives the known values, or why it is missing.

    Exits 1 if an available backend gives other values.
    """
    print(f"sampler-workbench {workbench.__version__}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    sound = True
    for name, reason in backends.survey().items():
        if reason is not None:
            print(f"\n{name}: unavailable\n  {reason}")
            continue
        versions = backends.load(name).versions()
        print(f"\n{name}: " + ", ".join(f"{part} {version}" for part, version in versions.items()))
        matches = _hashes_match(name)
        if differing := [call for call, match in matches.items() if not match]:
            sound = False
            print(f"  WRONG: {len(differing)} golden hashes differ: {', '.join(differing)}")
        else:
            print(f"  all {len(matches)} golden hashes match")
    raise typer.Exit(0 if sound else 1)
