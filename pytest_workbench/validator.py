"""What the `validator` fixture gives a test."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench import Report


class Validator:
    """`seed` is the same in every run. `alpha` is this test's share, which its calls divide.

    A test that passes `alpha` to the library itself should do so once, and call nothing here.
    """

    def __init__(self, seed: int, alpha: float) -> None:
        self.seed, self.alpha, self._calls = seed, alpha, 0

    def _asserted(self, entry: str, *arguments: Any, **options: Any) -> "Report":
        __tracebackhide__ = True
        import workbench

        if "alpha" in options:
            raise TypeError("the fixture sets alpha; change the run's with --workbench-alpha")
        if options.get("rng_library"):
            options.setdefault("seed", self.seed)
        self._calls += 1
        share = 1 / (self._calls * (self._calls + 1))  # 1/2 + 1/6 + 1/12 + ... = 1
        report: Report = getattr(workbench, entry)(*arguments, alpha=self.alpha * share, **options)
        report.assert_passed()
        return report

    def check(self, source: Any, law: Any, **options: Any) -> "Report":
        """Assert that `workbench.check` passes."""
        __tracebackhide__ = True
        return self._asserted("check", source, law, **options)

    def compare(self, a: Any, b: Any, **options: Any) -> "Report":
        """Assert that `workbench.compare` passes."""
        __tracebackhide__ = True
        return self._asserted("compare", a, b, **options)

    def audit(self, kind: Any, fn: Callable[..., Any], **options: Any) -> "Report":
        """Assert that `workbench.audit` passes: by default on its fixed plan, whatever the load."""
        __tracebackhide__ = True
        return self._asserted("audit", kind, fn, **{"seconds": None} | options)
