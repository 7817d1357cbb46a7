from typing import Any

import numpy as np
from numpy.typing import NDArray

class Network:
    steps: int
    def __init__(self, shape: Any, numbers: NDArray[np.float32], steps: int = 0) -> None: ...
    def packed(self) -> NDArray[np.float32]: ...

def predict(network: Network, inputs: NDArray[np.float32]) -> NDArray[np.float32]: ...
def regress(
    network: Network,
    inputs: NDArray[np.float32],
    targets: NDArray[np.float32],
    passes: dict[str, Any],
) -> None: ...
def ascend(
    network: Network,
    inputs: NDArray[np.float32],
    table: NDArray[np.float32],
    log_sigmas: NDArray[np.float32],
    clip: float,
    entropy: float,
    passes: dict[str, Any],
) -> tuple[float, float]: ...
