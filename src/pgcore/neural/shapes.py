"""The layers of a dense network, and its numbers while it is trained."""

from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]

PLANES = 3  # the weights, and Adam's means and squares
LARGEST = 1e30  # of a number in single precision, with room for sums


class DenseShape(NamedTuple):
    """As network.pxi reads it. `widths` are the inputs, and then each layer's outputs."""

    widths: tuple[int, ...]
    bias: bool = True
    normalised: bool = False  # rectifiers after an RMS norm, in place of tanh
    extras: int = 0  # parameters after the layers

    @property
    def n_parameters(self) -> int:
        return sum((a + self.bias) * b for a, b in pairwise(self.widths)) + self.extras

    @property
    def hidden(self) -> bool:
        return len(self.widths) > 2

    def layers(self, weights: NDArray[Any]) -> list[NDArray[Any]]:
        """Views of each layer's matrix, (outputs, inputs), with any biases as its last column."""
        layers, end = [], 0
        for inputs, outputs in pairwise(self.widths):
            start, end = end, end + outputs * (inputs + self.bias)
            layers.append(weights[start:end].reshape(outputs, -1))
        return layers

    def untrained(self, rng: np.random.Generator, gain: float = 1.0) -> Floats:
        """Its planes. Hidden layers scale their input by about `gain`, and the last is zero."""
        planes = np.zeros((PLANES, self.n_parameters), np.float32)
        for layer in self.layers(planes[0])[:-1]:
            layer[:] = gain * rng.standard_normal(layer.shape) / np.sqrt(layer.shape[1])
        return planes


def adam(
    rate: float, *, epsilon: float = 1e-8, weight_decay: float = 0.0, longest: float = 0.0
) -> dict[str, float]:
    """The `Adam` of network.pxi."""
    return {"rate": rate, "epsilon": epsilon, "weight_decay": weight_decay, "longest": longest}


def single(numbers: NDArray[Any]) -> Floats:
    return numbers.clip(-LARGEST, LARGEST).astype(np.float32)


def in_single(*columns: NDArray[Any]) -> Floats:
    """One table of them."""
    return single(np.column_stack(columns))
