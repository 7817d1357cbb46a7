from .._checks import Array, Indices

def weights(
    rewards: Array,
    starts: Indices,
    lengths: Indices,
    returns: Array,
    discounts: Array,
    credit: int,
    baseline: bool,
    weights_out: Array,
) -> None: ...
def sums_to_go(
    x: Array,
    starts: Indices,
    lengths: Indices,
    discount: float,
    first_out: Array,
    rows_out: Array | None,
) -> None: ...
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
