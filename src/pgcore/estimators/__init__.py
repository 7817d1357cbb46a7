"""From episodes to a gradient."""

from .base import Estimator
from .episodic_nac import EpisodicNAC
from .estimate import Estimate
from .finite_differences import FiniteDifferences
from .likelihood_ratio import PolicyGradientTheorem, Reinforce

__all__ = [
    "EpisodicNAC",
    "Estimate",
    "Estimator",
    "FiniteDifferences",
    "PolicyGradientTheorem",
    "Reinforce",
]
