"""What a learner hands out to a loop of the user's, and what it gets back."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._kernels.acting import act, draw
from ._store import Store
from .environments.python import Function
from .policies.dmp import DMP
from .policies.network import Network
from .task import Task


class Request:
    """One episode to run. Call `act` at each step, follow `path`, or apply `theta` and `noise`."""

    def __init__(self, task: Task, theta: Array, noise: Array | None, key: int, index: int) -> None:
        self.theta = theta
        """The parameters for this episode, (d,). If it does not explore, you may round them to what
        a device can take, and the method will go by what you leave here."""
        self.noise = np.zeros((task.horizon, task.environment.actions)) if noise is None else noise
        """ε for each step, (T, actions). For a softmax, a uniform number u: take the first action
        whose cumulative probability exceeds it. All zero if the episode should not explore."""
        self.index = index
        """Its place in the batch."""
        self.explore = noise is not None
        self._policy, self._key = task.policy, key
        self._table = task._tables[1]
        self._origin = b""  # the parameters of the learner that asked
        self._cut_off: Array | float = 0.0  # what bounds took from the noise that was drawn
        self._states: list[Array] = []
        self._actions: list[Any] = []

    def act(self, state: ArrayLike | None = None) -> Any:
        """The next step's action. The request remembers both, so `tell` needs only the rewards."""
        policy, step = self._policy, len(self._actions)
        if step == len(self.noise):
            raise ValueError(f"this episode has taken all {step} steps of its horizon.")
        seen = None if state is None else check.finite_array("state", state).ravel().copy()
        if not isinstance(policy, Network):
            action = self._rates[step]
        elif seen is None:
            raise ValueError(f"state must be given, since {type(policy).__name__} reads it.")
        elif not policy.discrete:
            action = policy.act(self.theta, seen) + self.noise[step]
        elif self.explore:
            below = policy._probabilities(self.theta, seen).cumsum()[:-1]
            first = getattr(policy, "first_action", 0)
            action = first + below.searchsorted(self.noise[step, 0], side="right")
        else:
            action = policy.act(self.theta, seen)
        self._states += [] if seen is None else [seen]
        self._actions.append(action)
        return action.copy()

    def path(self) -> Array:
        """For a movement primitive, y at the start of each step, noise included, (T, dof)."""
        if not isinstance(self._policy, DMP):
            raise ValueError(f"{type(self._policy).__name__} has no path, since it reads states.")
        return self._policy._integrate(self._rates)

    @cached_property
    def _rates(self) -> Array:
        clock, key = np.empty((len(self.noise), 0)), self._key if self.explore else None
        return np.asarray(act(self._table, self.theta, clock, key, len(clock), self.index))

    def __repr__(self) -> str:
        return f"<Request {self.index}: {len(self._actions)} of {len(self.noise)} steps taken>"


def make_requests(
    task: Task, thetas: Array, explore: bool, key: int, origin: Array
) -> list[Request]:
    """With the noise that the rollout loop would draw for the same key."""
    shape = len(thetas), task.horizon, task.environment.actions
    check.fits("The noise of these rollouts", 8 * shape[0] * shape[1] * shape[2])
    noise = np.empty(shape if explore else 0)
    if explore:
        draw(key, False, task.policy.discrete, noise.reshape(len(thetas), -1))
        noise *= 1 if task.policy.discrete else task.policy.sigmas(thetas[0])
    requests = [
        Request(task, theta.copy(), noise[i] if explore else None, key, i)
        for i, theta in enumerate(thetas)
    ]
    origin_bytes = origin.tobytes()
    for request in requests:
        request._origin = origin_bytes
        if explore and isinstance(task.environment, Function):
            _keep_within_bounds(task, request)
    return requests


