from typing import Any

def address_in(capsule: object) -> int: ...
def read_environment(address: int) -> dict[str, Any]: ...

class EnvironmentTable:
    capsule: object
    def __init__(self, environment: Any, source: str | int, constants: bytes) -> None: ...

class PolicyTable:
    capsule: object
    compiled: bool
    memories: int
    def __init__(
        self,
        module: str,
        constants: bytes,
        parameters: int,
        inputs: int,
        noises: int,
        traces: int,
        memories: int,
        scratch: int,
        function: object = None,
        programs: tuple[object, ...] = (),
    ) -> None: ...
