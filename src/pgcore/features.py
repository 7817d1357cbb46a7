"""Features Φ(x) of a state, for linear policies, networks and critics."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ._base import checks as check
from ._base.checks import Array
from ._base.settings import constants_of
from ._kernels.acting import act
from ._kernels.layouts import CompiledFeatures, featurizer
from ._kernels.tables import PolicyTable
from .tracing.layout import Layout, numbers_in
from .tracing.plain import compile_plain, unknown_observations
from .tracing.program import Program
from .tracing.signatures import Caller
from .tracing.tracer import DIGEST, Tracer

__all__ = ["Fourier", "OneHot", "Polynomial", "RadialBasis", "Raw", "Scaled"]

NO_PARAMETERS = np.empty(0)


class Features(ABC):
    """Φ(x). Call it to see the values.

    Wherever features are taken, a NumPy function of one state will do, which is compiled. For code
    that cannot be, subclass this and write `__call__`, from states (n, inputs) to (n, K).
    """

    @abstractmethod
    def __call__(self, states: ArrayLike) -> Array:
        """(..., K), for `states` of shape (..., inputs)."""

    def size(self, inputs: int) -> int:
        """How many features a state of `inputs` numbers has. By default it tries one of zeros."""
        inputs = check.integer("inputs", inputs, 1, check.MAX_WIDTH)
        with np.errstate(all="ignore"):
            shape = np.shape(self(np.zeros((1, inputs))))
        if len(shape) != 2 or shape[0] != 1:
            name = type(self).__name__
            raise ValueError(
                f"{name}.__call__ must return shape (1, K) for one state, got {shape}."
            )
        return check.integer("the number of features", shape[1], 1, check.MAX_WIDTH)

    def compiled(self, inputs: int) -> CompiledFeatures | None:
        """For the kernel, or None if they must run in Python."""
        return None

    def require_unchanged(self) -> None:  # noqa: B027
        """Raise ValueError if a function that was compiled would now give other results.

        :meta private:
        """

    def settings(self) -> dict[str, Any]:
        """What a saved run must have been made with."""
        return constants_of(self)


class BuiltIn(Features):
    kind: ClassVar[int]  # as in features.pxd

    def __post_init__(self) -> None:
        for name in vars(self).keys() & {"low", "high", "centres", "width"}:
            vars(self)[name] = check.read_only(check.finite_array(name, vars(self)[name]).copy())

    @abstractmethod
    def _count(self, inputs: int) -> int:
        """How many features states of this size have. Raises ValueError if they do not fit."""

    @abstractmethod
    def _numbers(self, inputs: int) -> Array:
        """What the kernel reads."""

    def __call__(self, states: ArrayLike) -> Array:
        self.require_unchanged()
        states = np.atleast_1d(check.finite_array("states", states))
        size, table = self._featurizer(states.shape[-1])
        rows = states.reshape(-1, states.shape[-1])
        check.fits("The features of these states", 8 * len(rows) * size)
        try:
            features = act(table, NO_PARAMETERS, rows)
        except OverflowError:
            raise ValueError(f"states must lie in the domain of {self!r}.") from None
        return features.reshape(*states.shape[:-1], size)

    def size(self, inputs: int) -> int:
        return super().size(inputs) if self._overridden else self._checked_count(inputs)

    def compiled(self, inputs: int) -> CompiledFeatures | None:
        return None if self._overridden else self._for_kernel(inputs)

    def _for_kernel(self, inputs: int) -> CompiledFeatures:
        return CompiledFeatures(self.kind, self._checked_count(inputs), self._numbers(inputs))

    @property
    def _overridden(self) -> bool:
        return type(self).__call__ is not BuiltIn.__call__

    def _checked_count(self, inputs: int) -> int:
        inputs = check.integer("inputs", inputs, 1, check.MAX_WIDTH)
        return check.integer("the number of features", self._count(inputs), 1, check.MAX_WIDTH)

    @lru_cache(maxsize=16)  # noqa: B019  (few are kept, and they are small)
    def _featurizer(self, inputs: int) -> tuple[int, PolicyTable]:
        compiled = self._for_kernel(inputs)
        return compiled.size, featurizer(inputs, compiled)


@dataclass(frozen=True)
class Raw(BuiltIn):
    """The state itself."""

    kind = 0

    def _count(self, inputs: int) -> int:
        return inputs

    def _numbers(self, inputs: int) -> Array:
        return np.empty(0)


@dataclass(frozen=True, eq=False)
class Scaled(BuiltIn):
    """The state, mapped linearly so that `low` becomes −1 and `high` becomes 1."""

    low: ArrayLike
    high: ArrayLike

    kind = 1

    def _count(self, inputs: int) -> int:
        return len(_box(self.low, self.high, inputs)[0])

    @check.in_range("low and high")
    def _numbers(self, inputs: int) -> Array:
        low, span = _box(self.low, self.high, inputs)
        return np.column_stack([2 / span, -1 - 2 * low / span])


@dataclass(frozen=True)
class Polynomial(BuiltIn):
    """Every product of at most `degree` inputs: 1, x₀, x₁, …, x₀², x₀x₁, …"""

    degree: int

    kind = 2

    def __post_init__(self) -> None:
        vars(self)["degree"] = check.integer("degree", self.degree, 0, check.MAX_DEGREE)

    def _count(self, inputs: int) -> int:
        return math.comb(inputs + self.degree, self.degree)

    def _numbers(self, inputs: int) -> Array:
        places: dict[tuple[int, ...], int] = {(): 0}
        recipes = [(0, 0)]
        for degree in range(1, self.degree + 1):
            for factors in itertools.combinations_with_replacement(range(inputs), degree):
                places[factors] = len(places)
                recipes.append((places[factors[:-1]], factors[-1]))
        return np.array(recipes, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class RadialBasis(BuiltIn):
    """exp(−½ ‖(x − c) / width‖²) for each row c of `centres`. `width` may differ by input."""

    centres: ArrayLike
    width: ArrayLike

    kind = 3

    def _count(self, inputs: int) -> int:
        return len(self._numbers(inputs)) - 1

    @check.in_range("width")
    def _numbers(self, inputs: int) -> Array:
        centres = check.finite_array("centres", self.centres)
        centres = centres[:, None] if centres.ndim == 1 == inputs else centres
        if centres.ndim != 2 or centres.shape[1] != inputs:
            raise ValueError(f"centres must have shape (K, {inputs}), got {centres.shape}.")
        width = check.shaped("width", self.width, (inputs,))
        if width.min() <= 0:
            raise ValueError(f"width must be positive, got {width}.")
        return np.vstack([1 / width, centres])


@dataclass(frozen=True, eq=False)
class Fourier(BuiltIn):
    """cos(π c·u) for every c in {0, …, order}ⁿ, where u runs from 0 at `low` to 1 at `high`."""

    order: int
    low: ArrayLike
    high: ArrayLike

    kind = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["order"] = check.integer("order", self.order, 0, check.MAX_WIDTH)

    def _count(self, inputs: int) -> int:
        return math.prod([self.order + 1] * len(_box(self.low, self.high, inputs)[0]))

    @check.in_range("low and high")
    def _numbers(self, inputs: int) -> Array:
        low, span = _box(self.low, self.high, inputs)
        orders = np.array(list(itertools.product(range(self.order + 1), repeat=inputs)))
        frequencies = np.pi * orders / span
        return np.column_stack([frequencies, -frequencies @ low])


@dataclass(frozen=True)
class OneHot(BuiltIn):
    """1 for the present state and 0 for the others, where input i is one of `sizes[i]` integers.

    Those count up from `start`, which a task sets to that of a Discrete observation space. States
    are numbered as by `numpy.ravel_multi_index`.
    """

    sizes: int | Sequence[int]
    start: int = 0

    kind = 5

    def __post_init__(self) -> None:
        sizes = check.integers("sizes", self.sizes, 1, check.MAX_WIDTH)
        start = check.integer("start", self.start, -check.LARGEST_LABEL, check.LARGEST_LABEL)
        vars(self).update(sizes=tuple(sizes), start=start)

    def _count(self, inputs: int) -> int:
        return math.prod(int(size) for size in self._numbers(inputs)[0])

    def _numbers(self, inputs: int) -> Array:
        return np.array([check.shaped("sizes", self.sizes, (inputs,)), [self.start] * inputs])


class Traced(BuiltIn):
    """A user's function of one state, compiled when the size of that is known."""

    kind = 6

    def __init__(self, function: Callable[[Array], ArrayLike] | None) -> None:
        self._call = function and Caller("features", function, ("state",))
        self._tracer = Tracer(
            "policy or estimator", "subclass pgcore.features.Features", [function]
        )
        self._programs: dict[int, Program] = {}

    def require_unchanged(self) -> None:
        self._tracer.require_unchanged()

    def settings(self) -> dict[str, Any]:
        return {f"{DIGEST} of {n} inputs": x.formula.digest for n, x in self._programs.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        """Once compiled it leaves its function behind, which may be a lambda."""
        if self._call and not self._programs:
            return Traced, (self._call.function,)
        return Traced, (None,), {"_programs": self._programs, "_tracer": self._tracer}

    def __deepcopy__(self, memo: Any) -> "Traced":
        return self

    def __repr__(self) -> str:
        return "the function given as features"

    def _count(self, inputs: int) -> int:
        return len(self._program(inputs).formula.outputs)

    def _numbers(self, inputs: int) -> Array:
        return np.empty(0)

    def _for_kernel(self, inputs: int) -> CompiledFeatures:
        return super()._for_kernel(inputs)._replace(program=self._program(inputs))

    def _program(self, inputs: int) -> Program:
        if inputs not in self._programs:
            if (call := self._call) is None:
                raise ValueError(f"this copy of the features cannot read {inputs} inputs.")

            def run(state: Any) -> list[Any]:
                return numbers_in(call(Layout(shape=(inputs,)).build(state)), "the features")

            examples = [unknown_observations(inputs)]
            self._programs[inputs] = compile_plain(self._tracer, "features", run, examples, into=1)
        return self._programs[inputs]


def as_features(given: Any) -> Features:
    """From the argument `features`."""
    if isinstance(given, Features):
        return given
    if isinstance(given, type) or not callable(given):
        raise TypeError(f"features must be one of pgcore.features or a function, got {given!r}.")
    return Traced(given)


@check.in_range("low and high")
def _box(low: ArrayLike, high: ArrayLike, inputs: int) -> tuple[Array, Array]:
    start = check.shaped("low", low, (inputs,))
    span = check.shaped("high", high, (inputs,)) - start
    if span.min() <= 0:
        raise ValueError(f"high must exceed low, got {start + span} and {start}.")
    return start, span
