"""Small PyTorch models with one fault each in their use of randomness, and their sound twins.

`FAULTY` maps a name to a function that builds the model, the rows that must fail, and a module
that the first of those rows must name. Every model takes a batch of shape (8, 16).
"""

import math
import os
import random

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import workbench as wb
import workbench.torch as wt

WIDTH = 48


class Net(nn.Module):
    """Three linear layers, with the given modules between them."""

    def __init__(self, first=None, second=None):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(16, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 3)
        self.first = first or nn.Identity()
        self.second = second or nn.Identity()

    def forward(self, x):
        return self.c(self.second(self.b(self.first(self.a(x).relu())).relu()))


class Custom(nn.Module):
    """A module whose forward is `function(self, x)` in training, and in eval if `always`."""

    def __init__(self, function, *, always=False, **attributes):
        super().__init__()
        self.function = function
        self.always = always
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.function(self, x) if self.training or self.always else x


class CustomDropout(Custom):
    """The same, under a name that says that it is a dropout layer."""


def block(function, **attributes):
    """A module that does other work too, so that its mask cannot be probed."""
    linear = nn.Linear(WIDTH, WIDTH)
    return Custom(lambda m, x: m.linear(function(m, x)), always=True, linear=linear, **attributes)


class SeededDropout(nn.Module):
    """As in Keras: each call seeds a new generator from the layer's seed and a counter."""

    def __init__(self, rate, seed, advance=1):
        super().__init__()
        self.rate = rate
        self.advance = advance
        self.register_buffer("state", torch.tensor(seed))

    def forward(self, x):
        if not self.training:
            return x
        generator = torch.Generator().manual_seed(int(self.state))
        self.state += self.advance
        keep = torch.bernoulli(torch.full(x.shape, 1 - self.rate), generator=generator)
        return x * keep / (1 - self.rate)


class OpaqueKernel(torch.autograd.Function):
    """Dropout in one call of our plain library, which stands for a compiled kernel."""

    @staticmethod
    def forward(ctx, x, seed, p):
        y, ctx.mask = wb.Generator(seed, backend="numpy").dropout(x.numpy(), p, return_mask=True)
        return torch.from_numpy(y)

    @staticmethod
    def backward(ctx, grad):
        return torch.from_numpy(ctx.mask.apply(grad.numpy())), None, None


def opaque(seed_of, p=0.3):
    return CustomDropout(lambda m, x: OpaqueKernel.apply(x, seed_of(m), m.p), p=p, calls=0)


def counted(module):
    module.calls += 1
    return module.calls


def torch_seed(_):
    return int(torch.randint(2**62, ()))


def masked(x, keep, p):
    return x * torch.as_tensor(keep, dtype=x.dtype) / (1 - p)


def cached_mask(m, x):
    if m.mask is None or m.mask.shape != x.shape:
        m.mask = torch.rand_like(x) > m.p
    return masked(x, m.mask, m.p)


def reseeding(m, x):
    torch.manual_seed(5)
    return F.dropout(x, m.p)


def reseeding_numpy(m, x):
    np.random.seed(5)  # noqa: NPY002
    return x + torch.from_numpy(np.random.normal(size=x.shape)).float()  # noqa: NPY002


def forked(m, x):
    with torch.random.fork_rng():
        return F.dropout(x, m.p)


def rolled(m, x):
    bank = np.random.default_rng(1).random(x.numel() + 10_000) > m.p
    return masked(x, bank[counted(m) :][: x.numel()].reshape(x.shape), m.p)


def drop_path(m, x):
    return masked(x, torch.rand(len(x), 1) > m.p, m.p)


def in_patches(m, x):
    """As in DropBlock: neighbours are dropped together, and the scale follows the count."""
    keep = 1 - F.max_pool1d((torch.rand_like(x) < m.p / 5).float(), 5, 1, 2)
    return x * keep * keep.numel() / keep.sum()


def locked(m, x):
    """Variational dropout: one mask serves every time step of one forward pass."""
    keep = torch.rand_like(x) > m.p
    for _ in range(3):
        x = (x * keep / (1 - m.p)).tanh() if m.training else x.tanh()
    return x


