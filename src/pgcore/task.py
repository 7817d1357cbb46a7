from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._kernels.tables import EnvironmentTable, PolicyTable
from ._seeds import Keys, Seed, one_key
from ._simulation import DivergenceError, Sampling, simulate
from ._threads import count_workers
from .environments import Environment
from .policies import Policy
from .rollouts import Rollouts

EVALUATION_SEED = 0x5EED_0F_E7A1  # far from the seeds that people pick for learning


@dataclass(frozen=True, eq=False)
class Task:
    """Maximise J(θ) = E[Σ_t γ^t r_t] for a policy that acts on an environment.

    An episode lasts at most `horizon` steps, and γ is `discount`. `bounds` is (low, high), each a
    number or one per parameter; learning clips θ to them after every update.
    """

    environment: Environment
    policy: Policy
    horizon: int
    _: KW_ONLY
    discount: float = 1.0
    bounds: tuple[ArrayLike, ArrayLike] | None = None
    evaluations: int = 100
    _tables: tuple[EnvironmentTable, PolicyTable] = field(init=False, repr=False)
    _box: tuple[Array, Array] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        check.instance("environment", self.environment, Environment, "an Environment")
        check.instance("policy", self.policy, Policy, "a Policy")
        self.policy.check_fit(self.environment)
        horizon = check.integer("horizon", self.horizon, 1, check.MAX_HORIZON)
        vars(self).update(
            horizon=horizon,
            discount=check.fraction("discount", self.discount),
            evaluations=check.integer("evaluations", self.evaluations, 1, check.MAX_ROLLOUTS),
            _box=_box(self.bounds, self.n_parameters),
            _tables=(self.environment.table(), self.policy.table(self.environment, horizon)),
        )

    @property
    def n_parameters(self) -> int:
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
        episodes = range(self.evaluations if self.environment.stochastic else 1)
        check.fits("The returns of these evaluations", 8 * len(rows) * len(episodes))
        if not len(rows):
            return np.empty(0)
        keys = one_key(rng).repeat(len(rows))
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
        batch = self._record(theta, one_key(rng), range(n), bool(explore), count_workers(workers))
        if self.environment.choices is None:
            return batch
        return replace(batch, actions=batch.actions[..., 0].astype(np.int64))

    def clip(self, theta: Array) -> Array:
        """The nearest parameters within the bounds."""
        low, high = self._box
        return np.minimum(np.maximum(theta, low), high)

    def _record(
        self, theta: Array, key: Keys, rollouts: range, explore: bool, workers: int
    ) -> Rollouts:
        batch = Rollouts.zeros(self, len(rollouts))
        simulation = simulate(self, Sampling(explore), theta[None], key, rollouts, workers, batch)
        batch.returns[:] = simulation.results[0, 0]
        return batch


def _box(bounds: tuple[ArrayLike, ArrayLike] | None, d: int) -> tuple[Array, Array]:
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
