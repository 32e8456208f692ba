import numpy as np

#: The library without which an exercise's answers cannot run.
NEEDS = {"checkpoint-by-hand": "torch"}


def by_coins(rng, x, branch, p):
    return x + branch * rng.bernoulli(1 - p, (len(x), 1, 1)) / (1 - p)


def little(bits):
    return np.packbits(bits, bitorder="little")


def uniforms(seed, k, shape, dtype="float32"):
    import torch

    generator = torch.Generator().manual_seed(seed)
    return torch.rand(k + 1, *shape, generator=generator, dtype=getattr(torch, dtype))[k].numpy()


def through(factors, x, w, grad):
    return (grad * factors / np.cosh(x @ w) ** 2) @ w.T


def by_the_chain_rule(seed, k, x, w, p, grad, dtype="float32"):
    return through((uniforms(seed, k, x.shape, dtype) >= p) / (1 - p), x, w, grad)


def by_autograd_in_float32(seed, k, x, w, p, grad):
    import torch

    kept = torch.tensor(uniforms(seed, k, x.shape) >= p)
    x, w, grad = (torch.tensor(each).float().requires_grad_() for each in (x, w, grad))
    loss = (grad * torch.where(kept, (x @ w).tanh() / (1 - p), 0)).sum()
    return torch.autograd.grad(loss, x)[0].numpy()


OTHER_METHODS = {
    "pack-mask": [
        little,
        lambda kept: [
            sum(int(bit) << i for i, bit in enumerate(kept[start : start + 8]))
            for start in range(0, len(kept), 8)
        ],
        lambda kept: sum(int(bit) << i for i, bit in enumerate(kept)).to_bytes(
            (len(kept) + 7) // 8, "little"
        ),
        lambda kept: bytearray(little(kept)),
    ],
    "variance-in-inference": [
        lambda mean, variance, p: (variance + mean**2) * (1 - p) - mean**2,
        lambda mean, variance, p: np.float32(variance - p / (1 - p) * mean**2) / (1 + p / (1 - p)),
    ],
    "stochastic-depth": [by_coins, lambda *arguments: by_coins(*arguments).astype(np.float32)],
    "checkpoint-by-hand": [by_the_chain_rule, by_autograd_in_float32],
}

MISTAKES = {
    "pack-mask": {
        "lowest bit": [np.packbits, lambda kept: np.packbits(kept).tobytes()],
        "a number for each decision": lambda kept: kept,
        "left over": lambda kept: little(kept[: len(kept) // 8 * 8]),
        "no further byte": lambda kept: little(np.append(kept, [False] * (8 - len(kept) % 8))),
        "after the last": lambda kept: little(np.append(np.zeros(-len(kept) % 8, bool), kept)),
        "not ones": lambda kept: little(np.append(kept, np.ones(-len(kept) % 8, bool))),
        "pad them": lambda kept: kept.reshape(-1, 8) @ 2 ** np.arange(8),
        "true gives a 1": lambda kept: little(~kept),
    },
    "variance-in-inference": {
        "some of the mean": lambda mean, variance, p: (1 - p) * variance,
        "Solve for the other": lambda mean, variance, p: (variance + mean**2) / (1 - p) - mean**2,
        "must fall": lambda mean, variance, p: variance / (1 - p),
        "the variance in training": lambda mean, variance, p: variance,
        "cancels one factor": lambda mean, variance, p: (1 - p) ** 2 * variance,
        "Subtract the squared mean": lambda mean, variance, p: (1 - p) * (variance + mean**2),
        "not with the one that was learnt": lambda mean, variance, p: (
            variance - p / (1 - p) * (variance + mean**2)
        ),
        "with its square": lambda mean, variance, p: (1 - p) * variance - p * mean,
        "subtract that part": lambda mean, variance, p: (1 - p) * variance + p * mean**2,
        "Collect the terms": lambda mean, variance, p: (1 - p) * variance - p / (1 - p) * mean**2,
    },
    "stochastic-depth": {
        "must be scaled": lambda rng, x, branch, p: by_coins(rng, x, branch * (1 - p), p),
        "which is not p": lambda rng, x, branch, p: by_coins(rng, x, branch * (1 - p) / p, p),
        "do not multiply": lambda rng, x, branch, p: by_coins(rng, x, branch * (1 - p) ** 2, p),
        "only the branch. Add x": lambda rng, x, branch, p: by_coins(rng, 0 * x, branch, p),
        "Leave x as it is": lambda rng, x, branch, p: by_coins(rng, 0 * x, x + branch, p),
        "wrong axis": [
            lambda rng, x, branch, p: x + branch * rng.bernoulli(1 - p, len(x)) / (1 - p),
            lambda rng, x, branch, p: x + branch * rng.bernoulli(1 - p, (len(x), 1)) / (1 - p),
        ],
        "part of its branch": lambda rng, x, branch, p: x + rng.dropout(branch, p),
        "one fate": lambda rng, x, branch, p: x + rng.dropout(branch, p, noise_shape=()),
        "not of keeping": lambda rng, x, branch, p: by_coins(rng, x, branch * p / (1 - p), 1 - p),
        "with chance p": lambda rng, x, branch, p: by_coins(rng, x, branch * 0.5 / (1 - p), 0.5),
    },
    "checkpoint-by-hand": {
        "block 0's mask": lambda seed, k, *rest: by_the_chain_rule(seed, 0, *rest),
        "block before": lambda seed, k, *rest: by_the_chain_rule(seed, k - 1, *rest),
        "block after": lambda seed, k, *rest: by_the_chain_rule(seed, k + 1, *rest),
        "divided by 1 - p": lambda seed, k, x, w, p, grad: (
            by_the_chain_rule(seed, k, x, w, p, grad) * (1 - p)
        ),
        "that were dropped": lambda seed, k, x, w, p, grad: through(
            (uniforms(seed, k, x.shape) < p) / (1 - p), x, w, grad
        ),
        "output's sum": lambda seed, k, x, w, p, grad: by_the_chain_rule(seed, k, x, w, p, 1),
        "leaves the mask out": lambda seed, k, x, w, p, grad: through(1, x, w, grad),
        "and not by w": lambda seed, k, x, w, p, grad: (
            (grad * (uniforms(seed, k, x.shape) >= p) / (1 - p) / np.cosh(x @ w) ** 2) @ w
        ),
        "through tanh at x @ w": [
            lambda seed, k, x, w, p, grad: by_the_chain_rule(seed, k, 0 * x, w, p, grad),
            lambda seed, k, x, w, p, grad: (
                (grad * (uniforms(seed, k, x.shape) >= p) / (1 - p) / np.cosh(x) ** 2) @ w.T
            ),
        ],
        "default dtype": lambda *given: by_the_chain_rule(*given, dtype="float64"),
    },
}
