from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._exact_returns import exact_returns
from ._kernels.tables import EnvironmentTable, PolicyTable
from ._seeds import Keys, Seed, one_key
from ._simulation import DivergenceError, Sampling, Tracks, simulate
from ._threads import count_workers
from .environments import Environment
from .environments.python import Function
from .policies import LinearGaussian, Policy
from .policies.network import Network
from .rollouts import Rollouts

_OWN: Any = None  # the environment's discount if it has one, and else 1
EVALUATION_SEED = 0x5EED_0F_E7A1  # far from the seeds that people pick for learning


@dataclass(frozen=True, eq=False)
class Task:
    """Maximise J(θ) = E[Σ_t γ^t r_t] for a policy that acts on an environment.

    `environment` may also be a Gymnasium environment or vector environment, a registered name, or
    a function that makes one. An episode lasts at most `horizon` steps, and γ is `discount`: by
    default 1, or an MDP's own.

    `bounds` is a tuple (low, high), each a number or one per parameter, or `scipy.optimize.Bounds`.
    No method tries parameters outside them. `evaluations` is how many episodes `evaluate` averages
    where it must sample: by default 100, or 10 in an environment written in Python.
    """

    environment: Environment
    policy: Policy
    horizon: int
    _: KW_ONLY
    discount: float = _OWN
    bounds: Any = None
    evaluations: int | None = None
    _tables: tuple[EnvironmentTable, PolicyTable] = field(init=False, repr=False)
    _box: tuple[Array, Array] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        horizon = check.integer("horizon", self.horizon, 1, check.MAX_HORIZON)
        environment = _environment(self.environment, horizon)
        check.instance("policy", self.policy, Policy, "a Policy")
        bounds, box = _bounds(self.bounds, self.n_parameters)
        environment = environment._in_task(horizon, *box)
        placed = self.policy._placed_in(environment)
        own = getattr(environment, "discount", 1.0)
        usual = 10 if environment._costly else 100
        evaluations = usual if self.evaluations is None else self.evaluations
        vars(self).update(
            environment=environment,
            policy=placed,
            horizon=horizon,
            discount=check.fraction("discount", own if self.discount is None else self.discount),
            bounds=bounds,
            evaluations=check.integer("evaluations", evaluations, 1, check.MAX_ROLLOUTS),
            _box=box,
            _tables=(environment._table(), placed._kernel(horizon)),
        )

    @classmethod
    def from_function(
        cls,
        function: Callable[[Array], float],
        n_parameters: int,
        *,
        bounds: Any = None,
        sigma: float = 0.5,
    ) -> Self:
        """Maximise `function(theta)`. An episode is one call, and `sigma` the noise added to θ."""
        environment = Function(function, n_parameters)
        return cls(environment, LinearGaussian(1, n_parameters, sigma), 1, bounds=bounds)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # the tables hold addresses, which mean nothing in another process

    @property
    def n_parameters(self) -> int:
        """The size d of θ."""
        return self.policy.n_parameters

    def initial_theta(self, rng: Seed = None) -> Array:
        """The policy's initial parameters, within the bounds."""
        return self.clip(self.policy.initial_theta(rng))

    def evaluate(
        self,
        theta: ArrayLike,
        *,
        explore: bool = False,
        rng: Seed = EVALUATION_SEED,
        workers: int | None = None,
    ) -> Any:
        """The expected return: a float for θ (d,), or (n,) for θ (n, d).

        The policy takes its mean action, or its most likely one. With `explore` its noise is on,
        and the result is J(θ).

        It is exact wherever there is a closed form: on an MDP, a bandit, a regulator under a linear
        policy, and Catch without the noise. Elsewhere, if anything is random, it is the mean of
        `evaluations` episodes. Their luck is the same for every θ and, unless `rng` is given, on
        every call.
        """
        thetas = check.parameters(theta, self.n_parameters, many=True)
        rows, threads = thetas.reshape(-1, self.n_parameters), count_workers(workers)
        explore, key = check.flag("explore", explore), one_key(rng)
        if not len(rows):
            return np.empty(0)
        try:
            returns = self._exact_returns(rows, explore)
            if returns is None:
                with self.environment._held_still():
                    returns = self._mean_returns(rows, explore, key, threads)
        except DivergenceError as error:
            if thetas.ndim == 2:
                error.args = (f"with theta[{error._row}], {error}",)
            raise
        return returns if thetas.ndim == 2 else float(returns[0])

    def rollout(
        self,
        theta: ArrayLike,
        rollouts: int = 1,
        *,
        explore: bool = True,
        rng: Seed = None,
        workers: int | None = None,
    ) -> Rollouts:
        """Run episodes and keep every step. `explore=False` turns the policy's noise off.

        Rollout i depends on `rng` and i alone, so an estimator given the same `rng` sees the same
        episodes.
        """
        theta = check.parameters(theta, self.n_parameters)
        n = check.integer("rollouts", rollouts, 1, check.MAX_ROLLOUTS)
        environment, key, threads = self.environment, one_key(rng), count_workers(workers)
        new = np.zeros if environment.terminates else np.empty  # else every entry gets written
        tracks = Tracks.allocate(new, self, n, environment.states, environment.actions)
        sampling = Sampling(check.flag("explore", explore))
        done = simulate(self, sampling, theta[None], key, range(n), threads, tracks)
        if environment.choices is not None:
            tracks = tracks._replace(actions=tracks.actions[..., 0].astype(np.int64))
        return Rollouts(self, theta.copy(), sampling.explore, done.results[0, 0], *tracks)

    def controller(self) -> object:
        """A capsule of a new `pg_controller`, through which C code runs this task's policy."""
        from ._kernels.controller import controller

        network, by_step = self._network
        featurizer = network.features._table(network.inputs) if by_step is None else None
        rows = b"" if by_step is None else by_step.tobytes()
        sizes = network.n_features, self.environment.actions, self.horizon
        return controller(self._tables[1], featurizer, rows, *sizes)

    def clip(self, theta: ArrayLike) -> Array:
        """The nearest parameters within the bounds."""
        return self._clip(check.parameters(theta, self.n_parameters, many=True))

    def _clip(self, theta: Array) -> Array:
        low, high = self._box
        return np.minimum(np.maximum(theta, low), high)

    def _require_within_bounds(self, theta: Array) -> None:
        low, high = self._box
        if not check.within(theta, low, high):
            i = int(np.argmax((theta < low) | (theta > high)))
            raise ValueError(
                f"theta must lie within the task's bounds, but theta[{i}] is {theta[i]}, outside "
                f"[{low[i]}, {high[i]}]. task.clip(theta) gives the nearest that does."
            )

    def _is_random(self, explore: bool) -> bool:
        return explore or self.environment.stochastic

    def _exact_returns(self, thetas: Array, explore: bool) -> Array | None:
        if not self._is_random(explore):  # one episode is exact, and quicker
            return None
        with np.errstate(all="ignore"):
            returns = exact_returns(self.environment, self, thetas, explore)
        if returns is not None and not check.all_finite(returns):
            error = DivergenceError("the return diverged: it is too large to represent.")
            error._row = int(np.argmin(np.isfinite(returns)))
            raise error
        return returns

    def _mean_returns(
        self, thetas: Array, explore: bool = False, key: Keys | None = None, threads: int = 1
    ) -> Array:
        episodes = range((self._is_random(explore) and self.evaluations) or 1)
        check.fits("The returns of these evaluations", 8 * len(thetas) * len(episodes))
        if self.environment._one_seed and len(thetas) > 1:  # each θ must meet the same luck
            return np.hstack([self._mean_returns(row[None], explore, key) for row in thetas])
        keys = np.zeros(len(thetas), np.uint64) if key is None else key.repeat(len(thetas))
        results = simulate(self, Sampling(explore), thetas, keys, episodes, threads).results
        return np.asarray(results.mean(axis=(1, 2)) if len(episodes) > 1 else results.ravel())

    def _on(self, environment: Environment) -> "Task":
        """The same policy in a variant of the environment."""
        return Task(environment, self.policy, self.horizon, discount=self.discount)

    @cached_property
    def _network(self) -> tuple[Network, Array | None]:
        """A policy with the same score, and its input at each step if that is not the state."""
        return self.policy._as_network(self.horizon)


