"""Policies that map the features of a state through zero or more hidden layers."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Array
from .._kernels.acting import act
from .._kernels.tables import PolicyTable
from .._layers import network_table
from .._seeds import Seed, draw_keys, one_key
from ..environments import Environment
from ..features import Features, OneHot, Raw
from .base import Policy


@dataclass(frozen=True)
class Network(Policy):
    """A policy that maps the `features` of a state of `inputs` numbers to `outputs`."""

    inputs: int
    outputs: int
    _: KW_ONLY
    features: Features = Raw()

    _bias: ClassVar[bool]

    def __post_init__(self) -> None:
        check.instance("features", self.features, Features, "one of pgcore.features")
        check.not_overridden(self.features, ("__call__",), "features run in compiled code")
        inputs = check.integer("inputs", self.inputs, 1, check.MAX_WIDTH)
        outputs = check.integer("outputs", self.outputs, 1, check.MAX_WIDTH)
        hidden = check.integers("hidden", getattr(self, "hidden", ()), 1, check.MAX_WIDTH)
        check.integer("the number of hidden layers", len(hidden), 0, check.MAX_LAYERS)
        widths = [*hidden, outputs]
        sources = [self.features.size(inputs), *widths[:-1]]
        self._shapes: list[tuple[int, int]]
        self._table: PolicyTable
        shapes = [(n, source + self._bias) for n, source in zip(widths, sources, strict=True)]
        vars(self).update(inputs=inputs, outputs=outputs, hidden=tuple(hidden), _shapes=shapes)
        self._check_shared_fields()
        vars(self)["_table"] = network_table(
            inputs, self.features, widths, self._initial_sigmas(),
            bias=self._bias, softmax=self.discrete, learned_sigma=self._learned_sigma(),
            first_action=getattr(self, "first_action", 0),
        )  # fmt: skip

    @property
    def n_features(self) -> int:
        """The size K of Φ(x)."""
        return self._shapes[0][1] - self._bias

    @cached_property
    def n_weights(self) -> int:
        return sum(outputs * inputs for outputs, inputs in self._shapes)

    @cached_property
    @check.in_range("sigma")
    def _plain_precisions(self) -> Array | None:
        """1 / σ², if the score is no more than (noise / σ²) ⊗ state."""
        plain = isinstance(self.features, Raw) and not (self._bias or self.learn_sigma)
        return self._initial_sigmas() ** -2.0 if plain else None

    def layers(self, theta: ArrayLike) -> list[Array]:
        """Each layer's matrix, (outputs, inputs). A network's biases are its last column."""
        weights = check.parameters(theta, self.n_parameters)
        parts = np.split(weights, np.cumsum([outputs * inputs for outputs, inputs in self._shapes]))
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=False)]

    def initial_theta(self, rng: Seed = None) -> Array:
        """Hidden layers keep their input's scale; the last is zero, so no action is favoured."""
        theta, generator = super().initial_theta(), np.random.default_rng(draw_keys(rng, 1))
        for layer in self.layers(theta)[:-1]:
            layer[:] = generator.standard_normal(layer.shape) / np.sqrt(layer.shape[1])
        return theta

    def act(
        self, theta: ArrayLike, states: ArrayLike, *, explore: bool = False, rng: Seed = None
    ) -> Any:
        """The action for a state (inputs,), or for each of (..., inputs).

        It is the mean or the most likely action, unless `explore` asks for a sample.
        """
        key = int(one_key(rng)[0]) if check.flag("explore", explore) else None
        actions = self._run(self._table, theta, states, key)
        return actions[..., 0].astype(np.int64)[()] if self.discrete else actions

    def noise(self, theta: ArrayLike, states: ArrayLike, actions: ArrayLike) -> Array:
        """Each action minus its mean, (..., outputs). A discrete action counts as one-hot."""
        if not self.discrete:
            means = self.act(theta, states)
            return np.asarray(check.shaped("actions", actions, means.shape) - means)
        probabilities = self._probabilities(theta, states)
        return self._one_hot(actions, probabilities.shape[:-1]) - probabilities

    def log_probability(self, theta: ArrayLike, states: ArrayLike, actions: ArrayLike) -> Any:
        """log π(a | s) for each state and action."""
        if self.discrete:
            logs = self._log_probabilities(theta, states)
            return np.where(self._one_hot(actions, logs.shape[:-1]), logs, 0).sum(axis=-1)
        self._check_score()
        noise, sigmas = self.noise(theta, states, actions), self.sigmas(theta)
        with check.in_range("actions"):
            return -(0.5 * (noise / sigmas) ** 2 + np.log(np.sqrt(2 * np.pi) * sigmas)).sum(axis=-1)

    def _kernel(self, horizon: int) -> PolicyTable:
        return self._table

    def _as_network(self, horizon: int) -> tuple[Self, None]:
        return self, None

    def _placed_in(self, environment: Environment) -> Self:
        super()._placed_in(environment)
        if self.inputs != environment.observed:
            raise ValueError(
                f"inputs must be {environment.observed} to match what "
                f"{type(environment).__name__} shows of its state, got {self.inputs}."
            )
        if (
            isinstance(self.features, OneHot)
            and environment._first_state
            and not self.features.start
        ):
            return replace(self, features=replace(self.features, start=environment._first_state))
        return self

    def _run(
        self, table: PolicyTable, theta: ArrayLike, states: ArrayLike, key: int | None
    ) -> Array:
        """What the kernel gives as actions, (..., outputs)."""
        theta = check.parameters(theta, self.n_parameters)
        states = check.last_axis("states", states, self.inputs)
        rows = states.reshape(-1, self.inputs)
        check.fits("The actions for these states", 16 * len(rows) * self.outputs)
        try:
            results = act(table, theta, rows, key)
        except OverflowError:
            raise ValueError(
                f"states must give finite actions through {self.features!r}."
            ) from None
        return results.reshape(*states.shape[:-1], self.outputs)

    @cached_property
    def _logit_table(self) -> PolicyTable:
        widths, no_noise = [outputs for outputs, _ in self._shapes], np.zeros(self.outputs)
        return network_table(self.inputs, self.features, widths, no_noise, bias=self._bias)

    def _logits(self, theta: ArrayLike, states: ArrayLike) -> Array:
        return self._run(self._logit_table, theta, states, None)

    @np.errstate(under="ignore", over="ignore")
    def _log_probabilities(self, theta: ArrayLike, states: ArrayLike) -> Array:
        """From the logits, since the probability of an unlikely action underflows."""
        logits = self._logits(theta, states)
        logits -= logits.max(axis=-1, keepdims=True)
        return np.asarray(logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True)))

    def _probabilities(self, theta: ArrayLike, states: ArrayLike) -> Array:
        return np.exp(self._log_probabilities(theta, states))

    def _one_hot(self, actions: ArrayLike, shape: tuple[int, ...]) -> Array:
        choices = getattr(self, "first_action", 0) + np.arange(self.outputs)
        chosen = check.shaped("actions", actions, shape)[..., None] == choices
        if not chosen.any(axis=-1).all():
            raise ValueError(f"actions must be integers from {choices[0]} to {choices[-1]}.")
        return np.asarray(chosen, dtype=np.float64)


