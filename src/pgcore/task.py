from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._kernels.tables import EnvironmentTable, PolicyTable
from ._seeds import Seed, one_key
from ._simulation import DivergenceError, Sampling, simulate
from ._threads import count_workers
from .environments import Environment
from .policies import Policy
from .rollouts import Rollouts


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
    _tables: tuple[EnvironmentTable, PolicyTable] = field(init=False, repr=False)
    _box: tuple[Array, Array] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        check.instance("environment", self.environment, Environment, "an Environment")
        check.instance("policy", self.policy, Policy, "a Policy")
        horizon = check.integer("horizon", self.horizon, 1, check.MAX_HORIZON)
        vars(self).update(
            horizon=horizon,
            discount=check.fraction("discount", self.discount),
            _box=_box(self.bounds, self.n_parameters),
            _tables=(self.environment.table(), self.policy.table(self.environment, horizon)),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # the tables hold addresses, which mean nothing in another process

    @property
    def n_parameters(self) -> int:
        return self.policy.n_parameters

    def evaluate(self, theta: ArrayLike, *, workers: int | None = None) -> Any:
        """The return without the policy's noise: a float for θ (d,), or (n,) for θ (n, d)."""
        thetas = self._parameters(theta, many=True)
        rows, threads = thetas.reshape(-1, self.n_parameters), count_workers(workers)
        if not len(rows):
            return np.empty(0)
        keys = np.zeros(len(rows), dtype=np.uint64)
        try:
            returns = simulate(self, Sampling(), rows, keys, range(1), threads).ravel()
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
        thetas = self._parameters(theta)[None]
        n = check.integer("rollouts", rollouts, 1, check.MAX_ROLLOUTS)
        batch, threads = Rollouts.zeros(self, n), count_workers(workers)
        sampling = Sampling(bool(explore))
        columns = simulate(self, sampling, thetas, one_key(rng), range(n), threads, batch)
        batch.returns[:] = columns[0, 0]
        return batch

    def clip(self, theta: Array) -> Array:
        """The nearest parameters within the bounds."""
        low, high = self._box
        return np.minimum(np.maximum(theta, low), high)

    def _parameters(self, theta: ArrayLike, many: bool = False) -> Array:
        array, d = check.finite_array("theta", theta), self.n_parameters
        if array.shape[-1:] != (d,) or array.ndim > 1 + many:
            expected = f"({d},) or (n, {d})" if many else f"({d},)"
            raise ValueError(f"theta must have shape {expected}, got {array.shape}.")
        return array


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
