from .layouts import Array, Indices

WIDTH: int

def run(address: int, arrays: list[Array]) -> None: ...
def run_along(
    address: int,
    work: int,
    theta: Array,
    observations: Array,
    starts: Indices,
    lengths: Indices,
    memories: int,
    outputs_out: Array,
    memory_out: Array,
) -> None: ...