def zoneout(m, x):
    keep_old = torch.empty_like(x).bernoulli_(m.p) if m.training else m.p
    return keep_old * x + (1 - keep_old) * x.tanh()


def overwritten(chosen):
    def function(m, x):
        x = x.clone()
        x[chosen(m, x)] = 0
        return x / (1 - m.p)

    return function


def fixed_seed():
    return torch.Generator().manual_seed(0)


def in_training(function):
    return lambda m, x: function(m, x) if m.training else x


def after_dropout(function):
    """A block that applies a sound dropout at its own rate, and then `function`."""
    return block(lambda m, x: function(m, F.dropout(x, m.dropout, m.training)), dropout=0.1)


def with_mask_for_sequence(m, x):
    """A recurrent layer whose dropout keeps one mask until it is told that a sequence begins."""
    m.layer.mask = None
    state = torch.zeros_like(x)
    for _ in range(3):
        state = (x + m.layer(state)).tanh()
    return state


def exact_count(m, x):
    count = int(WIDTH * m.p)
    x = x.clone()
    x[:, torch.randperm(WIDTH)[:count]] = 0
    return x * m.scale(count)


def skipping(is_skipped):
    """Stochastic depth by a branch: one coin decides whether the layer runs."""

    def function(m, x):
        return x if is_skipped(torch.rand(()), m.drop_prob) else x + m.layer(x)

    return Custom(function, drop_prob=0.2, layer=nn.Linear(WIDTH, WIDTH))


def word_dropout(m, x):
    ids = (x.abs() * 10).long().clamp(max=9)
    if m.training:
        ids = ids.masked_fill(torch.rand(ids.shape) < m.dropout, 0)
    return m.table(ids)


def sometimes_masking_a_band(m, x):
    if torch.rand(()) < m.p:
        x = x.clone()
        x[:, int(torch.randint(WIDTH - 8, ())) :][:, :8] = 0
    return x


def routed(m, x):
    is_chosen = (x[:, 0] + torch.randn(len(x))) > 2
    return torch.cat([m.expert(x[is_chosen]), x[~is_chosen]]) if is_chosen.any() else x


class Unregistered(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = [nn.Dropout(0.2)]

    def forward(self, x):
        return self.hidden[0](x)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, WIDTH, 3, dropout=0.3)

    def forward(self, x):
        return self.lstm(x)[0]


def checkpointing(layer, **options):
    return Custom(lambda m, x: checkpoint(m.layer, x, **options), layer=layer)


def with_buffer(module, name, tensor):
    module.register_buffer(name, tensor)
    return module


def switched_back():
    model = Net(nn.Dropout(0.2)).eval()
    model.second = nn.Dropout(0.2)
    return model


def twice(layer):
    return Net(layer, layer)


def gaussian(deviation):
    return CustomDropout(lambda m, x: x * (1 + deviation * torch.randn_like(x)), p=0.2)


def numpy_dropout(seed, p=0.3, shape=lambda x: x.shape):
    """Each call has a generator of its own, so that no state is there to be watched."""

    def function(m, x):
        return masked(x, np.random.default_rng([seed, counted(m)]).random(shape(x)) > m.p, m.p)

    return CustomDropout(function, p=p, calls=0)


def ignoring(layer, *, then=lambda m, x, y: x):
    """A module that calls a layer, and by default goes on with the layer's input."""
    return block(lambda m, x: then(m, x, m.layer(x)), layer=layer)


def last_result_unneeded(m, x):
    for layer in m.layers:
        hidden = x.tanh()
        x = layer(hidden)
    return hidden


def kept_for_the_loss(m, x, y):
    m.penalty = y.square().mean()
    return x


def added_to_scores(m, x):
    return (x + m.mask).softmax(-1)


def stored(shape, function=lambda m, x: masked(x, m.mask, 0.3), **attributes):
    """A mask that was drawn once. It drops an exact three tenths, so that any seed will do."""
    mask = (torch.randperm(math.prod(shape)) >= 0.3 * math.prod(shape)).reshape(shape)
    return block(function, mask=mask.float(), **attributes)


