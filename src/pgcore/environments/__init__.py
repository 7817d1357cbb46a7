"""What a policy acts on. Each class here has a kernel in pgcore_ext/environments/."""

from .arm import Arm
from .bandit import GaussianBandit, MultiArmedBandit
from .base import Environment
from .cart_pole import CartPole
from .catch import Catch
from .lqr import LQR
from .pendulum import Pendulum
from .swimmer import Swimmer

__all__ = [
    "LQR",
    "Arm",
    "CartPole",
    "Catch",
    "Environment",
    "GaussianBandit",
    "MultiArmedBandit",
    "Pendulum",
    "Swimmer",
]
