"""What is learned. The kernels are in pgcore_ext/policies/."""

from .base import Policy
from .distributions import Categorical, Gaussian
from .dmp import DiscreteDMP, RhythmicDMP
from .law import ControlLaw
from .network import LinearGaussian, LinearSoftmax, MLPGaussian, MLPSoftmax

__all__ = [
    "Categorical",
    "ControlLaw",
    "DiscreteDMP",
    "Gaussian",
    "LinearGaussian",
    "LinearSoftmax",
    "MLPGaussian",
    "MLPSoftmax",
    "Policy",
    "RhythmicDMP",
]