SOUND = {
    "no randomness": Net,
    "PyTorch's dropout": lambda: Net(nn.Dropout(0.1), nn.Dropout(0.5, inplace=False)),
    "our dropout": lambda: Net(wt.Dropout(0.1), wt.Dropout(0.5)),
    "one layer used twice": lambda: twice(nn.Dropout(0.3)),
    "rates of 0 and 1": lambda: Net(nn.Dropout(0.0), nn.Dropout(1.0)),
    "a tiny rate": lambda: Net(nn.Dropout(1e-7)),
    "alpha dropout": lambda: Net(nn.AlphaDropout(0.2), nn.FeatureAlphaDropout(0.1)),
    "whole samples": lambda: Net(nn.Dropout1d(0.2), CustomDropout(drop_path, p=0.1)),
    "Gaussian dropout": lambda: Net(gaussian(0.5)),
    "patches": lambda: Net(CustomDropout(in_patches, p=0.2)),
    "scaled in eval": lambda: Net(
        CustomDropout(
            lambda m, x: x * (torch.rand_like(x) > m.p) if m.training else x * (1 - m.p),
            always=True,
            p=0.3,
        )
    ),
    "keep_prob": lambda: Net(CustomDropout(lambda m, x: F.dropout(x, 0.2), keep_prob=0.8)),
    "inline": lambda: Net(block(lambda m, x: F.dropout(x, m.p, m.training), p=0.1)),
    "variational": lambda: Net(block(locked, p=0.3)),
    "p is a coin's": lambda: Net(
        Custom(lambda m, x: F.dropout(x.flip(0) if torch.rand(()) < m.p else x, 0.1).tanh(), p=0.5)
    ),
    "a kernel seeded from PyTorch": lambda: Net(opaque(torch_seed), opaque(torch_seed)),
    "a coin that eval ignores": lambda: Net(
        Custom(lambda m, x: -x if torch.rand(()) < 0.5 and m.training else x, always=True)
    ),
    "noise of scale 0 in eval": lambda: Net(
        Custom(lambda m, x: x + torch.randn_like(x) * m.training, always=True)
    ),
    "a fixed random projection": lambda: Net(
        Custom(
            lambda m, x: x @ torch.randn(WIDTH, WIDTH, generator=torch.Generator().manual_seed(0)),
            always=True,
        )
    ),
    "a pruning mask": lambda: Net(
        with_buffer(
            Custom(lambda m, x: x * m.mask, always=True), "mask", torch.rand(8, WIDTH) > 0.5
        )
    ),
    "a table from NumPy": lambda: Net(
        Custom(lambda m, x: x + torch.tensor(np.linspace(0, 1, WIDTH)).float()), nn.Dropout()
    ),
    "a round trip through NumPy": lambda: Net(
        nn.Dropout(), Custom(lambda m, x: x * torch.from_numpy(x.detach().numpy() > 0), always=True)
    ),
    "rates that depend on the data": lambda: Net(
        Custom(lambda m, x: x * torch.bernoulli(x.sigmoid()))
    ),
    "batch and spectral norm": lambda: Net(
        nn.BatchNorm1d(WIDTH), nn.utils.parametrizations.spectral_norm(nn.Linear(WIDTH, WIDTH))
    ),
    "state in eval": lambda: Net(Custom(lambda m, x: x + counted(m), always=True, calls=0)),
    "zoneout": lambda: Net(Custom(zoneout, always=True, p=0.1)),
    "a mask for each sequence": lambda: Net(
        Custom(with_mask_for_sequence, layer=CustomDropout(cached_mask, p=0.3, mask=None))
    ),
    "a second rate in the code": lambda: Net(
        after_dropout(lambda m, x: F.dropout(x, 0.5, m.training))
    ),
    "half of its rate": lambda: Net(
        after_dropout(lambda m, x: F.dropout(x, m.dropout / 2, m.training))
    ),
    "a half in both modes": lambda: Net(
        block(lambda m, x: F.dropout(x, m.p, m.training) * 0.5, p=0.5)
    ),
    "samples that are overwritten": lambda: Net(
        block(in_training(overwritten(lambda m, x: torch.rand(len(x)) < m.p)), p=0.1)
    ),
    "an exact count": lambda: Net(
        CustomDropout(exact_count, p=0.1, scale=lambda count: WIDTH / (WIDTH - count))
    ),
    "a layer that is skipped": lambda: Net(skipping(lambda u, p: u < p)),
    "word dropout": lambda: Custom(
        word_dropout, always=True, dropout=0.1, table=nn.Embedding(10, 4)
    ),
    "a masked band": lambda: Net(Custom(sometimes_masking_a_band, p=0.5)),
    "a mask ratio beside a rate": lambda: Net(
        block(
            in_training(lambda m, x: x * (torch.rand_like(x) > m.config["mask_ratio"])),
            config={"hidden_dropout": 0.1, "mask_ratio": 0.9},
        )
    ),
    "a loop's last result is not needed": lambda: Net(
        block(last_result_unneeded, layers=nn.ModuleList(nn.Dropout() for _ in range(3)))
    ),
    "a result beside its input": lambda: Net(ignoring(nn.Dropout(), then=lambda m, x, y: x + y)),
    "a result that is kept for the loss": lambda: Net(
        ignoring(nn.Dropout(), then=kept_for_the_loss)
    ),
    "a result that goes to Python": lambda: Net(
        ignoring(nn.Dropout(), then=lambda m, x, y: x / (1 + y.mean().item()))
    ),
    "a result that goes to NumPy": lambda: Net(
        ignoring(nn.Dropout(), then=lambda m, x, y: x / float(1 + y.detach().numpy().mean()))
    ),
    "a result that is counted": lambda: Net(
        ignoring(nn.Dropout(), then=lambda m, x, y: x / (1 + len(y.nonzero())))
    ),
    "a result that is drawn from": lambda: Net(
        ignoring(nn.Dropout(), then=lambda m, x, y: torch.poisson(y) + x if m.training else x)
    ),
    "dropout in place, not assigned": lambda: Net(
        block(lambda m, x: m.inner(x.clone()), inner=ignoring(nn.Dropout(inplace=True)))
    ),
    "a head that is not returned": lambda: Net(
        ignoring(nn.Sequential(nn.Dropout(), nn.Linear(WIDTH, 2)))
    ),
    "a pruning mask with a rate": lambda: Net(stored((WIDTH,), lambda m, x: x * m.mask, rate=0.3)),
    "a triangle in training, beside an idle rate": lambda: Net(
        block(in_training(lambda m, x: x * m.mask * 2), mask=torch.ones(8, WIDTH).triu(20), p=0.5)
    ),
    "an ignored sample, beside an idle rate": lambda: Net(
        block(in_training(lambda m, x: x * m.mask), mask=torch.arange(8).sign()[:, None], p=0.1)
    ),
    "a network whose caller wants an inner state": lambda: Net(
        ignoring(nn.Sequential(nn.LayerNorm(WIDTH), nn.Dropout()))
    ),
    "a fresh mask that is added to scores": lambda: Net(
        Custom(lambda m, x: (x + torch.rand_like(x).lt(m.p) * -1e9).softmax(-1), p=0.3)
    ),
    "a causal mask that is added to scores": lambda: Net(
        Custom(added_to_scores, mask=torch.full((8, WIDTH), -math.inf).triu(20))
    ),
    "RReLU": lambda: Net(nn.RReLU()),
    "LSTM": lambda: Net(Recurrent()),
    "a transformer layer": lambda: Net(nn.TransformerEncoderLayer(WIDTH, 4, 32)),
    "its own checkpoint": lambda: Net(checkpointing(nn.Dropout(), use_reentrant=False)),
    "a reentrant checkpoint": lambda: Net(checkpointing(wt.Dropout(), use_reentrant=True)),
}

