from .._checks import Array, Indices

def draw(key: int, for_parameters: bool, uniform: bool, out: Array) -> None: ...

class Replay:
    def __init__(self, policy: object, theta: Array) -> None: ...
    def terms(
        self, inputs: Array, noise: Array, weights: Array, spans: Indices, terms_out: Array
    ) -> None: ...
    def slopes(
        self, inputs: Array, noise: Array, direction: Array, spans: Indices, slopes_out: Array
    ) -> None: ...
    def act(
        self,
        inputs: Array,
        spans: Indices,
        key: int | None,
        rollout: int,
        actions_out: Array,
        noise_out: Array,
    ) -> None: ...
