from .._checks import Array, Indices

class Log:
    returns: Array
    finite: bool
    def __init__(
        self, rewards: Array, starts: Indices, lengths: Indices, discount: float
    ) -> None: ...
    def weights(self, credit: int, baseline: bool, weights_out: Array) -> None: ...
    def linear_terms(
        self,
        credit: int,
        baseline: bool,
        features: Array,
        by_step: bool,
        noise: Array,
        precisions: Array,
        first: int,
        terms_out: Array,
    ) -> None: ...

def sums_to_go(
    x: Array, starts: Indices, lengths: Indices, discount: float, rows_out: Array
) -> None: ...
def add_optimal_terms(
    scores: Array, returns: Array, fallbacks: Array, terms_out: Array
) -> None: ...
