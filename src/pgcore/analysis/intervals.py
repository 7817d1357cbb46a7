"""Confidence bands for the mean of some learning curves."""

import numpy as np

from .._base.checks import Array

TIE = 1e-12  # the relative spread of trials that count as equal
EARLY, LAGGING, LAG = 4, 2, 2  # in the first updates, allow for so many trials so many behind


@np.errstate(all="ignore")  # one trial, or a failed one, gives NaN
def interval_of_mean(curves: Array, confidence: float) -> tuple[Array, Array]:
    """The low and the high edge, each (points,), for `curves` (trials, points).

    Returns are skewed, since a trial can go far worse than usual but not far better. Student's
    interval then misses twice as often as it claims, so it is stretched on the side of the skew.
    """
    from scipy.special import stdtrit

    n, size = len(curves), abs(curves).max(axis=0) + np.finfo(float).tiny
    scaled = curves / size
    mean = scaled.mean(axis=0)
    deviations = scaled - mean
    spread = np.sqrt((deviations**2).sum(axis=0) / np.float64(n - 1))
    skewness = ((deviations / spread) ** 3).sum(axis=0) * n / ((n - 1) * (n - 2) or np.inf)
    reach = stdtrit(n - 1, (1 + confidence) / 2) / np.sqrt(n)
    below = np.fmax(reach, _unskewed(reach, skewness, n))
    above = np.fmax(reach, -_unskewed(-reach, skewness, n))
    low, high = size * (mean - below * spread), size * (mean + above * spread)

    # Steps such as Adam's begin alike in nearly every trial, and a rare one falls behind.
    points, level = np.arange(curves.shape[1]), size * mean
    progress = np.nan_to_num(level - level[np.maximum(points - LAG, 0)])
    held_back = level - progress * (LAGGING / n) * (points <= EARLY) * (spread > TIE).any()
    low, high = np.minimum(low, held_back), np.maximum(high, held_back)

    # Trials that all agree, as on a bandit's best arm, do not show that every trial would.
    # Of those that might not, the best guess is that they are where the last straggler was.
    tied = spread <= TIE
    last_untied = np.maximum.accumulate(np.where(tied, -1, points))
    unseen_share = (1 - (1 - confidence) ** (1 / n)) * (tied & (last_untied >= 0))
    low += unseen_share * np.fmin(curves.min(axis=0)[last_untied] - low, 0)
    high += unseen_share * np.fmax(curves.max(axis=0)[last_untied] - high, 0)
    return low, high


def _unskewed(quantile: float, skewness: Array, n: int) -> Array:
    """The inverse of Hall's (1992) cubic, which takes the skew out of (mean − μ) / spread."""
    shifted = quantile - skewness / (6 * n)
    root = np.cbrt(1 + skewness * shifted)
    return np.asarray(3 * shifted / (root**2 + root + 1))
