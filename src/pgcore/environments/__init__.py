"""What a policy acts on. Each class here has a kernel in pgcore_ext/environments/."""

from .base import Environment
from .swimmer import Swimmer

__all__ = ["Environment", "Swimmer"]
