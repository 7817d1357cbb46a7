from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..layouts import Array, Indices

class Backups:
    def __init__(
        self,
        rows: NDArray[np.int32],
        successors: NDArray[np.int32],
        probabilities: Array,
        rewards: Array,
        scale: float,
        actions: int,
    ) -> None: ...
    def without_loops(self) -> Self: ...
    def following(self, policy: Indices) -> Self: ...
    def q_values(self, values: Array) -> Array: ...
    def sweep(
        self,
        values: Array,
        values_out: Array,
        policy_out: Indices | None = None,
        backward: bool = False,
    ) -> tuple[float, float]: ...
    def expected_return(self, policy: Array, start: Array, horizon: int) -> float: ...
