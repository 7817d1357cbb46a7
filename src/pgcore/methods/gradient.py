"""An estimator and a step, as a method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from .._base import checks as check
from .._base.checks import Array, Shape
from .._base.compute import Compute
from .._base.errors import DivergenceError
from .._base.settings import Settings, describe
from .._kernels.steps import moved
from ..episodes import Episodes
from ..estimators import Estimate, Estimator
from ..simulation import Proposal, Task
from .base import Figures, Method, Shortcut, State, Update, noise_figures
from .steps import Memory, Step

PARALLEL = 1 - 1e-9  # the cosine from which a step counts as following the gradient


@dataclass(frozen=True)
class FollowGradient(Method):
    """Its state has θ, the updates so far, the step's memory and any `earlier` episodes."""

    estimator: Estimator
    step: Step

    def __post_init__(self) -> None:
        self._direction: Callable[[Estimate, Memory, int], tuple[Array, Memory]]
        own = self.step.checked_direction if check.is_users(self.step) else self.step.direction
        vars(self)["_direction"] = own

    @property
    def remembers_returns(self) -> bool:  # type: ignore[override]
        return bool(self.estimator.remembers)

    def init(self, task: Task, theta: Array) -> State:
        self.estimator.require_fit(task)
        self.step.require_fit(self.estimator)
        return {"theta": theta, "updates": 0}

    def propose(self, task: Task, state: State, rng: np.random.Generator) -> Proposal:
        check.not_overridden(self.estimator, ("estimate",), "ask and tell never let it simulate")
        return self.estimator.checked_proposal(task, state["theta"])

    def update(
        self, task: Task, state: State, episodes: Episodes, rng: np.random.Generator
    ) -> Update:
        if "earlier" in state:
            episodes.earlier = state["earlier"].at(state["theta"])
        estimate = self.estimator.from_episodes(episodes)
        update = self.stepped(task, state, estimate, {})
        if kept := self.estimator.remembers:
            update.state["earlier"] = episodes.with_earlier[-kept:]
        return update

    def stepped(self, task: Task, state: State, estimate: Estimate, figures: Figures) -> Update:
        theta, updates, step = state["theta"], state["updates"], self.step
        memory: Memory = ()
        if len(state) > 2:
            memory = tuple([state[name] for name in state if name.startswith("step.")])
        direction, memory = self._direction(estimate, memory, updates)
        following = moved(theta, step.scale_at(updates), direction, task.loop.low, task.loop.high)
        if following is None:
            raise DivergenceError("the step made the parameters infinite or NaN; lower its rate.")
        figures["gradient_norm"] = check.norm(estimate.gradient)
        if self.estimator.natural:
            figures["kl"] = _divergence(estimate, figures["gradient_norm"], following - theta)
        state = {"theta": following, "updates": updates + 1}
        if memory:
            state |= zip(_memory_names(step.memory_names, len(memory)), memory, strict=True)
        return Update(state, figures, estimate)

    def forget(self, task: Task, state: State, repeated: Episodes) -> State:
        return {name: x for name, x in state.items() if name != "earlier"}

    def description(self) -> Settings:
        """The rate may change, since nothing that is remembered depends on it."""
        names = f"{type(self.estimator).__name__}, {type(self.step).__name__}"
        parts = describe("estimator", self.estimator) | describe("step", self.step)
        return {"method": names} | {k: x for k, x in parts.items() if k.split(".")[1:2] != ["rate"]}

    def parts(self) -> Sequence[object]:
        return [self.estimator, self.step]

    def state_shapes(self, task: Task) -> dict[str, Shape]:
        names = () if check.is_users(self.step) else self.step.memory_names
        return {"updates": ()} | {f"step.{name}": (task.n_parameters,) for name in names}

    def shortcut(self, task: Task) -> Shortcut | None:
        together = self.estimator.together(task)
        return _Estimating(self, task, together) if together else None


class _Estimating(Shortcut):
    """For an estimator on the fused path, or one that runs its own episodes."""

    def __init__(self, method: FollowGradient, task: Task, together: int) -> None:
        self.method, self.episodes, self.together = method, method.estimator.rollouts, together
        self.estimating = method.estimator.estimating(task)
        self.noise: Figures = {}  # where it is the same at every θ
        if spread := method.estimator.propose(task, np.zeros(task.n_parameters)).spread:
            self.noise = {"sigma": spread}
        elif not task.policy.distribution.n_parameters:
            self.noise = noise_figures(task.policy, np.empty(0))

    def advance(
        self, task: Task, states: list[State], keys: list[int], compute: Compute
    ) -> list[Update]:
        thetas = np.array([state["theta"] for state in states])
        estimates = self.estimating(thetas, np.array(keys, np.uint64), compute)
        return self._stepped(task, states, estimates)

    @np.errstate(over="ignore", invalid="ignore")  # the step reports these as errors
    def _stepped(self, task: Task, states: list[State], estimates: list[Estimate]) -> list[Update]:
        updates = []
        for i, estimate in enumerate(estimates):
            noise = self.noise or noise_figures(task.policy, states[i]["theta"])
            figures = {"episodes": estimate.episodes, "steps": estimate.steps, **noise}
            figures["return"] = estimate.mean_return
            updates.append(self.method.stepped(task, states[i], estimate, figures))
        return updates


@cache
def _memory_names(names: tuple[str, ...], count: int) -> list[str]:
    return [f"step.{name}" for name in (names if len(names) == count else range(count))]


def _divergence(estimate: Estimate, gradient_norm: float, change: Array) -> float:
    """½ ΔθᵀFΔθ, which an estimate tells only along its own gradient."""
    distance = check.norm(change)
    if not distance:
        return 0.0
    if not change.dot(estimate.gradient) > PARALLEL * distance * gradient_norm:
        return np.nan
    length = (estimate.fisher_norm or np.nan) * distance / gradient_norm
    return 0.5 * length * length
