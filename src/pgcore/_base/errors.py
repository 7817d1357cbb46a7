from typing import Any


class DivergenceError(FloatingPointError):
    """A simulation or an update produced NaN or infinity."""

    run: Any = None
    """If it stopped `learn`, the learner as it was before the failed update."""

    row = 0
    """Where several parameter vectors were evaluated, the one that diverged."""
