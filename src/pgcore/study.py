"""The result of a comparison, as a table, a CSV file or a plot."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from ._checks import Array
from ._plotting import axes, legend
from ._text import align, write_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Learning curves. Each field is a dict from a method's name to an array."""

    episodes: dict[str, NDArray[np.int64]]
    """The episodes used at each point of the curve, (points,)."""
    returns: dict[str, Array]
    """The evaluated return at those points, (trials, points)."""
    theta: dict[str, Array]
    """The final parameters, (trials, d)."""

    def plot(self, ax: Axes | None = None, *, confidence: float = 0.95) -> Axes:
        """Draw each method's mean return, in Student's confidence band for that mean."""
        from scipy.special import stdtrit

        if (tail := (1 + check.fraction("confidence", confidence)) / 2) == 1:
            raise ValueError("confidence must be below 1.")
        ax, lines = axes(ax), []
        for name, returns in self.returns.items():
            x, mean, trials = self.episodes[name], returns.mean(axis=0), len(returns)
            lines += ax.plot(x, mean, label=name)
            if trials > 1:
                half = stdtrit(trials - 1, tail) * returns.std(axis=0, ddof=1) / np.sqrt(trials)
                colour = lines[-1].get_color()
                ax.fill_between(x, mean - half, mean + half, color=colour, alpha=0.18, linewidth=0)
        title = f"Mean of {trials} trials, with {100 * confidence:g}% confidence bands"
        ax.set(xlabel="Episodes", ylabel="Return of the current parameters")
        ax.set_title(title if trials > 1 else "One trial")
        ax.margins(x=0)
        ax.grid(alpha=0.3)
        legend(ax, lines)
        return ax

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the columns method, trial, episodes and return.

        A name that a spreadsheet would run as a formula gets an apostrophe in front.
        """
        rows = (
            (name, trial, *point)
            for name, returns in self.returns.items()
            for trial, curve in enumerate(returns.tolist())
            for point in zip(self.episodes[name].tolist(), curve, strict=True)
        )
        write_csv(path, ["method", "trial", "episodes", "return"], rows)

    def __repr__(self) -> str:
        """The mean ± standard deviation over the trials, at four points of the curves."""
        last = max(int(episodes[-1]) for episodes in self.episodes.values())
        marks = sorted({last * tenths // 10 for tenths in (1, 2, 4, 10)})
        scale = max(float(np.abs(returns).max()) for returns in self.returns.values())
        style = ".2f" if 0.1 <= scale < 1e5 else ".2e"
        table = [["Episodes", *(f"{mark:,}" for mark in marks)]]
        for name, returns in self.returns.items():
            columns = returns.T[np.searchsorted(self.episodes[name], marks, side="right") - 1]
            table.append([name, *(_spread(column, style) for column in columns)])
        return align(table)


def _spread(values: Array, style: str) -> str:
    mean = f"{values.mean():z{style}}"
    return f"{mean} ± {values.std(ddof=1):{style}}" if len(values) > 1 else mean
