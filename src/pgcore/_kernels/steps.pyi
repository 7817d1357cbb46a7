from .layouts import Array

def moved(
    theta: Array, scale: float, direction: Array, low: Array, high: Array
) -> Array | None: ...
def adam(
    gradient: Array, mean: Array, square: Array, new_in_mean: float, new_in_square: float
) -> tuple[Array, Array, Array]: ...