def _environment(given: Any, horizon: int) -> Environment:
    if isinstance(given, Environment):
        if not given._opaque:
            names = "step", "reset", "transitions", "rewards", "start"
            check.not_overridden(given, names, "pgcore's environments run in compiled code")
        return given
    if not (isinstance(given, str) or hasattr(given, "action_space") or callable(given)):
        raise TypeError(f"environment must be pgcore's or Gymnasium's, got {given!r}.")
    from .environments.gymnasium import Gymnasium  # which imports Gymnasium, an extra

    return Gymnasium(given, horizon)


def _bounds(given: Any, d: int) -> tuple[tuple[Any, Any] | None, tuple[Array, Array]]:
    """Low and high as they were given, and then for each parameter."""
    if given is None:
        return None, (np.full(d, -np.inf), np.full(d, np.inf))
    pair = (given.lb, given.ub) if hasattr(given, "lb") else given
    try:
        sides = [check.real_array("bounds", side).copy() for side in pair]
        low, high = (np.broadcast_to(side, d).copy() for side in sides)
    except (TypeError, ValueError):
        sides = []
    if not sides or (not isinstance(pair, tuple) and (sides[0].ndim or sides[1].ndim)):
        raise ValueError(
            f"bounds must be a tuple (low, high), each a number or {d} numbers, and not a pair for "
            f"each parameter; tuple(zip(*pairs)) converts those. Got {given!r}."
        )
    if not np.all((low <= high) & (low < np.inf) & (high > -np.inf)):
        raise ValueError(f"bounds must have low ≤ high and enclose finite values, got {given!r}.")
    first, second = (check.read_only(side) if side.ndim else float(side) for side in sides)
    return (first, second), (low, high)
