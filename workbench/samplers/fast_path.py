"""Numbering a generator's calls, and sending each one the short way or the general way.

The *general way* is the rest of this folder: Python reads and checks every argument, and then calls
a kernel. For a hundred values, that Python takes ten times as long as the drawing. So a *small*
call, of up to 4,096 values with plain arguments, first tries the *short way*:

1. The `_draw_...` method rules out what the short way cannot do, such as `out` or a shard.
2. It builds a *key* from the kernel's name, the dtype as the caller spelled it, and the types of
   the parameters. `rng.normal(0, 2.5, 100)` has the key ("normal", None, int, float).
3. `_small` looks the key up in the backend's table, and finds a compiled function and the result's
   dtype. The first call with a key has `_prepare` judge the types, and make the entry.
4. The compiled function checks the parameters' values, and fills the result.

The invariant is that a caller can tell the two ways apart only by the time. The short way never
words an error: whatever it doubts goes the general way, with no call number taken.
tests/backends/test_small_calls.py compares the two on odd arguments of every sort.

A small call takes about a microsecond, of which one more Python call is a few per cent. That is why
the methods here repeat a few lines and do not share them through a helper, and why their arguments
are passed by position.
"""

import contextlib
from math import prod
from typing import Any

import numpy as np
from numpy import empty

from workbench.backends.host import fork_safe_lock
from workbench.backends.protocol import Array, Backend, Prepared, Stream
from workbench.samplers import categorical, continuous, counts, dropout, integers, items
from workbench.samplers.arguments import SMALL, flag, small_array
from workbench.samplers.mask import Mask, Settings
from workbench.samplers.outputs import dtype_argument

#: The types of scalar that compiled code may be given. A bool or a string must meet the checks.
_NUMBERS = {float, int, np.float64, np.int64}
#: How compiled code is told the form of a categorical's row.
_PROBS, _WEIGHTS, _LOGITS = range(3)
#: From this many draws on, a multinomial's rows are drawn together, a class at a time.
_MANY_DRAWS = 16
_UPSCALE = "upscale_in_train"
_FIRST_AXIS = 0
_NO_MASK = np.empty(0, np.uint8)

#: One lock guards every generator's count, so that threads never take the same call number.
_counting = fork_safe_lock()


