"""Set up the network kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ._checks import Array
from ._constants import pack
from ._kernels.tables import PolicyTable

if TYPE_CHECKING:
    from .features import Features

# Doubles of scratch for each activation: it and its derivative, for a stretch of the widest lanes.
SCRATCH = 2 * 16 * 16
MOST_TRACED = 160  # more activations than this are quicker to compute again than to keep


def network_table(
    inputs: int,
    features: Features,
    widths: Sequence[int],
    sigmas: Array,
    *,
    bias: bool = False,
    softmax: bool = False,
    learned_sigma: int = -1,
    first_action: int = 0,
) -> PolicyTable:
    """`widths` are the outputs of each layer. Without layers, the outputs are the features."""
    size = width = features.size(inputs)
    layers: list[int] = []
    weights = source = 0
    for outputs in widths:
        layers += [width + bias, outputs, weights, source, source + width + bias]
        weights, source, width = weights + outputs * (width + bias), source + width + bias, outputs
    header = [inputs, features._kind, size, width, len(widths), bias, softmax, learned_sigma]
    header += [source + width]
    constants = pack([*header, float(first_action), *layers, sigmas, features._numbers(inputs)])
    parameters = weights + width * (learned_sigma >= 0)
    activations = source + width
    traces = activations if activations <= MOST_TRACED else 0
    return PolicyTable(
        "policies.network", constants, parameters, inputs, width, traces, 0, SCRATCH * activations
    )
