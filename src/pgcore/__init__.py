"""Fast policy-gradient learning on a vectorised Cython core."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from . import features, tasks
from ._simulation import DivergenceError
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
    Summary,
    ValueBaseline,
)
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
from .task import Task

if TYPE_CHECKING:
    from . import tabular
    from .asking import Request
    from .closed_forms import Exact, exact
    from .comparison import compare, sweep
    from .diagnosis import Diagnosis, diagnose
    from .gait import animate_gait
    from .learner import Learner
    from .learning import learn
    from .study import Study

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
    "Summary",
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


# A program that only estimates gradients need not wait for these modules.
_IMPORTED_ON_USE = {
    "asking": ["Request"],
    "closed_forms": ["Exact", "exact"],
    "comparison": ["compare", "sweep"],
    "diagnosis": ["Diagnosis", "diagnose"],
    "gait": ["animate_gait"],
    "learner": ["Learner"],
    "learning": ["learn"],
    "study": ["Study"],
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
