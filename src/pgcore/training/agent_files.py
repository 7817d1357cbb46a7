"""An agent as the arrays of a saved file: θ, and JSON for the arguments that make the rest."""

import json
import os
from dataclasses import fields
from typing import Any

import numpy as np

from .. import features
from .._base import checks as check
from .._base import files
from .._base.checks import Array
from ..environments.encoding import Actions, Observations, Part
from ..policies import LinearGaussian, LinearSoftmax, MLPGaussian, MLPSoftmax, Policy
from ..policies.network import Network

POLICIES = {x.__name__: x for x in (LinearGaussian, LinearSoftmax, MLPGaussian, MLPSoftmax)}
FEATURES = {name: getattr(features, name) for name in features.__all__}


def without_code(policy: Policy) -> Network:
    """The policy, if numbers alone describe it."""
    own: Any = getattr(policy, "features", None)
    if type(policy) not in POLICIES.values() or type(own) not in FEATURES.values():
        raise ValueError(
            "a file holds no code, so the agent must be a linear policy or a network with "
            "built-in features. Keep its theta, and make it again with Agent(task, theta)."
        )
    assert isinstance(policy, Network)
    return policy


def to_arrays(
    policy: Policy, theta: Array, observations: Observations, actions: Actions
) -> dict[str, Any]:
    described = {
        "policy": without_code(policy),
        "observations": observations.parts,
        "actions": actions.parts,
    }
    return {"agent": json.dumps(described, default=_plain), "theta": theta}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    arguments = {field.name: getattr(value, field.name) for field in fields(value)}
    return {"class": type(value).__name__} | arguments


def require_agent(path: str | os.PathLike[str]) -> None:
    try:
        read(path)
    except ValueError as error:
        raise FileExistsError(
            f"{error} Save elsewhere, or replace it with save(path, overwrite=True)."
        ) from None


def read(path: str | os.PathLike[str]) -> tuple[Policy, Array, Observations, Actions]:
    saved = files.load(path)
    if "agent" not in saved.arrays:
        raise ValueError(f"{saved.path} holds a run and not an agent; Learner.load opens it.")
    try:
        described = json.loads(str(saved.take("agent", "U")))
        own = _made(FEATURES, described["policy"]["features"])
        policy = _made(POLICIES, described["policy"] | {"features": own})
        observations = Observations([_part(x) for x in described["observations"]])
        actions = Actions([_part(x) for x in described["actions"]])
        inputs = observations.size + policy.masked * policy.outputs
        outputs = actions.choices or sum(part.width for part in actions.parts)
        fits = (policy.inputs, policy.outputs, policy.discrete) == (
            inputs,
            outputs,
            bool(actions.choices),
        )
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
        fits = False
    if not fits:
        raise saved.damaged("agent")
    theta = check.read_only(saved.floats("theta", (policy.n_parameters,)))
    return policy, theta, observations, actions


def _made(classes: dict[str, Any], described: dict[str, Any]) -> Any:
    arguments = dict(described)
    return classes[arguments.pop("class")](**arguments)


def _part(described: dict[str, Any]) -> Part:
    shape, dtype = tuple(described["shape"]), np.dtype(described["dtype"])
    low, high = (np.array(described[x], np.float64).reshape(shape).ravel() for x in ("low", "high"))
    if dtype.kind not in "fiub" or not np.all(low <= high):
        raise ValueError
    path, categorical = tuple(described["path"]), bool(described["categorical"])
    return Part(path, shape, dtype.name, low, high, categorical)
