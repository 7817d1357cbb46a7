from typing import TYPE_CHECKING, Any, NoReturn

from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.bounds import box_of
from .._base.checks import Array
from .._kernels.layouts import Constants
from .base import Environment


class Declared(Environment):
    """An environment whose sizes its user states."""

    opaque = True
    bounds: Array | None = None
    """The lowest and the highest of each action, (2, actions), or None."""

    if TYPE_CHECKING:
        states: int
        dt: float | None
    else:  # plain attributes in place of the properties
        states = observed = actions = choices = stochastic = terminates = scratch = None
        capacity = 0

    def _declare(
        self,
        states: int,
        observed: int | None,
        actions: int | None,
        choices: int | None,
        dt: float | None = None,
    ) -> None:
        if (actions is None) == (choices is None):
            raise ValueError("give either actions, if they are continuous, or choices.")
        states = check.integer("states", states, 1, check.MAX_WIDTH)
        vars(self).update(
            states=states,
            observed=check.integer("observed", states if observed is None else observed, 0, states),
            actions=check.integer("actions", 1 if actions is None else actions, 1, check.MAX_WIDTH),
            choices=None
            if choices is None
            else check.integer("choices", choices, 1, check.MAX_WIDTH),
            stochastic=False,
            terminates=True,
            scratch=1,
            dt=None if dt is None else check.positive("dt", dt),
        )

    def _limit(self, bounds: Any) -> None:
        if bounds is not None and self.choices:
            raise ValueError("bounds are for continuous actions, but choices was given.")
        if bounds is not None:
            vars(self)["bounds"] = check.read_only(box_of(bounds, (self.actions,), "action"))

    @property
    def action_limits(self) -> Array:
        return super().action_limits if self.bounds is None else self.bounds

    def __setattr__(self, name: str, value: Any) -> None:
        if (name in vars(self) or name == "bounds") and not name.startswith(
            "_"
        ):  # a task has read it already
            raise AttributeError(f"{name} is read-only; make a new {type(self).__name__}.")
        super().__setattr__(name, value)

    def settings(self) -> dict[str, Any]:
        names = "states", "observed", "actions", "choices", "dt"
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        action = f"actions={self.actions}" if self.choices is None else f"choices={self.choices}"
        return f"{type(self).__name__}(states={self.states}, {action})"


class External(Declared):
    """A simulator or robot that pgcore does not step: use it with a `Learner` or a controller.

    `states` is how many numbers a policy sees. Give `actions` for continuous actions, or `choices`
    for discrete ones, and `dt` if the policy is a movement primitive. `bounds` is (low, high) for
    continuous actions, which your side clips to them.
    """

    kernel = "native"
    costly = True

    def __init__(
        self,
        *,
        states: int = 1,
        actions: int | None = None,
        choices: int | None = None,
        dt: float | None = None,
        bounds: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> None:
        self._declare(states, None, actions, choices, dt)
        self._limit(bounds)

    def kernel_constants(self) -> Constants:
        return []

    def exclusive(self, horizon: int) -> NoReturn:
        raise ValueError(
            "pgcore cannot step an External environment; run it yourself with Learner.ask and tell."
        )
