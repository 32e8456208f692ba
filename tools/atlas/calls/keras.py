"""Keras 3's `keras.random` and its dropout layers, on PyTorch and on JAX. Here `rng` is a seed."""

from collections.abc import Iterator

from ..entry import Entry, Tally


def _sample(name: str, **parameters: float) -> str:
    arguments = "".join(f"{parameter}={value}, " for parameter, value in parameters.items())
    return f"keras.random.{name}((size,), {arguments}seed=rng)"


def _layer(name: str) -> str:
    return f"keras.layers.{name}(rate, seed=rng)(x, training=training)"


#: Each call is paired with its law.
_CHECKED = {
    _sample("normal"): "stats.norm()",
    _sample("truncated_normal"): "stats.truncnorm(-2, 2)",
    _sample("uniform"): "stats.uniform()",
    _sample("uniform", minval=100, maxval=101): "stats.uniform(loc=100, scale=1)",
    _sample("gamma", alpha=0.5): "stats.gamma(0.5)",
    _sample("beta", alpha=0.5, beta=2.0): "stats.beta(0.5, 2)",
    _sample("binomial", counts=100.0, probabilities=0.25): "stats.binom(100, 0.25)",
    _sample("randint", minval=-3, maxval=7): "stats.randint(-3, 7)",
    _sample("randint", minval=0, maxval=200_000_000): "stats.randint(0, 200_000_000)",
    "keras.layers.GaussianNoise(0.5, seed=rng)(keras.ops.zeros(size), training=True)": (
        "stats.norm(0, 0.5)"
    ),
    "keras.random.categorical(keras.ops.log([[1.0, 2.0, 5.0]]), size, seed=rng)[0]": (
        "[1 / 8, 2 / 8, 5 / 8]"
    ),
}
#: Each call is paired with the kind of its audit, whose arguments it uses.
_AUDITED = {
    "keras.random.dropout(x, rate, seed=rng)": "dropout",
    _layer("Dropout"): "dropout",
    _layer("AlphaDropout"): "alpha-dropout",
    _layer("GaussianDropout"): "gaussian-dropout",
}
#: Each layer is paired with its mask's shape, which is 1 along the axes that share it.
_SPATIAL = {"SpatialDropout1D": (None, 1, None), "SpatialDropout2D": (None, 1, 1, None)}

_ASCENTS = Tally(
    """\
x = np.asarray(keras.random.shuffle(np.arange(1000001), seed=0))
count = int((x[1:] > x[:-1]).sum())""",
    trials=1_000_000,
    due=0.5,
    claim="After `keras.random.shuffle` of 1,000,001 items, {count} of the {trials} neighbouring "
    "pairs are in their original order",
    all_clear="`keras.random.shuffle` leaves no excess of neighbours in their original order",
)
_NEIGHBOURING_SEEDS = Tally(
    """\
one, two = keras.layers.Dropout(0.5, seed=1), keras.layers.Dropout(0.5, seed=2)
x = keras.ops.ones(10000)
one(x, training=True)
count = int((one(x, training=True) == two(x, training=True)).sum())""",
    trials=10_000,
    due=0.5,
    claim="The second mask of `keras.layers.Dropout(0.5, seed=1)` and the first mask of one with "
    "`seed=2` agree in {count} of {trials} places",
    all_clear="the second mask of `Dropout(seed=1)` is not the first mask of `Dropout(seed=2)`",
)
#: On ones, a dropout's gradient equals its output, unless the backward pass has another mask.
_CHECKPOINTED = Tally(
    """\
from torch.utils.checkpoint import checkpoint

layer = keras.layers.Dropout(0.5, seed=1)
x = torch.ones(10000, requires_grad=True)
y = checkpoint(layer, x, training=True, use_reentrant=False)
y.sum().backward()
count = int((x.grad != y).sum())""",
    trials=10_000,
    due=0,
    claim="Under `torch.utils.checkpoint`, `keras.layers.Dropout(0.5, seed=1)` gives {count} of "
    "{trials} gradients that do not match its output",
    all_clear="a seeded `Dropout` draws the same mask again under checkpointing",
)


def keras_entries() -> Iterator[Entry]:
    for library in ("keras-torch", "keras-jax"):
        for call, law in _CHECKED.items():
            yield Entry(library, "float32", call, law=law)
        for call, kind in _AUDITED.items():
            yield Entry(library, "float32", call, kind=kind)
        for name, shape in _SPATIAL.items():
            yield Entry(library, "float32", _layer(name), kind="dropout", noise_shape=shape)
        yield Entry(library, "float32", "keras.random.shuffle(x, seed=rng)", tally=_ASCENTS)
        yield Entry(library, "float32", _layer("Dropout"), tally=_NEIGHBOURING_SEEDS)
        if library == "keras-torch":
            yield Entry(library, "float32", _layer("Dropout"), tally=_CHECKPOINTED)
