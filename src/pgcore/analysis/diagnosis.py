"""How far estimators are from a reference, against the number of rollouts."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain, cycle
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.compute import Compute
from .._base.errors import DivergenceError
from .._base.plotting import legend, new_figure
from .._base.seeds import Keys, Seed, draw_keys
from .._base.text import Destination, align, write_csv
from ..estimators import Estimator
from ..simulation import Task
from .closed_forms import exact

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Each dict maps an estimator's name to a number for each entry of `rollouts`."""

    rollouts: Indices
    repeats: int
    bias: dict[str, Array]
    """‖mean estimate − reference‖ / ‖reference‖."""
    variance: dict[str, Array]
    """The mean of ‖estimate − mean estimate‖² / ‖reference‖²."""
    angle: dict[str, Array]
    """The mean angle between an estimate and the reference, in degrees."""

    @property
    def chance_bias(self) -> dict[str, Array]:
        """The `bias` that an unbiased estimator would typically show in so few repeats."""
        return {name: np.sqrt(variance / self.repeats) for name, variance in self.variance.items()}

    @property
    def error(self) -> dict[str, Array]:
        """The root mean square of ‖estimate − reference‖ / ‖reference‖."""
        share = 1 - 1 / self.repeats  # the rest of the variance is in the bias, by chance
        return {name: np.sqrt(x**2 + share * self.variance[name]) for name, x in self.bias.items()}

    def to_csv(self, path: Destination) -> None:
        """Write the columns estimator, rollouts, bias, chance_bias, variance, error and angle."""
        names = ["bias", "chance_bias", "variance", "error", "angle"]
        columns = [getattr(self, name) for name in names]
        rows = (
            (name, n, *(float(column[name][i]) for column in columns))
            for name in self.bias
            for i, n in enumerate(self.rollouts.tolist())
        )
        write_csv(path, ["estimator", "rollouts", *names], rows)

    def plot(self, axes: Sequence[Axes] | None = None) -> Figure:
        """The bias, the variance and the angle against the rollouts, on three `axes`."""
        panels = new_figure((11, 3.8)).subplots(1, 3) if axes is None else np.ravel(np.array(axes))
        if len(panels) != 3 or not all(hasattr(ax, "plot") for ax in panels):
            raise TypeError(f"axes must be three of Matplotlib's Axes, got {axes!r}.")
        (bias, variance, angle), lines = panels, []
        for (name, chance), marker in zip(self.chance_bias.items(), cycle("osD^v"), strict=False):
            lines += variance.plot(self.rollouts, self.variance[name], marker=marker, label=name)
            style = {"color": lines[-1].get_color(), "ls": lines[-1].get_linestyle()}
            bias.plot(self.rollouts, self.bias[name], marker=marker, **style)
            bias.plot(self.rollouts, chance, ":", color=style["color"])
            angle.plot(self.rollouts, self.angle[name], marker=marker, **style)
        bias.set(title="Relative bias (dotted: by chance)", yscale="log")
        variance.set(title="Relative variance", yscale="log")
        angle.set(title="Angle to the reference, degrees", ylim=(0, 1.5 * angle.get_ylim()[1]))
        for ax in panels:
            ax.set(xlabel="Rollouts", xscale="log")
            ax.grid(alpha=0.3)
        legend(angle, lines)
        return cast("Figure", angle.get_figure(root=True))

    def __repr__(self) -> str:
        table = [["Estimator", "Rollouts", "Bias", "By chance", "Variance", "Angle"]]
        for name, chance in self.chance_bias.items():
            rows = zip(self.bias[name], chance, self.variance[name], self.angle[name], strict=True)
            for n, row in zip(self.rollouts, rows, strict=True):
                table.append([name, f"{n:,}", *(f"{number:.3g}" for number in row)])
        return align(table)


