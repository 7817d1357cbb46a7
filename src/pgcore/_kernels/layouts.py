"""Lay constants out as the kernels' structs."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .tables import PolicyTable

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Constants: TypeAlias = Sequence[int | float | Array]

# Doubles of scratch for each activation: it and its derivative, for a stretch of the widest lanes.
SCRATCH = 2 * 16 * 16
RAW = 0  # the kind of features, as in features.pxd
MOST_TRACED = 160  # more activations than this are quicker to compute again than to keep


class CompiledFeatures(NamedTuple):
    """As features.pxd reads them."""

    kind: int
    size: int
    numbers: Array = np.empty(0)
    program: object = None


def pack(constants: Constants) -> bytes:
    """An int becomes a Py_ssize_t, and anything else doubles."""
    return b"".join(
        np.asarray(item, np.intp if isinstance(item, int) else np.float64).tobytes()
        for item in constants
    )


def head(outputs: int, softmax: bool = False, learned: int = -1, first: int = 0) -> Constants:
    """The `Head` of heads.pxd. `learned` is where in θ a learned σ begins."""
    return [outputs, softmax, learned, float(first)]


def network_table(
    inputs: int,
    features: CompiledFeatures,
    widths: Sequence[int],
    bias: bool,
    head: Constants,
    sigmas: Array,
    masked: bool = False,
) -> PolicyTable:
    """`widths` are the outputs of each layer. Without layers, the outputs are the features."""
    kind, size, numbers, program = features
    layers: list[int] = []
    width, weights, source = size, 0, 0
    for outputs in widths:
        columns = width + bias
        layers += [columns, outputs, weights, source, source + columns]
        width, weights, source = outputs, weights + outputs * columns, source + columns
    activations, (_, _, learned, _) = source + width, head
    direct = kind == RAW and len(widths) == 1 and not (bias or masked)
    seen = inputs - masked * width
    header = [inputs, seen, kind, size, len(widths), bias, activations, direct, *head]
    return PolicyTable(
        "policies.network",
        pack([*header, *layers, sigmas, numbers]),
        parameters=weights + (width if learned != -1 else 0),
        inputs=inputs,
        noises=width,
        traces=activations if activations <= MOST_TRACED and not direct else 0,
        memories=0,
        scratch=SCRATCH * activations,
        programs=(program,),
    )


def featurizer(inputs: int, features: CompiledFeatures) -> PolicyTable:
    """A policy whose action is the features."""
    size = features.size
    return network_table(inputs, features, [], False, head(size), np.zeros(size))
