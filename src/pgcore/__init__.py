"""Fast policy-gradient learning on a vectorised Cython core."""

from . import tasks
from ._simulation import DivergenceError
from .comparison import compare, sweep
from .environments import Swimmer
from .estimators import EpisodicNAC, Estimate, FiniteDifferences, PolicyGradientTheorem, Reinforce
from .gait import animate_gait
from .learning import Run, learn
from .policies import RhythmicDMP
from .rollouts import Rollouts
from .steps import Adam, Decay, GradientAscent, Step, UnitStep
from .study import Study
from .task import Task

__version__ = "0.1.0"

__all__ = [
    "Adam",
    "Decay",
    "DivergenceError",
    "EpisodicNAC",
    "Estimate",
    "FiniteDifferences",
    "GradientAscent",
    "PolicyGradientTheorem",
    "Reinforce",
    "RhythmicDMP",
    "Rollouts",
    "Run",
    "Step",
    "Study",
    "Swimmer",
    "Task",
    "UnitStep",
    "animate_gait",
    "compare",
    "learn",
    "sweep",
    "tasks",
]
