"""A learning curve, whose points wait so that they can be evaluated together in full lanes."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from . import _checks as check
from ._checks import Array, Indices
from ._simulation import DivergenceError
from .environments import External
from .task import EVALUATION_SEED, Task

Evaluate: TypeAlias = bool | Literal["noisy"] | Callable[[Array], float] | None

MOST_WAITING = 192
LABELS = {
    "noise-free": "Return without the policy's noise",
    "noisy": "Return J(θ), with the policy's noise",
    "training": "Return measured while learning",
}


class Point(NamedTuple):
    episodes: int
    theta: Array
    mean_return: float | None  # of the episodes that led here


def kind_of(task: Task, evaluate: Evaluate) -> str:
    """What the curve shows: one of `LABELS`, or "function"."""
    if callable(evaluate):
        return "function"
    if evaluate is None:
        return "training" if task.environment._costly else "noise-free"
    if isinstance(evaluate, str) and evaluate != "noisy":
        raise ValueError(f"evaluate must be True, False, 'noisy' or a function, got {evaluate!r}.")
    if not (isinstance(evaluate, str) or check.flag("evaluate", evaluate)):
        return "training"
    if isinstance(task.environment, External):
        raise ValueError("evaluate must be False or a function, since pgcore cannot step External.")
    return "noisy" if isinstance(evaluate, str) else "noise-free"


class Curve:
    """A point that could not be evaluated is NaN."""

    def __init__(self, task: Task, evaluate: Evaluate, seed: int = EVALUATION_SEED) -> None:
        self.task, self.evaluate, self.kind, self.seed = (
            task,
            evaluate,
            kind_of(task, evaluate),
            seed,
        )
        self.divergence: DivergenceError | None = None
        """Of the latest point."""
        # Python fills no lanes, and what it measures may have moved on by the next update.
        self.prompt = self.kind == "function" or (task.environment._costly and self.evaluated)
        self._waiting: list[Point] = []
        self.begin_with(np.empty(0, np.int64), np.empty(0))

    @property
    def evaluated(self) -> bool:
        return self.kind != "training"

    @property
    def label(self) -> str:
        name = getattr(self.evaluate, "__name__", "<lambda>")
        return LABELS.get(
            self.kind, "The given function of θ" if name == "<lambda>" else f"{name}(θ)"
        )

    @property
    def due(self) -> bool:
        return len(self._waiting) >= (1 if self.prompt else MOST_WAITING)

    def begin_with(self, episodes: Indices, returns: Array) -> None:
        self._episodes, self._returns, self._size = episodes, returns, len(episodes)
        self._waiting.clear()

    def add(self, point: Point) -> None:
        if self._waiting and self._waiting[-1].episodes >= point.episodes:
            self._waiting.pop()  # left by an interrupted update
        if self.evaluated or point.mean_return is not None:
            self._waiting.append(point)

    def replace_last(self, point: Point) -> None:
        if self._size and self._episodes[self._size - 1] == point.episodes:
            self._size -= 1
        self.add(point)

    def arrays(self) -> tuple[Indices, Array]:
        """Of the points that have been taken in."""
        return check.read_only(self._episodes[: self._size]), check.read_only(
            self._returns[: self._size]
        )

    def catch_up(self, episodes: int, workers: int | None) -> None:
        """Take in the points up to `episodes`."""
        done = self._episodes[self._size - 1] if self._size else -1
        points = [point for point in self._waiting if done < point.episodes <= episodes]
        if not points:
            return
        start, end = self._size, self._size + len(points)
        if end > len(self._returns):
            self._episodes = np.resize(self._episodes, 2 * end)
            self._returns = np.resize(self._returns, 2 * end)
        self._episodes[start:end] = [point.episodes for point in points]
        returns, self.divergence = self._returns[start:end], None
        returns[:] = np.nan if self.evaluated else [point.mean_return for point in points]
        try:
            if self.evaluated:
                self._fill(returns, np.array([point.theta for point in points]), workers)
        except BaseException as error:
            # After Ctrl-C a quick simulation can be repeated, but the user's must not start again.
            if self.prompt or isinstance(error, Exception):
                self._size, self._waiting = end, []
            raise
        self._size, self._waiting = end, []

    def _fill(self, returns: Array, thetas: Array, workers: int | None) -> None:
        if callable(self.evaluate):
            for i, theta in enumerate(thetas):
                value = check.real_array("the result of evaluate", self.evaluate(theta))
                if value.size != 1:
                    raise ValueError(f"evaluate must return one number, got shape {value.shape}.")
                returns[i] = value.item()
            return
        options: dict[str, Any] = {"explore": True} if self.kind == "noisy" else {}
        try:
            returns[:] = self.task.evaluate(thetas, rng=self.seed, workers=workers, **options)
            self.divergence = None
        except DivergenceError as error:
            self.divergence = error
            half = len(thetas) // 2
            for part in (slice(half), slice(half, None)) if half else ():
                self._fill(returns[part], thetas[part], workers)
