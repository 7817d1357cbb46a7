"""Fast policy-gradient learning on a vectorised Cython core."""

from . import features, tasks
from ._simulation import DivergenceError
from .closed_forms import Exact, exact
from .comparison import compare, sweep
from .diagnosis import Diagnosis, diagnose
from .environments import (
    LQR,
    Arm,
    CartPole,
    Catch,
    GaussianBandit,
    MultiArmedBandit,
    Pendulum,
    Swimmer,
)
from .estimators import (
    EpisodicNAC,
    Estimate,
    FiniteDifferences,
    GeneralizedAdvantage,
    NaturalGradient,
    PolicyGradientTheorem,
    Reinforce,
    ValueBaseline,
)
from .gait import animate_gait
from .learning import Run, learn
from .policies import (
    DiscreteDMP,
    LinearGaussian,
    LinearSoftmax,
    MLPGaussian,
    MLPSoftmax,
    RhythmicDMP,
)
from .rollouts import Rollouts
from .steps import Adam, Decay, GradientAscent, KLStep, Step, UnitStep
from .study import Study
from .task import Task

__version__ = "0.1.0"

__all__ = [
    "LQR",
    "Adam",
    "Arm",
    "CartPole",
    "Catch",
    "Decay",
    "Diagnosis",
    "DiscreteDMP",
    "DivergenceError",
    "EpisodicNAC",
    "Estimate",
    "Exact",
    "FiniteDifferences",
    "GaussianBandit",
    "GeneralizedAdvantage",
    "GradientAscent",
    "KLStep",
    "LinearGaussian",
    "LinearSoftmax",
    "MLPGaussian",
    "MLPSoftmax",
    "MultiArmedBandit",
    "NaturalGradient",
    "Pendulum",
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
    "ValueBaseline",
    "animate_gait",
    "compare",
    "diagnose",
    "exact",
    "features",
    "learn",
    "sweep",
    "tasks",
]
