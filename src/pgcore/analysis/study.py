"""The result of a comparison, as a table, a CSV file or a plot."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .._base import checks as check
from .._base.checks import Array
from .._base.plotting import axes, legend
from .._base.text import Destination, align, write_csv
from ..environments.base import Carried
from ..episodes import Columns
from .intervals import interval_of_mean

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

INTERRUPTED = "interrupted"
LARGEST_DRAWN = 1e150  # its square can be represented


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Learning curves. Each dict maps a method's name to its results."""

    episodes: dict[str, NDArray[np.int64]]
    """The episodes used at each point of the curve, (points,)."""
    returns: dict[str, Array]
    """The curves, (trials, points). A trial is NaN from where it failed."""
    theta: dict[str, Array]
    """The last parameters that each trial reached, (trials, d)."""
    failures: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each trial that did not finish, its error or "interrupted"."""
    label: str = "Return"
    """What the curves show."""
    logs: dict[str, list[Columns]] = field(default_factory=dict)
    """Each trial's, as in `Learner.log`."""
    carried: dict[str, list[Carried]] = field(default_factory=dict)
    """What a Gymnasium environment held at the end of each trial, such as running statistics."""

    @property
    def log(self) -> Columns:
        """All the `logs` as one table for `pandas.DataFrame`, with columns method and trial."""
        parts = [
            {"method": np.full(rows, name, object), "trial": np.full(rows, trial)} | log
            for name, logs in self.logs.items()
            for trial, log in enumerate(logs)
            if (rows := len(log.get("update", ())))
        ]
        return {
            name: np.concatenate([x.get(name, np.full(len(x["trial"]), np.nan)) for x in parts])
            for name in dict.fromkeys(name for part in parts for name in part)
        }

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the study early."""
        return any(INTERRUPTED in failures.values() for failures in self.failures.values())

    def band(self, name: str, confidence: float = 0.95) -> tuple[Array, Array]:
        """The confidence band for a method's mean curve: its low and high edges, each (points,).

        It is NaN where a trial has failed, since the others alone would flatter the method.
        """
        if not isinstance(name, str) or name not in self.returns:
            raise ValueError(f"name must be one of {list(self.returns)}, got {name!r}.")
        if check.fraction("confidence", confidence) == 1:
            raise ValueError("confidence must be below 1.")
        return interval_of_mean(self.returns[name], confidence)

    def plot(self, ax: Axes | None = None, *, confidence: float = 0.95) -> Axes:
        """Draw each method's mean curve in its `band`.

        Once trials have failed, a dotted line shows the mean of the others.
        """
        ax = axes(ax)
        lines = [self._draw(ax, name, confidence) for name in self.returns]
        trials = max(map(len, self.returns.values()))
        title = f"Mean of {trials} trials, with {100 * confidence:g}% confidence bands"
        ax.set(xlabel="Episodes", title=title if trials > 1 else "One trial")
        ax.set_ylabel(self.label, parse_math=False)
        ax.margins(x=0)
        ax.grid(alpha=0.3)
        self._keep_finished_trials_in_view(ax, confidence)
        legend(ax, lines)
        return ax

    def to_csv(self, path: Destination) -> None:
        """Write the columns method, trial, episodes and return, to a path or an open file.

        The return is nan from where a trial failed. A name that a spreadsheet would run as a
        formula gets an apostrophe in front.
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
        reached = [
            self.episodes[name][~np.isnan(x).all(axis=0)] for name, x in self.returns.items()
        ]
        last = max(int(episodes.max(initial=0)) for episodes in reached)
        marks = sorted({last * tenths // 10 for tenths in (1, 2, 4, 10)})
        columns = {name: [self._at(name, mark) for mark in marks] for name in self.returns}
        sizes = [abs(x[np.isfinite(x)]).max(initial=0) for row in columns.values() for x in row]
        small, failed = max(sizes) < 0.1, any(self.failures.values())
        table = [["Episodes", *(f"{mark:,}" for mark in marks), *["Unfinished"] * failed]]
        for name, row in columns.items():
            count = f"{len(self.failures.get(name, ()))} of {len(self.returns[name])}"
            table.append([name, *(_spread(values, small) for values in row), *[count] * failed])
        return align(table)

    def _at(self, name: str, mark: int) -> Array:
        """Each trial's latest value after that many episodes; none before the first point."""
        points = int(np.searchsorted(self.episodes[name], mark, side="right"))
        return self.returns[name][:, points - 1] if points else np.empty(0)

    def _draw(self, ax: Axes, name: str, confidence: float) -> Line2D:
        x, returns = self.episodes[name], self.returns[name].clip(-LARGEST_DRAWN, LARGEST_DRAWN)
        failures, counts = self.failures.get(name, {}), np.count_nonzero(~np.isnan(returns), axis=0)
        fate = "unfinished" if INTERRUPTED in failures.values() else "failed"
        label = f"{name} ({len(failures)} of {len(returns)} {fate})" if failures else name
        (line,) = ax.plot(x, returns.mean(axis=0), label=label)
        if len(returns) > 1:
            edges = np.clip(self.band(name, confidence), -LARGEST_DRAWN, LARGEST_DRAWN)
            ax.fill_between(x, *edges, color=line.get_color(), alpha=0.18, linewidth=0)
        if failures:
            others = np.nansum(returns, axis=0) / np.where(counts > 0, counts, np.nan)
            ax.plot(x, others, ":", color=line.get_color())
        return line

    def _keep_finished_trials_in_view(self, ax: Axes, confidence: float) -> None:
        """A trial on its way to infinity would flatten every other curve."""
        sound = [name for name in self.returns if not self.failures.get(name)]
        if not sound or len(sound) == len(self.returns) or self.interrupted:
            return
        shown = [
            x
            for name in sound
            for x in (self.returns[name].mean(axis=0), *self.band(name, confidence))
        ]
        values = np.concatenate(shown).clip(-LARGEST_DRAWN, LARGEST_DRAWN)
        values = values[np.isfinite(values)]
        if len(values) and (room := np.ptp(values) / 2):
            bottom, top = ax.get_ylim()
            ax.set_ylim(max(bottom, values.min() - room), min(top, values.max() + room))


def _spread(trials: Array, small: bool) -> str:
    """Where some trials have failed, the number of the others follows in brackets."""
    values = trials[np.isfinite(trials)]
    if not len(values):
        return ""
    size = float(abs(values).max()) or 1.0
    style = ".2e" if small or size >= 1e5 else ".2f"
    text = f"{size * (values / size).mean():z{style}}"
    if len(values) > 1:
        text += f" ± {size * (values / size).std(ddof=1):{style}}"
    return text if len(values) == len(trials) else f"{text} ({len(values)})"
