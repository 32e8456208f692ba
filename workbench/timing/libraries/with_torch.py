"""PyTorch, in eager mode."""

import importlib
from typing import Any

from workbench.timing.libraries.base import Library, Ways
from workbench.timing.works import CHANCE, RATE, TRIALS, Job, operation

_MOST_TRIALS = 2**27


def peer(device: str) -> Library:
    torch = importlib.import_module("torch")
    if device == "gpu" and not torch.cuda.is_available():
        raise RuntimeError("it was built without CUDA, or sees no card")
    where = "cuda" if device == "gpu" else "cpu"

    def ways(work: str, job: Job) -> Ways:
        n, dtype = job.shape[0], getattr(torch, job.dtype or "float32")
        x: Any = None if job.x is None else torch.as_tensor(job.x, device=where)

        def both_passes() -> tuple[Any, Any]:
            leaf = x.detach().requires_grad_()
            y = torch.nn.functional.dropout(leaf, RATE)
            return y, *torch.autograd.grad(y, leaf, x)

        def one_a_row(probs: Any, draws: int) -> Any:
            return torch.multinomial(probs, draws, replacement=True)[:, 0]

        def scaled_mask(divide: bool) -> Any:
            mask = torch.rand(n, device=where).add_(1 - RATE).floor_()
            return (mask.div_(1 - RATE) if divide else mask.mul_(1 / (1 - RATE))).mul_(x)

        if work == "binomial":
            trials, chances = (torch.full((n,), float(v), device=where) for v in (TRIALS, CHANCE))
            return {"binomial": lambda: torch.binomial(trials, chances)}
        table: dict[str, Ways] = {
            "uniform": {"rand": lambda: torch.rand(n, dtype=dtype, device=where)},
            "normal": {"randn": lambda: torch.randn(n, dtype=dtype, device=where)},
            "bernoulli": {
                "bernoulli_": lambda: torch.empty(n, dtype=dtype, device=where).bernoulli_(CHANCE),
                "rand < p": lambda: torch.rand(n, device=where) < CHANCE,
            },
            "dropout": {"dropout": lambda: torch.nn.functional.dropout(x, RATE)},
            "dropout-gradient": {"autograd": both_passes},
            "categorical": {"multinomial": lambda: torch.multinomial(x, n, replacement=True)},
            # Asked for two draws it searches a CDF, which on a CPU beats its way with one.
            "categorical-probs": {
                "two draws": lambda: one_a_row(x, 2),
                "multinomial": lambda: one_a_row(x, 1),
            },
            "categorical-logits": {
                "softmax, two draws": lambda: one_a_row(x.softmax(1), 2),
                "softmax, multinomial": lambda: one_a_row(x.softmax(1), 1),
            },
            "scaling": {
                "multiply": lambda: scaled_mask(False),
                "divide": lambda: scaled_mask(True),
            },
        }
        if work == "multinomial":
            if n * TRIALS > _MOST_TRIALS:
                raise MemoryError("it holds every trial, and would need over 2 GB")
            law = torch.distributions.Multinomial(TRIALS, x, validate_args=False)
            return {"Multinomial": lambda: law.sample((n,))}
        return table.get(operation(work), {})

    versions = (
        ("PyTorch", str(torch.__version__)),
        ("PyTorch threads", str(torch.get_num_threads())),
    )
    detach = torch.Tensor.detach
    return Library("PyTorch", "peer", ways, lambda y: detach(y).cpu().numpy(), versions, detach)
