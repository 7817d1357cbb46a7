"""Fast policy-gradient learning on a vectorised Cython core."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from . import features, tasks
from ._simulation import DivergenceError
from .asking import Request
from .closed_forms import Exact, exact
from .comparison import compare, sweep
from .diagnosis import Diagnosis, diagnose
from .environments import (
    LQR,
    Arm,
    CartPole,
    Catch,
    External,
    GaussianBandit,
    MultiArmedBandit,
    NativeEnvironment,
    Pendulum,
    Swimmer,
)
from .episodes import Episodes
from .estimators import (
    PGPE,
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
from .learner import Learner
from .learning import learn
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

if TYPE_CHECKING:
    from . import tabular

__version__ = "0.1.0"

__all__ = [
    "LQR",
    "PGPE",
    "Adam",
    "Arm",
    "CartPole",
    "Catch",
    "Decay",
    "Diagnosis",
    "DiscreteDMP",
    "DivergenceError",
    "Episodes",
    "EpisodicNAC",
    "Estimate",
    "Exact",
    "External",
    "FiniteDifferences",
    "GaussianBandit",
    "GeneralizedAdvantage",
    "GradientAscent",
    "KLStep",
    "Learner",
    "LinearGaussian",
    "LinearSoftmax",
    "MLPGaussian",
    "MLPSoftmax",
    "MultiArmedBandit",
    "NativeEnvironment",
    "NaturalGradient",
    "Pendulum",
    "PolicyGradientTheorem",
    "Reinforce",
    "Request",
    "RhythmicDMP",
    "Rollouts",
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
    "get_include",
    "learn",
    "sweep",
    "tabular",
    "tasks",
]


def get_include() -> str:
    """The folder of pgcore.h and pgcore_api.pxd."""
    return str(Path(__file__).with_name("include"))


if not TYPE_CHECKING:

    def __getattr__(name):
        """`tabular` needs more of SciPy, so it is imported on use."""
        if name == "tabular":
            return import_module(".tabular", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
