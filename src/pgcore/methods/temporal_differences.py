"""A critic by least-squares temporal differences (Bradtke and Barto, 1996)."""

from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from .._base import checks as check
from .._base.checks import Array
from .._base.errors import DivergenceError
from .._base.linalg import product
from ..episodes import Episodes
from ..features import Polynomial, RadialBasis

MOST_CENTRES, STEPS_PER_CENTRE = 100, 10  # of the radial basis
WIDTH = 0.4  # of that basis, in standard deviations of the whole state
MOST_SQUARED = 16  # numbers in a state, beyond which the polynomial is linear
CONSTANT_RIDGE, POLYNOMIAL_RIDGE, RADIAL_RIDGE = 1e-9, 1.0, 0.1
DISCOUNTS = (0.99, 0.9, 0.7, 0.5, 0.3, 0.1)  # the first under which the policy has a value
CHUNK, FEWEST_IN_CHUNK = 2**22, 4096  # features that are held at once, and their steps


def td_errors(episodes: Episodes, weights: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """δ = r + γV(s') − V(s) at each step, for the V that fits with these `weights`; and γ."""
    steps, lasts, rewards = len(weights), episodes.spans.lasts, episodes.rewards
    states = _standardised(np.vstack([episodes.observations, episodes.last_known_observations()]))
    n_centres, inputs = max(1, min(MOST_CENTRES, steps // STEPS_PER_CENTRE)), states.shape[1]
    radial = RadialBasis(states[rng.choice(steps, n_centres, replace=False)], WIDTH * inputs**0.5)
    polynomial = Polynomial(2 if inputs <= MOST_SQUARED else 1)
    size = polynomial.size(inputs) + n_centres
    successors, continuing = np.arange(1, steps + 1), np.ones(steps)
    successors[lasts], continuing[lasts] = np.arange(steps, len(states)), ~episodes.terminated
    at_once = max(FEWEST_IN_CHUNK, CHUNK // size)
    chunks = np.split(np.arange(steps), range(at_once, steps, at_once))

    @lru_cache(maxsize=1)
    def features(chunk: int) -> tuple[Array, Array]:
        """Of some steps' states, and of the states that follow them."""
        rows = chunks[chunk]
        needed, places = np.unique(np.append(rows, successors[rows]), return_inverse=True)
        both = np.hstack([polynomial(states[needed]), radial(states[needed])])
        return both[: len(rows)], both[places[len(rows) :]] * continuing[rows, None]

    sums = np.zeros((size, 2 * size + 1))  # of φφᵀ, φφ'ᵀ and φr
    for i, rows in enumerate(chunks):
        own, following = features(i)
        targets = np.column_stack([own, following, rewards[rows]])
        sums += product((own * weights[rows, None]).T, targets)
    if not check.all_finite(sums):
        raise DivergenceError("the episodes' rewards are too large to sum.")

    ridge = np.full(size, POLYNOMIAL_RIDGE)
    ridge[0], ridge[-n_centres:] = CONSTANT_RIDGE, RADIAL_RIDGE
    for gamma in np.minimum(episodes.discount, DISCOUNTS):
        matrix = sums[:, :size] - gamma * sums[:, size:-1] + np.diag(ridge)
        solution = lapack.dgesv(matrix, sums[:, -1])[2]
        pieces = (features(i) for i in range(len(chunks)))
        fits = [[np.einsum("ik,k->i", x, solution) for x in both] for both in pieces]
        values, next_values = np.hstack(fits)
        if _has_possible_sign(values.mean(), rewards):
            break
    return rewards + gamma * next_values - values, float(gamma)


def _standardised(states: Array) -> Array:
    spread = states.std(axis=0)
    varies = spread > 1e-12 * abs(states).max(axis=0)
    return np.asarray((states - states.mean(axis=0)) / np.where(varies, spread, np.inf))


def _has_possible_sign(value: float, rewards: Array) -> bool:
    """An unstable policy has no finite value, and the fit then comes out with the wrong sign."""
    return bool((value <= 0 or rewards.max() > 0) and (value >= 0 or rewards.min() < 0))
