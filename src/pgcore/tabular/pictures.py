"""Pictures of values, policies and learning."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Array
from .._base.plotting import axes, legend, new_figure
from .._base.seeds import Seed, draw_keys
from .evaluation import evaluate_policy
from .grids import MOVES
from .mdp import MDP
from .problems import BLACKJACK_SHAPE
from .tables import Table, probabilities_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_LABELLED = 400  # cells


def plot_grid(
    mdp: MDP,
    values: ArrayLike,
    policy: ArrayLike | None = None,
    ax: Axes | None = None,
    *,
    limits: tuple[float, float] | None = None,
) -> Axes:
    """A grid's values as colours and numbers, and its policy as arrows.

    `limits` are the values at the two ends of the colours, for pictures that should compare.
    """
    layout = getattr(mdp, "layout", None)
    if layout is None:
        raise ValueError("mdp must be one that from_grid made.")
    values = check.real_array("values", values)
    if values.shape != (mdp.n_states,):
        raise ValueError(f"values must have shape ({mdp.n_states},), got {values.shape}.")
    (height, width), (rows, columns) = layout.shape, np.nonzero(layout != "#")
    image = np.full(layout.shape, np.nan)
    image[rows, columns] = values
    image[layout == "C"] = np.nan
    ax = axes(ax, (min(11, 1 + 1.2 * width), min(8, 0.5 + min(1.2, 10 / width) * height)))
    ax.imshow(np.where(np.isin(layout, ["#", "C"]), 0.7, 0), cmap="Greys", vmin=0, vmax=1)
    low, high = (None, None) if limits is None else check.shaped("limits", limits, (2,))
    ax.imshow(image, cmap="RdYlBu", alpha=0.6, vmin=low, vmax=high)
    ax.set(xticks=[], yticks=[])
    if layout.size <= MOST_LABELLED:
        _label_cells(ax, layout, image)
    if policy is not None:
        moving = ~mdp.terminal & ~np.isnan(values)
        down, right = MOVES[probabilities_of(policy, mdp.n_states, 4).argmax(axis=1)[moving]].T
        arrows: dict[str, Any] = {"pivot": "middle", "angles": "xy", "units": "xy", "scale": 2.6}
        ax.quiver(columns[moving], rows[moving] - 0.08, right, down, width=0.035, **arrows)
    return ax


def _label_cells(ax: Axes, layout: NDArray[np.str_], image: Array) -> None:
    cell = ax.get_window_extent().width / layout.shape[1] * 72 / ax.figure.dpi  # in points
    style: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False}
    style["size"] = min(11, cell / 5)
    for row, column in np.argwhere(layout != "#"):
        value, symbol = image[row, column], layout[row, column]
        text = "unvisited" if np.isnan(value) else f"{value:.3g}"
        ax.text(column, row + 0.3, "cliff" if symbol == "C" else text, **style)
        if symbol not in ".C":
            ax.text(column - 0.35, row - 0.35, symbol, weight="bold", **style)


def plot_blackjack(policy: ArrayLike) -> Figure:
    """Where a policy for `blackjack()` hits, with and without a usable ace."""
    hits = probabilities_of(policy, int(np.prod(BLACKJACK_SHAPE)), 2)[:, 1].reshape(BLACKJACK_SHAPE)
    figure = new_figure((9, 4.6))
    for ace, ax in enumerate(figure.subplots(1, 2)):
        sums = range(11 + ace, 22)
        table = hits[sums.start : sums.stop, 1:, ace]
        ax.imshow(table, origin="lower", cmap="coolwarm", vmin=-0.5, vmax=1.5, aspect="auto")
        for (row, column), chance in np.ndenumerate(table):
            ax.text(
                column, row, "hit" if chance > 0.5 else "stick", ha="center", va="center", size=8
            )
        ax.set_xticks(range(10), ["A", *map(str, range(2, 11))])
        ax.set_yticks(range(len(sums)), map(str, sums))
        ax.set(
            title=["No usable ace", "Usable ace"][ace], xlabel="Dealer shows", ylabel="Player's sum"
        )
    return figure


def plot_errors(
    mdp: MDP,
    policy: ArrayLike,
    methods: Mapping[str, Callable[..., Table]],
    *,
    episodes: Sequence[int] = (3, 10, 30, 100, 300, 1000),
    trials: int = 100,
    rng: Seed = None,
    ax: Axes | None = None,
) -> Axes:
    """The RMS error of passive methods over the states they visit, against episodes."""
    check.named("methods", methods, "a function such as passive_adp")
    if not (episodes := check.integers("episodes", episodes, 1, check.MAX_ROLLOUTS)):
        raise ValueError("episodes must not be empty.")
    keys = draw_keys(rng, check.integer("trials", trials, 1, check.MAX_TRIALS))
    policy = check.real_array("policy", policy)
    truth = evaluate_policy(mdp, policy)
    ax, lines = axes(ax), []
    for name, method in methods.items():
        errors = [
            [method(mdp, policy, episodes=n, rng=key).values - truth for key in keys]
            for n in episodes
        ]
        lines += ax.plot(
            episodes, np.sqrt(np.nanmean(np.square(errors), axis=(1, 2))), "o-", label=name
        )
    ax.set(xscale="log", yscale="log", xlabel="Episodes", ylabel="RMS error of the values")
    ax.grid(alpha=0.3, which="both")
    legend(ax, lines)
    return ax
