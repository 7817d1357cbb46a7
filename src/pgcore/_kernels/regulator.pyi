from typing import Any

from .layouts import Array

def regulator_returns(*arrays_horizon_and_discount: Any) -> Array: ...
