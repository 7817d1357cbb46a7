"""The policy that a task has when it is given none."""

import numpy as np

from .._base.checks import Array
from ..environments import Environment
from ..features import Features, OneHot, Raw
from .network import MLPGaussian, MLPSoftmax, Network

HIDDEN, WIDE_HIDDEN = (64, 64), (128, 128)
MANY_INPUTS = 64
SIGMA = 0.5  # of half an action's range
UNLIMITED = 1e18  # a wider range only says that any number will do


def default_policy(environment: Environment) -> Network:
    inputs, masked = environment.observed, environment.masked
    if not inputs:
        raise ValueError("policy must be given, since the environment shows nothing of its state.")
    hidden = HIDDEN if inputs <= MANY_INPUTS or environment.state_labels else WIDE_HIDDEN
    features: Features = OneHot(environment.state_labels) if environment.state_labels else Raw()
    if environment.choices:
        return MLPSoftmax(inputs, environment.choices, hidden, features=features, masked=masked)
    centre, half = centre_and_half(environment.action_limits, np.ones(environment.actions))
    return MLPGaussian(
        inputs,
        environment.actions,
        hidden,
        SIGMA * half,
        features=features,
        learn_sigma=True,
        first_mean=centre,
    )


def centre_and_half(limits: Array, usual_half: Array) -> tuple[Array, Array]:
    """Of each action's range. Without one, the allowed number nearest 0, and the usual half."""
    low, high = limits.clip(-UNLIMITED, UNLIMITED)
    ranged = (high - low < UNLIMITED / 2) & (high > low)
    centre = np.where(ranged, (low + high) / 2, np.clip(0, low, high))
    return centre, np.where(ranged, (high - low) / 2, usual_half)
