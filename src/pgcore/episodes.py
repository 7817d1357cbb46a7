"""Episodes from anywhere: logs, a robot, another simulator."""

from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._ragged import Layout, episodes_in
from ._store import Store
from .policies import LinearGaussian, Policy
from .policies.dmp import DMP
from .policies.network import Network
from .rollouts import Rollouts

_ONE = np.ones(1)


class Episodes:
    """A batch for an estimator's `from_episodes`.

    Each per-step argument is an array (n, T, …), of which episode i has the first `lengths[i]`
    steps, or a list with one array for each episode. Masked rewards may stand in for `lengths`.
    Padding is never read. Arrays that are already contiguous float64 are used as they are, so leave
    them unchanged while the batch is in use.

    Only critics and start-state features need `states`. `GeneralizedAdvantage` also needs
    `final_states` (n, …) and `terminated` (n,), which tells a true end from a time limit.
    """

    def __init__(
        self,
        *,
        scores: Any,
        rewards: Any,
        lengths: ArrayLike | None = None,
        discount: float = 1.0,
        states: Any = None,
        final_states: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
    ) -> None:
        """From `scores`, ∇log π at each step, (n, T, d)."""
        layout = Layout(rewards, lengths)
        rows = layout.flatten("scores", scores)
        ones = np.ndarray((len(rows), 1), np.float64, _ONE, 0, (0, 0))  # quicker than broadcast_to
        # A score is that of a linear Gaussian policy with itself as features, and ε = σ = 1.
        policy, critic = _linear(rows.shape[1], 1, 1.0), (states, final_states, terminated)
        self._build(layout, policy, None, rows, False, ones, discount, *critic)
        self._unchecked, self._store.known_policy = {"scores": rows}, False

    @classmethod
    def gaussian(
        cls,
        *,
        noise: Any,
        features: Any,
        sigma: ArrayLike,
        rewards: Any,
        lengths: ArrayLike | None = None,
        discount: float = 1.0,
        states: Any = None,
        final_states: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
    ) -> Self:
        """From a policy a = W Φ + ε, ε ~ N(0, σ²), with θ = W.ravel().

        `noise` is ε, (n, T, actions). `features` is Φ, (n, T, K), or (T, K) if episodes share it.
        """
        self, layout = cls.__new__(cls), Layout(rewards, lengths)
        epsilon = layout.flatten("noise", noise)
        self._unchecked = {"noise": epsilon}
        features = episodes_in(features)
        if isinstance(features, list):
            features[:1] = [check.real_array("features", first) for first in features[:1]]
            by_step = bool(features) and features[0].ndim < 2
        else:
            if features.ndim == 3 and features.size and not features.strides[0]:
                features = features[0]  # as in `Rollouts`
            by_step = features.ndim == 2
        if by_step:
            phi = _shared_features(features, layout)
        else:
            phi = self._unchecked["features"] = layout.flatten("features", features)
        sigmas = (
            sigma
            if isinstance(sigma, float)
            else tuple(check.shaped("sigma", sigma, epsilon.shape[1:]).tolist())
        )
        policy = _linear(phi.shape[1], epsilon.shape[1], sigmas)
        critic = states, final_states, terminated
        self._build(layout, policy, None, phi, by_step, epsilon, discount, *critic)
        return self

    @classmethod
    def from_policy(
        cls,
        policy: Policy,
        theta: ArrayLike,
        *,
        actions: Any,
        rewards: Any,
        lengths: ArrayLike | None = None,
        discount: float = 1.0,
        states: Any = None,
        final_states: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
    ) -> Self:
        """From the `actions` that `policy` sampled at θ, before any clipping, in `states`.

        A movement primitive needs no states, but needs its `dt`.
        """
        check.instance("policy", policy, Policy, "a pgcore policy")
        policy._check_overrides()
        states = None if states is None else episodes_in(states)
        self, layout = cls.__new__(cls), Layout(rewards, lengths)
        theta, taken = check.parameters(theta, policy.n_parameters).copy(), layout.taken()
        chosen = layout.flatten("actions", actions)
        layout.require_finite("actions", chosen)
        noise = np.zeros((len(chosen), policy.outputs))
        network: Network
        if isinstance(policy, DMP):
            network, inputs = policy._as_network(int(layout.lengths.max()))
            for start, length in zip(layout.starts, layout.lengths, strict=True):
                noise[start : start + length] = policy.noise(theta, chosen[start : start + length])
        else:
            assert isinstance(policy, Network)
            if states is None:
                raise ValueError(f"states must be given, since {type(policy).__name__} reads them.")
            network, inputs = policy, layout.flatten("states", states)
            layout.require_finite("states", inputs)
            chosen = chosen[taken, 0] if policy.discrete and chosen.shape[1] == 1 else chosen[taken]
            noise[taken] = policy.noise(theta, inputs[taken], chosen)
        by_step, critic = network is not policy, (states, final_states, terminated)
        self._build(layout, network, theta, inputs, by_step, noise, discount, *critic)
        self._unchecked = {}
        return self

    @classmethod
    def _of(cls, episodes: "Episodes | Rollouts | Store") -> "Episodes":
        if isinstance(episodes, Rollouts):
            episodes = Store.of_rollouts(episodes)
        if isinstance(episodes, Store):
            self = cls.__new__(cls)
            self._store, self._unchecked = episodes, {}
            return self
        check.instance("episodes", episodes, Episodes, "Episodes, or what Task.rollout gives")
        return episodes

    def __len__(self) -> int:
        return self._store.n

    def __repr__(self) -> str:
        return f"<Episodes: {len(self)} of them, for {self._store.d} parameters>"

    def _build(
        self,
        layout: Layout,
        policy: Network,
        theta: Array | None,
        inputs: Array,
        by_step: bool,
        noise: Array,
        discount: float,
        states: Any,
        final_states: ArrayLike | None,
        terminated: ArrayLike | None,
    ) -> None:
        policy._check_score()
        n, seen, final, ended = len(layout.lengths), None, None, None
        if states is not None:
            seen = layout.flatten("states", states)
            layout.require_finite("states", seen)
            if final_states is not None and terminated is not None:
                final = check.shaped("final_states", final_states, (n, seen.shape[1]))
                ended = check.shaped("terminated", terminated, (n,)) != 0
        self._layout = layout
        self._store = Store(
            policy, np.zeros(policy.n_parameters) if theta is None else theta, inputs, by_step,
            noise, layout.rewards, layout.starts, layout.lengths,
            check.fraction("discount", discount), seen, final, ended,
        )  # fmt: skip
        if not self._store.log.finite:
            layout.require_finite("rewards", layout.rewards)

    def _explain_failure(self) -> None:
        """The large arrays are searched only once a result shows that something is not finite."""
        for name, rows in self._unchecked.items():
            self._layout.require_finite(name, rows)


@lru_cache(maxsize=16)
def _linear(inputs: int, outputs: int, sigma: float | tuple[float, ...]) -> LinearGaussian:
    return LinearGaussian(inputs, outputs, sigma)


def _shared_features(features: Any, layout: Layout) -> Array:
    phi, longest = check.real_array("features", features), int(layout.lengths.max())
    if phi.ndim != 2 or len(phi) not in (longest, layout.room.max()):
        raise ValueError(
            f"features must have shape (n, T, K), or ({layout.room.max()}, K) if all episodes "
            f"share them, got {phi.shape}."
        )
    return check.finite_array("features", phi[:longest])
