"""The interface that every policy meets, and what it takes to write one in Python."""

from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.seeds import Seed, one_key
from .._base.settings import constants_of
from .._base.spans import Spans
from .._kernels.acting import act
from .._kernels.layouts import pack
from .._kernels.tables import PolicyTable
from ..environments import Environment
from ..environments.spaces import Discrete
from ..neural.shapes import DenseShape
from .distributions import Distribution
from .scores import PIECE, WIDTH, ComputedScores, Scores


class Steps(NamedTuple):
    """Of some episodes, as a policy met them. What the policy does not read may be None."""

    spans: Spans
    observations: Any  # (rows, inputs)
    actions: Any


class Policy:
    """A distribution over actions, π(a | s; θ): a function from a state to outputs, then noise.

    For a policy of your own, subclass it, call this `__init__`, and write `forward`. Methods that
    use the score ∇log π also need `backward`.

    :param inputs: The numbers in a state.
    :param n_weights: The parameters of `forward`. θ holds those, and then any of the distribution.
    :param distribution: `Gaussian(outputs, sigma)` or `Categorical(outputs)`.
    """

    inputs: int
    n_weights: int
    """How many parameters shape the noise-free action."""
    distribution: Distribution
    linear: bool | None = None
    """Whether the outputs are linear in θ, so that F needs no damping. None if unknown."""
    masked = False

    def __init__(self, inputs: int, n_weights: int, distribution: Distribution) -> None:
        check.instance("distribution", distribution, Distribution, "a Gaussian or a Categorical")
        vars(self).update(
            inputs=check.integer("inputs", inputs, 1, check.MAX_WIDTH),
            n_weights=check.integer("n_weights", n_weights, 1, check.MAX_PARAMETERS),
            distribution=distribution,
            outputs=distribution.outputs,
        )

    def forward(self, weights: Array, states: Array) -> ArrayLike:
        """The means or logits, (n, outputs), for `weights` (n_weights,) and `states` (n, inputs).

        Each row must depend on its own state alone. n is a power of two, so that a JIT compiler
        meets few shapes, and some rows may be padding.
        """
        raise TypeError(f"{type(self).__name__}.forward must be written, to give the outputs.")

    def backward(self, weights: Array, states: Array, gradients: Array) -> ArrayLike:
        """For each row, the derivative of `gradients` · outputs by the weights, (n, n_weights).

        `gradients` is (n, outputs), and the rest as for `forward`.
        """
        raise TypeError(
            f"{type(self).__name__}.backward must be written for the policy to have a score; "
            "without it, use FiniteDifferences or PGPE."
        )

    def initial_theta(self, rng: Seed = None) -> Array:
        """Where learning starts, (d,). By default that is zero. Yours gets a Generator."""
        return np.zeros(self.n_parameters)

    outputs: int
    """The numbers in an action, or the choices if `discrete`."""

    @cached_property
    def n_parameters(self) -> int:
        """The size d of θ."""
        return self.n_weights + self.distribution.n_parameters

    @property
    def discrete(self) -> bool:
        """Whether an action is one of some integers."""
        return isinstance(self.distribution.space, Discrete)

    @property
    def has_score(self) -> bool:
        """Whether ∇log π exists and can be computed.

        :meta private:
        """
        forward_only = type(self).scores_along is Policy.scores_along and not check.overridden(
            self, ("backward",)
        )
        return self.distribution.has_score and not forward_only

    def sigmas(self, theta: ArrayLike) -> Array:
        """σ for each action at θ, (outputs,)."""
        spread = check.parameters(theta, self.n_parameters)[self.n_weights :]
        return self.distribution.sigmas(spread)

    def act(
        self, theta: ArrayLike, states: ArrayLike, *, explore: bool = False, rng: Seed = None
    ) -> Any:
        """The action for a state (inputs,), or for each of (..., inputs).

        It is the mean or the most likely action, unless `explore` asks for a sample.
        """
        key = int(one_key(rng)[0]) if check.flag("explore", explore) else None
        return self.distribution.space.from_rows(self._run(self._table, theta, states, key))

    def log_probability(self, theta: ArrayLike, states: ArrayLike, actions: ArrayLike) -> Any:
        """log π(a | s), (...,), for `states` (..., inputs) and an action for each."""
        theta = check.parameters(theta, self.n_parameters)
        outputs = self.outputs_at(theta, states)
        chosen = self.distribution.space.checked(actions, outputs.shape[:-1])
        return self.distribution.log_probability(outputs, chosen, theta[self.n_weights :])

    def outputs_at(self, theta: ArrayLike, states: ArrayLike) -> Array:
        """The means or the logits, (..., outputs), for `states` of shape (..., inputs)."""
        weights = check.parameters(theta, self.n_parameters)[: self.n_weights]
        states = self._states(states)
        rows = states.reshape(-1, self.inputs)
        outputs = self._call("forward", "outputs", self.outputs, weights, rows)
        return outputs.reshape(*states.shape[:-1], self.outputs)

    # How the rest of pgcore runs a policy. A compiled one has its own of these.

    def kernel(self, horizon: int) -> PolicyTable:
        """What acts in the rollout loop."""
        return self._table

    def outputs_along(self, theta: Array, steps: Steps) -> Array:
        """The outputs at each step, (rows, outputs), given the episode so far."""
        return self.outputs_at(theta, steps.observations)

    def scores_along(self, theta: Array, steps: Steps, noise: Array) -> Scores:
        """Of those steps, whose actions had this noise at θ."""
        weights, spread = np.split(theta, [self.n_weights])

        def of_rows(rows: Indices) -> Array:
            gradients, by_spread = self.distribution.scores(noise[rows], spread)
            arguments = weights, steps.observations[rows], gradients
            return np.hstack(
                [self._call("backward", "derivatives", len(weights), *arguments), by_spread]
            )

        return ComputedScores(of_rows, steps.spans, self.n_parameters)

    def dense_shape(self) -> DenseShape | None:
        """If it is dense layers on `features_along`, which minibatch training can take.

        :meta private:
        """
        return None

    def features_along(self, steps: Steps) -> Array:
        """Φ for each row, or for each step if all episodes share it. By default it is the state."""
        return np.asarray(steps.observations)

    def controller(self, horizon: int) -> object:
        """A capsule of a `pg_controller`."""
        raise ValueError(f"{type(self).__name__} runs in Python, so C code cannot run it.")

    def action_effects(self, horizon: int) -> tuple[Array, Array] | None:
        """If θ alone decides the actions, and linearly: those at 0, and each weight's effect.

        They are (T, outputs) and (T, weights of one output), since all outputs are alike.
        """
        return None

    def placed_in(self, environment: Environment) -> Self:
        """This policy as it acts on the environment. Raises ValueError if it cannot."""
        distribution = self._fitted(environment)
        if self.inputs != environment.observed:
            raise ValueError(
                f"inputs must be {environment.observed} to match what "
                f"{type(environment).__name__} shows of its state, got {self.inputs}."
            )
        return self if distribution is self.distribution else self._with(distribution)

    def parameter_bounds(self) -> tuple[Array, Array] | None:
        """The lowest and the highest θ, if it has bounds of its own."""
        return None

    def require_unchanged(self) -> None:
        """Raise ValueError if a function that was compiled into it would now give other results."""

    def refuse_overrides(self) -> None:
        """Of the methods that the kernels would never call."""
        if not hasattr(self, "distribution"):
            name = type(self).__name__
            raise TypeError(f"{name}.__init__ must call super().__init__(inputs, n_weights, ...).")
        names = "act", "noise", "log_probability", "probabilities", "sigmas", "path", "outputs_at"
        check.not_overridden(self, names, "a policy of your own has forward and backward")

    def settings(self) -> dict[str, Any]:
        """What a saved run must have been made with."""
        return constants_of(self) | {"n_parameters": self.n_parameters}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_table"}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.inputs} inputs, {self.distribution!r}>"

    def _fitted(self, environment: Environment, size_name: str = "outputs") -> Distribution:
        self.refuse_overrides()
        own, wanted = self.distribution.space, environment.action_space
        names = type(self).__name__, type(environment).__name__
        if own.kind != wanted.kind:
            raise ValueError(
                f"{names[0]} gives {own.kind} actions, but {names[1]} takes {wanted.kind} ones."
            )
        if own.size != wanted.size:
            raise ValueError(
                f"{size_name} must be {wanted.size} to match the actions of {names[1]}, "
                f"got {own.size}."
            )
        return self.distribution.placed_in(wanted)

    def _with(self, distribution: Distribution) -> Self:
        vars(changed := copy(self))["distribution"] = distribution
        return changed

    @cached_property
    def _table(self) -> PolicyTable:
        return self._new_table()

    def _new_table(self) -> PolicyTable:
        head, sigmas = self.distribution.head(self.n_weights), self.distribution.initial_sigmas
        return PolicyTable(
            "policies.python",
            pack([self.n_parameters, self.inputs, *head, sigmas]),
            parameters=self.n_parameters,
            inputs=self.inputs,
            noises=self.outputs,
            traces=0,
            memories=0,
            scratch=WIDTH * self.outputs,
            function=self._outputs_of_block,
        )

    @np.errstate(all="ignore")  # an episode that has ended shows zeros
    def _outputs_of_block(self, thetas: Array, states: Array) -> Array:
        """`thetas` has one row, or one for each state. The loop reports what is not finite."""
        weights, forward = thetas[:, : self.n_weights], ("forward", "outputs", self.outputs)
        if len(thetas) == 1:
            return self._call_once(*forward, weights[0], [states], finite=False)
        rows = zip(weights, states[:, None], strict=True)
        return np.vstack([self._call_once(*forward, own, [x], finite=False) for own, x in rows])

    def _call(self, method: str, what: str, width: int, weights: Array, *arrays: Array) -> Array:
        """A user's method, on copies of the arrays' rows, in pieces of bounded size."""
        n, most = len(arrays[0]), 2 ** (max(1, PIECE // width).bit_length() - 1)
        check.fits(f"The {what} for these states", 8 * n * width)
        out = np.empty((n, width))
        for first in range(0, n, most):
            pieces = [array[first : first + most].copy() for array in arrays]
            out[first : first + most] = self._call_once(method, what, width, weights.copy(), pieces)
        return out

    def _call_once(
        self,
        method: str,
        what: str,
        width: int,
        weights: Array,
        arrays: list[Array],
        finite: bool = True,
    ) -> Array:
        """The rows are padded to a power of two, by repeating the last."""
        n = len(arrays[0])
        padded = 2 ** (n - 1).bit_length()
        if padded > n:
            arrays = [array.take(np.arange(padded), axis=0, mode="clip") for array in arrays]
        result = getattr(self, method)(weights, *arrays)
        return check.returned(self, method, what, result, (padded, width), finite)[:n]

    def _states(self, states: ArrayLike) -> Array:
        if not self.inputs:
            name = type(self).__name__
            raise ValueError(f"{name} follows the clock, so it cannot act on states alone.")
        return check.last_axis("states", states, self.inputs)

    def _run(
        self, table: PolicyTable, theta: ArrayLike, states: ArrayLike, key: int | None
    ) -> NDArray[Any]:
        """What a kernel gives as actions, (..., outputs)."""
        theta, states = check.parameters(theta, self.n_parameters), self._states(states)
        rows = states.reshape(-1, self.inputs)
        self.require_unchanged()
        check.fits("The actions for these states", 16 * len(rows) * self.outputs)
        try:
            return act(table, theta, rows, key).reshape(*states.shape[:-1], self.outputs)
        except OverflowError:
            source = repr(getattr(self, "features", None) or f"{type(self).__name__}.forward")
            raise ValueError(f"states must give finite actions through {source}.") from None
