"""Set up the network kernel, and run a policy's kernel outside a simulation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from . import _checks as check
from ._checks import Array
from ._constants import pack
from ._kernels.replay import Replay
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
) -> PolicyTable:
    """`widths` are the outputs of each layer. Without layers, the outputs are the features."""
    size = width = features.size(inputs)
    layers: list[int] = []
    weights = source = 0
    for outputs in widths:
        layers += [width + bias, outputs, weights, source, source + width + bias]
        weights, source, width = weights + outputs * (width + bias), source + width + bias, outputs
    header = [inputs, features.kind, size, width, len(widths), bias, softmax, learned_sigma]
    constants = pack([*header, source + width, *layers, sigmas, features.numbers(inputs)])
    parameters = weights + width * (learned_sigma >= 0)
    activations = source + width
    traces = activations if activations <= MOST_TRACED else 0
    return PolicyTable(
        "policies.network", constants, parameters, inputs, width, traces, 0, SCRATCH * activations
    )


def run_policy(
    table: PolicyTable,
    theta: Array,
    inputs: Array,
    outputs: int,
    key: int | None,
    steps: int = 1,
    rollout: int = 0,
) -> tuple[Array, Array]:
    """The actions and noise, both (rows, outputs), for `inputs` in episodes of `steps` rows.

    A discrete action is in the first column. Without a key, there is no noise.
    """
    check.fits("The results for these states", 16 * len(inputs) * outputs)
    spans = np.full((3, len(inputs) // steps), steps)
    spans[:2] = np.arange(0, len(inputs), steps)
    actions, noise = np.empty((len(inputs), outputs)), np.empty((len(inputs), outputs))
    Replay(table.capsule, theta).act(inputs, spans, key, rollout, actions, noise)
    return actions, noise
