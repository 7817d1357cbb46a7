import numpy as np
from numpy.typing import NDArray

from .._checks import Array

class Simulation:
    blocks: int
    workspace: int
    def __init__(
        self,
        environment: object,
        policy: object,
        horizon: int,
        discount: float,
        thetas: Array,
        keys: NDArray[np.uint64],
        first: int,
        explore: bool,
        credit: int,
        baseline: bool,
        spread: Array | None,
        columns_out: Array,
    ) -> None: ...
    def record(
        self,
        states_out: Array,
        actions_out: Array,
        noise_out: Array,
        rewards_out: Array,
        final_states_out: Array,
        lengths_out: NDArray[np.int64],
    ) -> None: ...
    def cancel(self) -> None: ...
    def work(self, watch_signals: bool) -> tuple[int, int, int] | None: ...