class CallRouter:
    """The base of `Generator`: a seed, a backend, and a count of calls that threads may share.

    Each `_draw_...` method takes the arguments of the generator's method of that name, as the user
    gave them and still unchecked.
    """

    _seed: int
    _calls: int

    def _use(self, backend: Backend) -> None:
        """Compute on `backend` from here on, and decide whether the short way is open."""
        self._backend = backend
        # The short way does not call `_next_stream`. So it is closed to a subclass that overrides
        # that to force its words, and to a count so high that the last call number is in reach.
        is_plain = type(self)._next_stream is CallRouter._next_stream and self._calls < 2**63
        self._prepared = backend.prepared if is_plain else None

    def _next_stream(self) -> Stream:
        """Take the next call number, for a call that the general way has accepted."""
        with _counting:
            call = self._calls
            if call == 2**64 - 1:
                raise ValueError("this generator has used all of its 2**64 - 1 calls")
            self._calls = call + 1
        return Stream(self._seed, call)

    def _prepare(self, key: tuple[Any, ...]) -> Prepared | None:
        """Make and return the table's entry for `key`, or None if the short way cannot serve it."""
        kernel, dtype, *kinds = key
        array_dtypes = [kind for kind in kinds if isinstance(kind, np.dtype)]
        if self._prepared is None or not {*kinds} <= {*_NUMBERS, *array_dtypes}:
            return None
        with contextlib.suppress(TypeError):
            dtype = dtype_argument(dtype)
        if not isinstance(dtype, np.dtype):
            return None
        fill = self._backend.prepare(kernel, dtype, *array_dtypes)
        return None if fill is None else self._prepared.setdefault(key, (fill, dtype))

    def _small(self, key: tuple[Any, ...], size: Any, parameters: tuple[Any, ...]) -> Array | None:
        """Return the call's result by the short way, or None if it must go the general way.

        In `key`, a scalar parameter stands as its type, and an array as its dtype.
        """
        if type(size) is int:
            count = size
        elif size is None:
            count = 1
        elif type(size) is tuple and {*map(type, size)} <= {int} and min(size, default=1) > 0:
            count = prod(size)
        else:
            return None
        if not 0 < count <= SMALL:
            return None
        try:
            fill, dtype = self._prepared[key]  # type: ignore[index]
        except KeyError:
            prepared = self._prepare(key)
            if prepared is None:
                return None
            fill, dtype = prepared
        except TypeError:  # There is no table, or what was given as a dtype cannot be in a key.
            return None
        out = empty(count, dtype)
        with _counting:
            try:
                if not fill(self._seed, self._calls, out, *parameters):
                    return None
            except (OverflowError, TypeError):  # A Python integer is too large for compiled code.
                return None
            self._calls += 1
        if count is size:  # The size was an int, so `out` has its shape already.
            return out
        return out[0] if size is None else out.reshape(size)

    def _draw_bits(self, size: Any) -> Array:
        result = self._small(("bits", "uint32"), size, ())
        if result is not None:
            return result
        return counts.bits(self._backend, self._next_stream, size)

    def _draw_uniform(
        self, low: Any, high: Any, size: Any, dtype: Any, out: Any, shard: Any
    ) -> Array:
        if out is None and shard is None:
            result = self._small(("uniform", dtype, type(low), type(high)), size, (low, high))
            if result is not None:
                return result
        given = {"low": low, "high": high}
        return continuous.UNIFORM.draw(
            self._backend, self._next_stream, given, size, dtype, out, shard
        )

    def _draw_normal(
        self, loc: Any, scale: Any, size: Any, dtype: Any, out: Any, shard: Any
    ) -> Array:
        if out is None and shard is None:
            result = self._small(("normal", dtype, type(loc), type(scale)), size, (loc, scale))
            if result is not None:
                return result
        given = {"loc": loc, "scale": scale}
        return continuous.NORMAL.draw(
            self._backend, self._next_stream, given, size, dtype, out, shard
        )

    def _draw_truncated_normal(
        self, loc: Any, scale: Any, low: Any, high: Any, size: Any, dtype: Any, out: Any, shard: Any
    ) -> Array:
        if out is None and shard is None:
            key = ("truncated_normal", dtype, type(loc), type(scale), type(low), type(high))
            result = self._small(key, size, (loc, scale, low, high))
            if result is not None:
                return result
        given = {"loc": loc, "scale": scale, "low": low, "high": high}
        return continuous.TRUNCATED_NORMAL.draw(
            self._backend, self._next_stream, given, size, dtype, out, shard
        )

    def _draw_integers(
        self, low: Any, high: Any, size: Any, dtype: Any, endpoint: Any, out: Any, shard: Any
    ) -> Array:
        if high is None:
            low, high = 0, low
        if endpoint is not False:
            endpoint = flag("endpoint", endpoint)
        if out is None and shard is None and type(low) is type(high) is int:
            key = ("integers", "int64" if dtype is None else dtype)
            result = self._small(key, size, (low, high + 1 if endpoint else high))
            if result is not None:
                return result
        given = {"low": low, "high": high}
        sampler = integers.INTEGERS_WITH_ENDPOINT if endpoint else integers.INTEGERS
        return sampler.draw(self._backend, self._next_stream, given, size, dtype, out, shard)

    def _draw_permutation(self, n: Any, axis: Any) -> Array:
        if type(n) is int and axis is _FIRST_AXIS:
            result = self._small(("permutation", "int64"), n, ())
            if result is not None:
                return result
        return items.permutation(self._backend, self._next_stream, n, axis)

    def _draw_bernoulli(self, p: Any, size: Any) -> Array:
        result = self._small(("bernoulli", "bool", type(p)), size, (p,))
        if result is not None:
            return result
        return counts.BERNOULLI.draw(self._backend, self._next_stream, {"p": p}, size)

    def _draw_binomial(self, n: Any, p: Any, size: Any, dtype: Any) -> Array:
        if dtype is np.int64:
            result = self._small(("binomial", dtype, type(n), type(p)), size, (n, p))
            if result is not None:
                return result
        return counts.BINOMIAL.draw(self._backend, self._next_stream, {"n": n, "p": p}, size, dtype)

    def _draw_multinomial(self, n: Any, probs: Any, draws: Any, dtype: Any, size: Any) -> Array:
        row = small_array(probs) if dtype is np.int64 and size is None else None
        if row is not None and row.ndim == 1:
            are_many = type(draws) is int and draws >= _MANY_DRAWS
            key = ("multinomial:many" if are_many else "multinomial", "int64", row.dtype, type(n))
            shape = (*draws, row.size) if type(draws) is tuple else (draws, row.size)
            result = self._small(key, shape, (row.ravel(), n))
            if result is not None:
                return result
        return counts.multinomial(self._backend, self._next_stream, n, probs, draws, dtype, size)

    def _draw_categorical(
        self,
        probs: Any,
        weights: Any,
        logits: Any,
        draws: Any,
        dtype: Any,
        return_log_prob: Any,
        replace: Any,
    ) -> Array | tuple[Array, Array]:
        is_usual = dtype is np.int32 and return_log_prob is False and replace is True
        if not is_usual or draws is None:
            row = None
        elif weights is None and logits is None:
            form, row = _PROBS, small_array(probs)
        elif probs is None and logits is None:
            form, row = _WEIGHTS, small_array(weights)
        elif probs is None and weights is None:
            form, row = _LOGITS, small_array(logits)
        else:
            row = None
        # The short way takes a single row, which may be a batch of one, as with the shape (1, K).
        if row is not None and row.size and row.shape[-1:] == (row.size,):
            if row.ndim == 1 and type(draws) is int:
                size: Any = draws
            else:  # An empty shape becomes None, which gives a scalar.
                size = row.shape[:-1] + (draws if type(draws) is tuple else (draws,)) or None
            result = self._small(("categorical", "int32", row.dtype), size, (row.ravel(), form))
            if result is not None:
                return result
        options = (probs, weights, logits)
        return categorical.categorical(
            self._backend, self._next_stream, options, draws, dtype, return_log_prob, replace
        )

    def _draw_dropout(
        self,
        x: Any,
        rate: Any,
        training: Any,
        mode: Any,
        noise_shape: Any,
        out: Any,
        return_mask: Any,
        shard: Any,
    ) -> Array | tuple[Array, Mask]:
        is_usual = training is True and type(return_mask) is bool and mode is _UPSCALE
        is_plain = is_usual and noise_shape is None and out is None and shard is None
        values = small_array(x) if is_plain else None
        if values is not None:
            dtype = values.dtype
            bits = np.empty((values.size + 7) // 8, np.uint8) if return_mask else _NO_MASK
            key = ("dropout", dtype, dtype, type(rate))
            y = self._small(key, values.size, (values.ravel(), rate, bits))
            if y is not None:
                if values.ndim != 1:
                    y = y.reshape(values.shape)
                if not return_mask:
                    return y
                return y, Mask._from_bits(
                    self._backend.choice, bits, y.shape, Settings(float(rate))
                )
        settings = Settings.read(rate, mode, training, self._backend.device)
        y, mask = dropout.dropout(
            self._backend, self._next_stream, x, settings, noise_shape, out, return_mask, shard
        )
        return y if mask is None else (y, mask)
