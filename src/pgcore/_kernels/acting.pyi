from .._checks import Array
from .tables import PolicyTable

def draw(key: int, for_parameters: bool, uniform: bool, out: Array) -> None: ...
def act(
    table: PolicyTable,
    theta: Array,
    inputs: Array,
    key: int | None = None,
    steps: int = 1,
    rollout: int = 0,
) -> Array: ...
