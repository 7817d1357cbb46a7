"""A learning curve, whose points wait so that they can be evaluated together in full lanes."""

import contextlib
from typing import NamedTuple

import numpy as np

from ._checks import Array, Indices
from ._simulation import DivergenceError
from .task import Task

MOST_WAITING = 192


class Point(NamedTuple):
    episodes: int
    theta: Array
    mean_return: float | None  # of the episodes that led here


class Curve:
    def __init__(
        self,
        task: Task,
        evaluated: bool,
        episodes: Indices | None = None,
        returns: Array | None = None,
    ) -> None:
        self.task, self.evaluated = task, evaluated
        self._episodes = np.empty(0, np.int64) if episodes is None else episodes
        self._returns = np.empty(0) if returns is None else returns
        self._size = len(self._episodes)
        self._waiting: list[Point] = []

    def add(self, point: Point) -> None:
        if self._waiting and self._waiting[-1].episodes >= point.episodes:
            self._waiting.pop()  # left by an interrupted update
        if self.evaluated or point.mean_return is not None:
            self._waiting.append(point)

    def arrays(self, episodes: int) -> tuple[Indices, Array]:
        self.catch_up(episodes, None)
        return self._episodes[: self._size], self._returns[: self._size]

    def catch_up_if_long(self, episodes: int, workers: int) -> None:
        if len(self._waiting) >= MOST_WAITING:
            self.catch_up(episodes, workers)

    def catch_up(self, episodes: int, workers: int | None) -> None:
        """Take in the points up to `episodes`. The curve is NaN from any θ that diverges."""
        done = self._episodes[self._size - 1] if self._size else -1
        points = [point for point in self._waiting if done < point.episodes <= episodes]
        if not points:
            return
        start, end = self._size, self._size + len(points)
        if end > len(self._returns):
            self._episodes = np.resize(self._episodes, 2 * end)
            self._returns = np.resize(self._returns, 2 * end)
        self._episodes[start:end] = [point.episodes for point in points]
        returns, failure = self._returns[start:end], None
        returns[:] = np.nan if self.evaluated else [point.mean_return for point in points]
        if self.evaluated:
            thetas = np.array([point.theta for point in points])
            try:
                returns[:] = self.task.evaluate(thetas, workers=workers)
            except DivergenceError as error:
                failure = error
                with contextlib.suppress(DivergenceError):
                    returns[: error._row] = self.task.evaluate(
                        thetas[: error._row], workers=workers
                    )
        self._size, self._waiting = end, []
        if failure is not None:
            raise failure
