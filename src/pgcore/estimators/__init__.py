"""From episodes to a gradient."""

from .base import Estimator
from .baselines import ValueBaseline
from .episodic_nac import EpisodicNAC
from .estimate import Estimate
from .generalized_advantage import GeneralizedAdvantage
from .likelihood_ratio import PolicyGradientTheorem, Reinforce
from .natural_gradient import NaturalGradient
from .perturbations import PGPE, FiniteDifferences
from .summaries import Summary

__all__ = [
    "PGPE",
    "EpisodicNAC",
    "Estimate",
    "Estimator",
    "FiniteDifferences",
    "GeneralizedAdvantage",
    "NaturalGradient",
    "PolicyGradientTheorem",
    "Reinforce",
    "Summary",
    "ValueBaseline",
]
