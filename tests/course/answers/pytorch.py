import numpy as np

#: The library without which an exercise's answers cannot run.
NEEDS = {"checkpoint-by-hand": "torch"}


def by_coins(rng, x, branch, p):
    return x + branch * rng.bernoulli(1 - p, (len(x), 1, 1)) / (1 - p)


def little(bits):
    return np.packbits(bits, bitorder="little")


def checkpointed(block, rest, x, *, slip=None):
    """A right answer, unless `slip` names a step to get wrong."""
    import torch

    x = torch.tensor(x, requires_grad=True)
    if slip == "fixed seed":
        torch.manual_seed(0)
    before = torch.get_rng_state()
    with torch.set_grad_enabled(slip == "saves"):
        y = block(x).detach()
    rest(y.requires_grad_()).backward()
    after = torch.get_rng_state()
    if slip != "no rewind":
        torch.set_rng_state(before)
    block(x).backward(torch.ones_like(y) if slip == "ignores rest" else y.grad)
    if slip != "no return":
        torch.set_rng_state(before if slip == "left rewound" else after)
    return (y.grad if slip == "stops early" else x.grad).numpy()


def slipping(slip):
    return lambda block, rest, x: checkpointed(block, rest, x, slip=slip)


def by_a_drawn_seed(block, rest, x):
    import torch

    seed = int(torch.randint(2**62, ()))

    def seeded_block(values):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return block(values)

    x = torch.tensor(x, dtype=torch.float32)
    y = seeded_block(x).requires_grad_()
    (grad,) = torch.autograd.grad(rest(y), y)
    return torch.autograd.grad(seeded_block(x.requires_grad_()), x, grad)[0]


def in_one_pass(block, rest, x):
    import torch

    x = torch.tensor(x, requires_grad=True)
    rest(block(x)).backward()
    return x.grad


def by_the_library(block, rest, x):
    from torch.utils.checkpoint import checkpoint

    return in_one_pass(lambda values: checkpoint(block, values, use_reentrant=True), rest, x)


def without_going_backward(block, rest, x):
    import torch

    x = torch.tensor(x, requires_grad=True)
    rest(block(x))
    return x.grad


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
    "checkpoint-by-hand": [checkpointed, by_a_drawn_seed],
}

MISTAKES = {
    "pack-mask": {
        "lowest bit": [np.packbits, lambda kept: np.packbits(kept).tobytes()],
        "a number for each decision": lambda kept: kept,
        "left over": lambda kept: little(kept[: len(kept) // 8 * 8]),
        "no further byte": lambda kept: little(np.append(kept, [False] * (8 - len(kept) % 8))),
        "after the last": lambda kept: little(np.append(np.zeros(-len(kept) % 8, bool), kept)),
        "not ones": lambda kept: little(np.append(kept, np.ones(-len(kept) % 8, bool))),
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
        "drew another mask": slipping("no rewind"),
        "reuse the numbers that rest drew": slipping("no return"),
        "Two steps in a row": [slipping("fixed seed"), slipping("left rewound")],
        "torch.no_grad()": slipping("saves"),
        "leaves out rest": slipping("ignores rest"),
        "for the block's output": slipping("stops early"),
        "Yours calls block, rest.": in_one_pass,
        "own checkpoint": by_the_library,
        "block takes a tensor": lambda block, rest, x: rest(block(x)),
        "gets a .grad only if": without_going_backward,
    },
}
