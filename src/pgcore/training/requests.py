"""What a learner hands out to a loop of the user's, and what it gets back."""

import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Array
from .._kernels.acting import follow
from ..episodes import Columns, Episodes
from ..episodes.batch import concatenated
from ..simulation.loop import Loop


class Request:
    """One episode to run. Call `act` at each step, follow `path`, or apply `theta` and `noise`."""

    def __init__(
        self, loop: Loop, theta: Array, draws: Array | None, origin: bytes, index: int
    ) -> None:
        policy, environment = loop.policy, loop.environment
        self.theta = theta.copy()
        """The parameters for this episode, (d,). If it does not explore, you may round them to what
        a device can take, and the method will go by what you leave here."""
        self.noise = np.zeros((loop.horizon, environment.actions))
        """ε for each step, (T, actions). For a softmax, a uniform number u: take the first action
        whose cumulative probability exceeds it. All zero if the episode should not explore."""
        self.index = index
        """Its place in the batch."""
        self.explore, self.origin = draws is not None, origin
        self._policy, self._table, self._observed = policy, loop.kernel, environment.observed
        self._asked, self._memory = theta, np.zeros(loop.kernel.memories)
        self._states: list[Array] = []
        self._actions: list[Any] = []
        self._cut_off: Array | float = 0.0  # what bounds took from the noise that was drawn
        self._limits = (loop.low, loop.high) if environment.takes_parameters else None
        if draws is not None:
            self._sigmas = policy.sigmas(theta)[: environment.actions]
            self.noise = draws * self._sigmas
            self._keep_within_limits()

    def act(self, state: ArrayLike | None = None) -> Any:
        """The next step's action. The request remembers both, so `tell` needs only the rewards."""
        policy, step = self._policy, len(self._actions)
        if step == len(self.noise):
            raise ValueError(f"this episode has taken all {step} steps of its horizon.")
        seen = None if state is None else check.finite_array("state", state).ravel().copy()
        if not policy.inputs:  # so all its actions are known at the start
            self._planned: NDArray[Any] = self._planned if step else self._follow(None)
            action = self._planned[step]
        elif seen is None:
            raise ValueError(f"state must be given, since {type(policy).__name__} reads it.")
        else:
            inputs = check.last_axis("states", seen, policy.inputs)[None]
            action = self._follow(inputs, step, self._memory)[0]
        self._states += [] if seen is None else [seen]
        self._actions.append(action)
        return action.copy() if self._limits is None else action.clip(*self._limits)

    def path(self) -> Array:
        """For a movement primitive, y at the start of each step, noise included, (T, dof)."""
        if not hasattr(self._policy, "integrate"):
            raise ValueError(f"{type(self._policy).__name__} has no path, since it reads states.")
        return np.asarray(self._policy.integrate(self._follow(None)))

    def __repr__(self) -> str:
        return f"<Request {self.index}: {len(self._actions)} of {len(self.noise)} steps taken>"

    def episode(
        self,
        rewards: ArrayLike,
        states: ArrayLike | None,
        actions: ArrayLike | None,
        final_state: ArrayLike | None,
        terminated: bool | None,
    ) -> Columns:
        """From the arguments of `tell`.

        :meta private:
        """
        name, horizon = f"the rewards of request {self.index}", len(self.noise)
        given = check.real_array(name, rewards)
        told = check.column(name, given).copy()
        theta = check.parameters(self.theta, len(self._asked))
        steps, taken = len(told), len(self._actions)
        if told.ndim != 1 or not 1 <= steps <= horizon:
            raise ValueError(f"rewards must be 1 to {horizon} numbers, got shape {told.shape}.")
        ended = steps < horizon if terminated is None else check.flag("terminated", terminated)
        episode: Columns = {"rewards": told, "lengths": np.array([steps])}
        episode |= {"thetas": np.array([theta]), "terminated": np.array([ended])}
        only_the_return = steps == 1 < horizon or taken not in (0, steps)
        if only_the_return and not self.explore:
            return episode
        if self.explore and theta.tobytes() != self._asked.tobytes():
            raise ValueError(
                "request.theta must stay as it was, since its noise explores around it."
            )
        if given.ndim == 0 and horizon > 1:
            raise ValueError(
                "rewards must have a number for each step; this method needs more than R."
            )
        if taken not in (0, steps):
            raise ValueError(
                f"rewards must have one number for each of {taken} steps, got {steps}."
            )

        if states is not None or self._states:
            shape = steps, self._observed
            seen = self._states if states is None else states
            episode["observations"] = np.array(check.shaped("states", seen, shape))
            episode["final_observations"] = np.full((1, self._observed), np.nan)
            if final_state is not None:
                final = check.real_array("final_state", final_state).ravel()
                episode["final_observations"][0] = check.shaped("final_state", final, shape[1:])
        if self.explore or taken or actions is not None:
            episode["actions"] = self._told_actions(actions, episode.get("observations"), steps)
        return episode

    def _told_actions(self, actions: ArrayLike | None, states: Array | None, steps: int) -> Any:
        policy = self._policy
        if self.explore and policy.inputs and states is None:
            raise ValueError(f"states must be told, since {type(policy).__name__} reads them.")
        if actions is not None:
            rows = check.shaped("actions", actions, (steps, self.noise.shape[1])) + self._cut_off
            return np.array(policy.distribution.space.checked(rows, (steps,)))
        if self._actions:
            return np.array(self._actions)
        if policy.discrete:
            raise ValueError("actions must be told, since they are discrete.")
        return self._follow(states if policy.inputs else None)[:steps]

    def _follow(
        self, states: Array | None, first: int = 0, memory: Array | None = None
    ) -> NDArray[Any]:
        """The actions from a step on. Without states, those of a policy that reads none."""
        inputs = np.empty((len(self.noise), 0)) if states is None else states
        theta, draws = check.parameters(self.theta, len(self._asked)), None
        if self.explore:
            noise = self.noise[first : first + len(inputs)] + self._cut_off
            draws = check.shaped("request.noise", noise, (len(inputs), len(self._sigmas)))
            draws = draws / np.where(self._sigmas > 0, self._sigmas, 1)
        try:
            rows = follow(self._table, theta, inputs, draws, memory, first)
        except OverflowError:
            raise ValueError("the state and theta must give finite actions.") from None
        return self._policy.distribution.space.from_rows(rows)

    def _keep_within_limits(self) -> None:
        """A function's action, θ + ε, is its argument. The score stays that of the drawn ε."""
        if self._limits is None:
            return
        theta, drawn = self.theta, self.noise
        inside = (theta + drawn).clip(*self._limits)
        noise = np.where(inside == theta + drawn, drawn, inside - theta)
        while (
            outside := theta + noise != (theta + noise).clip(*self._limits)
        ).any():  # by rounding
            noise[outside] = np.nextafter(noise[outside], 0)
        self.noise, self._cut_off = noise, drawn - noise


def origin_of(key: int, theta: Array) -> bytes:
    """What tells the requests of one update from all others."""
    return struct.pack("<Q", key) + theta.tobytes()


def checksum(updates: int, index: int, rewards: Array) -> int:
    """Of a told episode."""
    return zlib.crc32(rewards.data, zlib.crc32(struct.pack("<QQ", updates, index)))


def make_requests(
    loop: Loop, thetas: Array, explore: bool, key: int, theta: Array
) -> list[Request]:
    """With the noise that the rollout loop would draw, for a learner that stands at θ."""
    loop.policy.require_unchanged()
    n, origin = len(thetas), origin_of(key, theta)
    check.fits("The noise of these rollouts", 16 * n * loop.horizon * loop.environment.actions)
    draws: Any = loop.policy.distribution.draws(key, n, loop.horizon) if explore else [None] * n
    return [Request(loop, thetas[i], draws[i], origin, i) for i in range(n)]


def batch_of(loop: Loop, told: dict[int, Columns], theta: Array, explore: bool) -> Episodes:
    """It has the columns that were told of every episode."""
    indices = sorted(told)
    columns = concatenated([told[i] for i in indices]) | {"indices": np.array(indices)}
    return loop.episodes(columns, theta, explore=explore)
