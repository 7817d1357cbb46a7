"""The ready comparisons that `pgcore compare` runs."""

from .comparison import Method
from .estimators import EpisodicNAC, FiniteDifferences, PolicyGradientTheorem, Reinforce
from .steps import GradientAscent, UnitStep

SWIMMER: dict[str, Method] = {
    "Finite differences": (FiniteDifferences(24, sigma=0.5), UnitStep(2.0)),
    "Likelihood ratio": (Reinforce(12), GradientAscent(10.0)),
    "Policy gradient theorem": (PolicyGradientTheorem(12), GradientAscent(10.0)),
    "Episodic natural actor-critic": (EpisodicNAC(24), GradientAscent(2000.0)),
}
