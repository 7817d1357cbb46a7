from types import ModuleType

from .._checks import Array

class EnvironmentTable:
    capsule: object
    def __init__(
        self,
        kernel: ModuleType,
        constants: Array,
        *,
        states: int,
        observed: int,
        actions: int,
        stochastic: bool,
        terminates: bool,
    ) -> None: ...

class PolicyTable:
    capsule: object
    def __init__(
        self,
        kernel: ModuleType,
        constants: Array,
        *,
        parameters: int,
        inputs: int,
        noises: int,
        memories: int,
    ) -> None: ...
