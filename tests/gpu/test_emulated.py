"""Layer 2, beyond the conformance suite: what crosses the bus, and that faults do get caught."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import workbench as wb
from workbench import backends
from workbench.backends.cupy import sources
from workbench.backends.cupy.backend import exact_factor
from workbench.backends.numpy import philox
from workbench.backends.numpy.uniform import unit_float64
from workbench.backends.protocol import Rule, Stream
from workbench.samplers.arguments import require
from workbench.samplers.elementwise import Elementwise
from workbench.samplers.outputs import float_dtype

from emulator.process import DeviceFault
from mirror import DeviceLibrary
from support import BFLOAT16, assert_same_bits, needs_bfloat16, reference

pytestmark = pytest.mark.slow

X = np.linspace(0.1, 0.9, 1001, dtype=np.float32)
STATUS = [4]  # one download, of four bytes

CALLS = {
    "dropout": (lambda rng, up: rng.dropout(up(X), 0.3, return_mask=True)[1].apply(up(X)), []),
    "scalars": (lambda rng, up: rng.normal(1, 2, 50), []),
    "host parameters": (lambda rng, up: rng.categorical(weights=X, draws=9), []),
    "uniform": (lambda rng, up: rng.uniform(up(X), up(X + 1)), STATUS),
    "normal": (lambda rng, up: rng.normal(X, up(X)), STATUS),
    "truncated normal": (lambda rng, up: rng.truncated_normal(up(X), 1, up(-X), 2), STATUS),
    "integers": (lambda rng, up: rng.integers(np.arange(9), 2**62), []),
    "permutation": (lambda rng, up: rng.permutation(up(X)), []),
    "binomial": (lambda rng, up: rng.binomial(up(np.arange(1001)), up(X)), STATUS),
    "multinomial": (lambda rng, up: rng.multinomial(up(np.arange(3)), up(X / X.sum())), STATUS),
    "categorical": (lambda rng, up: rng.categorical(logits=up(X), draws=5), STATUS),
    "without replacement": (
        lambda rng, up: rng.categorical(weights=up(X), draws=5, replace=False),
        STATUS,
    ),
    "tokens": (
        lambda rng, up: wb.sample_tokens(up(X), 1, 2, top_k=90, top_p=0.5, backend=rng.backend),
        STATUS,
    ),
    "gradient": (
        lambda rng, up: wb.categorical_grad(up(np.arange(2)), 1, probs=up(np.full(2, 0.5))),
        STATUS,
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_reads_back_one_status_at_most(emulate, name):
    cupy, (call, downloads) = emulate(), CALLS[name]
    result = call(wb.Generator(0, backend="cupy"), cupy.asarray)
    assert cupy.process.downloads == downloads
    assert_same_bits(result.get(), call(reference(), np.asarray))


def test_tokens_take_one_launch_on_the_device_of_their_logits(emulate):
    cupy = emulate()
    logits = cupy.asarray(np.stack([X, -X]).astype(np.float16))
    with mock.patch.object(cupy.process, "launch", wraps=cupy.process.launch) as launch:
        wb.sample_tokens(Foreign(logits), [1, 2], 0, top_k=[9, 0], top_p=0.9, return_log_prob=True)
    assert launch.call_count == 1


def test_a_missing_barrier_is_caught(emulate, build_device):
    code, kernels = sources.source("tokens.cu", "convert.cu"), ["tokens<F32>", "unpack_mask"]
    barrier = "__syncthreads();  // The bins are complete only when every warp has ended its pass."
    assert code.count(barrier) == 1
    emulate(program=build_device(code.replace(barrier, ""), kernels), kernels=kernels)
    with pytest.raises((DeviceFault, AssertionError)):
        assert_same_bits(DeviceLibrary().token_probs(X, top_p=0.5), wb.token_probs(X, top_p=0.5))


def test_the_conformance_rates_meet_both_ways_to_scale_16_bits():
    factors = [exact_factor(1 - rate, np.dtype(np.float16)) for rate in (0.1, 0.4)]
    assert factors == [pytest.approx(1 / 0.9), 0]


def test_a_new_sampler_needs_no_screen(emulate):
    def check(scale):
        require(scale > 0.5, "scale must be over a half", scale=scale)

    def accept(device, dtype, scale):
        device.enforce(Rule(check, (scale,)))
        return 0.0, scale

    def draw(scale):
        centred = Elementwise("normal", float_dtype, accept)
        return centred.draw(backends.load("cupy"), lambda: Stream(0, 0), {"scale": scale}, None)

    cupy = emulate()
    assert_same_bits(draw(cupy.asarray(X + 1)).get(), reference().normal(0, X + 1))
    with pytest.raises(ValueError, match=r"over a half, but scale\[0\] is 0\.1"):
        draw(cupy.asarray(X))


class Foreign:
    """Another library's device array."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        if self.array is None:
            raise BufferError("it is sparse")
        return self.array


