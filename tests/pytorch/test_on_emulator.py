"""What workbench.torch does with CUDA tensors, played by stand-ins on the GPU emulator."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from emulator.fake_cupy import Stream
from support import assert_same_bits, reference

X = np.linspace(1, 2, 60, dtype=np.float32).reshape(6, 10)


class CudaTensor:
    is_cuda, is_cpu, device = True, False, SimpleNamespace(index=0)

    def __init__(self, cupy, array):
        self.cupy, self.array, self.shape, self.nbytes = cupy, array, array.shape, array.nbytes

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        return self.array

    def detach(self):
        return self

    def is_neg(self):
        return False

    def _is_zerotensor(self):
        return False

    def new_empty(self, length, dtype):
        return CudaTensor(self.cupy, self.cupy.empty((length,), np.uint8))


class NegatedView(CudaTensor):
    """Its memory holds its values with their signs flipped, and DLPack hands over that memory."""

    def __init__(self, cupy, values):
        super().__init__(cupy, cupy.asarray(-values))
        self.values = values
        self.clones = []

    def is_neg(self):
        return True

    def clone(self):
        """The clone is kept, since PyTorch reuses memory only after its stream's earlier work."""
        self.clones.append(CudaTensor(self.cupy, self.cupy.asarray(self.values)))
        return self.clones[-1]

    def copy_(self, source):
        self.cupy.streams[77].synchronize()
        self.values = source.array.get()
        return self


@pytest.fixture
def card(torch, wt, emulate, monkeypatch):
    """The stand-in for CuPy. PyTorch's current stream is number 77, and puts off all its work."""
    cupy = emulate()
    cupy.streams[77] = Stream(77)
    cupy.streams[77].busy = True

    def from_external(stream):
        return mock.patch.object(cupy, "stream", cupy.streams[stream.__cuda_stream__()[1]])

    cupy.cuda.Device = contextlib.nullcontext
    cupy.cuda.Stream = SimpleNamespace(from_external=from_external)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=77))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(torch, "empty_like", lambda x: CudaTensor(cupy, cupy.asarray(0 * X)))
    return cupy


@pytest.mark.slow
@pytest.mark.parametrize("noise", [None, (6, 1)])
def test_the_cpus_mask_on_pytorchs_stream(wt, card, noise):
    y, mask = wt.kernels.dropout(x := CudaTensor(card, card.asarray(X)), 5, 0.3, noise, None)
    again = wt.kernels.apply_mask(x, mask, 0.3, noise)
    assert not y.array.get().any()
    card.streams[77].synchronize()
    for result in (y, again):
        assert_same_bits(result.array.get(), reference(5).dropout(X, 0.3, noise_shape=noise))


@pytest.mark.slow
def test_a_negated_view_keeps_its_signs(wt, card):
    x = NegatedView(card, X)
    y, mask = wt.kernels.dropout(x, 5, 0.3, None, None)
    gradient = wt.kernels.apply_mask(x, mask, 0.3, None)
    assert wt.kernels.dropout(x, 5, 0.3, None, None, inplace=True)[0] is x
    for result in (y.array.get(), gradient.array.get(), x.values):
        assert_same_bits(result, reference(5).dropout(X, 0.3))


@pytest.mark.slow
def test_a_capture_is_refused(torch, wt, card, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.raises(RuntimeError, match="would replay one mask"):
        wt.kernels.dropout(CudaTensor(card, card.asarray(X)), 5, 0.3, None, None)
