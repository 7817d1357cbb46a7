"""Fast policy-gradient learning on a vectorised Cython core."""

from . import tasks
from ._simulation import DivergenceError
from .environments import Swimmer
from .estimators import EpisodicNAC, Estimate, FiniteDifferences, PolicyGradientTheorem, Reinforce
from .policies import RhythmicDMP
from .rollouts import Rollouts
from .steps import Adam, Decay, GradientAscent, Step, UnitStep
from .task import Task

__version__ = "0.1.0"
