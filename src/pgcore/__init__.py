"""Fast policy-gradient learning on a vectorised Cython core."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from . import features, tasks
from ._base.errors import DivergenceError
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
    Simulator,
    Swimmer,
    WithReward,
)
from .episodes import Episodes
from .estimators import (
    PGPE,
    EpisodicNAC,
    Estimate,
    Estimator,
    FiniteDifferences,
    GeneralizedAdvantage,
    NaturalGradient,
    PolicyGradientTheorem,
    Reinforce,
    Summary,
    ValueBaseline,
)
from .methods import PPO, Adam, Decay, GradientAscent, KLStep, Method, Step, UnitStep
from .policies import (
    Categorical,
    ControlLaw,
    DiscreteDMP,
    Gaussian,
    LinearGaussian,
    LinearSoftmax,
    MLPGaussian,
    MLPSoftmax,
    Policy,
    RhythmicDMP,
)
from .simulation import Proposal, Rollouts, Task
from .tracing.errors import TraceError
from .tracing.loops import repeat

if TYPE_CHECKING:
    from . import tabular
    from .analysis.checking import check
    from .analysis.closed_forms import Exact, exact
    from .analysis.comparison import compare, sweep
    from .analysis.diagnosis import Diagnosis, diagnose
    from .analysis.gait import animate_gait
    from .analysis.study import Study
    from .training.agent import Agent
    from .training.learner import Learner
    from .training.learning import learn
    from .training.requests import Request

__version__ = "0.1.0"

__all__ = [
    "LQR",
    "PGPE",
    "PPO",
    "Adam",
    "Agent",
    "Arm",
    "CartPole",
    "Catch",
    "Categorical",
    "ControlLaw",
    "Decay",
    "Diagnosis",
    "DiscreteDMP",
    "DivergenceError",
    "Episodes",
    "EpisodicNAC",
    "Estimate",
    "Estimator",
    "Exact",
    "External",
    "FiniteDifferences",
    "Gaussian",
    "GaussianBandit",
    "GeneralizedAdvantage",
    "GradientAscent",
    "KLStep",
    "Learner",
    "LinearGaussian",
    "LinearSoftmax",
    "MLPGaussian",
    "MLPSoftmax",
    "Method",
    "MultiArmedBandit",
    "NativeEnvironment",
    "NaturalGradient",
    "Pendulum",
    "Policy",
    "PolicyGradientTheorem",
    "Proposal",
    "Reinforce",
    "Request",
    "RhythmicDMP",
    "Rollouts",
    "Simulator",
    "Step",
    "Study",
    "Summary",
    "Swimmer",
    "Task",
    "TraceError",
    "UnitStep",
    "ValueBaseline",
    "WithReward",
    "animate_gait",
    "check",
    "compare",
    "diagnose",
    "exact",
    "features",
    "get_include",
    "learn",
    "repeat",
    "sweep",
    "tabular",
    "tasks",
]


def get_include() -> str:
    """The folder of pgcore.h and pgcore_api.pxd."""
    return str(Path(__file__).with_name("include"))


# A program that only estimates gradients need not wait for these modules.
_IMPORTED_ON_USE = {
    "analysis.checking": ["check"],
    "analysis.closed_forms": ["Exact", "exact"],
    "analysis.comparison": ["compare", "sweep"],
    "analysis.diagnosis": ["Diagnosis", "diagnose"],
    "analysis.gait": ["animate_gait"],
    "analysis.study": ["Study"],
    "training.agent": ["Agent"],
    "training.learner": ["Learner"],
    "training.learning": ["learn"],
    "training.requests": ["Request"],
    "tabular": ["tabular"],
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _IMPORTED_ON_USE.items():
            if name in names:
                source = import_module(f".{module}", __name__)
                return globals().setdefault(name, getattr(source, name, source))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
