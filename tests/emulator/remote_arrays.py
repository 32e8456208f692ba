"""CuPy's arithmetic, played by NumPy. As on a card, these arrays never mix with the host's."""

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


def unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array cannot take part in work on the card")
    if isinstance(value, tuple | list):
        return type(value)(map(unwrapped, value))
    return value.values if isinstance(value, Remote) else value


def on_card(function, *arguments, **keywords):
    return Remote(function(*unwrapped(arguments), **keywords))


class Remote(NDArrayOperatorsMixin):
    def __init__(self, values):
        self.values = np.asarray(values)
        self.shape, self.dtype, self.size = self.values.shape, self.values.dtype, self.values.size

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs):
        return on_card(getattr(ufunc, method), *inputs)

    def __array_function__(self, function, types, arguments, keywords):
        if function is np.asarray:
            return Remote(*arguments)
        return on_card(function, *arguments, **keywords)

    def __getattr__(self, name):
        if name not in ("all", "astype", "copy", "max", "prod", "sum"):
            raise AttributeError(name)
        return lambda *arguments, **keywords: on_card(
            getattr(self.values, name), *arguments, **keywords
        )

    def __getitem__(self, index):
        return on_card(self.values.__getitem__, index)

    def __len__(self):
        return len(self.values)

    def __bool__(self):
        return bool(self.values)

    def __float__(self):
        return float(self.values)


class RemoteCupy:
    asarray = from_dlpack = Remote

    def __init__(self):
        self.downloads = []  # the number of values in each

    def asnumpy(self, array):
        self.downloads.append(array.size)
        return array.values
