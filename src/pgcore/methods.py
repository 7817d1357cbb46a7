"""A method of learning: which episodes to run, and where to go from them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from ._checks import Array, Shape
from ._compute import Compute
from ._kernels.acting import draw
from ._seeds import one_key
from ._settings import Settings, describe
from ._simulation import DivergenceError
from ._store import Store
from .asking import Report, store_of
from .estimators import Estimate, Estimator, earlier
from .estimators.base import ScoreEstimator
from .estimators.perturbations import PerturbingEstimator
from .steps import Step
from .task import Task

Memory: TypeAlias = dict[str, NDArray[Any]]  # what a method remembers, by name; empty at first


class Position(NamedTuple):
    """Where a learner stands before an update, and the key of that update's noise."""

    task: Task
    theta: Array
    memory: Memory
    updates: int
    key: int


class Witness(NamedTuple):
    """Episodes that earned `mean_return`, and will again as long as the memory can be trusted."""

    thetas: Array  # (n, d)
    explore: bool
    key: int
    mean_return: float
    tolerance: float


class Outcome(NamedTuple):
    """Of one update."""

    theta: Array
    memory: Memory
    estimate: Estimate
    witness: Witness | None = None

    @classmethod
    def of_move(
        cls, at: Position, theta: Array, memory: Memory, episodes: int, mean_return: float
    ) -> "Outcome":
        """For a method that finds its next parameters itself, the gradient is the change of θ."""
        unknown = np.full_like(theta, np.inf)
        return cls(theta, memory, Estimate(theta - at.theta, unknown, episodes, mean_return))


class Method(ABC):
    """It holds no state: whatever it must remember goes in a learner's memory."""

    def settings(self) -> Settings:
        """What a saved run must have been made with."""
        return {"method": type(self).__name__}

    @abstractmethod
    def rollouts(self, task: Task) -> int:
        """Episodes in an update."""

    def propose(self, at: Position) -> tuple[Array, bool]:
        """The parameters of each episode, (n, d), and whether the policy's noise is on."""
        raise ValueError(
            f"{self.settings()['method']} plays its own episodes, so it cannot be asked."
        )

    def from_reports(self, at: Position, told: Mapping[int, Report], workers: int) -> Outcome:
        """From some of the proposed episodes, which the user ran."""
        raise ValueError(
            f"{self.settings()['method']} plays its own episodes, so it cannot be told."
        )

    @abstractmethod
    def simulate(self, positions: Sequence[Position], compute: Compute) -> list[Outcome]:
        """The same for several learners, from the rollout loop."""

    @abstractmethod
    def memory_shapes(self, task: Task) -> dict[str, Shape]:
        """Of what it must remember after an update, to check a saved file by."""

    def restart(self, at: Position, report: Report) -> Memory:
        """The memory to go on with, once the first episode of its witness has refuted it."""
        return {}

    def together(self, task: Task) -> int:
        """How many learners to simulate in one call."""
        return 1


class Recipe(ABC):
    """The settings of a method that users give in place of an estimator and a step."""

    @abstractmethod
    def _method(self) -> Method: ...


@dataclass(frozen=True)
class Classic(Method):
    """An estimator and a step."""

    estimator: Estimator
    step: Step

    def settings(self) -> Settings:
        """The rate may change, since nothing that is remembered depends on it."""
        names = f"{type(self.estimator).__name__}, {type(self.step).__name__}"
        parts = describe("estimator", self.estimator) | describe("step", self.step)
        return {"method": names} | {k: x for k, x in parts.items() if k.split(".")[1:2] != ["rate"]}

    def rollouts(self, task: Task) -> int:
        return self.estimator.rollouts

    def memory_shapes(self, task: Task) -> dict[str, Shape]:
        return {f"step.{name}": (task.n_parameters,) for name in self.step._memory_names}

    def together(self, task: Task) -> int:
        return self.estimator._together(task)

    def propose(self, at: Position) -> tuple[Array, bool]:
        task, estimator = at.task, self.estimator
        check.not_overridden(estimator, ("estimate",), "ask and tell never let it simulate")
        check.fits("The parameters of these rollouts", 16 * estimator.rollouts * len(at.theta))
        thetas = np.tile(at.theta, (estimator.rollouts, 1))
        if isinstance(estimator, PerturbingEstimator):
            normal = np.empty((estimator.rollouts, task.policy.n_weights))
            draw(at.key, True, False, normal)
            thetas[:, : task.policy.n_weights] += estimator.sigma * normal
        return thetas, isinstance(estimator, ScoreEstimator)

    def from_reports(self, at: Position, told: Mapping[int, Report], workers: int) -> Outcome:
        task, estimator, reports = at.task, self.estimator, list(told.values())
        estimator._require_enough(len(reports))
        if isinstance(estimator, ScoreEstimator):
            return self._from_store(at, estimator, store_of(task, at.theta, reports, workers))
        assert isinstance(estimator, PerturbingEstimator)
        tried = np.array([report.theta for report in reports])
        returns = np.array([report.discounted(task.discount).sum() for report in reports])
        return self._stepped(at, estimator._from_trials(task, at.theta, tried, returns))

    def simulate(self, positions: Sequence[Position], compute: Compute) -> list[Outcome]:
        tasks, thetas, _, _, keys = zip(*positions, strict=True)
        task, estimator = tasks[0], self.estimator
        if isinstance(estimator, ScoreEstimator) and earlier.are_needed(estimator):
            return [
                self._from_store(
                    at, estimator, estimator._simulate(task, at.theta, one_key(at.key), compute)
                )
                for at in positions
            ]
        estimates = estimator._estimate_each(
            task, np.array(thetas), np.array(keys, np.uint64), compute
        )
        with np.errstate(over="ignore", invalid="ignore"):  # the step reports these as errors
            return list(map(self._stepped, positions, estimates))

    def _from_store(self, at: Position, estimator: ScoreEstimator, store: Store) -> Outcome:
        remembers = earlier.are_needed(estimator)
        store.earlier = earlier.recalled(at.memory, store) if remembers else None
        outcome = self._stepped(at, estimator._from_any(store))
        outcome.memory.update(earlier.remembered(store) if remembers else {})
        return outcome

    def _stepped(self, at: Position, estimate: Estimate) -> Outcome:
        before = tuple([x for name, x in at.memory.items() if name.startswith("step.")])
        change, after = self.step._change(estimate, before, at.updates)
        if getattr(change, "shape", None) != at.theta.shape:
            raise ValueError(f"the step must have shape {at.theta.shape}, got {np.shape(change)}.")
        theta = at.theta + change
        if not check.all_finite(theta):
            raise DivergenceError("the step made the parameters infinite or NaN; lower its rate.")
        return Outcome(theta, self.step._named(after), estimate)
