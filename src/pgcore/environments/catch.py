from dataclasses import dataclass

from .._base import checks as check
from .._kernels.layouts import Constants
from .base import Environment


@dataclass(frozen=True)
class Catch(Environment):
    """A ball falls from a random column, a row each step. Catching it earns +1, and missing −1.

    A state is the ball's row and column and the paddle's column, which starts in the middle.
    Actions 0, 1 and 2 move the paddle left, nowhere and right.
    """

    rows: int = 10
    columns: int = 5

    kernel = "catch"
    states, choices, stochastic, terminates = 3, 3, True, True

    def kernel_constants(self) -> Constants:
        return [
            check.integer("rows", self.rows, 2, check.MAX_HORIZON),
            check.integer("columns", self.columns, 1, check.MAX_HORIZON),
            not self.stochastic,
        ]


class EachColumn(Catch):
    """The ball falls from one column after another, in the rollouts that step together."""

    stochastic = False
