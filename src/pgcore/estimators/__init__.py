"""From episodes to a gradient."""

from .base import Estimator
from .baselines import ValueBaseline
from .episodic_nac import EpisodicNAC
from .estimate import Estimate
from .finite_differences import FiniteDifferences
from .generalized_advantage import GeneralizedAdvantage
from .likelihood_ratio import PolicyGradientTheorem, Reinforce
from .natural_gradient import NaturalGradient

__all__ = [
    "EpisodicNAC",
    "Estimate",
    "Estimator",
    "FiniteDifferences",
    "GeneralizedAdvantage",
    "NaturalGradient",
    "PolicyGradientTheorem",
    "Reinforce",
    "ValueBaseline",
]