@dataclass(frozen=True)
class _Softmax(Network):
    first_action: int = field(default=0, kw_only=True)
    """Actions count up from this. A task sets it to the start of a Discrete action space."""

    discrete = True

    def __post_init__(self) -> None:
        limits = -check.LARGEST_LABEL, check.LARGEST_LABEL
        vars(self)["first_action"] = check.integer("first_action", self.first_action, *limits)
        super().__post_init__()

    def probabilities(self, theta: ArrayLike, states: ArrayLike) -> Array:
        """Of each action, (..., outputs), for `states` of shape (..., inputs)."""
        return self._probabilities(theta, states)

    def _placed_in(self, environment: Environment) -> Self:
        placed, first = super()._placed_in(environment), environment._first_action
        if self.first_action not in (0, first):
            raise ValueError(
                f"first_action must be {first} to match {environment!r}, got {self.first_action}."
            )
        return placed if self.first_action == first else replace(placed, first_action=first)


@dataclass(frozen=True)
class LinearGaussian(Network):
    """a ~ N(W Φ(x), σ²), with θ = W.ravel(). `sigma` is one number, or one for each action."""

    sigma: ArrayLike = 0.5
    learn_sigma: bool = field(default=False, kw_only=True)

    _bias = False


class LinearSoftmax(_Softmax):
    """One of `outputs` actions, with probabilities softmax(W Φ(x)) and θ = W.ravel()."""

    _bias = False


@dataclass(frozen=True)
class MLPGaussian(Network):
    """a ~ N(f(Φ(x)), σ²), where f is a network of tanh layers with `hidden` units."""

    hidden: int | Sequence[int] = (32,)
    sigma: ArrayLike = 0.5
    learn_sigma: bool = field(default=False, kw_only=True)

    _bias = True


@dataclass(frozen=True)
class MLPSoftmax(_Softmax):
    """One of `outputs` actions, from a softmax after tanh layers with `hidden` units."""

    hidden: int | Sequence[int] = (32,)

    _bias = True
