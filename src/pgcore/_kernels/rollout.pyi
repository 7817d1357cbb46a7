from typing import Any

import numpy as np
from numpy.typing import NDArray

from .layouts import Array
from .tables import EnvironmentTable, PolicyTable

class Setup:
    def __init__(
        self,
        environment: EnvironmentTable,
        policy: PolicyTable,
        horizon: int,
        discount: float,
        low: Array,
        high: Array,
    ) -> None: ...
    def block_bytes(self, size: int, shared: bool, scored: bool) -> int: ...

class Plan:
    group: int
    blocks: int
    workspace: int
    def __init__(
        self, setup: Setup, sampling: tuple[Any, ...], blocks: tuple[Any, ...], workspace: int
    ) -> None: ...

class Simulation:
    results: Array
    steps: list[int]
    def __init__(
        self, plan: Plan, thetas: Array, keys: NDArray[np.uint64], first: int, rollouts: int
    ) -> None: ...
    def record(
        self,
        rewards: Array,
        states: Array,
        actions: Array,
        noise: Array,
        final_states: Array,
        lengths: NDArray[np.int64],
        terminated: NDArray[np.bool_],
    ) -> None: ...
    def cancel(self) -> None: ...
    def work(self) -> tuple[int, int, int, int] | None: ...
