"""The samplers of TensorFlow.js, on its CPU backend, and those of d3-random."""

from collections.abc import Iterator

from ..entry import Convention, Entry, Tally

_MULTINOMIAL = "tf.multinomial(logits, size, seed)"
_FIRST_DRAWS = Tally(
    """\
let count = 0;
for (let seed = 1; seed <= 10000; seed++) {
  count += tf.multinomial([0.1, 0.9].map(Math.log), 2, seed).dataSync()[0] === 0;
}""",
    trials=10_000,
    due=0.1,
    claim="In {count} of {trials} calls of `tf.multinomial` with the probabilities 0.1 and 0.9, "
    "the first draw is class 0",
    all_clear="the first draw of `tf.multinomial` is not always class 0 on the CPU backend. That "
    "fault has been reported of the WebGPU backend, which is not run here",
)
_ROWS_OF_A_BATCH = Tally(
    """\
const [first, second] = tf.multinomial([[0, 0], [0, 0]], 10000).arraySync();
const count = first.filter((x, i) => x === second[i]).length;""",
    trials=10_000,
    due=0.5,
    claim="The two rows of `tf.multinomial([[0, 0], [0, 0]], 10000)`, each a fair coin, agree in "
    "{count} of {trials} draws",
    all_clear="two rows of `tf.multinomial` agree no more often than they should",
)

#: Each call is paired with its law.
_TFJS = {
    'tf.randomUniform([size], 100, 101, "float32", seed)': "stats.uniform(loc=100, scale=1)",
    'tf.randomStandardNormal([size], "float32", seed)': "stats.norm()",
    'tf.truncatedNormal([size], 0, 1, "float32", seed)': "stats.truncnorm(-2, 2)",
    'tf.truncatedNormal([size], 3, 0.5, "float32", seed)': "stats.truncnorm(-2, 2, 3, 0.5)",
    'tf.randomGamma([size], 3, 2, "float32", seed)': "stats.gamma(3, scale=1 / 2)",
    'tf.randomGamma([size], 0.5, 1, "float32", seed)': "stats.gamma(0.5)",
    'tf.randomGamma([size], 3, 1, "float32", seed)': "stats.gamma(3)",
}
#: Each call is paired with the kind of its audit, whose arguments it uses.
_TFJS_AUDITED = {
    'tf.randomUniform([size], low, high, "float32", seed)': "uniform",
    "tf.randomUniformInt([size], low, high, seed)": "integers",
    'tf.randomNormal([size], loc, scale, "float32", seed)': "normal",
}

#: Each distribution, with its arguments, is paired with its law.
_D3 = {
    "Bates(4)": "stats.irwinhall(4, scale=1 / 4)",
    "Cauchy(0, 1)": "stats.cauchy()",
    "Geometric(0.125)": "stats.geom(0.125)",
    "IrwinHall(4)": "stats.irwinhall(4)",
    "Logistic(0, 1)": "stats.logistic()",
    "LogNormal(0, 1)": "stats.lognorm(1)",
    "Pareto(3)": "stats.pareto(3)",
    "Weibull(1.5)": "stats.weibull_min(1.5)",
    "Weibull(0)": "stats.gumbel_r()",
    "Weibull(-3)": "stats.invweibull(3)",
}
_D3_AUDITED = {
    "Uniform(low, high)": "uniform",
    "Int(low, high)": "integers",
    "Normal(loc, scale)": "normal",
    "Exponential(1 / scale)": "exponential",
    "Gamma(shape, scale)": "gamma",
    "Beta(a, b)": "beta",
    "Bernoulli(p)": "bernoulli",
    "Binomial(n, p)": "binomial",
    "Poisson(mean)": "poisson",
}


def tfjs_entries() -> Iterator[Entry]:
    for call, law in _TFJS.items():
        yield Entry("tfjs", "float32", call, law=law)
    for call, kind in _TFJS_AUDITED.items():
        yield Entry("tfjs", "float32", call, kind=kind)
    rate_1 = Convention("rate 1", "refuses the rate 1")
    dropout = "tf.dropout(x, rate, null, seed)"
    yield Entry("tfjs", "float32", dropout, kind="dropout", conventions=(rate_1,))
    one_class = Convention("one logit", "refuses a single class")
    yield Entry("tfjs", "float32", _MULTINOMIAL, kind="logits", conventions=(one_class,))
    for tally in (_FIRST_DRAWS, _ROWS_OF_A_BATCH):
        yield Entry("tfjs", "float32", _MULTINOMIAL, tally=tally)


def _d3_call(distribution: str) -> str:
    return f"d3.random{distribution}".replace("(", ".source(rng)(", 1)


def d3_entries() -> Iterator[Entry]:
    for distribution, law in _D3.items():
        yield Entry("d3-random", "float64", _d3_call(distribution), law=law)
    for distribution, kind in _D3_AUDITED.items():
        yield Entry("d3-random", "float64", _d3_call(distribution), kind=kind)
