"""A program for the tests that needs no compiler. Its first argument chooses what it does.

It is an adapter with several samplers. Those in `MISHAPS` are coins that go wrong in one way when
p is 0.25 or 1e-10, and some of them break the protocol.
"""

import itertools
import math
import os
import random
import struct
import subprocess
import sys
import time


def command(name, *more):
    """The command that runs this file."""
    return [sys.executable, __file__, name, *more]


def send(data):
    sys.__stdout__.buffer.write(data)
    sys.__stdout__.buffer.flush()


def reply(kind, count, content):
    return f"reply {kind} {count} 0\n".encode() + content + b"end\n"


def greet(signature, version=1):
    send(f"workbench-protocol {version}\npython\nthe tests\n{signature}\n".encode())


def requests():
    """Yield each request's arguments. An array is its shape and its bytes."""
    source = sys.stdin.buffer
    while head := source.readline():
        forced_count, argument_count = map(int, head.split()[3:])
        source.read(16 * forced_count)
        arguments = {}
        for _ in range(argument_count):
            name, form, first, *lengths = source.readline().decode().split()
            shape = tuple(map(int, lengths))
            if form == "integer":
                arguments[name] = int(first)
            elif shape:
                arguments[name] = shape, source.read(8 * math.prod(shape))
            else:
                [arguments[name]] = struct.unpack("<d", source.read(8))
        yield arguments


def hang_with_a_child(_):
    """Write the numbers of this process and of a child of its own to a file, and never answer."""
    # This child keeps our pipes, and leaves our process group and our session.
    sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
    child = subprocess.Popen(sleeper, start_new_session=True)
    with open(sys.argv[2], "a") as file:  # noqa: PTH123
        print(os.getpid(), child.pid, file=file)
    time.sleep(600)


_CALLS = itertools.count()
#: Each takes the right reply, and does something else than send it.
MISHAPS = {
    "aborts": lambda _: os.abort(),
    "reports-at-length": lambda _: (
        print("ERROR: why", *range(3000), sep="\n", file=sys.stderr),
        os.abort(),
    ),
    "aborts-late": lambda right: os.abort() if next(_CALLS) == 3 else send(right),
    "exits": lambda _: os._exit(0),
    "sleeps": lambda _: time.sleep(600),
    "hangs-with-a-child": hang_with_a_child,
    "raises": lambda _: send(reply("raised", 11, b"bad \x1b[31mp!")),
    "is-misused": lambda _: send(reply("misused", 4, b"no q")),
    "prints-before": lambda right: send(b"debug: 7\n" + right),
    "prints-within": lambda right: send(right[:-4] + b"debug: 7\n" + right[-4:]),
    "stops-short": lambda right: (send(right[:-5]), os._exit(0)),
    "stalls-short": lambda right: (send(right[:-5]), time.sleep(600)),
    "aborts-short": lambda right: (send(right[:-5]), os.abort()),
    "names-no-type": lambda right: send(right.replace(b"bool", b"complex", 1)),
    "claims-too-much": lambda _: send(b"reply float64 9999999999999 0\n"),
    "gives-none": lambda _: send(reply("bool", 0, b"")),
}


def serve_coin(mishap, signature="seed, p=0.25, size"):
    greet(signature)
    for given in requests():
        rng = random.Random(given.get("seed"))
        coins = bytes(rng.random() < given["p"] for _ in range(given["size"]))
        right = reply("bool", len(coins), coins)
        if mishap and (given["p"] == 0.25 or 0 < given["p"] < 2e-10):
            print("first words\nlast words", file=sys.stderr, flush=True)
            mishap(right)
        else:
            send(right)


def echo(signature):
    """Reply with all the numbers that came, in order, and with each array's shape before it."""
    greet(signature)
    for given in requests():
        content = b""
        for value in given.values():
            numbers, data = value if isinstance(value, tuple) else ([value], b"")
            content += struct.pack(f"<{len(numbers)}d", *numbers) + data
        send(reply("float64", len(content) // 8, content))


def samplers_of_each_kind():
    import numpy as np
    from scipy import special, stats

    import dropouts
    import token_samplers

    def truncated(g, loc, scale, low, high, size):
        return stats.truncnorm((low - loc) / scale, (high - loc) / scale, loc, scale).rvs(size, g)

    def of_tokens(sampler):
        def sample(g, temperature, top_k=None, top_p=None, min_p=None, **logits):
            return sampler(g, *logits.values(), temperature, top_k, top_p, min_p)

        return sample

    def of_dropout(dropout):
        def sample(g, x, rate, training, grad=None):
            y, backward = dropout(g, x, rate, training)
            return y if grad is None else backward(grad)

        return sample

    def choose(g, probs, size, **options):
        return g.choice(len(probs), size, p=probs / probs.sum(), **options)

    return {
        "uniform": lambda g, low, high, size: g.uniform(low, high, size),
        "integers": lambda g, low, high, size: g.integers(low, high, size),
        "normal": lambda g, loc, scale, size: g.normal(loc, scale, size),
        "truncated-normal": truncated,
        "exponential": lambda g, scale, size: g.exponential(scale, size),
        "gamma": lambda g, shape, scale, size: g.gamma(shape, scale, size),
        "beta": lambda g, a, b, size: g.beta(a, b, size),
        "bernoulli": lambda g, p, size: g.random(size) < p,
        "binomial": lambda g, n, p, size: g.binomial(n, p, size),
        "poisson": lambda g, mean, size: g.poisson(mean, size),
        "categorical": choose,
        "logits": lambda g, logits, size: choose(g, special.softmax(logits), size),
        "multinomial": lambda g, n, probs, size: g.multinomial(n, probs / probs.sum(), size),
        "permutation": lambda g, n: g.permutation(n).astype(np.int32),
        "without-replacement": lambda g, weights, k: choose(g, weights, k, replace=False),
        "dropout": of_dropout(dropouts.plain),
        "alpha-dropout": of_dropout(dropouts.alpha),
        "gaussian-dropout": of_dropout(dropouts.gaussian),
        "tokens": of_tokens(token_samplers.sound),
        "speculative": of_tokens(token_samplers.speculate),
    }


def serve_kind(kind, signature):
    """Serve a sound sampler of this kind, from NumPy."""
    import numpy as np

    sampler = samplers_of_each_kind()[kind]
    greet(signature)
    for given in requests():
        for name, value in given.items():
            if isinstance(value, tuple):
                given[name] = np.frombuffer(value[1]).reshape(value[0])
        values = np.asarray(sampler(np.random.default_rng(given.pop("seed")), **given))
        send(reply(values.dtype.name, values.size, values.tobytes()))


def main(name, *more):
    if name == "kind":
        serve_kind(*more)
    elif name == "echo":
        echo(*more)
    elif name == "banner":
        send(b"A library greets you.\nLoading... ")
        serve_coin(None)
    elif name == "version-2":
        print("last words", file=sys.stderr, flush=True)
        greet("size", version=2)
    elif name == "silent":
        time.sleep(600)
    elif name == "coin":
        serve_coin(None, *more)
    else:
        serve_coin(MISHAPS[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
