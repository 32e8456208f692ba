"""A private copy of a `torch.distributions` object, whose `log_prob` works in float64.

A float32 `log_prob` has errors of 1e-7 and worse, which a long run would blame on the sampler. So
we copy the object and all that it holds, with each float tensor cast to float64 and cut from its
gradient. The user's object is never called or changed.

The copy does not validate its arguments, since the quadrature asks about any point. Without that
check, torch applies a formula outside its support: an exponential gets a density at -1. So each
distribution *within* the copy, such as a mixture's components, gives -inf outside its own support.

torch is imported only inside functions here, which run only if the user has passed its objects.
"""

import copy
import math
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.base import NotNormalised
from workbench.validation.values.sample import Floats

T = TypeVar("T")

#: A call that raises is halved until the points at fault are found, at most so often.
_MOST_HALVINGS = 2**8
#: A range is given up if so many of its points, evenly spread, all raise.
_PROBES = 9
#: The tolerance on a log density with float64 parameters, and with float32 ones.
_FLOAT64_TOLERANCE = 1e-5
_FLOAT32_TOLERANCE = 1.2e-4
#: torch's normalising of large logits may leave the log of their total off by so many epsilons,
#: and at most so far. A subclass with its own constructor may not have normalised, and gets fewer.
_EPSILONS_IN_A_TOTAL = 1000
_MOST_IN_A_TOTAL = 0.15
_EPSILONS_FOR_A_SUBCLASS = 4


def is_torch_distribution(law: Any) -> bool:
    """Return whether `law` is a torch distribution. A class of them is refused."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    if isinstance(law, type) and issubclass(law, torch.distributions.Distribution):
        raise TypeError(f"law needs its parameters: write {law.__name__}(...)")
    return isinstance(law, torch.distributions.Distribution)


def as_array(tensor: Any) -> Floats:
    """Convert a tensor of the copy, or a number, to a float64 array."""
    return np.asarray(tensor.detach() if hasattr(tensor, "detach") else tensor, np.float64)


def declared_support(distribution: Any) -> Any:
    """Return the constraint on a distribution's values, or None if it states none."""
    import torch

    # VonMises declares all real numbers, but its density is periodic and its draws lie in one turn.
    if isinstance(distribution, torch.distributions.VonMises):
        return torch.distributions.constraints.interval(-math.pi, math.pi)
    try:
        support = distribution.support
    except (NotImplementedError, AttributeError):
        return None
    return None if torch.distributions.constraints.is_dependent(support) else support


@cache
def _float64_mode() -> Any:
    """Return a class of contexts in which this thread's torch casts float tensors to float64.

    That reaches the tensors which the copy does not hold: those that `log_prob` makes for itself,
    and those in closures.
    """
    import torch

    def cast(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(cast, value))
        is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
        return value.double() if is_float else value

    class InFloat64(torch.overrides.TorchFunctionMode):  # type: ignore[misc, unused-ignore]
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            keywords = {key: cast(each) for key, each in (kwargs or {}).items()}
            return cast(func(*cast(args), **keywords))

    return InFloat64


class _WithinSupport:
    """Stands in for a distribution's `log_prob`, and gives -inf outside the support."""

    def __init__(self, distribution: Any) -> None:
        self._distribution = distribution

    def __call__(self, value: Any) -> Any:
        distribution = self._distribution
        logs = type(distribution).log_prob(distribution, value)
        support = declared_support(distribution)
        return logs if support is None else logs.where(support.check(value), -math.inf)


def _derived_name(attributes: dict[str, Any]) -> str | None:
    """Return which of `probs` and `logits` was computed from the other, and cached in float32."""
    names = [name for name in attributes if name in ("probs", "logits")]
    if len(names) < 2:
        return None
    return names[0] if attributes.get("_param") is attributes[names[1]] else names[1]


