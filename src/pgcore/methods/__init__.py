"""Ways to learn: which episodes to run, and where to go from them."""

from .base import Method
from .steps import Adam, Decay, GradientAscent, KLStep, Step, UnitStep

__all__ = ["Adam", "Decay", "GradientAscent", "KLStep", "Method", "Step", "UnitStep"]
