"""Dropout as a layer of a network, with its own stream, a training switch and a backward pass.

The backward pass needs the forward pass's mask. A saved state leaves that mask out, and holds the
number of the call that drew it. The seed and that number are enough to draw the same mask again, so
a state is a few lines of JSON, however large the input was. docs/layer.md shows the layer in use.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from numpy.typing import ArrayLike

from workbench import backends
from workbench.backends.protocol import Array, Backend, Device, Floats, Shape, Stream
from workbench.generator import Generator, read_position, require_format
from workbench.plumbing.eager import eager
from workbench.samplers import dropout
from workbench.samplers.arguments import flag, integer, shape_argument, show
from workbench.samplers.dropout import Noise, NoiseShape, read_noise_shape
from workbench.samplers.mask import Mask, Settings, float_input, read_chance
from workbench.samplers.shard import Shard

STATE_FORMAT = "workbench.dropout"
STATE_VERSION = 1


class _ForwardPass(NamedTuple):
    """Records a forward pass. With the generator's seed, it is enough to draw the mask again."""

    shape: Shape
    settings: Settings
    shard: Shard | None
    call: int | None  # This is None for inference, which takes no call number.
    mask: Mask | None = None  # This is None after loading, until the mask is asked for.

    def as_json(self) -> dict[str, Any]:
        shard = self.shard and {
            "global_shape": list(self.shard.global_shape),
            "index": [[axis.start, axis.stop, axis.step] for axis in self.shard.index],
        }
        rate = self.settings.rate
        return {"shape": list(self.shape), "rate": rate, "call": self.call, "shard": shard}

    @classmethod
    def from_json(
        cls, stored: Any, mode: str, noise_shape: Noise, calls: int, host: Device
    ) -> Self:
        """Check and read a stored pass. `calls` is the count of the layer's generator."""
        shard = stored["shard"]
        call = stored["call"]
        if call is not None and not 0 <= integer("call", call) < calls:
            raise ValueError(f"its forward pass is call {call}, but its generator has made {calls}")
        if shard is not None:
            shard = Shard(shard["global_shape"], [slice(*axis) for axis in shard["index"]])
        shape = shape_argument("shape", stored["shape"])
        dropout.local_noise(noise_shape, shape, shard)  # This raises if the three do not agree.
        settings = Settings.read(stored["rate"], mode, training=call is not None, device=host)
        return cls(shape, settings, shard, call)


