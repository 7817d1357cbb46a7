import numpy as np
from numpy.typing import NDArray

from .layouts import Array
from .tables import EnvironmentTable

class Stepper:
    def __init__(
        self,
        table: EnvironmentTable,
        limit: int,
        autoreset: bool,
        actions: Array,
        observations_out: Array,
        rewards_out: Array,
        terminated_out: NDArray[np.bool_],
        truncated_out: NDArray[np.bool_],
    ) -> None: ...
    def reset(self, key: int) -> None: ...
    def step(self) -> bool: ...
