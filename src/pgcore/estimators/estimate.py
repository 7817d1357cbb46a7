from dataclasses import dataclass

from .._checks import Array


@dataclass(eq=False, slots=True)
class Estimate:
    """A direction in which the return rises, and how well it is known."""

    gradient: Array
    """(d,). For a natural-gradient method, F⁻¹∇J."""
    standard_error: Array
    """Of each entry, (d,). Infinite where the episodes are too few to tell."""
    episodes: int
    """How many it rests on."""
    mean_return: float
    """Of those episodes."""
    rank: int | None = None
    """Of the system solved, if any. Below d, `gradient` is the solution of least norm."""
