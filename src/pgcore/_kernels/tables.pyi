class Table:
    capsule: object

class EnvironmentTable(Table):
    def __init__(
        self,
        module: str,
        constants: bytes,
        states: int,
        observed: int,
        actions: int,
        stochastic: bool,
        terminates: bool,
    ) -> None: ...

class PolicyTable(Table):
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
    ) -> None: ...
