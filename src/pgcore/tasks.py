"""Ready tasks."""

from .environments import Swimmer
from .policies import RhythmicDMP
from .task import Task

__all__ = ["swimmer"]


def swimmer(links: int = 3, *, basis: int = 6, sigma: float = 0.5, horizon: int = 200) -> Task:
    """A swimmer with a rhythmic movement primitive at each joint."""
    body = Swimmer(links)
    return Task(body, RhythmicDMP(body.actions, basis, sigma), horizon, bounds=(-4, 4))
