from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as check
from .._checks import Array
from .._kernels.tables import PolicyTable
from .._seeds import Seed
from ..environments import Environment

if TYPE_CHECKING:
    from .network import Network


class Policy(ABC):
    """A family of distributions over actions, π(a | s, t; θ), that runs in a kernel.

    θ holds the weights. If σ is learned, log(σ / `sigma`) for each action follows them.
    """

    outputs: int
    """The numbers in an action, or the choices if `discrete`."""
    discrete: ClassVar[bool] = False
    sigma: ArrayLike = 1.0
    learn_sigma: bool = False

    @property
    @abstractmethod
    def n_weights(self) -> int:
        """How many parameters shape the noise-free action."""

    @abstractmethod
    def _kernel(self, horizon: int) -> PolicyTable:
        """Its kernel, set up for a task."""

    @abstractmethod
    def _as_network(self, horizon: int) -> tuple[Network, Array | None]:
        """A policy with the same score, and its input at each step if that is not the state."""

    @cached_property
    def n_parameters(self) -> int:
        """The size d of θ."""
        return self.n_weights + self.outputs * self.learn_sigma

    def initial_theta(self, rng: Seed = None) -> Array:
        """Where learning starts, (d,)."""
        return np.zeros(self.n_parameters)

    def sigmas(self, theta: ArrayLike) -> Array:
        """σ for each action at θ."""
        learned = check.parameters(theta, self.n_parameters)[self.n_weights :]
        if not self.learn_sigma:
            return self._initial_sigmas()
        with check.in_range("theta"):
            return self._initial_sigmas() * np.exp(learned)

    def _placed_in(self, environment: Environment) -> Self:
        """This policy as it acts on the environment. Raises ValueError if it cannot."""
        self._check_overrides()
        own, other = type(self).__name__, type(environment).__name__
        if self.discrete != (environment.choices is not None):
            kinds = ("discrete", "continuous") if self.discrete else ("continuous", "discrete")
            raise ValueError(f"{own} gives {kinds[0]} actions, but {other} takes {kinds[1]} ones.")
        wanted = environment.choices or environment.actions
        if self.outputs != wanted:
            name = "dof" if hasattr(self, "dof") else "outputs"
            raise ValueError(
                f"{name} must be {wanted} to match the actions of {other}, got {self.outputs}."
            )
        return self

    def _check_overrides(self) -> None:
        names = "act", "noise", "log_probability", "probabilities", "sigmas", "path"
        check.not_overridden(self, names, "a policy runs in compiled code")

    def _check_score(self) -> None:
        """Raise ValueError if ∇log π does not exist."""
        if 0 in (self.sigma if isinstance(self.sigma, tuple) else (self.sigma,)):
            raise ValueError(
                "sigma (σ) is 0, so the policy has no score. "
                "Give it a positive sigma, or use finite differences (FiniteDifferences)."
            )

    def _check_shared_fields(self) -> None:
        vars(self)["learn_sigma"] = check.flag("learn_sigma", self.learn_sigma)
        given = check.real_array("sigma", self.sigma)
        sigmas = check.shaped("sigma", given, (self.outputs,))
        if sigmas.min() < 0:
            raise ValueError(f"sigma must not be negative, got {self.sigma}.")
        vars(self)["sigma"] = tuple(sigmas.tolist()) if given.ndim else float(sigmas[0])
        check.integer("the number of parameters", self.n_parameters, 0, check.MAX_PARAMETERS)

    def _initial_sigmas(self) -> Array:
        return np.full(self.outputs, self.sigma, dtype=np.float64)

    def _learned_sigma(self) -> int:
        """Where in θ the kernel finds it, or −1."""
        return self.n_weights if self.learn_sigma else -1
