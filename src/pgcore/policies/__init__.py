"""What is learned. Each class here has a kernel in pgcore_ext/policies/."""

from .base import Policy
from .dmp import RhythmicDMP

__all__ = ["Policy", "RhythmicDMP"]