class Dropout:
    """Zeroes a fresh random share of its input at each step of training.

    Give `rate`, the chance of dropping, or `keep_prob`; with neither, the rate is 0.5. Both can be
    set between steps. `mode` and `noise_shape` are as in `Generator.dropout`.

    `rng` is a generator or a seed. The layer spawns its own stream from it, so loading one layer
    never rewinds another. Layers built from one generator differ; layers built from equal seeds
    are twins. `backend` defaults to the generator's, or else to a new one's.

    >>> layer = Dropout(keep_prob=0.5, rng=3)
    >>> layer([1.0, 2.0, 3.0, 4.0]), layer.backward([1.0, 1.0, 1.0, 1.0])
    (array([2., 4., 0., 8.]), array([2., 2., 0., 2.]))
    >>> layer.eval()([1.0, 2.0])
    array([1., 2.])
    """

    # A misspelt setting, such as PyTorch's `layer.p = 0.1`, must not pass in silence.
    __slots__ = ("__weakref__", "_keep_prob", "_last", "_noise_shape", "_rng", "_settings")

    @eager
    def __init__(
        self,
        rate: ArrayLike | None = None,
        *,
        keep_prob: ArrayLike | None = None,
        mode: str = "upscale_in_train",
        noise_shape: NoiseShape = None,
        rng: Generator | int | None = None,
        backend: str | None = None,
    ) -> None:
        if rate is not None and keep_prob is not None:
            raise ValueError(
                f"pass rate or keep_prob, not both; they are {show(rate)} and {show(keep_prob)}"
            )
        if not isinstance(rng, Generator):
            try:
                rng = Generator(rng, backend="numpy" if backend else None)
            except TypeError:
                raise TypeError(
                    f"rng must be a wb.Generator or an integer seed, but is {show(rng)}"
                ) from None
        runs_on = rng._backend if backend is None else backends.load(backend)
        rate = 0.5 if rate is None else rate
        self._settings = Settings.read(rate, mode, training=True, device=runs_on.device)
        self._keep_prob = 1 - self.rate
        if keep_prob is not None:
            self._set_keep_prob(read_chance("keep_prob", keep_prob, runs_on.device))
        self._noise_shape = read_noise_shape(noise_shape)
        self._last: _ForwardPass | None = None
        # Spawning comes last, so that a refused layer takes no call from the generator.
        (self._rng,) = rng.spawn(1)
        self._rng._use(runs_on)

    def _set_keep_prob(self, chance: float) -> None:
        self._settings = self._settings._replace(rate=1 - chance)
        self._keep_prob = chance

    @property
    def _backend(self) -> Backend:
        return self._rng._backend

    @property
    def rate(self) -> float:
        """This is the chance of dropping, from the next pass on. Setting it sets `keep_prob`."""
        return self._settings.rate

    @rate.setter
    def rate(self, rate: ArrayLike) -> None:
        chance = read_chance("rate", rate, self._backend.device)
        self._settings = self._settings._replace(rate=chance)
        self._keep_prob = 1 - chance

    @property
    def keep_prob(self) -> float:
        """1 - rate, or exactly the value that was set. Setting it sets `rate`."""
        return self._keep_prob

    @keep_prob.setter
    def keep_prob(self, keep_prob: ArrayLike) -> None:
        """This is 1 - rate, or exactly the value that was set. Setting it sets `rate` too."""
        self._set_keep_prob(read_chance("keep_prob", keep_prob, self._backend.device))

    @property
    def training(self) -> bool:
        """True at first. `backward` follows its forward pass, whatever this says by then."""
        return self._settings.training

    @training.setter
    def training(self, training: bool) -> None:
        """A new layer is training. `backward` follows its forward pass, even if this changes."""
        self._settings = self._settings._replace(training=flag("training", training))

    @property
    def mode(self) -> str:
        """This is "upscale_in_train" or "downgrade_in_infer", however the mode was spelled."""
        return self._settings.mode

    @property
    def noise_shape(self) -> Noise:
        """This is the noise shape as a tuple, or None for a decision for each element."""
        return self._noise_shape

    @property
    def backend(self) -> str:
        """This names the backend. Loading a state does not change it."""
        return self._backend.name

    @property
    @eager
    def mask(self) -> Mask | None:
        """This is the mask of the latest forward pass, or None before the first."""
        last = self._last
        if last is None:
            return None
        if last.mask is None:  # The pass was loaded from a state, which stores no mask.
            stream = Stream(self._rng.seed, last.call or 0)
            noise = dropout.local_noise(self._noise_shape, last.shape, last.shard)
            mask = dropout.mask_alone(self._backend, stream, last.settings, *noise)
            self._last = last = last._replace(mask=mask)
        return last.mask

    def train(self, training: bool = True) -> Self:
        """Set `training`, and return the layer itself."""
        self.training = training
        return self

    def eval(self) -> Self:
        """Switch to inference, which drops nothing and leaves the stream where it is."""
        return self.train(False)

    @eager
    def forward(
        self, x: ArrayLike, *, out: Array | None = None, shard: Shard | None = None
    ) -> Floats:
        """Drop and scale `x`, and keep the mask for `backward`. `out=x` works in place."""
        if isinstance(shard, Shard) and not self._rng._seeded:
            raise ValueError(
                "shard needs a seeded layer, or each worker would draw another mask; "
                "build the layer on every worker with the same seed, as in wb.Dropout(rng=0)"
            )
        settings = self._settings
        call = None

        def next_stream() -> Stream:
            """Take the generator's next stream, and note which call number this pass got."""
            nonlocal call
            stream = self._rng._next_stream()
            call = stream.call
            return stream

        noise_shape = self._noise_shape
        y, mask = dropout.dropout(
            self._backend, next_stream, x, settings, noise_shape, out, return_mask=True, shard=shard
        )
        self._last = _ForwardPass(tuple(y.shape), settings, shard, call, mask)
        return y

    __call__ = forward

    @eager
    def backward(self, grad: ArrayLike, *, out: Array | None = None) -> Floats:
        """Return the gradient in the latest forward pass's input, at that pass's rate and mode."""
        if self._last is None:
            raise RuntimeError("backward needs the mask of a forward pass; call forward first")
        values = float_input(grad, self._backend.device, "grad")
        if values.shape != self._last.shape:
            raise ValueError(
                f"grad must have the shape of the latest forward pass, {self._last.shape}, "
                f"but has shape {values.shape}"
            )
        assert self.mask is not None
        result = self.mask.apply(values, out=out)
        self._backend.device.hand_back((grad,))
        return result

    def state_dict(self) -> dict[str, Any]:
        """Return the settings, the stream and the latest forward pass, as plain JSON."""
        return {
            "format": STATE_FORMAT,
            "version": STATE_VERSION,
            "rate": self.rate,
            "keep_prob": self.keep_prob,
            "mode": self.mode,
            "noise_shape": None if self._noise_shape is None else list(self._noise_shape),
            "training": self.training,
            "generator": self._rng.state,
            "last_forward": self._last and self._last.as_json(),
        }

    @eager
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Become the layer that `state` describes, on this layer's backend."""
        self._load(state, self._backend.choice)

    def _load(self, state: Mapping[str, Any], backend: str) -> None:
        """Check the whole of `state` first, so that a damaged one leaves the layer as it was."""
        require_format(state, "Dropout layer", STATE_FORMAT, STATE_VERSION)
        host = backends.load("numpy").device
        try:
            settings = Settings.read(state["rate"], state["mode"], state["training"], host)
            keep_prob = read_chance("keep_prob", state["keep_prob"], host)
            if keep_prob != 1 - settings.rate and settings.rate != 1 - keep_prob:
                raise ValueError(f"rate {settings.rate} and keep_prob {keep_prob} do not sum to 1")
            noise_shape = read_noise_shape(state["noise_shape"])
            _, calls = read_position(state["generator"])
            last = state["last_forward"]
            if last is not None:
                last = _ForwardPass.from_json(last, settings.mode, noise_shape, calls, host)
        except KeyError as missing:
            raise ValueError(f"state is damaged: it has no entry {missing}") from None
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"state is damaged: {error}") from None
        rng = Generator.from_state(state["generator"], backend=backend)
        self._settings = settings
        self._keep_prob = keep_prob
        self._noise_shape = noise_shape
        self._rng = rng
        self._last = last

    def __getstate__(self) -> dict[str, Any]:
        return {
            **self.state_dict(),
            "backend": self._backend.choice,
            "seeded": self._rng._seeded,
            "of_subclass": getattr(self, "__dict__", {}),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._load(state, state["backend"])
        self._rng._seeded = state["seeded"]
        getattr(self, "__dict__", {}).update(state["of_subclass"])

    def __repr__(self) -> str:
        noise = "" if self._noise_shape is None else f", noise_shape={self._noise_shape}"
        return (
            f"Dropout(rate={self.rate:.15g}, mode={self.mode!r}{noise}, "
            f"backend={self.backend!r}, training={self.training})"
        )
