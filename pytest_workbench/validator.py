"""What the `validator` fixture gives a test."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench import Report


class Validator:
    """The validator's entry points, each of which asserts a pass.

    `seed` is the same in every run. `alpha` is this test's share of the run's alpha, and the calls
    of these methods divide it. A test may instead pass `alpha` to the library itself. It should
    then do so only once, and call no method here, or the test would spend more than its share.
    """

    def __init__(self, seed: int, alpha: float) -> None:
        self.seed = seed
        self.alpha = alpha
        self._calls = 0

    def _asserted(
        self, entry: str, samplers: Sequence[Any], /, *arguments: Any, **options: Any
    ) -> "Report":
        """Call this entry point. Of its arguments, `samplers` are those that may take a seed."""
        __tracebackhide__ = True
        import workbench
        from workbench.validation.programs.program import takes_seed

        if "alpha" in options:
            raise TypeError("the fixture sets alpha; change the run's with --workbench-alpha")
        samplers = [each for each in samplers if callable(each)]
        if options.get("rng_library") or (samplers and all(map(takes_seed, samplers))):
            options.setdefault("seed", self.seed)
        self._calls += 1
        # The number of calls is not known in advance, and 1/2 + 1/6 + 1/12 + ... never exceeds 1.
        share = 1 / (self._calls * (self._calls + 1))
        report: Report = getattr(workbench, entry)(*arguments, alpha=self.alpha * share, **options)
        report.assert_passed()
        return report

    def check(self, source: Any, law: Any, **options: Any) -> "Report":
        """Assert that `workbench.check` passes."""
        __tracebackhide__ = True
        return self._asserted("check", [source], source, law, **options)

    def compare(self, a: Any, b: Any, **options: Any) -> "Report":
        """Assert that `workbench.compare` passes."""
        __tracebackhide__ = True
        return self._asserted("compare", [a, b], a, b, **options)

    def sweep(self, draw: Callable[..., Any], law: Any, **options: Any) -> "Report":
        """Assert that `workbench.sweep` passes.

        A sweep that cannot run every input checks real draws too, so it takes a share of alpha.
        """
        __tracebackhide__ = True
        return self._asserted("sweep", [draw], draw, law, **options)

    def audit(self, kind: Any, fn: Callable[..., Any], **options: Any) -> "Report":
        """Assert that `workbench.audit` passes.

        By default the audit runs its fixed plan, so that a busy machine cannot change the verdict.
        """
        __tracebackhide__ = True
        return self._asserted("audit", [fn], kind, fn, **{"seconds": None} | options)

    def independent(self, *streams: Any, **options: Any) -> "Report":
        """Assert that `workbench.independent` passes."""
        __tracebackhide__ = True
        return self._asserted("independent", [], *streams, **options)

    def audit_model(self, model: Any, /, *inputs: Any, **options: Any) -> "Report":
        """Assert that `workbench.audit_model` passes."""
        __tracebackhide__ = True
        return self._asserted("audit_model", [], model, *inputs, **options)

    def audit_loader(self, loader: Any, **options: Any) -> "Report":
        """Assert that `workbench.audit_loader` passes."""
        __tracebackhide__ = True
        return self._asserted("audit_loader", [], loader, **options)
