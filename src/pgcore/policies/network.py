"""Policies that map the features of a state through zero or more hidden layers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array
from .._base.seeds import Seed, draw_keys
from .._kernels.acting import act
from .._kernels.controller import controller
from .._kernels.layouts import CompiledFeatures, Constants, featurizer, head, network_table
from .._kernels.tables import PolicyTable
from ..environments import Environment
from ..features import Features, OneHot, Raw, as_features
from ..neural.shapes import DenseShape
from .base import Policy, Steps
from .distributions import Categorical, Distribution, Gaussian, softmax
from .scores import KernelScores, LinearScores, Scores


@dataclass(frozen=True)
class Network(Policy, ABC):
    """A policy that maps the `features` of a state of `inputs` numbers to `outputs`."""

    inputs: int
    outputs: int
    _: KW_ONLY
    features: Features = Raw()

    bias: ClassVar[bool] = False

    def __post_init__(self) -> None:
        vars(self)["features"] = as_features(self.features)
        inputs = check.integer("inputs", self.inputs, 1, check.MAX_WIDTH)
        distribution = self._distribution()
        hidden = check.integers("hidden", getattr(self, "hidden", ()), 1, check.MAX_WIDTH)
        check.integer("the number of hidden layers", len(hidden), 0, check.MAX_LAYERS)
        widths = [*hidden, distribution.outputs]
        self._seen: int  # the inputs that are no mask
        seen = inputs - check.flag("masked", self.masked) * distribution.outputs
        check.integer("the inputs before the mask", seen, 1, check.MAX_WIDTH)
        sources = [self.features.size(seen), *hidden]
        self._shapes: list[tuple[int, int]]
        shapes = [(n, source + self.bias) for n, source in zip(widths, sources, strict=True)]
        vars(self).update(
            {name: getattr(distribution, name) for name in distribution.__dataclass_fields__},
            inputs=inputs,
            hidden=tuple(hidden),
            distribution=distribution,
            n_weights=sum(rows * columns for rows, columns in shapes),
            linear=not hidden,
            _shapes=shapes,
            _seen=seen,
        )
        check.integer("the number of parameters", self.n_parameters, 0, check.MAX_PARAMETERS)
        self._compiled: CompiledFeatures | None
        vars(self)["_compiled"] = self.features.compiled(seen)
        if self.masked and self._compiled is None:
            raise ValueError(f"a masked policy needs compiled features, got {self.features!r}.")

    @abstractmethod
    def _distribution(self) -> Distribution: ...

    @property
    def n_features(self) -> int:
        """The size K of Φ(x)."""
        return self._shapes[0][1] - self.bias

    def dense_shape(self) -> DenseShape:
        widths = self.n_features, *(rows for rows, _ in self._shapes)
        return DenseShape(widths, self.bias, extras=self.distribution.n_parameters)

    def layers(self, theta: ArrayLike) -> list[Array]:
        """Each layer's matrix, (outputs, inputs). A network's biases are its last column."""
        return self.dense_shape().layers(check.parameters(theta, self.n_parameters))

    def initial_theta(self, rng: Seed = None) -> Array:
        """Hidden layers keep their input's scale; the last is zero, so no action is favoured."""
        theta, generator = super().initial_theta(), np.random.default_rng(draw_keys(rng, 1))
        for layer in self.layers(theta)[:-1]:
            layer[:] = generator.standard_normal(layer.shape) / np.sqrt(layer.shape[1])
        return theta

    def noise(self, theta: ArrayLike, states: ArrayLike, actions: ArrayLike) -> Array:
        """Each action minus its mean, (..., outputs). A discrete action counts as one-hot."""
        outputs = self.outputs_at(theta, states)
        chosen = self.distribution.space.checked(actions, outputs.shape[:-1])
        return self.distribution.noise(outputs, chosen)

    def forward(self, weights: Array, states: Array) -> Array:
        rows = self._layer_inputs(self._states(states).reshape(-1, self.inputs))
        return act(self._quiet_layers, check.parameters(weights, self.n_weights), rows)

    def outputs_at(self, theta: ArrayLike, states: ArrayLike) -> Array:
        if self._compiled is None:
            return super().outputs_at(theta, states)
        return self._run(self._quiet_layers, theta, states, None)

    def scores_along(self, theta: Array, steps: Steps, noise: Array) -> Scores:
        self.require_unchanged()
        inputs = self._layer_inputs(steps.observations)
        raw = self._compiled is None or type(self.features) is Raw
        if raw and not (self.bias or self.masked):
            return LinearScores(self.distribution, theta, inputs, noise, steps.spans)
        return KernelScores(self._layers, theta, inputs, noise, steps.spans)

    def features_along(self, steps: Steps) -> Array:
        return self._features_of(steps.observations)

    def controller(self, horizon: int) -> object:
        if self._compiled is None:
            raise ValueError(f"{self.features!r} runs in Python, so C code cannot run it.")
        features = featurizer(self._seen, self._compiled)
        width = 1 if self.discrete else self.outputs
        return controller(self._table, features, b"", self.n_features, width, horizon)

    def placed_in(self, environment: Environment) -> Self:
        placed = super().placed_in(environment)
        features = self.features
        first = environment.first_state
        if isinstance(features, OneHot) and first and not features.start:
            return replace(placed, features=replace(features, start=first))
        return placed

    def require_unchanged(self) -> None:
        self.features.require_unchanged()

    def refuse_overrides(self) -> None:
        super().refuse_overrides()
        check.not_overridden(
            self, ("forward", "backward"), "subclass Policy for a function of your own"
        )

    def _with(self, distribution: Distribution) -> Self:
        return replace(self, first_action=distribution.space.start)  # type: ignore[call-arg,union-attr]

    def _new_table(self) -> PolicyTable:
        return self._layers if self._compiled else super()._new_table()

    @cached_property
    def _layers(self) -> PolicyTable:
        """The kernel from `_layer_inputs` to an action."""
        return self._kernel(
            self.distribution.head(self.n_weights), self.distribution.initial_sigmas
        )

    @cached_property
    def _quiet_layers(self) -> PolicyTable:
        """The same without the distribution."""
        return self._kernel(head(self.outputs), np.zeros(self.outputs))

    def _kernel(self, head: Constants, sigmas: Array) -> PolicyTable:
        inputs = self.inputs if self._compiled else self.n_features
        features = self._compiled or CompiledFeatures(Raw.kind, inputs)
        widths = [n for n, _ in self._shapes]
        return network_table(inputs, features, widths, self.bias, head, sigmas, self.masked)

    def _layer_inputs(self, states: Array) -> Array:
        """The kernel works out built-in features by itself."""
        return states if self._compiled else self._features_of(states)

    def _features_of(self, states: Array) -> Array:
        shape, seen = (len(states), self.n_features), states[:, : self._seen].copy()
        check.fits("The features of these states", 8 * shape[0] * shape[1])
        return check.returned(self.features, "__call__", "features", self.features(seen), shape)


