"""Tasks, and running their episodes."""

from .collecting import Proposal
from .rollouts import Rollouts
from .task import Task

__all__ = ["Proposal", "Rollouts", "Task"]