def _keep_within_bounds(task: Task, request: Request) -> None:
    """A function's action, θ + ε, is its argument. The score stays that of the ε that was drawn."""
    theta, drawn = request.theta, request.noise
    inside = task._clip(theta + drawn)
    noise = np.where(inside == theta + drawn, drawn, inside - theta)
    while (outside := theta + noise != task._clip(theta + noise)).any():  # by rounding
        noise[outside] = np.nextafter(noise[outside], 0)
    request.noise, request._cut_off = noise, drawn - noise


class Report(NamedTuple):
    """An episode as told. `states` has no row, a row for each step, or the final state as well."""

    theta: Array  # as it was really tried
    rewards: Array
    noise: Array
    states: Array
    terminated: bool

    @classmethod
    def of(
        cls,
        task: Task,
        request: Request,
        rewards: ArrayLike,
        states: ArrayLike | None,
        actions: ArrayLike | None,
        final_state: ArrayLike | None,
        terminated: bool | None,
    ) -> "Report":
        name = f"the rewards of request {request.index}"
        given = check.real_array(name, rewards)
        told, theta = (
            check.column(name, given).copy(),
            check.parameters(request.theta, task.n_parameters),
        )
        steps, taken = len(told), len(request._actions)
        if told.ndim != 1 or not 1 <= steps <= task.horizon:
            raise ValueError(
                f"rewards must be 1 to {task.horizon} numbers, got shape {told.shape}."
            )
        ended = steps < task.horizon if terminated is None else check.flag("terminated", terminated)
        width = task.environment.observed
        if not request.explore:
            quiet = np.zeros((steps, task.policy.outputs))
            return cls(theta.copy(), told, quiet, np.empty((0, width)), ended)
        if theta.tobytes() != request._origin:
            raise ValueError(
                "request.theta must stay as it was, since its noise explores around it."
            )
        if given.ndim == 0 and task.horizon > 1:
            raise ValueError(
                "rewards must have a number for each step; this method needs more than R."
            )
        if taken and taken != steps:
            raise ValueError(
                f"rewards must have one number for each of {taken} steps, got {steps}."
            )
        if states is None and request._states:
            states = request._states
        seen = (
            np.empty((0, width))
            if states is None
            else check.shaped("states", states, (steps, width))
        )
        if actions is None and taken and task.policy.discrete:
            actions = request._actions
        noise = _noise(task, request, seen, actions, steps) + request._cut_off
        if final_state is not None and len(seen):
            final = check.real_array("final_state", final_state).ravel()
            seen = np.vstack([seen, check.shaped("final_state", final, (width,))])
        return cls(theta.copy(), told, noise, seen, ended)

    def discounted(self, discount: float) -> Array:
        """γ^t r_t for each step."""
        return np.asarray(self.rewards * discount ** np.arange(len(self.rewards)))


def _noise(
    task: Task, request: Request, states: Array, actions: ArrayLike | None, steps: int
) -> Array:
    policy = task.policy
    if isinstance(policy, Network) and not len(states):
        raise ValueError(f"states must be told, since {type(policy).__name__} reads them.")
    if actions is None:
        if policy.discrete:
            raise ValueError("actions must be told, since they are discrete.")
        return request.noise[:steps].copy()
    chosen = check.shaped("actions", actions, (steps, task.environment.actions))
    if isinstance(policy, DMP):
        return policy.noise(request.theta, chosen)
    assert isinstance(policy, Network)
    return policy.noise(request.theta, states, chosen[:, 0] if policy.discrete else chosen)


def store_of(task: Task, theta: Array, reports: list[Report], workers: int) -> Store:
    lengths = np.array([len(report.rewards) for report in reports])
    ended, states, final = np.array([report.terminated for report in reports]), None, None
    if all(len(report.states) for report in reports):
        states = np.concatenate([report.states[: len(report.rewards)] for report in reports])
        if all(r.terminated or len(r.states) > len(r.rewards) for r in reports):
            final = np.array([report.states[-1] for report in reports])
    rewards = np.concatenate([report.rewards for report in reports])
    noise = np.concatenate([report.noise for report in reports])
    return Store.packed(task, theta, states, noise, rewards, lengths, final, ended, workers)
