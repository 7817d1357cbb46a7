"""The problem to solve: an environment, a policy and a horizon."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.bounds import sides_of
from .._base.checks import Array
from .._base.compute import Compute
from .._base.errors import DivergenceError
from .._base.seeds import Seed, one_key
from .._base.settings import constants_of
from .._base.threads import Threads, count_workers
from ..environments import Environment
from ..environments.python import Function
from ..policies import LinearGaussian, Policy
from ..policies.default import default_policy
from .exact import exact_returns
from .loop import Loop, Sampling
from .rollouts import Rollouts

_OWN: Any = None  # chosen from the environment
USUAL_HORIZON = 1000
EVALUATION_SEED = 0x5EED_0F_E7A1  # far from the seeds that people pick for learning
EVALUATIONS, COSTLY_EVALUATIONS = 100, 10


@dataclass(frozen=True, eq=False)
class Task:
    """Maximise J(θ) = E[Σ_t γ^t r_t] for a policy that acts on an environment.

    `environment` may also be a Gymnasium environment or vector environment, a registered name, or
    a function that makes one. An episode lasts at most `horizon` steps, and γ is `discount`: by
    default 1, or an MDP's own.

    By default the horizon is the environment's time limit, or else 1,000, and the policy is a
    network of two hidden layers whose actions fit the environment's.

    `bounds` is a tuple (low, high), each a number or one per parameter, or `scipy.optimize.Bounds`.
    No method tries parameters outside them. `evaluations` is how many episodes `evaluate` averages
    where it must sample: by default 100, or 10 in an environment written in Python.
    """

    environment: Environment
    policy: Policy = _OWN
    horizon: int = _OWN
    _: KW_ONLY
    discount: float = _OWN
    bounds: Any = None
    evaluations: int | None = None
    loop: Loop = field(init=False, repr=False)

    def __post_init__(self) -> None:
        given = None if self.horizon is None else _horizon(self.horizon)
        masked = None if self.policy is None else getattr(self.policy, "masked", False) is True
        environment = _environment(self.environment, given, masked)
        horizon = given or _horizon(environment.time_limit or USUAL_HORIZON)
        policy = default_policy(environment) if self.policy is None else self.policy
        check.instance("policy", policy, Policy, "a Policy")
        policy = policy.placed_in(environment)
        bounds, (low, high) = _bounds(self.bounds, policy.n_parameters)
        if (own := policy.parameter_bounds()) is not None:
            tighter = np.maximum(low, own[0]), np.minimum(high, own[1])
            bounds, (low, high) = _bounds(tighter, policy.n_parameters)
        environment = environment.in_task(horizon, low, high)
        discount = getattr(environment, "discount", 1.0) if self.discount is None else self.discount
        discount = check.fraction("discount", discount)
        usual = COSTLY_EVALUATIONS if environment.costly else EVALUATIONS
        evaluations = usual if self.evaluations is None else self.evaluations
        vars(self).update(
            environment=environment,
            policy=policy,
            horizon=horizon,
            discount=discount,
            bounds=bounds,
            evaluations=check.integer("evaluations", evaluations, 1, check.MAX_ROLLOUTS),
            loop=Loop(environment, policy, horizon, discount, low, high),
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

    @property
    def n_parameters(self) -> int:
        """The size d of θ."""
        return self.policy.n_parameters

    def initial_theta(self, rng: Seed = None) -> Array:
        """The policy's initial parameters, within the bounds."""
        own = check.overridden(self.policy, ("initial_theta",))
        theta = self.policy.initial_theta(np.random.default_rng(rng) if own else rng)
        shape = (self.n_parameters,)
        return self.loop.clip(check.returned(self.policy, "initial_theta", "theta", theta, shape))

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
        explore, key = check.flag("explore", explore), int(one_key(rng)[0])
        if not len(rows):
            return np.empty(0)
        self._require_runnable(rows)
        try:
            returns = self._expected_returns(rows, explore, key, threads)
        except DivergenceError as error:
            if thetas.ndim == 2:
                error.args = (f"with theta[{error.row}], {error}",)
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
        self._require_runnable(thetas := theta[None])
        sampling, ends = Sampling(check.flag("explore", explore)), environment.terminates
        record = self.loop.room_to_record(n, environment.states, environment.actions, zeros=ends)
        simulation, _ = self.loop.run(sampling, thetas, key, range(n), threads, record)
        record[2] = self.policy.distribution.space.from_rows(record[2])
        return Rollouts(self, theta.copy(), sampling.explore, simulation.results[0, 0], *record)

    def controller(self) -> object:
        """A capsule of a new `pg_controller`, through which C code runs this task's policy."""
        return self.policy.controller(self.horizon)

    def clip(self, theta: ArrayLike) -> Array:
        """The nearest parameters within the bounds, for θ (d,) or (n, d)."""
        return self.loop.clip(check.parameters(theta, self.n_parameters, many=True))

    def compute(self, workers: int | None, executor: Executor | None) -> Compute:
        """Where its episodes run. Refuses an executor that would change them.

        :meta private:
        """
        compute = Compute.of(workers, executor)
        if executor is not None:
            self.environment.check_executor(executor, self.horizon)
        return compute

    def settings(self) -> dict[str, Any]:
        """All that its returns depend on, as far as that can be seen.

        :meta private:
        """
        bounds = np.array([self.loop.low, self.loop.high])
        bounds = bounds[:, 0] if (bounds == bounds[:, :1]).all() else bounds
        own = constants_of(self) | {"bounds": None if self.bounds is None else bounds}
        return {name: value for name, value in own.items() if name != "evaluations"}

    def _expected_returns(self, thetas: Array, explore: bool, key: int, threads: Threads) -> Array:
        random = explore or self.environment.stochastic
        if random:  # otherwise one episode is exact, and quicker
            with np.errstate(all="ignore"):
                returns = exact_returns(self.environment, self.loop, thetas, explore)
            if returns is not None:
                return _finite(returns)
        with self.environment.held_still():
            episodes = (random and self.evaluations) or 1
            return self.loop.mean_returns(thetas, explore, episodes, key, threads)

    def _require_runnable(self, thetas: Array) -> None:
        """A function is never called outside the bounds."""
        for theta in thetas if self.environment.takes_parameters else ():
            self.loop.require_within_bounds(theta)


