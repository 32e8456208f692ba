"""`audit`: call a sampler on inputs that are chosen to expose the usual faults of its kind.

This module is only the public function. The work is done in `auditing/`, from `runner.py`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.request import USUAL_SECONDS, AuditOptions, AuditRequest
from workbench.validation.auditing.runner import run
from workbench.validation.programs.program import running
from workbench.validation.reports.report import Report


def audit(
    kind: str | Kind,
    fn: Callable[..., Any],
    *,
    dtype: Any = np.float32,
    arrays: str = "numpy",
    device: Any = None,
    mode: str = "upscale_in_train",
    inplace: bool = False,
    alpha: float = 1e-6,
    seconds: float | None = USUAL_SECONDS,
    draws: int | None = None,
    accept: Sequence[str] = (),
    closed: bool = False,
    noise_shape: Sequence[int | None] | None = None,
    seeded: bool = False,
    reference: Callable[..., Any] | None = None,
    rng_library: str | None = None,
    seed: int | None = None,
    case: str | None = None,
    sizes: Sequence[int] | None = None,
) -> Report:
    """Call `fn` on inputs chosen to expose the usual faults of its kind, and judge the results.

        "uniform"      fn(low, high, size)     "categorical"  fn(probs, size)
        "integers"     fn(low, high, size)     "logits"       fn(logits, size)
        "normal"       fn(loc, scale, size)    "multinomial"  fn(n, probs, size)
        "exponential"  fn(scale, size)         "bernoulli"    fn(p, size)
        "gamma"        fn(shape, scale, size)  "binomial"     fn(n, p, size)
        "beta"         fn(a, b, size)          "poisson"      fn(mean, size)
        "permutation"  fn(n)                   "dropout"      fn(x, rate) -> y or (y, backward)
        "truncated-normal"     fn(loc, scale, low, high, size)
        "without-replacement"  fn(weights, k)
        "tokens"               fn(logits, temperature, top_k, top_p, min_p)
        "speculative"          fn(target_logits, draft_logits, temperature, top_k, top_p, min_p)

    "alpha-dropout" and "gaussian-dropout" are called as "dropout" is. A dropout that has a
    parameter `training` is also tried in inference. For tokens with any other filter,
    `reference(logits, temperature, top_k, top_p, min_p)` gives each row's probabilities or
    filtered logits.

    For any other sampler, pass a `Kind`. Inputs are exact in `dtype`. Arrays come from `arrays`:
    "numpy", "cupy", "jax" or "torch" (on `device`), the last two with their own gradients. `mode`,
    `inplace` and `noise_shape` describe a dropout, and a `closed` uniform may reach `high`.
    A `seeded` sampler of tokens also gets `seeds` and `steps`, with an entry for each row.
    NotImplementedError from `fn` skips a case. If `fn` refuses its first array but takes it as
    another type, a TypeError names the `arrays` or `dtype` to pass.

    With `rng_library` ("numpy", "torch", "jax", "random" or "workbench"), `fn` first gets a
    generator or a fresh key, made from `seed`. Then every failure can be repeated exactly, and
    up to 5 s more go to forcing extreme words, for faults that are too rare to draw. `fn` may
    also be a `Program`, which needs no `rng_library` for that.

    Beyond its listed cases, the audit searches the ranges of the kind's parameters, and says where
    a fault begins and ends. A correct sampler fails with probability at most `alpha`.

    It takes about `seconds` at most after the first call, and up to half as long again to confirm
    and locate a fault. By default the cases get 10 s, the search 10 s and a fault 20 s, or more on
    a busy machine. `draws` sets the effort as a total of draws instead, and `seconds=None` runs a
    fixed plan.

    `accept` lists cases or codes whose failures are only noted.
    `case` runs one case alone, in calls of these `sizes`, as a failure's `witness` does.

    >>> rng = np.random.default_rng(0)
    >>> audit("dropout", lambda x, rate: x * (rng.random(x.shape) >= rate)).verdict
    'fail'
    """
    options = AuditOptions(
        dtype=dtype,
        arrays=arrays,
        device=device,
        mode=mode,
        inplace=inplace,
        alpha=alpha,
        seconds=seconds,
        draws=draws,
        accept=accept,
        closed=closed,
        noise_shape=noise_shape,
        seeded=seeded,
        reference=reference,
        rng_library=rng_library,
        seed=seed,
        case=case,
        sizes=sizes,
    )
    with running(fn) as sampler:
        return run(AuditRequest(kind, sampler, options))
