"""A network policy as minibatch training sees it: with inputs and actions that have no units.

θ always acts on raw observations. The scaling is folded into its first and last layers.
"""

import math

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Shape
from .._base.errors import DivergenceError
from ..episodes import Episodes
from ..neural.moments import Moments, Scaling
from ..neural.shapes import PLANES, Floats, single
from ..policies import Policy
from ..policies.base import Steps
from ..policies.default import SIGMA, centre_and_half
from ..simulation import Task
from .base import State


class Actor:
    """In a state, "inputs" has the moments of the features, and "actor" Adam's planes."""

    def __init__(self, task: Task) -> None:
        self.task, self.policy, shape = task, task.policy, task.policy.dense_shape()
        assert shape is not None
        self.shape, self.features, outputs = shape, shape.widths[0], self.policy.outputs
        self.choices = outputs if self.policy.discrete else 0
        self.centre, self.unit = np.zeros(outputs), np.ones(outputs)
        self.sigmas = np.empty(0)  # the initial ones, in the actions' units
        if not self.choices:
            sigmas = self.policy.distribution.initial_sigmas
            centre, self.unit = centre_and_half(task.environment.action_limits, sigmas / SIGMA)
            self.centre, self.sigmas = centre * shape.bias, sigmas / self.unit

    def first_state(self, theta: Array) -> State:
        planes = np.zeros((PLANES - 1, self.shape.n_parameters), np.float32)
        inputs = Moments.empty(self.features)
        return {"theta": theta, "actor": planes, "actor_steps": 0, "inputs": inputs}

    def state_shapes(self) -> dict[str, Shape]:
        first = self.first_state(self.task.loop.low)
        return {name: np.shape(first[name]) for name in first.keys() - {"theta"}}

    def features_of(self, observations: Array) -> Array:
        return self.policy.features_along(Steps(None, observations, None))  # type: ignore[arg-type]

    def masks_of(self, observations: Array) -> Array:
        return observations[:, self.policy.inputs - self.policy.masked * self.choices :]

    def actions_of(self, episodes: Episodes) -> Array:
        """(steps, numbers), where a choice counts from 0."""
        if self.choices:
            first = self.policy.distribution.space.start  # type: ignore[union-attr]
            return np.asarray(episodes.actions[:, None] - first, np.float64)
        return np.asarray((episodes.actions - self.centre) / self.unit)

    def limits(self) -> Array:
        """Of the continuous actions, (2, outputs)."""
        return np.asarray((self.task.environment.action_limits - self.centre) / self.unit)

    def scaling(self, moments: Array) -> Scaling:
        """Without biases, no shift could be folded in."""
        return Moments(*moments).scaling(centred=self.shape.bias)

    def planes(self, state: State, moments: Array, gain: float = 1.0) -> Floats:
        """To train on, for inputs with these new `moments`.

        Hidden layers keep their weights as the scaling moves, which keeps them out of saturation.
        A linear policy, and a network that came trained, keep what they compute. An untrained
        network's first layer is scaled by `gain`.
        """
        theta, begun = state["theta"], state["inputs"].any()
        scaling = self.scaling(state["inputs"] if self.shape.hidden and begun else moments)
        weights = self.weights(theta, scaling)
        if self.shape.hidden and not begun and is_untrained(self.policy, theta):
            first = self.shape.layers(weights)[0]  # which is random, and has had no effect yet
            first[:] = gain * self.shape.layers(theta)[0]
            first[:, :-1][:, scaling.constant] = 0
        return single(np.vstack([weights, state["actor"]]))

    def trained(self, planes: Floats, steps: int, moments: Array) -> State:
        if not np.isfinite(planes).all():
            raise DivergenceError("the network's weights became infinite or NaN.")
        theta = self.theta(planes[0].astype(np.float64), self.scaling(moments))
        return {"theta": theta, "actor": planes[1:], "actor_steps": steps, "inputs": moments}

    def weights(self, theta: Array, scaling: Scaling) -> Array:
        layers = self.shape.layers(weights := theta.copy())
        first, last = layers[0][:, : self.features], layers[-1]
        if self.shape.bias:
            layers[0][:, -1] += first @ scaling.origin
            last[:, -1] -= self.centre
        first *= scaling.scale
        last /= self.unit[:, None]
        return weights

    def theta(self, weights: Array, scaling: Scaling) -> Array:
        layers = self.shape.layers(theta := weights.copy())
        first, last = layers[0][:, : self.features], layers[-1]
        first /= scaling.scale
        last *= self.unit[:, None]
        if self.shape.bias:
            layers[0][:, -1] -= first @ scaling.origin
            last[:, -1] += self.centre
        return theta


def is_untrained(policy: Policy, theta: Array) -> bool:
    """Whether it is a linear policy or a network whose action ignores the state."""
    shape = policy.dense_shape()
    return shape is not None and not shape.layers(theta)[-1][:, : shape.widths[-2]].any()


def episodes_for(task: Task, steps: float, length: float) -> int:
    """To make up about so many steps, if each has that length; and to fill all the copies."""
    copies = task.environment.copies
    return min(copies * math.ceil(steps / max(1, length) / copies), check.MAX_ROLLOUTS)


def mean_length(episodes: Episodes) -> float:
    """The steps that each proposed episode brought."""
    return episodes.spans.rows / len(episodes.proposed_returns())


def next_key(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
