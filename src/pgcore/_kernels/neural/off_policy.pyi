from typing import Any

import numpy as np
from numpy.typing import NDArray

class Network:
    steps: int
    def __init__(self, shape: Any, numbers: NDArray[np.float32], steps: int = 0) -> None: ...
    def packed(self) -> NDArray[np.float32]: ...

class Trainer:
    log_temperature: float
    def __init__(
        self,
        settings: dict[str, Any],
        columns: dict[str, int],
        replay: NDArray[np.float32],
        origins: NDArray[np.float32],
        factors: NDArray[np.float32],
        limits: NDArray[np.float32],
        normals: NDArray[np.float32],
        networks: tuple[Network, Network, Network],
        log_temperature: float,
        key: int,
    ) -> None: ...
    def train(self, minibatches: int) -> None: ...
