import numpy as np
from numpy.typing import NDArray

from .._checks import Array
from .._simulation import Sampling, Tracks
from .tables import EnvironmentTable, PolicyTable

class Simulation:
    results: Array
    group: int
    blocks: int
    workspace: int
    def __init__(
        self,
        environment: EnvironmentTable,
        policy: PolicyTable,
        horizon: int,
        discount: float,
        thetas: Array,
        keys: NDArray[np.uint64],
        first: int,
        rollouts: int,
        sampling: Sampling,
    ) -> None: ...
    def bound(self, low: Array, high: Array) -> None: ...
    def record(self, tracks: Tracks) -> None: ...
    def cancel(self) -> None: ...
    def work(self) -> tuple[int, int, int, int] | None: ...
