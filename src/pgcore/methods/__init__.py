"""Ways to learn: which episodes to run, and where to go from them."""

from .base import Method
from .ppo import PPO
from .steps import Adam, Decay, GradientAscent, KLStep, Step, UnitStep

__all__ = ["PPO", "Adam", "Decay", "GradientAscent", "KLStep", "Method", "Step", "UnitStep"]