@dataclass(frozen=True)
class _Softmax(Network):
    first_action: int = field(default=0, kw_only=True)
    """Actions count up from this. A task sets it to the start of a Discrete action space."""
    masked: bool = field(default=False, kw_only=True)
    """Whether the last `outputs` inputs say which actions are allowed, as 1 or 0. On Gymnasium's
    environments those are `info["action_mask"]`."""

    def probabilities(self, theta: ArrayLike, states: ArrayLike) -> Array:
        """Of each action, (..., outputs), for `states` of shape (..., inputs)."""
        return softmax(self.outputs_at(theta, states))

    def _distribution(self) -> Distribution:
        return Categorical(self.outputs, self.first_action)


@dataclass(frozen=True)
class LinearGaussian(Network):
    """a ~ N(W Φ(x), σ²), with θ = W.ravel(). `sigma` is one number, or one for each action."""

    sigma: ArrayLike = 0.5
    learn_sigma: bool = field(default=False, kw_only=True)

    def _distribution(self) -> Distribution:
        return Gaussian(self.outputs, self.sigma, self.learn_sigma)


class LinearSoftmax(_Softmax):
    """One of `outputs` actions, with probabilities softmax(W Φ(x)) and θ = W.ravel()."""


@dataclass(frozen=True)
class MLPGaussian(Network):
    """a ~ N(f(Φ(x)), σ²), where f is a network of tanh layers with `hidden` units."""

    hidden: int | Sequence[int] = (32,)
    sigma: ArrayLike = 0.5
    learn_sigma: bool = field(default=False, kw_only=True)
    first_mean: ArrayLike = field(default=0.0, kw_only=True)
    """The mean action at the initial θ: one number, or one for each output."""

    bias = True

    def __post_init__(self) -> None:
        super().__post_init__()
        means = check.shaped("first_mean", self.first_mean, (self.outputs,)).tolist()
        vars(self)["first_mean"] = tuple(means) if any(means) else 0.0

    def initial_theta(self, rng: Seed = None) -> Array:
        theta = super().initial_theta(rng)
        self.layers(theta)[-1][:, -1] = self.first_mean
        return theta

    def _distribution(self) -> Distribution:
        return Gaussian(self.outputs, self.sigma, self.learn_sigma)


@dataclass(frozen=True)
class MLPSoftmax(_Softmax):
    """One of `outputs` actions, from a softmax after tanh layers with `hidden` units."""

    hidden: int | Sequence[int] = (32,)

    bias = True
