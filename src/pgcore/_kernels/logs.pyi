from .layouts import Array, Indices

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
        weights: Array | None,
        features: Array,
        by_step: bool,
        noise: Array,
        precisions: Array,
        first: int,
        terms_out: Array,
    ) -> None: ...

def sum_to_go_in_place(x: Array, lengths: Indices, discount: float) -> None: ...
def subtract_others_mean(x: Array) -> None: ...
def add_optimal_terms(
    scores: Array, rows: Indices, returns: Array, less_mean: Array, terms_out: Array
) -> None: ...
