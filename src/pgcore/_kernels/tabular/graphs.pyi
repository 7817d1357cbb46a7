import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..layouts import Indices

def spread_back(
    choices: Indices, successors: Indices, actions: int, needed: ArrayLike
) -> tuple[Indices, NDArray[np.bool_]]: ...
