"""The generator's methods for people who come from NumPy.

None of these is a new sampler. `random`, `standard_normal`, `choice` and `shuffle` each make one
call of a sampler in generator.py, under the name and the arguments that NumPy gives it. For all
the rest of NumPy, and for libraries that insist on NumPy's own class, there is `as_numpy`.

The overloads above a method only tell type checkers what it returns, and a reader can skip them.
"""

# ArrayLike includes scalars, so the overloads that give a scalar overlap the rest, as NumPy's do.
# mypy: disable-error-code="overload-overlap"

from collections.abc import MutableSequence, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from workbench import backends
from workbench.backends.protocol import Array, Floats
from workbench.plumbing.eager import eager
from workbench.samplers import counts, items
from workbench.samplers.arguments import Size, flag
from workbench.samplers.fast_path import CallRouter

Whole: TypeAlias = int | np.integer[Any]
#: NumPy makes an array of any sequence, even of objects that `ArrayLike` does not cover.
Items: TypeAlias = ArrayLike | Sequence[Any]


class NumpySpellings(CallRouter):
    """The part of `Generator` that answers to NumPy's names."""

    @eager
    def as_numpy(self) -> np.random.Generator:
        """Return a real `numpy.random.Generator`, for SciPy, pandas and NumPy's other laws.

        This takes one call, whose first four words seed a PCG64DXSM. So the result has a stream of
        its own, which is new at each call and the same on every backend. That stream's bits never
        change. But NumPy's code turns them into values, and a release of NumPy may change how. The
        result draws on the host, in sequence, and takes no shard.

        >>> from workbench import Generator
        >>> Generator(0).as_numpy().poisson(3, size=4).shape
        (4,)
        """
        words = counts.bits(backends.load("numpy"), self._next_stream, 4)
        return np.random.Generator(np.random.PCG64DXSM(words.tolist()))

    @overload
    def random(self, size: None = None) -> np.float64: ...
    @overload
    def random(self, size: None = None, *, dtype: DTypeLike) -> np.floating[Any]: ...
    @overload
    def random(self, size: Size) -> NDArray[np.float64]: ...
    @overload
    def random(
        self, size: Size | None = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Floats: ...
    @eager
    def random(
        self, size: Size | None = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> np.floating[Any] | Floats:
        """Draw uniform values in [0, 1). This is `uniform(0, 1, size, dtype=dtype, out=out)`.

        >>> from workbench import Generator
        >>> Generator(0).random(3, np.float32)
        array([0.39904642, 0.88052016, 0.73571277], dtype=float32)
        """
        return self._draw_uniform(0.0, 1.0, size, dtype, out, None)

    @overload
    def standard_normal(self, size: None = None) -> np.float64: ...
    @overload
    def standard_normal(self, size: None = None, *, dtype: DTypeLike) -> np.floating[Any]: ...
    @overload
    def standard_normal(self, size: Size) -> NDArray[np.float64]: ...
    @overload
    def standard_normal(
        self, size: Size | None = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Floats: ...
    @eager
    def standard_normal(
        self, size: Size | None = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> np.floating[Any] | Floats:
        """Draw standard normal values. This is `normal(0, 1, size, dtype=dtype, out=out)`."""
        return self._draw_normal(0.0, 1.0, size, dtype, out, None)

    @overload
    def choice(
        self, a: Whole, size: None = None, replace: bool = True, p: ArrayLike | None = None,
        axis: int = 0, shuffle: bool = True,
    ) -> int: ...  # fmt: skip
    @overload
    def choice(
        self, a: Whole, size: Size, replace: bool = True, p: ArrayLike | None = None,
        axis: int = 0, shuffle: bool = True,
    ) -> NDArray[np.int64]: ...  # fmt: skip
    @overload
    def choice(self, a: Sequence[str], *, p: ArrayLike | None = None) -> np.str_: ...
    @overload
    def choice(self, a: Sequence[int], *, p: ArrayLike | None = None) -> np.int64: ...
    @overload
    def choice(self, a: Sequence[float], *, p: ArrayLike | None = None) -> np.float64: ...
    @overload
    def choice(
        self, a: Items, size: Size | None = None, replace: bool = True, p: ArrayLike | None = None,
        axis: int = 0, shuffle: bool = True,
    ) -> Array: ...  # fmt: skip
    @eager
    def choice(
        self,
        a: Items,
        size: Size | None = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> int | np.generic | Array:
        """Pick items of the array `a` along `axis`, or if `a` is an integer, numbers below it.

        With n items and k picks, the picks are numbered by one call of another sampler:

                        replace=True               replace=False
            no p        integers(0, n, k)          permutation(n)[:k], if n <= 8 k
            with p      categorical(p, draws=k)    categorical(p, draws=k, replace=False)

        Fewer distinct picks come from `integers(arange(k), n)`, as the first k swaps of a shuffle,
        so time and memory depend on k alone. `shuffle=False` lets NumPy leave its picks in any
        order. Ours come in a random order at no extra cost, so it changes nothing.

        >>> from workbench import Generator
        >>> Generator(0).choice(["a", "b", "c", "d"], 2, replace=False).tolist()
        ['a', 'd']
        """
        flag("shuffle", shuffle)
        return items.choice(self._backend, self._next_stream, a, size, replace, p, axis)

    @eager
    def shuffle(self, x: ArrayLike | MutableSequence[Any], axis: int = 0) -> None:
        """Reorder `x` in place along `axis`, as `permutation(x, axis)` would reorder a copy.

        `x` is an array or a tensor of any strides, or a list or another mutable sequence. Anything
        that cannot be written in place without harm is refused, such as a broadcast view or a
        pandas object. The shuffle needs room for one copy of `x`.

        >>> from workbench import Generator
        >>> cards = ["a", "b", "c", "d"]
        >>> Generator(0).shuffle(cards)
        >>> cards
        ['a', 'd', 'c', 'b']
        """
        items.shuffle(self._backend, self._next_stream, x, axis)
