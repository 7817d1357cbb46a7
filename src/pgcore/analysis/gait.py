"""An animation of a swimmer."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.plotting import axes
from ..environments import Swimmer
from ..simulation import Task

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.artist import Artist

FRAMES_PER_SECOND = 25
MAX_FRAMES = 500


def animate_gait(task: Task, theta: ArrayLike) -> FuncAnimation:
    """One noise-free episode of a swimmer task. Call `.save("gait.gif")` on the result."""
    check.instance("task", task, Task, "a Task")
    body = task.environment
    if not isinstance(body, Swimmer):
        raise TypeError(f"task must have a Swimmer as its environment, got {type(body).__name__}.")
    states = task.rollout(theta, explore=False).states[0]
    every = max(round(1 / (FRAMES_PER_SECOND * body.dt)), -(-len(states) // MAX_FRAMES))
    outlines, path = body.outline(states[::every]), states[::every, -2:]

    ax = axes(size=(7, 3.2))
    from matplotlib.animation import FuncAnimation

    margin = 0.3 * body.length
    (left, bottom), (right, top) = outlines.min((0, 1)) - margin, outlines.max((0, 1)) + margin
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xlabel="x", ylabel="y")
    ax.grid(alpha=0.3)
    (trail,) = ax.plot([], [], color="0.6", linestyle=":")
    (chain,) = ax.plot([], [], "o-", linewidth=5, markersize=8, markerfacecolor="white")

    def draw(frame: int) -> list[Artist]:
        chain.set_data(*np.transpose(outlines[frame]))
        trail.set_data(*np.transpose(path[: frame + 1]))
        ax.set_title(f"{frame * every * body.dt:.2f} s")
        return [chain, trail]

    figure = ax.get_figure(root=True)
    assert figure is not None
    draw(0)
    figure.draw_without_rendering()
    figure.set_layout_engine(None)  # laying out every frame would triple the time
    return FuncAnimation(figure, draw, len(outlines), interval=1000 / FRAMES_PER_SECOND)
