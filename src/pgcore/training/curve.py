"""What a learning curve shows."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from .._base import checks as check
from .._base.checks import Array
from .._base.errors import DivergenceError
from ..environments import External
from ..simulation.task import EVALUATION_SEED, Task

Evaluate: TypeAlias = bool | Literal["noisy"] | Callable[[Array], float] | None

LABELS = {
    "noise-free": "Return without the policy's noise",
    "noisy": "Return J(θ), with the policy's noise",
    "training": "Return measured while learning",
}
EVALUATE: dict[str, Evaluate] = {"noise-free": True, "noisy": "noisy", "training": False}


class Curve:
    """Its `kind` is one of `LABELS`, or "function"."""

    def __init__(self, task: Task, evaluate: Evaluate, seed: int = EVALUATION_SEED) -> None:
        self.task, self.evaluate, self.seed = task, evaluate, seed
        self.kind = _kind(task, evaluate)
        self.evaluated = self.kind != "training"
        # Python fills no lanes, and what it measures may have moved on by the next update.
        self.prompt = self.kind == "function" or (task.environment.costly and self.evaluated)

    @property
    def label(self) -> str:
        if self.kind in LABELS:
            return LABELS[self.kind] + self.task.environment.reward_note
        name = getattr(self.evaluate, "__name__", "<lambda>")
        return "The given function of θ" if name == "<lambda>" else f"{name}(θ)"

    def fill(self, values: Array, thetas: Array, workers: int | None) -> DivergenceError | None:
        """Leaves out those that diverge, and returns the error if the last one does."""
        if callable(self.evaluate):
            for i, theta in enumerate(thetas):
                value = check.real_array("the result of evaluate", self.evaluate(theta))
                if value.size != 1:
                    raise ValueError(f"evaluate must return one number, got shape {value.shape}.")
                values[i] = value.item()
            return None
        options: dict[str, Any] = {"explore": True} if self.kind == "noisy" else {}
        try:
            values[:] = self.task.evaluate(thetas, rng=self.seed, workers=workers, **options)
        except DivergenceError as error:
            if not (half := len(thetas) // 2):
                return error
            self.fill(values[:half], thetas[:half], workers)
            return self.fill(values[half:], thetas[half:], workers)
        return None


def _kind(task: Task, evaluate: Evaluate) -> str:
    if callable(evaluate):
        return "function"
    if evaluate is None:
        return "training" if task.environment.costly else "noise-free"
    if isinstance(evaluate, str) and evaluate != "noisy":
        raise ValueError(f"evaluate must be True, False, 'noisy' or a function, got {evaluate!r}.")
    if not (isinstance(evaluate, str) or check.flag("evaluate", evaluate)):
        return "training"
    if isinstance(task.environment, External):
        raise ValueError("evaluate must be False or a function, since pgcore cannot step External.")
    return "noisy" if isinstance(evaluate, str) else "noise-free"