EVAL, STEPS, LAYERS, RATE, SCALE, USE, CHECKPOINT = (
    "eval",
    "steps",
    "layers",
    "rate",
    "scale",
    "use",
    "checkpointing",
)
FAULTY = {
    "training is not passed on": (
        lambda: Net(nn.Dropout(), block(lambda m, x: F.dropout(x, 0.1))),
        [EVAL],
        "second",
    ),
    "ours, left on": (lambda: Net(block(lambda m, x: wt.dropout(x, 0.1))), [EVAL], "first"),
    "a layer in a plain list": (lambda: Net(Unregistered()), [EVAL], "first.hidden[0]"),
    "a layer added after eval": (switched_back, [EVAL], "second"),
    "faint noise in eval": (
        lambda: Net(block(lambda m, x: x + 1e-9 * torch.randn_like(x))),
        [EVAL],
        "first",
    ),
    "a rare drop in eval": (
        lambda: Net(CustomDropout(drop_path, always=True, p=0.002)),
        [EVAL],
        "first",
    ),
    "a fixed seed in eval": (
        lambda: Net(block(lambda m, x: wt.dropout(x, 0.2, seed=7))),
        [EVAL, STEPS],
        "first",
    ),
    "Python's coin in eval": (
        lambda: Net(block(lambda m, x: x * random.random())),
        [EVAL, CHECKPOINT],
        "first",
    ),
    "noise from the system": (
        lambda: Net(nn.Dropout(), block(lambda m, x: x * int.from_bytes(os.urandom(2)))),
        [EVAL, CHECKPOINT],
        "second",
    ),
    "a fixed mask that overwrites": (
        lambda: Net(
            block(
                overwritten(lambda m, x: torch.rand(x.shape, generator=fixed_seed()) < m.p), p=0.2
            )
        ),
        [EVAL, STEPS],
        "first",
    ),
    "fixed indices that overwrite": (
        lambda: Net(
            block(overwritten(lambda m, x: torch.randperm(8, generator=fixed_seed())[:2]), p=0.25)
        ),
        [EVAL, STEPS],
        "first",
    ),
    "a rare skip in eval": (
        lambda: Net(block(lambda m, x: -x if torch.rand(()) < 0.02 else x)),
        [EVAL],
        "first",
    ),
    "noise beside a masked logit": (
        lambda: nn.Sequential(
            Net(), Custom(lambda m, x: F.pad(torch.normal(x, 1.0), (0, 1), value=-1e9), always=True)
        ),
        [EVAL],
        "1",
    ),
    "a noisy router": (
        lambda: Net(Custom(routed, always=True, expert=nn.Dropout())),
        [EVAL],
        "first",
    ),
    "seeded in forward": (lambda: Net(CustomDropout(reseeding, p=0.2)), [STEPS], "first"),
    "NumPy seeded in forward": (lambda: Net(Custom(reseeding_numpy)), [STEPS], "first"),
    "a counter that never moves": (lambda: Net(SeededDropout(0.2, 1, 0)), [STEPS], "first"),
    "a cached mask": (lambda: Net(CustomDropout(cached_mask, p=0.2, mask=None)), [STEPS], "first"),
    "a cached mask, inline": (
        lambda: Net(block(lambda m, x: cached_mask(m, x) if m.training else x, p=0.2, mask=None)),
        [STEPS],
        "first",
    ),
    "a mask made in __init__": (
        lambda: Net(
            with_buffer(Custom(lambda m, x: x * m.mask), "mask", F.dropout(torch.ones(8, WIDTH)))
        ),
        [STEPS],
        "first",
    ),
    "a kernel with one seed": (lambda: Net(opaque(lambda m: 3)), [STEPS], "first"),
    "a kernel with three seeds": (
        lambda: Net(opaque(lambda m: counted(m) % 3)),
        [STEPS, CHECKPOINT],
        "first",
    ),
    "a mask that slides": (
        lambda: Net(CustomDropout(rolled, p=0.3, calls=0)),
        [STEPS, CHECKPOINT],
        "first",
    ),
    "a forked generator": (
        lambda: Net(CustomDropout(forked, p=0.2), nn.Dropout(0.5)),
        [LAYERS],
        "first",
    ),
    "equal seeds, other rates": (
        lambda: Net(SeededDropout(0.1, 1), SeededDropout(0.4, 1)),
        [LAYERS, CHECKPOINT],
        "second",
    ),
    "neighbouring seeds": (
        lambda: Net(SeededDropout(0.2, 1), SeededDropout(0.2, 2)),
        [LAYERS, CHECKPOINT],
        "second",
    ),
    "equal seeds in NumPy": (
        lambda: Net(numpy_dropout(1, 0.2), numpy_dropout(1, 0.5)),
        [LAYERS, CHECKPOINT],
        "second",
    ),
    "equal seeds for whole samples": (
        lambda: Net(*(numpy_dropout(1, 0.3, lambda x: (len(x), 1)) for _ in range(2))),
        [LAYERS, CHECKPOINT],
        "second",
    ),
    "p is the chance of keeping": (
        lambda: Net(CustomDropout(lambda m, x: masked(x, torch.rand_like(x) < m.p, m.p), p=0.3)),
        [RATE],
        "first",
    ),
    "a rate that is 1% off": (
        lambda: Net(CustomDropout(lambda m, x: masked(x, torch.rand_like(x) > 0.11, m.p), p=0.1)),
        [RATE],
        "first",
    ),
    "p is not passed on": (
        lambda: Net(block(lambda m, x: F.dropout(x, training=m.training), p=0.1)),
        [RATE],
        "first",
    ),
    "p is not passed to the second mask": (
        lambda: Net(after_dropout(lambda m, x: F.dropout(x, training=m.training))),
        [RATE],
        "first",
    ),
    "the second mask is inverted": (
        lambda: Net(after_dropout(lambda m, x: F.dropout(x, 1 - m.dropout, m.training))),
        [RATE],
        "first",
    ),
    "the wrong elements are overwritten": (
        lambda: Net(block(in_training(overwritten(lambda m, x: torch.rand_like(x) > m.p)), p=0.1)),
        [RATE],
        "first",
    ),
    "scaled twice": (
        lambda: Net(after_dropout(in_training(lambda m, x: x / (1 - m.dropout)))),
        [SCALE],
        "first",
    ),
    "scaled in both modes": (
        lambda: Net(after_dropout(lambda m, x: x if m.training else x * (1 - m.dropout))),
        [SCALE],
        "first",
    ),
    "the second mask is not scaled": (
        lambda: Net(after_dropout(in_training(lambda m, x: x * (torch.rand_like(x) > m.dropout)))),
        [SCALE],
        "first",
    ),
    "randn for rand": (
        lambda: Net(
            Custom(lambda m, x: x * (0.9 + torch.randn(len(x), 1)).floor() / 0.9, drop_prob=0.1)
        ),
        [SCALE],
        "first",
    ),
    "the rate is a buffer": (
        lambda: Net(
            with_buffer(
                Custom(lambda m, x: masked(x, torch.rand_like(x) < m.p, m.p)),
                "p",
                torch.tensor(0.2),
            )
        ),
        [RATE],
        "first",
    ),
    "the rate is in the configuration": (
        lambda: Net(
            block(
                lambda m, x: F.dropout(x, 1 - m.config["hidden_dropout"], m.training),
                config={"hidden_dropout": 0.1, "attention_dropout": 0.3},
            )
        ),
        [RATE],
        "first",
    ),
    "the rate has a longer name": (
        lambda: Net(
            block(in_training(lambda m, x: x * (torch.rand_like(x) > m.attn_pdrop)), attn_pdrop=0.1)
        ),
        [SCALE],
        "first",
    ),
    "an exact count, not scaled": (
        lambda: Net(Custom(exact_count, p=0.2, scale=lambda count: 1)),
        [SCALE],
        "first",
    ),
    "dropout is off": (
        lambda: Net(CustomDropout(lambda m, x: F.dropout(x, m.p, training=False), p=0.3)),
        [RATE],
        "first",
    ),
    "the wrong Gaussian": (lambda: Net(gaussian(0.7)), [RATE], "first"),
    "no scale": (
        lambda: Net(CustomDropout(lambda m, x: x * (torch.rand_like(x) > m.p), p=0.1)),
        [SCALE],
        "first",
    ),
    "divided by p": (
        lambda: Net(Custom(lambda m, x: x * (torch.rand_like(x) > m.p) / m.p, p=0.4)),
        [SCALE],
        "first",
    ),
    "no scale, inline": (
        lambda: Net(
            block(
                lambda m, x: x.masked_fill(torch.rand_like(x) < m.p, 0) if m.training else x, p=0.2
            )
        ),
        [SCALE],
        "first",
    ),
    "alpha dropout for another rate": (
        lambda: Net(CustomDropout(lambda m, x: F.alpha_dropout(x, m.p, True) * 1.05, p=0.2)),
        [SCALE],
        "first",
    ),
    "a result that is thrown away": (lambda: Net(ignoring(nn.Dropout())), [USE], "first.layer"),
    "ours, thrown away": (lambda: Net(ignoring(wt.Dropout())), [USE], "first.layer"),
    "alpha dropout, thrown away": (lambda: Net(ignoring(nn.AlphaDropout())), [USE], "first.layer"),
    "a kernel's result, thrown away": (
        lambda: Net(ignoring(opaque(torch_seed))),
        [USE],
        "first.layer",
    ),
    "a function's result, thrown away": (
        lambda: Net(nn.Dropout(), block(lambda m, x: [F.dropout(x, 0.2, m.training).relu(), x][1])),
        [USE],
        "second",
    ),
    "masked_fill without its underscore": (
        lambda: Net(Custom(lambda m, x: [x.masked_fill(torch.rand_like(x) < 0.2, 0), x][1])),
        [USE],
        "first",
    ),
    "a result that gives only a shape": (
        lambda: Net(ignoring(nn.Dropout(), then=lambda m, x, y: x + torch.zeros_like(y))),
        [USE],
        "first.layer",
    ),
    "a result thrown away with its activation": (
        lambda: Net(ignoring(nn.Sequential(nn.Tanh(), nn.Dropout()))),
        [USE],
        "first.layer.1",
    ),
    "one of two results on a line": (
        lambda: Net(block(lambda m, x: [m.layer(x), m.layer(x)][1], layer=nn.Dropout())),
        [USE],
        "first.layer",
    ),
    "noise around the data, thrown away": (
        lambda: Net(Custom(lambda m, x: [torch.normal(x, 0.1), x][1])),
        [USE],
        "first",
    ),
    "a VAE that decodes its mean": (
        lambda: Net(Custom(lambda m, x: [x + torch.randn_like(x) * x.exp(), x][1])),
        [USE],
        "first",
    ),
    "a stored mask that is added to scores": (
        lambda: Net(Custom(added_to_scores, mask=torch.rand(8, WIDTH).lt(0.3) * -1e9)),
        [STEPS],
        "first",
    ),
    "a mask stored as a parameter": (
        lambda: Net(
            block(
                in_training(lambda m, x: x * m.mask),
                mask=nn.Parameter((torch.rand(8, WIDTH) > 0.5).float(), requires_grad=False),
            )
        ),
        [STEPS],
        "first",
    ),
    "a small stored mask, inline": (
        lambda: Net(stored((8, 1), in_training(lambda m, x: masked(x, m.mask, m.p)), p=0.3)),
        [STEPS],
        "first",
    ),
    "a stored mask in both modes, inline": (
        lambda: Net(stored((WIDTH,), keep_prob=0.7)),
        [STEPS],
        "first",
    ),
    "a seeded layer": (lambda: Net(nn.Dropout(), SeededDropout(0.2, 1)), [CHECKPOINT], "second"),
    "a generator of its own": (
        lambda: Net(
            CustomDropout(
                lambda m, x: masked(x, torch.rand(x.shape, generator=m.generator) > m.p, m.p),
                p=0.2,
                generator=torch.Generator().manual_seed(1),
            )
        ),
        [CHECKPOINT],
        "first",
    ),
    "a checkpoint that restores nothing": (
        lambda: Net(checkpointing(nn.Dropout(), use_reentrant=False, preserve_rng_state=False)),
        [CHECKPOINT],
        "first.layer",
    ),
    "a reentrant checkpoint of a seeded layer": (
        lambda: Net(checkpointing(SeededDropout(0.2, 1), use_reentrant=True)),
        [CHECKPOINT],
        "first.layer",
    ),
}
