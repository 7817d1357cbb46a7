"""Matplotlib is an extra, so it is imported on use."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise ImportError("plotting needs Matplotlib: pip install matplotlib")


def new_figure(size: tuple[float, float]) -> Figure:
    require_matplotlib()
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained")


def axes(ax: Axes | None = None, size: tuple[float, float] = (7, 4.2)) -> Axes:
    """The user's, or else those of a new figure."""
    if ax is not None and not hasattr(ax, "plot"):
        raise TypeError(f"ax must be one of Matplotlib's Axes, got {ax!r}.")
    return new_figure(size).add_subplot() if ax is None else ax


def legend(ax: Axes, lines: Sequence[Line2D]) -> None:
    """A legend whose labels stay plain text, even with a $ or a leading underscore."""
    box = ax.legend(lines, ["label"] * len(lines))
    for text, line in zip(box.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)
