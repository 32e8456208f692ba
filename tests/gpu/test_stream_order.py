"""Another library's arrays, on a stream of its own, while ours lags as far as it may."""

import sys
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import workbench as wb
from workbench import backends

from emulator.fake_cupy import Stream
from support import assert_same_bits, reference

pytestmark = pytest.mark.slow

X = np.linspace(0.1, 0.9, 33)
P = np.array([0.5, 0.25, 0.25])


class Lent:
    """An array of a library that we know nothing of. It is written on that library's stream."""

    def __init__(self, cupy, stream, values):
        self.cupy, self.stream, self.array = cupy, stream, cupy.empty(values.shape, values.dtype)
        self.shape = values.shape
        self._write(values.tobytes())

    def _write(self, content):
        self.stream.submit(partial(self.cupy.process.write, self.array.data.ptr, content))

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.cupy.streams[stream].submit(self.stream.record().ptr)
        return self.array

    def read_and_reuse(self):
        self.stream.synchronize()
        content = self.cupy.process.read(self.array.data.ptr, self.array.nbytes)
        self._write(bytes(len(content)))
        self.stream.synchronize()
        return np.frombuffer(content, self.array.dtype).reshape(self.shape)


class Tensor(Lent):
    is_cpu = is_meta = False

    def is_neg(self):
        return False

    def _is_zerotensor(self):
        return False


class NegatedView(Tensor):
    """Its memory holds its values with their signs flipped, and DLPack hands over that memory."""

    def __init__(self, cupy, stream, values):
        super().__init__(cupy, stream, -values)
        self.values = values
        self.clones = []

    def is_neg(self):
        return True

    def clone(self):
        self.clones.append(Tensor(self.cupy, self.stream, self.values))
        return self.clones[-1]


@pytest.fixture
def card(emulate, monkeypatch):
    cupy, theirs = emulate(), Stream(77)
    cupy.streams[theirs.ptr] = theirs
    cupy.stream.busy = theirs.busy = True
    cuda = SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=theirs.ptr))
    jit = SimpleNamespace(is_tracing=lambda: False)
    torch = SimpleNamespace(Tensor=Tensor, cuda=cuda, autograd=Mock(), jit=jit)
    monkeypatch.setitem(sys.modules, "torch", torch)
    return cupy


def backward(rng, grad, out):
    layer = wb.Dropout(rng=rng)
    layer(X)
    return layer.backward(grad, out=out)


def gradient(kind):
    return lambda rng, samples, incoming, given, add_to: wb.categorical_grad(
        samples, incoming, add_to=add_to, **{kind: given}
    )


#: A call, and its arrays. Each in turn belongs to the other library.
CALLS = {
    "uniform": (lambda rng, low, high, out: rng.uniform(low, high, out=out), X, X + 1, X),
    "normal": (lambda rng, loc, scale, out: rng.normal(loc, scale, out=out), X, X, X),
    "truncated": (lambda rng, loc, out: rng.truncated_normal(loc, 1, 0, 1, out=out), X, X),
    "integers": (lambda rng, low, out: rng.integers(low, 99, out=out), np.arange(9), np.arange(9)),
    "permutation": (lambda rng, items: rng.permutation(items), X),
    "bernoulli": (lambda rng, p: rng.bernoulli(p), X),
    "binomial": (lambda rng, n, p: rng.binomial(n, p), np.arange(33), X),
    "multinomial": (lambda rng, n, probs: rng.multinomial(n, probs), np.array([9, 99]), P),
    "probs": (lambda rng, given: rng.categorical(given, 50), P),
    "weights": (lambda rng, given: rng.categorical(weights=given, draws=50), X),
    "logits": (lambda rng, given: rng.categorical(logits=given, draws=50), X),
    "dropout": (lambda rng, x, out: rng.dropout(x, out=out), X, -X),
    "in place": (lambda rng, x: rng.dropout(x, noise_shape=1, out=x), X),
    "inference": (lambda rng, x, out: rng.dropout(x, training=False, out=out), X, -X),
    "mask": (lambda rng, kept, x, out: wb.Mask(kept, 0.5).apply(x, out=out), X > 0.5, X, -X),
    "forward": (lambda rng, x, out: wb.Dropout(rng=rng)(x, out=out), X, -X),
    "backward": (backward, X, -X),
    **{
        f"gradient in {kind}": (gradient(kind), np.array([1, 2]), np.array([1.0, 3.0]), P, -P)
        for kind in ("probs", "weights", "logits")
    },
}


@pytest.mark.parametrize("kind", [Tensor, Lent])
@pytest.mark.parametrize("name", CALLS)
def test_the_lender_may_read_and_reuse_its_array_at_once(card, name, kind):
    call, *arrays = CALLS[name]
    expected = call(reference(), *(afterwards := [array.copy() for array in arrays]))
    for place, values in enumerate(arrays):
        given = list(map(card.asarray, arrays))
        given[place] = lent = kind(card, card.streams[77], values)
        result = call(wb.Generator(0, backend="cupy"), *given)
        np.testing.assert_allclose(lent.read_and_reuse(), afterwards[place], rtol=1e-12)
        if result is not lent:
            np.testing.assert_allclose(result.get(), expected, rtol=1e-12)


def test_a_negated_view_is_read_with_its_signs_and_is_never_filled(card):
    x = NegatedView(card, card.streams[77], X)
    rng = wb.Generator(0, backend="cupy")
    y = rng.dropout(x)
    for temporary in x.clones:
        temporary.read_and_reuse()
    assert_same_bits(y.get(), reference().dropout(X))
    assert_same_bits(wb.to_host(x), X)
    with pytest.raises(ValueError, match="read-only"):
        rng.normal(out=x)


def test_a_tensor_that_is_being_traced_is_refused(card):
    sys.modules["torch"].jit.is_tracing = lambda: True
    with pytest.raises(TypeError, match="being traced"):
        wb.Generator(0, backend="cupy").dropout(Tensor(card, card.streams[77], X))


def test_these_streams_do_go_wrong_when_nothing_orders_them(card, monkeypatch):
    monkeypatch.setattr(backends.load("cupy").device, "hand_back", lambda *values: None)
    x, out = (Tensor(card, card.streams[77], X) for _ in range(2))
    rng = wb.Generator(0, backend="cupy")
    rng.normal(out=out)
    assert_same_bits(out.read_and_reuse(), X)
    y = rng.dropout(x)
    x.read_and_reuse()
    assert not y.get().any()


def test_the_host_waits_only_for_a_library_whose_stream_is_unknown(card):
    rng, theirs = wb.Generator(0, backend="cupy"), card.streams[77]
    rng.dropout(card.asarray(X), out=Tensor(card, theirs, X))
    rng.dropout(X, out=card.asarray(X))
    assert (card.stream.waits_of_host, theirs.waits_of_host) == (0, 0)
    rng.dropout(Lent(card, theirs, X), out=Tensor(card, theirs, X))
    assert card.stream.waits_of_host == 1


def test_pinned_host_input_may_be_overwritten_at_once(card):
    x = np.frombuffer(bytearray(X.tobytes()))  # not NumPy's own memory, as pinned memory never is
    card.pinned.append(x)
    y = wb.Generator(0, backend="cupy").dropout(x[1:])
    x[:] = 0
    assert_same_bits(y.get(), reference().dropout(X[1:]))
