"""What a policy acts on. Each class here has a kernel in pgcore_ext/environments/."""

from .arm import Arm
from .bandit import GaussianBandit, MultiArmedBandit
from .base import Environment
from .cart_pole import CartPole
from .catch import Catch
from .external import External
from .lqr import LQR
from .native import NativeEnvironment
from .pendulum import Pendulum
from .rewarded import WithReward
from .simulator import Simulator
from .swimmer import Swimmer

__all__ = [
    "LQR",
    "Arm",
    "CartPole",
    "Catch",
    "Environment",
    "External",
    "GaussianBandit",
    "MultiArmedBandit",
    "NativeEnvironment",
    "Pendulum",
    "Simulator",
    "Swimmer",
    "WithReward",
]