def diagnose(
    task: Task,
    theta: ArrayLike,
    estimators: Mapping[str, Estimator],
    *,
    rollouts: Sequence[int] = (10, 30, 100, 300, 1000),
    repeats: int = 100,
    reference: ArrayLike | Mapping[str, ArrayLike] | None = None,
    rng: Seed = None,
    workers: int | None = None,
) -> Diagnosis:
    """Repeat each estimator at each number of `rollouts`, and compare it with `reference`.

    By default the reference is the task's exact gradient, or for a natural-gradient method its
    exact natural gradient. Otherwise give one vector, or a dict with one for each estimator.

    What diverges, or is cut off by Ctrl-C, is NaN in the result, with a warning.
    """
    check.instance("task", task, Task, "a Task")
    check.named("estimators", estimators, "an estimator")
    theta, compute = check.parameters(theta, task.n_parameters), Compute.of(workers)
    keys = draw_keys(rng, check.integer("repeats", repeats, 2, check.MAX_TRIALS))
    check.fits("The estimates of these repeats", 24 * len(keys) * len(theta))
    sizes = check.integers("rollouts", rollouts, 1, check.MAX_ROLLOUTS)
    for estimator in estimators.values():
        check.instance("an estimator", estimator, Estimator, "one such as Reinforce()")
    sized = {name: [resized(e, n) for n in sizes] for name, e in estimators.items()}
    targets = _references(task, theta, estimators, reference)

    for estimator in chain(*sized.values()):
        estimator.require_fit(task, theta)

    errors = {name: np.full((3, len(sizes)), np.nan) for name in sized}
    try:
        for name, series in sized.items():
            for column, estimator in zip(errors[name].T, series, strict=True):
                try:
                    column[:] = _errors(
                        repeat(estimator, task, theta, keys, compute), targets[name]
                    )
                except DivergenceError as error:
                    warnings.warn(f"{name} at {estimator.rollouts} rollouts: {error}", stacklevel=2)
    except KeyboardInterrupt:
        warnings.warn("Interrupted; returning the diagnosis so far.", stacklevel=2)
    bias, variance, angle = ({name: x[i] for name, x in errors.items()} for i in range(3))
    return Diagnosis(np.array(sizes), len(keys), bias, variance, angle)


def _references(
    task: Task,
    theta: Array,
    estimators: Mapping[str, Estimator],
    given: ArrayLike | Mapping[str, ArrayLike] | None,
) -> dict[str, Array]:
    if given is None:
        try:
            truth = exact(task, theta)
        except ValueError as error:
            raise ValueError(f"{error} Give reference=, such as a large estimate.") from None
        kinds = truth.gradient, truth.natural_gradient
        given = {name: kinds[estimator.natural] for name, estimator in estimators.items()}
    elif not isinstance(given, Mapping):
        if len({estimator.natural for estimator in estimators.values()}) > 1:
            raise ValueError(
                "reference must be a dict with a vector for each estimator, since some estimate "
                "the natural gradient and some the plain one."
            )
        given = dict.fromkeys(estimators, given)
    if missing := [name for name in estimators if name not in given]:
        raise ValueError(f"reference must have a vector for each estimator, but lacks {missing}.")
    references = {name: check.shaped("reference", given[name], theta.shape) for name in estimators}
    if not all(reference.any() for reference in references.values()):
        raise ValueError("reference must not be zero, since errors are relative to it.")
    return references


def resized(estimator: Estimator, rollouts: int) -> Estimator:
    """A copy, since a user's `__init__` may take other arguments than its fields."""
    vars(twin := copy(estimator))["rollouts"] = rollouts
    Estimator.__post_init__(twin)
    return twin


def repeat(estimator: Estimator, task: Task, theta: Array, keys: Keys, compute: Compute) -> Array:
    size, gradients = max(1, estimator.together(task)), []
    for part in np.split(keys, range(size, len(keys), size)):
        estimates = estimator.estimating(task)(np.tile(theta, (len(part), 1)), part, compute)
        gradients += [estimate.gradient for estimate in estimates]
    return np.array(gradients)


@check.in_range("reference")
def _errors(gradients: Array, reference: Array) -> tuple[float, float, float]:
    size, lengths = np.linalg.norm(reference), np.linalg.norm(gradients, axis=1)
    cosines = gradients @ reference / (size * np.where(lengths > 0, lengths, np.inf))
    return (
        float(np.linalg.norm(gradients.mean(axis=0) - reference) / size),
        float(gradients.var(axis=0, ddof=1).sum() / size**2),
        float(np.degrees(np.arccos(np.clip(cosines, -1, 1))).mean()),
    )
