from .tables import PolicyTable

def controller(
    policy: PolicyTable,
    featurizer: PolicyTable | None,
    features_by_step: bytes,
    n_features: int,
    actions: int,
    horizon: int,
) -> object: ...