class Float64Copy:
    """`distribution` is the copy. `tensors` are its float tensors, and `parts` its distributions.

    `epsilon` is that of the coarsest dtype among the original's tensors.
    """

    def __init__(self, original: Any, *, trusts_supports: bool = True) -> None:
        self.name = type(original).__name__
        self.tensors: list[Any] = []
        self.parts: list[Any] = []
        self.epsilon = 0.0
        #: The first error that `log_prob` raised, as text.
        self.first_error = ""
        self.distribution = self._copy(original, {})
        for part in self.parts:
            self._renormalise(part)
        for part in self.parts[1:] if trusts_supports else ():
            if not part.event_shape and "log_prob" not in vars(part):
                part.log_prob = _WithinSupport(part)

    @property
    def tolerance(self) -> float:
        """How far off `log_prob` may be, through a constant that was computed in float32."""
        return _FLOAT32_TOLERANCE if self.epsilon > 1e-10 else _FLOAT64_TOLERANCE

    def error_for(self, total: float) -> type[ValueError]:
        """Return the error to raise for a total that is further from 1 than the tolerance.

        A constant that was computed in 16 bits may be off by a few epsilons through no fault of the
        formula. Such a total can neither pass nor fail, so the law is only refused.
        """
        is_plain = NotNormalised.is_plain(total) and abs(total - 1) > 4 * self.epsilon
        return NotNormalised if is_plain else ValueError

    def _renormalise(self, part: Any) -> None:
        """Make a categorical's probabilities sum to 1 in float64, if only rounding is in the way.

        torch normalised them in their old dtype. A mixture or a multinomial inherits that error.
        """
        import torch

        if not isinstance(part, torch.distributions.Categorical):
            return
        most = _EPSILONS_FOR_A_SUBCLASS * self.epsilon
        if type(part).__init__ is torch.distributions.Categorical.__init__:
            most = min(_EPSILONS_IN_A_TOTAL * self.epsilon, _MOST_IN_A_TOTAL)
        if (logits := vars(part).get("logits")) is not None:
            log_total = logits.logsumexp(-1, keepdim=True)
            logits -= log_total.where(log_total.abs() <= most, 0)
        elif (probs := vars(part).get("probs")) is not None:
            total = probs.sum(-1, keepdim=True)
            probs /= total.where(total.log().abs() <= most, 1)

    def _copy(self, value: Any, copies: dict[int, Any]) -> Any:
        import torch

        kinds = torch.distributions
        if id(value) in copies:
            return copies[id(value)]
        if isinstance(value, torch.Tensor):
            tensor = value.detach().to("cpu", copy=True)
            if tensor.is_floating_point():
                self.epsilon = max(self.epsilon, torch.finfo(tensor.dtype).eps)
                tensor = tensor.double()
                self.tensors.append(tensor)
            if isinstance(value, torch.nn.Parameter):
                tensor = torch.nn.Parameter(tensor, requires_grad=False)
            copies[id(value)] = tensor
            return tensor
        if type(value) in (list, tuple):
            return type(value)(self._copy(each, copies) for each in value)
        if isinstance(value, dict):
            mapping = copy.copy(value)
            mapping.update({key: self._copy(each, copies) for key, each in value.items()})
            return mapping
        if isinstance(value, torch.Generator):
            return value.clone_state()
        holders = kinds.Distribution, kinds.Transform, kinds.constraints.Constraint, torch.nn.Module
        if not isinstance(value, holders):
            return value

        twin = copies[id(value)] = object.__new__(type(value))
        attributes = dict(vars(value))
        if isinstance(value, kinds.Distribution):
            self.parts.append(twin)
            attributes["_validate_args"] = False
            derived = _derived_name(attributes)
            if derived and isinstance(
                getattr(type(value), derived, None), kinds.utils.lazy_property
            ):
                del attributes[derived]
        elif isinstance(value, kinds.Transform) and not isinstance(
            attributes.get("_inv"), kinds.Transform
        ):
            attributes["_inv"] = None  # A weak reference would lead back to the original.
        vars(twin).update({key: self._copy(each, copies) for key, each in attributes.items()})
        return twin

    def _try_log_prob(self, values: NDArray[Any]) -> Floats | None:
        """Return `log_prob` of these draws, or None if it raises for any of them."""
        import torch

        try:
            with torch.no_grad(), _float64_mode()():
                logs = self.distribution.log_prob(torch.tensor(values))
        except NotImplementedError:
            raise TypeError(
                f"law is judged by its log_prob, which this {self.name} does not implement"
            ) from None
        except (ValueError, IndexError, RuntimeError) as error:
            self.first_error = self.first_error or repr(error)[:300]
            return None
        due = (len(values), *self.distribution.batch_shape)
        if tuple(logs.shape) != due:
            raise ValueError(
                f"{self.name}.log_prob must give shape {due} for values of shape {values.shape}, "
                f"but gives {tuple(logs.shape)}"
            )
        return as_array(logs)

    def log_prob(self, values: NDArray[Any]) -> Floats:
        """Return `log_prob` of draws stacked along the first axis, and NaN where it raises.

        A `log_prob` may build distributions of its own, which do validate, or index a table. It
        then raises for whole ranges of values, whose ends we find by halving the sorted draws.
        """
        logs = self._try_log_prob(values)
        if logs is not None:
            return logs
        logs = np.full((len(values), *self.distribution.batch_shape), np.nan)
        waiting = [np.argsort(values.reshape(len(values), -1)[:, 0])]
        for _ in range(_MOST_HALVINGS):
            if not waiting:
                break
            part = waiting.pop(0)
            probes = np.unique(part[np.linspace(0, part.size - 1, _PROBES).astype(np.intp)])
            if (found := self._try_log_prob(values[part])) is not None:
                logs[part] = found
            elif any(self._try_log_prob(values[[i]]) is not None for i in probes):
                waiting += np.array_split(part, min(part.size, 2))
        return logs

    def optional(self, ask: Callable[[], T]) -> T | None:
        """Return what a method gives, or None if it fails. Only `log_prob` has to work."""
        try:
            return ask()
        except Exception:  # A user's class may leave anything out, or have any fault in it.
            return None

    def pilot_draws(self, count: int) -> Floats | None:
        """Draw from the copy with a fixed seed, and leave torch's generator as it was."""
        import torch

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            draws = self.optional(lambda: as_array(self.distribution.sample((count,))))
        shape = (count, *self.distribution.batch_shape, *self.distribution.event_shape)
        return draws if draws is not None and draws.shape == shape else None