def test_any_array_comes_to_the_host(emulate):
    x = emulate().asarray(X)
    for array in (x, Foreign(x), X):
        assert type(backends.to_host(array)) is np.ndarray
        assert_same_bits(backends.to_host(array), X)
    assert backends.to_host(X) is X


def test_foreign_arrays_are_shared_through_dlpack(emulate):
    x = Foreign(emulate().asarray(X))
    rng = wb.Generator(0, backend="cupy")
    assert rng.dropout(x, 0.3, out=x) is x
    assert_same_bits(x.array.get(), reference().dropout(X, 0.3))
    with pytest.raises(TypeError, match="x cannot be shared with CuPy: it is sparse"):
        rng.dropout(Foreign(None))
    with pytest.raises(TypeError, match="on a GPU, but this backend runs on the CPU"):
        reference().dropout(x)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("x", lambda rng, tensor: rng.dropout(tensor)),
        ("out", lambda rng, tensor: rng.normal(out=tensor)),
        ("logits", lambda rng, tensor: rng.categorical(logits=tensor)),
        ("add_to", lambda rng, tensor: wb.categorical_grad(0, 1, logits=X, add_to=tensor)),
    ],
)
def test_a_tensor_that_requires_gradients_is_refused_by_name(emulate, name, call):
    tensor, rng = Foreign(emulate().asarray(X)), wb.Generator(0, backend="cupy")
    tensor.requires_grad = True
    with pytest.raises(TypeError, match=rf"^{name} requires gradients.*pass {name}\.detach\(\)"):
        call(rng, tensor)
    assert rng.state["calls"] == 0


@needs_bfloat16
def test_a_bfloat16_tensor_serves_where_a_bfloat16_array_does(emulate):
    cupy, rng, x = emulate(), wb.Generator(0, backend="cupy"), X.astype(BFLOAT16)
    tensor = Foreign(cupy.asarray(x))
    assert_same_bits(rng.bernoulli(tensor).get(), reference().bernoulli(x))
    assert_same_bits(wb.Generator(0, backend="cupy").dropout(tensor).get(), reference().dropout(x))
    cupy.from_dlpack = mock.Mock(side_effect=NotImplementedError("CuPy does not support bfloat16"))
    with pytest.raises(TypeError, match=r"p cannot be shared with CuPy: .*bfloat16"):
        rng.bernoulli(tensor)


def test_a_mask_built_on_the_host_follows_x(emulate):
    x, mask = emulate().asarray(X), wb.Mask(X > 0.5, 0.25)
    assert_same_bits(mask.apply(x).get(), mask.apply(X))
    with pytest.raises(TypeError, match="on a GPU"):
        reference().dropout(X, return_mask=True)[1].apply(x)


