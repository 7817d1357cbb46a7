"""A method of learning: which episodes to run, and where to go from them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from . import _checks as check
from ._checks import Array, Shape
from ._compute import Compute
from ._kernels.acting import draw
from ._simulation import DivergenceError
from .asking import Report, store_of
from .estimators import Estimate, Estimator
from .estimators.base import ScoreEstimator
from .estimators.perturbations import PerturbingEstimator
from .steps import Memory, Step
from .task import Task


class Position(NamedTuple):
    """Where a learner stands before an update, and the key of that update's noise."""

    task: Task
    theta: Array
    memory: Memory
    key: int


class Method(ABC):
    """It holds no state: whatever it must remember goes in a learner's `memory`."""

    @abstractmethod
    def names(self) -> list[str]:
        """What a saved file must have been made with."""

    @abstractmethod
    def rollouts(self, task: Task) -> int:
        """Episodes in an update."""

    @abstractmethod
    def propose(self, at: Position) -> tuple[Array, bool]:
        """The parameters of each episode, (n, d), and whether the policy's noise is on."""

    @abstractmethod
    def from_reports(self, at: Position, told: Mapping[int, Report], workers: int) -> Estimate:
        """From some of the proposed episodes, which the user ran."""

    @abstractmethod
    def simulate(self, positions: Sequence[Position], compute: Compute) -> list[Estimate]:
        """The same for several learners, from the rollout loop."""

    @abstractmethod
    def move(
        self, task: Task, theta: Array, memory: Memory, estimate: Estimate, update: int
    ) -> tuple[Array, Memory]:
        """The next parameters and memory."""

    @abstractmethod
    def memory_shapes(self, task: Task) -> list[Shape] | None:
        """Of what it remembers after an update, to check a saved file by. None if unknown."""

    def together(self, task: Task) -> int:
        """How many learners to simulate in one call."""
        return 1


class Recipe(ABC):
    """The settings of a method that users give in place of an estimator and a step."""

    @abstractmethod
    def _method(self) -> Method: ...


class Update(Estimate):
    """From a method that finds its next parameters itself. `gradient` is the change of θ."""

    __slots__ = ("memory", "theta")

    def __init__(
        self, before: Array, theta: Array, memory: Memory, episodes: int, mean_return: float
    ) -> None:
        super().__init__(theta - before, np.full_like(theta, np.inf), episodes, mean_return)
        self.theta, self.memory = theta, memory


class SelfContained(Method):
    """A method that is not an estimator and a step."""

    @abstractmethod
    def run(self, at: Position, compute: Compute) -> Update:
        """Simulate one update."""

    def names(self) -> list[str]:
        return [type(self).__name__]

    def propose(self, at: Position) -> tuple[Array, bool]:
        raise ValueError(f"{self.names()[0]} plays its own episodes, so it cannot be asked.")

    def from_reports(self, at: Position, told: Mapping[int, Report], workers: int) -> Estimate:
        raise ValueError(f"{self.names()[0]} plays its own episodes, so it cannot be told.")

    def simulate(self, positions: Sequence[Position], compute: Compute) -> list[Estimate]:
        return [self.run(at, compute) for at in positions]

    def move(
        self, task: Task, theta: Array, memory: Memory, estimate: Estimate, update: int
    ) -> tuple[Array, Memory]:
        assert isinstance(estimate, Update)
        return estimate.theta, estimate.memory


@dataclass(frozen=True)
class Classic(Method):
    """An estimator and a step."""

    estimator: Estimator
    step: Step

    def names(self) -> list[str]:
        return [type(self.estimator).__name__, type(self.step).__name__]

    def rollouts(self, task: Task) -> int:
        return self.estimator.rollouts

    def memory_shapes(self, task: Task) -> list[Shape] | None:
        return self.step._memory_shapes(task.n_parameters)

    def together(self, task: Task) -> int:
        return self.estimator._together(task)

    def propose(self, at: Position) -> tuple[Array, bool]:
        task, theta, _, key = at
        check.fits("The parameters of these rollouts", 16 * self.estimator.rollouts * len(theta))
        thetas = np.tile(theta, (self.estimator.rollouts, 1))
        if isinstance(self.estimator, PerturbingEstimator):
            thetas[:, : task.policy.n_weights] += self._perturbations(task, key, self.estimator)
        return thetas, isinstance(self.estimator, ScoreEstimator)

    def from_reports(self, at: Position, told: Mapping[int, Report], workers: int) -> Estimate:
        (task, theta, _, key), estimator = at, self.estimator
        estimator._require_enough(len(told))
        if isinstance(estimator, ScoreEstimator):
            return estimator._from_store(store_of(task, theta, list(told.values()), workers))
        assert isinstance(estimator, PerturbingEstimator)
        returns = [report.discounted(task.discount).sum() for report in told.values()]
        changes = self._perturbations(task, key, estimator)[list(told)]
        return estimator._finish(estimator.summarize(changes, returns)._sums, len(theta))

    def simulate(self, positions: Sequence[Position], compute: Compute) -> list[Estimate]:
        tasks, thetas, _, keys = zip(*positions, strict=True)
        return self.estimator._estimate_each(
            tasks[0], np.array(thetas), np.array(keys, np.uint64), compute
        )

    def move(
        self, task: Task, theta: Array, memory: Memory, estimate: Estimate, update: int
    ) -> tuple[Array, Memory]:
        change, memory = self.step._change(estimate, memory, update)
        if getattr(change, "shape", None) != theta.shape:
            raise ValueError(f"the step must have shape {theta.shape}, got {np.shape(change)}.")
        theta = theta + change
        if not check.all_finite(theta):
            raise DivergenceError("the step made the parameters infinite or NaN; lower its rate.")
        return task._clip(theta), memory

    @staticmethod
    def _perturbations(task: Task, key: int, estimator: PerturbingEstimator) -> Array:
        normal = np.empty((estimator.rollouts, task.policy.n_weights))
        draw(key, True, False, normal)
        return normal * estimator.sigma
