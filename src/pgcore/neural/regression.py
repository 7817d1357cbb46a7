"""A value function as a network, fitted to targets by minibatches."""

from typing import NamedTuple

import numpy as np

from .._base.checks import Array
from .._kernels.neural.on_policy import Network, predict, regress
from .shapes import DenseShape, Floats, in_single

HIDDEN = 64, 64


class Passes(NamedTuple):
    """Over a table, each in a new order. The kernels read it by these names."""

    epochs: int
    minibatch: int
    adam: dict[str, float]
    key: int


def value_shape(inputs: int) -> DenseShape:
    return DenseShape((inputs, *HIDDEN, 1))


class ValueNetwork:
    """Its inputs and targets should be of the order of 1."""

    def __init__(self, inputs: int, planes: Floats, steps: int = 0) -> None:
        self.network = Network(value_shape(inputs), planes, steps)

    def __call__(self, inputs: Floats) -> Array:
        return predict(self.network, inputs).astype(np.float64)

    def fit(self, inputs: Floats, targets: Array, passes: Passes) -> None:
        regress(self.network, inputs, in_single(targets), passes._asdict())