def _finite(returns: Array) -> Array:
    if not check.all_finite(returns):
        error = DivergenceError("the return diverged: it is too large to represent.")
        error.row = int(np.argmin(np.isfinite(returns)))
        raise error
    return returns


def _horizon(steps: int) -> int:
    return check.integer("horizon", steps, 1, check.MAX_HORIZON)


def _environment(given: Any, horizon: int | None, masked: bool | None) -> Environment:
    if isinstance(given, Environment):
        if not given.opaque:
            names = "step", "reset", "transitions", "rewards", "start"
            check.not_overridden(given, names, "pgcore's environments run in compiled code")
        return given
    if not (isinstance(given, str) or hasattr(given, "action_space") or callable(given)):
        raise TypeError(f"environment must be pgcore's or Gymnasium's, got {given!r}.")
    from ..environments.gymnasium import Gymnasium  # which imports Gymnasium, an extra

    return Gymnasium(given, horizon, masked)


def _bounds(given: Any, d: int) -> tuple[tuple[Any, Any] | None, tuple[Array, Array]]:
    """Low and high as they were given, and then for each parameter."""
    if given is None:
        return None, (np.full(d, -np.inf), np.full(d, np.inf))
    sides = sides_of(given, (d,), "parameter")
    low, high = (np.broadcast_to(side, d).copy() for side in sides)
    first, second = (check.read_only(side) if side.ndim else float(side) for side in sides)
    return (first, second), (low, high)
