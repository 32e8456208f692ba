"""Layer 3, beyond the conformance suite: what only a real card can show."""

import pickle

import numpy as np
import pytest

import workbench as wb
from workbench import backends
from workbench.backends.numpy import philox
from workbench.backends.protocol import Stream

from support import BFLOAT16, assert_same_bits, needs_bfloat16, reference

pytestmark = pytest.mark.gpu

X = np.linspace(0.1, 0.9, 100_001, dtype=np.float32)


def test_an_array_of_more_than_2_to_the_31_elements(cupy):
    size = 2**31 + 2**20
    if cupy.cuda.runtime.memGetInfo()[0] < 3 * size:
        pytest.skip("this needs 6.5 GB of free GPU memory")
    x = cupy.ones(size, np.float16)
    _, mask = wb.Generator(5, backend="cupy").dropout(x, 0.5, out=x, return_mask=True)
    mask.apply(x, out=x)
    for start in (0, 2**31 - 2048, size - 4096):
        words = philox.blocks(Stream(5, 0), np.arange(1024, dtype=np.uint64) + start // 4).ravel()
        assert_same_bits(x[start : start + 4096].get(), np.float16(4) * (words >= 2**31))


@pytest.mark.parametrize(("threads", "max_blocks"), [(32, 1), (96, 7), (512, 2**20)])
def test_the_launch_shape_changes_nothing(cupy, monkeypatch, threads, max_blocks):
    card = backends.load("cupy").card
    monkeypatch.setattr(card, "threads", threads)
    monkeypatch.setattr(card, "max_blocks", max_blocks)
    ours, theirs = wb.Generator(0, backend="cupy"), reference()
    assert_same_bits(ours.dropout(X, 0.3).get(), theirs.dropout(X, 0.3))
    assert_same_bits(
        ours.categorical(logits=cupy.asarray(X), draws=999).get(),
        theirs.categorical(logits=X, draws=999),
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("spread", [0.01, 1, 4])
def test_a_real_vocabulary_gives_the_references_tokens_every_time(cupy, dtype, spread):
    """Many warps add to one histogram here, so a race would show as a result that varies."""
    logits = (spread * np.random.default_rng(0).standard_normal((12, 128_256))).astype(dtype)
    settings = {
        "top_k": [0, 50, 5000] * 4,
        "top_p": [1, 0.5, 0.9, 0.999] * 3,
        "return_log_prob": True,
    }
    expected = wb.sample_tokens(logits, np.arange(12), 3, backend="numpy", **settings)
    on_card = cupy.asarray(logits)
    for _ in range(20):
        drawn = wb.sample_tokens(on_card, np.arange(12), 3, **settings)
        for actual, wanted in zip(drawn, expected, strict=True):
            assert_same_bits(actual.get(), wanted)


def test_a_shuffle_with_thousands_of_ties(cupy):
    shuffled = wb.Generator(0, backend="cupy").permutation(2**22 + 3)
    assert_same_bits(shuffled.get(), reference().permutation(2**22 + 3))


def test_work_goes_on_the_current_stream(cupy):
    """A stream that is being captured runs nothing until its graph is launched."""
    rng, x = wb.Generator(0, backend="cupy"), cupy.asarray(X)
    wb.Generator(0, backend="cupy").dropout(x)  # compiles, which a capture does not allow
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        rng.dropout(x, 0.3, out=x)
        graph = stream.end_capture()
        assert_same_bits(x.get(), X)
        graph.launch()
        assert_same_bits(x.get(), reference().dropout(X, 0.3))


@pytest.fixture
def torch(cupy):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


def test_a_pytorch_tensor_is_changed_in_place(torch):
    x = torch.from_numpy(X).cuda()[::2]
    assert wb.Generator(0, backend="cupy").dropout(x, 0.3, out=x) is x
    assert_same_bits(x.cpu().numpy(), reference().dropout(X[::2], 0.3))


def hold_up(cupy, torch):
    """Keep CuPy's stream busy for 2**28 cycles, so that work which does not wait gets ahead."""
    stream = cupy.cuda.get_current_stream().ptr
    with torch.cuda.stream(torch.cuda.ExternalStream(stream) if stream else None):
        torch.cuda._sleep(2**28)


@pytest.mark.parametrize("on_a_side_stream", ["PyTorch", "CuPy"])
def test_pytorch_neither_reads_nor_overwrites_too_early(cupy, torch, on_a_side_stream):
    ours, theirs = cupy.cuda.Stream.null, torch.cuda.default_stream()
    if on_a_side_stream == "CuPy":
        ours = cupy.cuda.Stream(non_blocking=True)
    else:
        theirs = torch.cuda.Stream()
    for seed in range(2):  # the first round loads kernels, which makes every stream wait
        x, out, copy = (torch.from_numpy(X).cuda() for _ in range(3))
        torch.cuda.synchronize()
        with ours:
            hold_up(cupy, torch)
            with torch.cuda.stream(theirs):
                wb.Generator(seed, backend="cupy").dropout(x, 0.3, out=out)
                copy.copy_(out)
                x.zero_()
        torch.cuda.synchronize()
        for result in (copy, out):
            assert_same_bits(result.cpu().numpy(), reference(seed).dropout(X, 0.3))


def test_a_pinned_tensor_may_be_overwritten_after_the_call(cupy, torch):
    for seed in range(2):
        x = torch.from_numpy(X).pin_memory()
        hold_up(cupy, torch)
        y = wb.Generator(seed, backend="cupy").dropout(x, 0.3)
        x.zero_()
        assert_same_bits(y.get(), reference(seed).dropout(X, 0.3))


@needs_bfloat16
def test_tensors_that_require_gradients_or_are_bfloat16(torch):
    rng, x = wb.Generator(0, backend="cupy"), torch.from_numpy(X).cuda()
    expected = reference().categorical(logits=X.astype(BFLOAT16), draws=99)
    assert_same_bits(rng.categorical(logits=x.bfloat16(), draws=99).get(), expected)
    out = wb.Generator(0, backend="cupy").normal(out=x.bfloat16())
    assert_same_bits(wb.to_host(out), reference().normal(size=X.size, dtype=BFLOAT16))
    with pytest.raises(TypeError, match=r"pass x\.detach\(\)"):
        rng.dropout(x.requires_grad_())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_pytorch_layer_gives_the_cpus_mask_on_any_stream(torch, dtype):
    results, layer = [], wb.torch.Dropout(0.3)
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(2**26)
            x = torch.from_numpy(X).to(device, getattr(torch, dtype)).clone().requires_grad_()
            (y := layer(x)).backward(y.detach())
            results.append((y.cpu(), x.grad.cpu()))
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("wrapper", ["compile", "checkpoint"])
def test_a_wrapped_pytorch_layer_gives_the_eager_values_and_gradients(torch, wrapper):
    from torch.utils.checkpoint import checkpoint

    def block(x):
        return wb.torch.dropout(2 * x) * wb.torch.dropout(x, 0.75)

    def checkpointed(x):
        return checkpoint(block, x, use_reentrant=False)

    wrapped = torch.compile(block, fullgraph=True) if wrapper == "compile" else checkpointed
    results = []
    for call in (block, wrapped):
        torch.manual_seed(0)
        x = torch.from_numpy(X).cuda().requires_grad_()
        y = call(x)
        y.sum().backward()
        results.append((y.detach(), x.grad))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_the_pytorch_layer_refuses_to_be_captured(torch):
    x = wb.torch.dropout(torch.ones(9, device="cuda"))
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(RuntimeError, match="replay"):
        wb.torch.dropout(x + 1)


def test_generators_and_masks_pickle(cupy):
    rng = wb.Generator(0, backend="cupy")
    y, mask = rng.dropout(X, return_mask=True)
    twin, same_mask = pickle.loads(pickle.dumps((rng, mask)))
    assert_same_bits(twin.bits(9).get(), rng.bits(9).get())
    assert_same_bits(same_mask.apply(X).get(), y.get())
