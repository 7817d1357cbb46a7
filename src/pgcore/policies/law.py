"""A formula of the user's as a policy."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array
from .._base.seeds import Seed
from .._base.spans import Spans
from .._kernels.controller import controller
from .._kernels.layouts import CompiledFeatures, featurizer, pack
from .._kernels.programs import run_along
from .._kernels.tables import PolicyTable
from ..environments import Environment
from ..features import Raw
from ..tracing.program import Program
from ..tracing.tracer import DIGEST, Tracer
from .base import Policy, Steps
from .distributions import Categorical, Gaussian
from .law_parameters import Parameters
from .law_tracing import Formula, Programs, compile_law
from .scores import WIDTH, KernelScores, Scores


class ControlLaw(Policy):
    """A policy from a NumPy function, which is compiled with its derivatives as a `Simulator` is.

    A task compiles it for the environment's observations, and `task.policy` is the result.

    :param function: `function(theta, observation)` returns the mean action, or on an environment
        with discrete actions a logit for each. With `memory`, `function(theta, observation,
        memory)` returns `(action, memory)`. An argument named `step` gets the steps taken so far.
    :param theta: The parameters' first values: numbers, or a dict or named tuple of numbers and
        arrays. The function gets them in that form.
    :param sigma: The standard deviation of the noise on a continuous action, by default 0.5.
    :param memory: Its value at the start of an episode, in any form that a simulator's state has.
    :param bounds: `(low, high)` for the values, or a dict from some of the names to such a pair.
    :param scales: The size of a sensible change in each value, or a dict with some of them. Methods
        work on θ = value / scale, and `values` gives the values back.
    :param learn_sigma: Whether θ ends with log(σ / `sigma`) for each action.
    :param inputs: The numbers in an observation. Only a law that is in no task needs this.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        theta: Any,
        sigma: ArrayLike | None = None,
        *,
        memory: Any = None,
        bounds: Any = None,
        scales: Any = None,
        learn_sigma: bool = False,
        inputs: int | None = None,
    ) -> None:
        self._parameters = Parameters(theta, bounds, scales)
        self._formula: Formula | None = Formula(function, self._parameters, memory)
        self._tracer = Tracer("ControlLaw", "subclass pgcore.Policy", [function])
        self._noise: dict[str, Any] = {}  # the arguments of its Gaussian, where they were given
        if sigma is not None:
            self._noise["sigma"] = check.finite_array("sigma", sigma).copy()
        if check.flag("learn_sigma", learn_sigma):
            self._noise["learn_sigma"] = True
        self._scored = bool(np.all(self._noise.get("sigma", True)))
        self._compiled: dict[int, Programs] = {}
        options = {"memory": memory, "bounds": bounds, "scales": scales} | self._noise
        self._again = partial(type(self), function, theta, **options)
        self.n_weights = self._parameters.size
        if inputs is not None:
            self._place(check.integer("inputs", inputs, 1, check.MAX_WIDTH), discrete=False)

    def values(self, theta: ArrayLike) -> Any:
        """The parameters as the function gets them, for θ (d,) or (n, d)."""
        theta = check.real_array("theta", theta)
        return self._parameters.values(check.parameters(theta, self._size_of(theta), many=True))

    def theta_of(self, values: Any) -> Array:
        """The θ, (d,), that stands for these values. A learned σ is at its first value."""
        spread = np.zeros(self.n_parameters - self.n_weights)
        return np.append(self._parameters.theta_of(values), spread)

    def initial_theta(self, rng: Seed = None) -> Array:
        """The θ of the first values."""
        return np.append(self._parameters.first, np.zeros(self.n_parameters - self.n_weights))

    @property
    def n_parameters(self) -> int:
        """The size d of θ."""
        return self.n_weights + (self.outputs if "learn_sigma" in self._noise else 0)

    def act(
        self, theta: ArrayLike, states: ArrayLike, *, explore: bool = False, rng: Seed = None
    ) -> Any:
        """As for any policy, if the law has no memory."""
        states = check.real_array("states", states)
        return Policy.act(self._for_states(states), theta, states, explore=explore, rng=rng)

    def outputs_at(self, theta: ArrayLike, states: ArrayLike) -> Array:
        law = self._for_states(states := check.real_array("states", states))
        theta, states = check.parameters(theta, law.n_parameters), law._states(states)
        rows = states.reshape(-1, law.inputs)
        outputs = law.outputs_along(theta, Steps(Spans(np.ones(len(rows), np.int64)), rows, None))
        return outputs.reshape(*states.shape[:-1], law.outputs)

    def outputs_along(self, theta: Array, steps: Steps) -> Array:
        outputs = self._along(self._programs.forward, theta, steps, np.empty((0, 0)))
        if not check.all_finite(outputs):
            raise ValueError("the states and theta must give finite actions through the law.")
        return outputs

    def scores_along(self, theta: Array, steps: Steps, noise: Array) -> Scores:
        self.require_unchanged()
        records, width = self.features_along(steps), self.inputs + self._programs.memories
        if self._programs.memories:  # then a step's record has that too, as in law.pyx
            check.fits("The law's memory at every step", 8 * len(records) * width)
            seen, records = records, np.empty((len(records), width))
            records[:, : self.inputs] = seen
            self._along(self._programs.sensitive, theta, steps, records[:, self.inputs :])
        return KernelScores(self._kernel(width, traces=0), theta, records, noise, steps.spans)

    def features_along(self, steps: Steps) -> Array:
        return np.asarray(steps.observations) if self.inputs else np.empty((steps.spans.rows, 0))

    def controller(self, horizon: int) -> object:
        self.require_unchanged()
        features = featurizer(self.inputs, CompiledFeatures(Raw.kind, self.inputs))
        width = 1 if self.discrete else self.outputs
        return controller(self._table, features, b"", self.inputs, width, horizon)

    def parameter_bounds(self) -> tuple[Array, Array] | None:
        if self._parameters.bounds is None:
            return None
        low, high = self._parameters.bounds
        free = np.full(self.n_parameters - self.n_weights, np.inf)
        return np.append(low, -free), np.append(high, free)

    def placed_in(self, environment: Environment) -> Self:
        placed = self._copy()
        placed._place(environment.observed, discrete=environment.choices is not None)
        placed.distribution = placed._fitted(environment, "the size of the law's result")
        return placed

    def require_unchanged(self) -> None:
        self._tracer.require_unchanged()

    def refuse_overrides(self) -> None:
        self._programs  # noqa: B018  (which says what to do if there are none yet)
        names = "forward", "backward", "act", "log_probability", "sigmas", "outputs_at"
        check.not_overridden(self, names, "a law is its function")

    def settings(self) -> dict[str, Any]:
        digest = self._programs.forward.formula.digest
        return {
            DIGEST: digest,
            "distribution": self.distribution,
            "n_parameters": self.n_parameters,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """Once compiled it leaves its function behind, which may be a lambda."""
        if "_programs" not in vars(self):
            return self._again, ()
        state = self.__getstate__() | {"_formula": None, "_again": None}
        return object.__new__, (type(self),), state

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("function", "theta", "sigma", "memory", "bounds", "scales", "learn_sigma"):
            raise AttributeError(f"{name} is read-only; make a new {type(self).__name__}.")
        super().__setattr__(name, value)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_weights} parameters>"

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in ("inputs", "outputs", "distribution", "_programs"):
                raise ValueError(
                    "this law does not know the size of an observation yet. Use task.policy, or "
                    "give ControlLaw inputs=."
                )
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _size_of(self, theta: Array) -> int:
        """Before it is compiled, it cannot tell how many numbers a learned σ adds."""
        unknown = "learn_sigma" in self._noise and "_programs" not in vars(self)
        return max(self.n_weights, *np.shape(theta)[-1:], 0) if unknown else self.n_parameters

    def _copy(self) -> Self:
        vars(copied := object.__new__(type(self))).update(self.__getstate__())
        return copied

    def _place(self, inputs: int, discrete: bool) -> None:
        if discrete and self._noise:
            raise ValueError("sigma is for continuous actions, but the law's results are logits.")
        self.require_unchanged()
        if inputs not in self._compiled:
            if self._formula is None:
                raise ValueError(f"this copy of the law reads {self.inputs} inputs, not {inputs}.")
            self._compiled[inputs] = compile_law(self._tracer, self._formula, inputs, self._scored)
        self._programs = self._compiled[inputs]
        self.inputs, self.outputs = inputs, self._programs.outputs
        self.linear = self._programs.linear
        if discrete:
            self.distribution = Categorical(self.outputs)
        else:
            self.distribution = Gaussian(self.outputs, **self._noise)

    def _for_states(self, states: Array) -> Self:
        law = self
        if "_programs" not in vars(self):
            inputs = check.integer("inputs", np.atleast_1d(states).shape[-1], 1, check.MAX_WIDTH)
            (law := self._copy())._place(inputs, discrete=False)
        if law._programs.memories:
            raise ValueError(
                "this law has memory or reads the step, so it cannot act on states alone. Call "
                "its function with law.values(theta), or use Learner.ask."
            )
        law.require_unchanged()
        return law

    def _along(self, program: Program, theta: Array, steps: Steps, memory_out: Array) -> Array:
        """Each step's outputs. `memory_out` gets the memory before it, if it has columns."""
        self.require_unchanged()
        seen = check.last_axis("states", self.features_along(steps), self.inputs)
        outputs = np.empty((len(seen), self.outputs))
        weights = np.ascontiguousarray(theta[: self.n_weights])
        episodes = seen, *steps.spans.longest_first
        memories = self._programs.memories
        run_along(
            program.address, program.operations, weights, *episodes, memories, outputs, memory_out
        )
        return outputs

    def _new_table(self) -> PolicyTable:
        memories = self._programs.memories
        return self._kernel(self.inputs, traces=memories and self.inputs + memories)

    def _kernel(self, inputs: int, traces: int) -> PolicyTable:
        programs, head = self._programs, self.distribution.head(self.n_weights)
        sizes = self.n_weights, self.inputs, programs.memories
        return PolicyTable(
            "policies.law",
            pack([*sizes, *head, self.distribution.initial_sigmas]),
            parameters=self.n_parameters,
            inputs=inputs,
            noises=self.outputs,
            traces=traces,
            memories=programs.memories,
            scratch=WIDTH * (2 * self.n_parameters + WIDTH * self.outputs),
            programs=programs[:3],
        )
