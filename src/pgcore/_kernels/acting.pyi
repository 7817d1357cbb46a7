from .layouts import Array
from .tables import PolicyTable

def draw(key: int, for_parameters: bool, uniform: bool, out: Array) -> None: ...
def act(table: PolicyTable, theta: Array, inputs: Array, key: int | None = None) -> Array: ...
def follow(
    table: PolicyTable,
    theta: Array,
    inputs: Array,
    draws: Array | None = None,
    memory: Array | None = None,
    first_step: int = 0,
) -> Array: ...
