from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._kernels.tables import EnvironmentTable, PolicyTable
from ._seeds import Seed, one_key
from ._simulation import DivergenceError, Sampling, Tracks, simulate
from ._threads import count_workers
from .environments import Environment
from .environments.gymnasium import Gymnasium
from .environments.python import Function
from .policies import LinearGaussian, Policy
from .policies.network import Network
from .rollouts import Rollouts

_OWN: Any = None  # the environment's discount if it has one, and else 1
EVALUATION_SEED = 0x5EED_0F_E7A1  # far from the seeds that people pick for learning


@dataclass(frozen=True, eq=False)
class Task:
    """Maximise J(θ) = E[Σ_t γ^t r_t] for a policy that acts on an environment.

    `environment` may also be a Gymnasium environment, a vector environment or a registered name.
    An episode lasts at most `horizon` steps, and γ is `discount`: by default 1, or an MDP's own.
    `bounds` is (low, high), each a number or one per parameter; learning clips θ to them after
    every update. `evaluations` is how many episodes `evaluate` averages in a random environment:
    by default 100, or 10 in one written in Python.
    """

    environment: Environment
    policy: Policy
    horizon: int
    _: KW_ONLY
    discount: float = _OWN
    bounds: tuple[ArrayLike, ArrayLike] | None = None
    evaluations: int | None = None
    _tables: tuple[EnvironmentTable, PolicyTable] = field(init=False, repr=False)
    _box: tuple[Array, Array] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.environment, str) or hasattr(self.environment, "action_space"):
            vars(self)["environment"] = Gymnasium(self.environment)
        check.instance("environment", self.environment, Environment, "pgcore's or Gymnasium's")
        check.instance("policy", self.policy, Policy, "a Policy")
        placed = self.policy._placed_in(self.environment)
        horizon = check.integer("horizon", self.horizon, 1, check.MAX_HORIZON)
        own = getattr(self.environment, "discount", 1.0)
        usual = 10 if self.environment._costly else 100
        evaluations = usual if self.evaluations is None else self.evaluations
        vars(self).update(
            horizon=horizon,
            discount=check.fraction("discount", own if self.discount is None else self.discount),
            evaluations=check.integer("evaluations", evaluations, 1, check.MAX_ROLLOUTS),
            _box=_box(self.bounds, self.n_parameters),
            policy=placed,
            _tables=(self.environment._table(), placed._kernel(horizon)),
        )

    @classmethod
    def from_function(
        cls,
        function: Callable[[Array], float],
        n_parameters: int,
        *,
        bounds: tuple[ArrayLike, ArrayLike] | None = None,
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
        self, theta: ArrayLike, *, rng: Seed = EVALUATION_SEED, workers: int | None = None
    ) -> Any:
        """The return without the policy's noise: a float for θ (d,), or (n,) for θ (n, d).

        The policy takes its mean action, or its most likely one. In a random environment the
        result is the mean of `evaluations` episodes, whose starts and disturbances are the same
        for every θ and, unless `rng` is given, on every call.
        """
        thetas = check.parameters(theta, self.n_parameters, many=True)
        rows, threads = thetas.reshape(-1, self.n_parameters), count_workers(workers)
        episodes = range((self.environment.stochastic and self.evaluations) or 1)
        check.fits("The returns of these evaluations", 8 * len(rows) * len(episodes))
        if not len(rows):
            return np.empty(0)
        keys = one_key(rng).repeat(len(rows))
        if self.environment._one_seed and len(rows) > 1:  # each θ must meet the same luck
            return np.array([self.evaluate(row, rng=keys[0]) for row in rows])
        try:
            results = simulate(self, Sampling(), rows, keys, episodes, threads).results
        except DivergenceError as error:
            if thetas.ndim == 2:
                error.args = (f"with theta[{error._row}], {error}",)
            raise
        returns = results.mean(axis=(1, 2)) if len(episodes) > 1 else results.ravel()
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
        return Rollouts(self, done.results[0, 0], *tracks)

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

    @cached_property
    def _network(self) -> tuple[Network, Array | None]:
        """A policy with the same score, and its input at each step if that is not the state."""
        return self.policy._as_network(self.horizon)


def _box(bounds: tuple[ArrayLike, ArrayLike] | None, d: int) -> tuple[Array, Array]:
    if isinstance(bounds, list) and all(isinstance(pair, tuple) for pair in bounds):
        raise ValueError("bounds must be (low, high), not a list with a pair for each parameter.")
    try:
        low, high = (
            np.broadcast_to(check.real_array("bounds", side), d).copy()
            for side in ((-np.inf, np.inf) if bounds is None else bounds)
        )
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be (low, high), each a number or {d} numbers, got {bounds!r}."
        ) from None
    if not np.all((low <= high) & (low < np.inf) & (high > -np.inf)):
        raise ValueError(f"bounds must have low ≤ high and enclose finite values, got {bounds!r}.")
    return low, high
