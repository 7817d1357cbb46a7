import numpy as np
from numpy.typing import NDArray

from .._checks import Array
from .tables import EnvironmentTable

class Stepper:
    def __init__(self, table: EnvironmentTable, count: int) -> None: ...
    def seed(self, key: int) -> None: ...
    def reset(self, which: NDArray[np.uint8], observations_out: Array) -> None: ...
    def step(
        self,
        step: int,
        actions: Array,
        observations_out: Array,
        rewards_out: Array,
        ended_out: NDArray[np.uint8],
    ) -> None: ...
