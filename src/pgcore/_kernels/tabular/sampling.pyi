import numpy as np
from numpy.typing import NDArray

from ..layouts import Array, Indices

def alias_table(
    rows: NDArray[np.int32], successors: NDArray[np.int32], probabilities: Array, rewards: Array
) -> bytearray: ...

class Tally:
    def __init__(
        self,
        means: Array,
        visits: Indices,
        discount: float,
        first_visit: bool,
        step: str | float | None = "sum",
    ) -> None: ...
    def add_recorded(
        self, entries: Indices, rewards: Array, lengths: Indices, values_after: Array
    ) -> None: ...

class Player:
    cut_in: int
    taken: int
    def __init__(self, constants: bytes, key: int, counted: int, longest: int) -> None: ...
    def follow(
        self,
        cumulative: Array,
        episodes: int,
        tally: Tally,
        by_action: bool,
        counts_out: Indices | None,
    ) -> float: ...
    def improve(self, episodes: int, tally: Tally, epsilon: float) -> float: ...

def choose(cumulative: Array, uniform: float) -> int: ...