def test_arrays_that_a_kernel_cannot_use_are_refused(emulate):
    cupy, rng = emulate(), wb.Generator(0, backend="cupy")
    x, elsewhere = cupy.asarray(X), cupy.asarray(X)
    elsewhere.device = SimpleNamespace(id=1)
    with pytest.raises(ValueError, match=r"x is on GPU 1.*Device\(1\)"):
        rng.dropout(elsewhere)
    with pytest.raises(ValueError, match="not aligned"):
        rng.dropout(cupy.ndarray((3,), np.float32, x.data + 1))
    with pytest.raises(TypeError, match="a device array on the GPU"):
        rng.normal(out=X.copy())
    with pytest.raises(TypeError, match="not available on a GPU"):
        rng.binomial(3, 0.5, dtype=np.dtype(np.int32).newbyteorder())
    assert rng.state["calls"] == 0


def test_indices_past_32_bits(emulate):
    """Only the last warps of these grids run, so their gigabytes are never touched."""
    cupy, size = emulate("emulated-backwards"), 2**32 + 960
    backends.load("cupy").card.max_blocks, cupy.process.most_warps = 2**31 - 1, 9
    rng = wb.Generator(5, backend="cupy")

    def tail(array):
        start = (array.size - 64) * array.dtype.itemsize
        return cupy.ndarray((64,), array.dtype, array.data + start).get()

    def last_words(call, total, count):
        numbers = np.arange((total - count) // 4, total // 4, dtype=np.uint64)
        return philox.blocks(Stream(5, call), numbers).ravel()

    expected = unit_float64(philox.join(last_words(0, 2 * size, 128))) < 0.5
    assert_same_bits(tail(rng.bernoulli(0.5, size)), expected)

    row = np.arange(1, 65, dtype=np.float16)
    x = cupy.ndarray((size // 128 + 1, 64), row.dtype, cupy.asarray(row).data, (0, 2))
    y, mask = rng.dropout(x, 0.5, return_mask=True)
    expected = np.where(last_words(1, x.size, 64) >= 2**31, 2 * row, 0)
    assert_same_bits(tail(y), expected)
    assert_same_bits(tail(mask.apply(x)), expected)


PLANTED = {
    "one past the end": (
        "if (first + j < count) body",
        "if (first + j <= count) body",
        "heap-buffer-overflow",
    ),
    "a lane skips a shuffle": (
        "if (N == 4) kept |=",
        "if (N == 4 && inside) kept |=",
        "not every lane",
    ),
    "the wrong block": (
        "u64(part.first + group * N) / (16 / sizeof(Word))",
        "u64(part.first + group * N)",
        "Mismatched elements",
    ),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_indexing_error_is_caught(emulate, build_device, name):
    sound, wrong, report = PLANTED[name]
    code, kernels = (
        sources.source("dropout.cu", "convert.cu"),
        ["dropout<F32, true>", "unpack_mask"],
    )
    assert code.count(sound) == 1
    emulate(program=build_device(code.replace(sound, wrong), kernels), kernels=kernels)
    with pytest.raises((DeviceFault, AssertionError), match=report):
        assert_same_bits(
            DeviceLibrary().generator().dropout(X, 0.3, return_mask=True)[0],
            reference().dropout(X, 0.3),
        )


def test_a_mask_is_refused_on_another_device(emulate):
    cupy = emulate()
    _, mask = wb.Generator(0, backend="cupy").dropout(X, return_mask=True)
    cupy.cuda.runtime.getDevice = lambda: 1
    for use in (lambda: mask.kept, lambda: mask.apply(X)):
        with pytest.raises(ValueError, match="the mask is on GPU 0"):
            use()


def test_an_array_that_cupy_would_copy_or_must_not_write_is_refused(emulate):
    cupy, rng = emulate(), wb.Generator(0, backend="cupy")
    x = cupy.asarray(X)
    cupy.asarray = lambda _: x
    for data, message in (
        ((x.data.ptr + 4096, False), "current device"),
        ((x.data.ptr, True), "read-only"),
    ):
        with pytest.raises(ValueError, match=message):
            rng.normal(out=SimpleNamespace(__cuda_array_interface__={"data": data}))
