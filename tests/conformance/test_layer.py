import json

import numpy as np
import pytest

import workbench as wb

from support import ALL_FLOATS, assert_same_bits, reference

X, GRAD = reference(1).normal(size=(2, 6, 10), dtype=np.float32)


@pytest.mark.parametrize("dtype", ALL_FLOATS)
@pytest.mark.parametrize("mode", ["upscale_in_train", "downgrade_in_infer"])
def test_a_layer_is_dropout_on_a_spawned_stream(lib, mode, dtype):
    settings = {"mode": mode, "noise_shape": (None, 1)}
    layer, (stream,) = lib.Dropout(0.3, rng=4, **settings), reference(4).spawn(1)
    x, grad = X.astype(dtype), GRAD.astype(dtype)
    for training in (True, False, True):
        layer.train(training)
        y, mask = stream.dropout(x, 0.3, training=training, return_mask=True, **settings)
        assert_same_bits(layer.forward(x), y)
        assert_same_bits(layer.backward(grad), mask.apply(grad))


def test_both_passes_work_in_place_with_one_bit_an_element(lib):
    layer, twin = lib.Dropout(rng=2), wb.Dropout(rng=2, backend="numpy")
    x, grad = X.copy(), GRAD.copy()
    assert layer.forward(x, out=x) is x
    assert_same_bits(x, twin(X))
    x[:] = np.nan
    assert layer.backward(grad, out=grad) is grad
    assert_same_bits(grad, twin.backward(GRAD))
    assert layer.mask.nbytes == 8


@pytest.mark.parametrize("shard", [None, wb.Shard((12, 31), np.s_[1::2, 2::3])], ids=str)
@pytest.mark.parametrize("training", [True, False])
def test_a_state_saved_between_the_passes_resumes_on_another_backend(lib, shard, training):
    saved = wb.Dropout(keep_prob=0.9, mode="downscale_in_infer", rng=3, backend="numpy")
    saved.train(training).forward(X, shard=shard)
    saved.rate = 0.6
    resumed = lib.Dropout()
    resumed.load_state_dict(json.loads(json.dumps(saved.state_dict())))
    assert resumed.state_dict() == saved.state_dict()
    assert_same_bits(resumed.backward(GRAD), saved.backward(GRAD))
    assert_same_bits(resumed.train().forward(X, shard=shard), saved.train()(X, shard=shard))


def test_workers_stay_in_step_while_the_batch_and_the_layout_change(lib):
    whole = wb.Dropout(0.2, noise_shape=(None, None), rng=5, backend="numpy")
    workers = [lib.Dropout(0.2, rng=5) for _ in range(4)]
    for step, rows in enumerate([6, 1, 0, 5, 2, 6]):
        x, grad = X[:rows], GRAD[:rows]
        y, back = whole(x), whole.backward(grad)
        for number, worker in enumerate(workers):
            shard = wb.Shard.block(x.shape, number, 4)
            if step % 2:
                shard = wb.Shard.cyclic(x.shape, divmod(number, 2), (2, 2))
            assert_same_bits(worker.forward(x[shard.index], shard=shard), y[shard.index])
            assert_same_bits(worker.backward(grad[shard.index]), back[shard.index])


def test_a_refused_pass_changes_nothing(lib):
    layer = lib.Dropout(rng=6)
    with pytest.raises(RuntimeError, match="call forward first"):
        layer.backward(GRAD)
    layer.forward(X)
    state, expected, out = layer.state_dict(), layer.backward(GRAD), GRAD.copy()
    with pytest.raises(ValueError, match=r"grad must .* \(6, 10\), but has shape \(2, 6, 10\)"):
        layer.backward(np.stack([GRAD, GRAD]), out=out)
    with pytest.raises(TypeError, match="grad must have dtype"):
        layer.backward(GRAD.astype(int))
    with pytest.raises(ValueError, match="out must have shape"):
        layer.forward(X[:2], out=out)
    assert layer.state_dict() == state
    assert_same_bits(out, GRAD)
    assert_same_bits(layer.backward(GRAD), expected)
