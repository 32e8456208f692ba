"""Modules that a release had under another name. Students' copies of lessons still import them."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

#: From the released name to today's, both under `workbench.`.
MOVED = {
    "backends.numba.scalars": "backends.numba.operands",
    "cli.reading.rows": "cli.reading.text_file",
    "course.bug_hunt_cases": "course.lessons.bug_hunt",
    "course.bug_hunt_charts": "course.lessons.bug_hunt",
    "course.diagrams": "course.lessons.dropout",
    "course.gaussians_diagrams": "course.lessons.gaussians",
    "course.kernels_diagrams": "course.lessons.kernels",
    "course.mystery": "course.lessons.start_here",
    "course.network_figures": "course.lessons.network",
    "course.seeds_diagrams": "course.lessons.seeds",
    "course.uniforms_diagrams": "course.lessons.uniforms",
    "timing.libraries.arrays": "timing.libraries.peers",
    "validation.auditing.run": "validation.audit",
    "validation.charts": "validation.reports.charts",
    "validation.executors": "validation.data.executors",
    "validation.findings": "validation.reports.findings",
    "validation.power": "validation.judging.power",
    "validation.report": "validation.reports.report",
    "validation.sources": "validation.values.sources",
    "validation.streaming": "validation.data.streaming",
}
_TODAY = {f"workbench.{old}": f"workbench.{new}" for old, new in MOVED.items()}


class OldNames:
    """An import hook, which gives the very same module under its old name."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _TODAY else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_TODAY[module.__name__])
