"""Linear value functions, fitted so that no episode judges itself."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.linalg

from .. import _checks as check
from .._checks import Array, Indices
from .._linalg import product
from .._simulation import DivergenceError
from .._store import PIECE

Design: TypeAlias = Callable[[Indices], Array]

FOLDS = 8
RIDGE = 1e-6  # of each feature's own sum of squares


def cross_fit(
    design: Design,
    targets: Design,
    episodes: Indices,
    *,
    fitted: int | None = None,
    bootstrap: Design | None = None,
) -> Array:
    """Predict each sample from a fit to the episodes outside its fold.

    `design(i)` gives the features Φ of some samples, and `episodes` the episode of each. The first
    `fitted` samples have `targets(i)`, with a column for each fold's fit. The weights solve
    Φᵀ(Φ − Φ')v = Φᵀ targets, where Φ' is `bootstrap(i)` or zero.
    """
    size, fitted = design(np.arange(1)).shape[1], len(episodes) if fitted is None else fitted
    check.fits("A critic with this many features", 8 * (FOLDS + 4) * size**2)
    folds = [np.flatnonzero(episodes % FOLDS == fold) for fold in range(FOLDS)]
    pieces = [np.array_split(fold, 1 + len(fold) * size // PIECE) for fold in folds]
    systems, squares = np.zeros((FOLDS, size, size + FOLDS)), np.zeros((FOLDS, size))
    with np.errstate(over="ignore", invalid="ignore"):
        for fold, samples in enumerate(pieces):
            for i in filter(len, (piece[piece < fitted] for piece in samples)):
                features = design(i)
                regressors = features if bootstrap is None else features - bootstrap(i)
                systems[fold] += product(features.T, np.column_stack([regressors, targets(i)]))
                squares[fold] += np.einsum("ik,ik->k", features, features)
    if not check.all_finite(systems):
        raise DivergenceError("the critic's features or returns are too large to square.")

    values = np.zeros(len(episodes))
    for fold, samples in enumerate(pieces):
        if len(folds[fold]):
            others = np.arange(FOLDS) != fold
            system = systems[others].sum(axis=0)
            weights = _solve(system[:, :size], system[:, size + fold], squares[others].sum(axis=0))
            for i in samples:
                values[i] = np.einsum("ik,k->i", design(i), weights)
    return values


def _solve(matrix: Array, right: Array, squares: Array) -> Array:
    scale = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
    scaled = scale[:, None] * matrix * scale + RIDGE * np.eye(len(scale))
    return np.asarray(scale * scipy.linalg.lu_solve(scipy.linalg.lu_factor(scaled), scale * right))
