"""How much a run may use: episodes, steps or seconds, whichever runs out first."""

import math
import time
from typing import NamedTuple, Self

import numpy as np

from .._base import checks as check
from .run import Run

MOST_STEPS = check.MAX_ROLLOUTS * check.MAX_HORIZON


class Budget(NamedTuple):
    episodes: float = math.inf
    steps: float = math.inf
    seconds: float = math.inf

    @classmethod
    def of(cls, episodes: int | None, steps: int | None, seconds: float | None) -> Self:
        given: dict[str, float] = {}
        if episodes is not None:
            given["episodes"] = check.integer("episodes", episodes, 1, check.MAX_ROLLOUTS)
        if steps is not None:
            given["steps"] = check.integer("steps", steps, 1, MOST_STEPS)
        if seconds is not None:
            given["seconds"] = check.positive("seconds", seconds)
        if not given:
            raise TypeError("learn needs a budget: give episodes, steps or seconds.")
        return cls(**given)

    def require_one_update(self, run: Run) -> None:
        if self.episodes < (size := run.next_size()):
            raise ValueError(
                f"episodes must cover one update of {size} rollouts, got {self.episodes}."
            )


class Spending:
    """Of a budget, from now on. Its progress is told in the first `unit` that has a limit."""

    def __init__(self, budget: Budget, run: Run) -> None:
        self._budget, self._run, self._began = budget, run, time.monotonic()
        self.unit = next(name for name, limit in budget._asdict().items() if limit < math.inf)
        if budget.seconds < math.inf:
            self._began -= np.nan_to_num(run.catch_up().rows()["seconds"][-1])

    def allows_update(self) -> bool:
        budget, now = self._budget, self._run.now
        if now.steps >= budget.steps or time.monotonic() - self._began >= budget.seconds:
            return False
        return now.episodes + self._run.next_size() <= budget.episodes

    def used(self) -> int:
        """Up to the limit."""
        seconds = time.monotonic() - self._began
        used = seconds if self.unit == "seconds" else getattr(self._run.now, self.unit)
        return int(min(used, getattr(self._budget, self.unit)))

    def planned(self) -> int:
        left = int(getattr(self._budget, self.unit)) - self.used()
        return left - (left % self._run.next_size() if self.unit == "episodes" else 0)
