"""Episodes from anywhere: a simulation, logs, a robot."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import lru_cache
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.errors import DivergenceError
from .._base.lazy import cached_property
from .._base.spans import Spans, ranges
from .._kernels import logs
from ..policies import Gaussian, Policy
from ..policies.base import Steps
from ..policies.scores import LinearScores, Scores, Weights
from .layout import Layout, require_finite

Columns: TypeAlias = dict[str, NDArray[Any]]

BY_STEP = "rewards", "observations", "actions", "noise", "log_probabilities"
OF_THE_TASK = "policy", "discount", "explore", "bounds", "workers"
ARGUMENTS = {"observations": "states", "final_observations": "final_states"}  # that supply them


class Credit(IntEnum):
    """The weight w_t in an episode's term Σ_t w_t ψ_t. The values match credit.pxd."""

    NO_SCORE = 0
    UNIT = 1
    RETURN = 2
    REWARD_TO_GO = 3


class Episodes:
    """A batch of n episodes, as estimators and methods get it.

    Its arrays are read-only. Those for each step are flat, (steps, …): the first episode's steps,
    then the second's, and so on. `episodes[i:j]` selects some, and `a + b` joins two batches.

    To make one from logs, give each per-step argument as an array (n, T, …), of which episode i has
    the first `lengths[i]` steps, or as a list with one array for each episode. Masked rewards may
    stand in for `lengths`. Contiguous float64 arrays without padding are used as they are, so leave
    them unchanged while the batch is in use.

    :param scores: ψ = ∇log π at each step, (n, T, d).
    :param rewards: (n, T).
    :param states: (n, T, …). Only critics and start-state features need them.
    :param final_states: (n, …), for `GeneralizedAdvantage`.
    :param terminated: (n,), for the same: it tells a true end from a time limit.
    """

    theta: Array
    """The parameters at which scores are taken, (d,): those of the learner that asked."""
    discount = 1.0
    policy: Policy | None = None
    """None for logs that came without one."""
    explore = True
    """Whether the policy's noise was on. Without it there are no scores."""
    paired = False
    """Whether episodes 2k and 2k + 1 met the same luck in a random environment."""
    bounds: tuple[Array, Array] | None = None
    """The task's, as low and high for each parameter."""
    earlier: "Episodes | None" = None
    workers: int | None = None
    """The threads for its sums, by default all cores."""

    _details: Callable[[], Columns] | None = None  # simulates again, for the columns not kept
    _given_scores: Scores | None = None
    _unchecked: tuple[tuple[str, Array], ...] = ()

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
        layout = Layout(rewards, lengths)
        rows = layout.flatten("scores", scores)
        self._from_logs(layout, layout.columns(states, final_states, terminated), discount)
        self._given_scores = LinearScores.given(rows, self.spans)
        self.theta, self._unchecked = self._given_scores.theta, (("scores", rows),)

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

        :param noise: ε, (n, T, actions).
        :param features: Φ, (n, T, K), or (T, K) if the episodes share it.
        :param sigma: One number, or one for each action.
        """
        self, layout = cls.__new__(cls), Layout(rewards, lengths)
        epsilon, (phi, shared) = layout.flatten("noise", noise), layout.features(features)
        if not isinstance(sigma, float):
            sigma = tuple(check.shaped("sigma", sigma, epsilon.shape[1:]).tolist())
        columns = layout.columns(states, final_states, terminated) | {"noise": epsilon}
        self._from_logs(layout, columns, discount)
        self.theta = np.zeros(epsilon.shape[1] * phi.shape[1])
        distribution = _noisy(epsilon.shape[1], sigma)
        scores = LinearScores(distribution, self.theta, phi, epsilon, self.spans, shared)
        self._given_scores, scores.linear = scores, True
        self._unchecked = (("noise", epsilon), *([] if shared else [("features", phi)]))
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
        check.instance("policy", policy, Policy, "a Policy")
        policy.refuse_overrides()
        policy.distribution.require_score()
        if policy.inputs and states is None:
            raise ValueError(f"states must be given, since {type(policy).__name__} reads them.")
        self, layout = cls.__new__(cls), Layout(rewards, lengths)
        chosen = layout.finite_rows("actions", actions)
        columns = layout.columns(states, final_states, terminated)
        columns["actions"] = policy.distribution.space.checked(chosen, (len(chosen),))
        self._from_logs(layout, columns, discount)
        self.policy, self.theta = policy, check.parameters(theta, policy.n_parameters).copy()
        columns["thetas"] = np.broadcast_to(self.theta, (len(self), len(self.theta)))
        self._column("noise")  # so that states that do not fit are refused here
        return self

    @classmethod
    def of_columns(cls, columns: Columns, theta: Array, **attributes: Any) -> Self:
        """From checked arrays, each named as its property.

        :meta private:
        """
        self = cls.__new__(cls)
        self._details = attributes.pop("details", None)
        self.spans = attributes.pop("spans", None) or Spans(columns["lengths"])
        vars(self).update(attributes, theta=theta, _columns=columns)
        return self

    @property
    def lengths(self) -> Indices:
        """The steps of each episode, (n,)."""
        return check.read_only(self.spans.lengths)

    @property
    def indices(self) -> Indices:
        """Each episode's place in its proposal, (n,). Under ask and tell, lost ones leave gaps."""
        return self._columns["indices"] if "indices" in self._columns else np.arange(len(self))

    @property
    def times(self) -> Indices:
        """Each step's place t in its episode, (steps,)."""
        return check.read_only(self.spans.times)

    @property
    def rewards(self) -> Array:
        """r_t, not discounted, (steps,)."""
        return self._column("rewards")

    @property
    def returns(self) -> Array:
        """Σ_t γ^t r_t, (n,)."""
        return check.read_only(self.spans.unsort(self._log.returns))

    @property
    def observations(self) -> Array:
        """What the policy saw at each step, (steps, inputs)."""
        return self._column("observations")

    @property
    def actions(self) -> NDArray[Any]:
        """As sampled, before any clipping: (steps, outputs), or integers (steps,)."""
        return self._column("actions")

    @property
    def noise(self) -> Array:
        """Each action minus its mean at `theta`, (steps, outputs). A choice counts as one-hot."""
        return self._column("noise")

    @property
    def log_probabilities(self) -> Array:
        """log π of each action under the parameters that acted, (steps,)."""
        return self._column("log_probabilities")

    @property
    def thetas(self) -> Array:
        """The parameters that acted in each episode, (n, d)."""
        return self._column("thetas")

    @property
    def terminated(self) -> NDArray[np.bool_]:
        """Whether the environment ended each episode, rather than a time limit, (n,)."""
        return self._column("terminated")

    @property
    def final_observations(self) -> Array:
        """What followed each episode's last step, (n, inputs). NaN where that was not told."""
        return self._column("final_observations")

    @cached_property
    def with_earlier(self) -> "Episodes":
        """The past episodes that an estimator `remembers`, and then these, all at this `theta`."""
        return self if self.earlier is None else self.earlier + self

    def rewards_to_go(self, *, baseline: bool = False) -> Array:
        """G_t = Σ_{k≥t} γ^k r_k, (steps,). With `baseline`, less the other episodes' mean G_t."""
        return self.credit(Credit.REWARD_TO_GO, check.flag("baseline", baseline))

    def sums_to_go(self, values: ArrayLike, discount: float = 1.0) -> Array:
        """Σ_{k≥t} discount^(k−t) values_k within each episode, for `values` (steps,)."""
        sums = self._for_each_step("values", values).copy()
        logs.sum_to_go_in_place(sums, self.spans.lengths, check.fraction("discount", discount))
        return self._finite(sums)

    def sum_by_episode(self, values: ArrayLike) -> Array:
        """(n,), from `values` (steps,). The other way is `numpy.repeat(x, episodes.lengths)`."""
        values = self._for_each_step("values", values)
        with np.errstate(over="ignore", invalid="ignore"):
            return self._finite(np.add.reduceat(values, self.spans.starts))

    def log_probabilities_at(self, theta: ArrayLike) -> Array:
        """log π of each action under other parameters, (steps,)."""
        policy = self._policy("log-probabilities")
        theta, steps = check.parameters(theta, policy.n_parameters), self._steps(self.actions)
        outputs = policy.outputs_along(theta, steps)
        spread = theta[policy.n_weights :]
        return policy.distribution.log_probability(outputs, steps.actions, spread)

    def summed_scores(self, weights: ArrayLike | None = None) -> Array:
        """Each episode's Σ_t w_t ψ_t, (n, d), for `weights` (steps,) that are by default 1."""
        own = Credit.UNIT if weights is None else self._for_each_step("weights", weights)
        return self._finite(self.spans.unsort(self.terms(own)[:-1])).T

    def scores(self) -> Array:
        """ψ_t = ∇log π at `theta` for each step, (steps, d). It takes far more memory than sums."""
        check.fits("The scores of every step", 8 * self.spans.rows * len(self.theta))
        out, sums = np.zeros((self.spans.rows, len(self.theta))), self.score_sums
        for scores, rows in sums.each_stretch():
            # An episode that has ended repeats its last row.
            taken = np.diff(rows, axis=0, prepend=rows[:1] - 1) > 0
            out[rows[taken]] = scores[:, taken].T
        return self._finite(out)

    def slopes(self, direction: ArrayLike) -> Array:
        """ψ_t · direction for each step, (steps,). Then `summed_scores` gives a Fisher product."""
        direction = check.shaped("direction", direction, self.theta.shape)
        return self._finite(self.score_sums.slopes(direction))

    def at(self, theta: ArrayLike) -> Self:
        """The same episodes, with their scores and noise taken at other parameters."""
        theta = check.parameters(theta, self._policy("scores at another θ").n_parameters).copy()
        moved = self.with_columns(self.columns(), theta)
        moved.paired = self.paired
        return moved

    def __len__(self) -> int:
        return self.spans.n

    def __getitem__(self, which: Any) -> Self:
        chosen = np.atleast_1d(np.arange(len(self))[which])
        if chosen.ndim != 1 or not len(chosen):
            raise ValueError(f"a batch must have one or more episodes, but {which!r} selects none.")
        return self.first_steps(self.spans.lengths[chosen], chosen)

    def __add__(self, later: "Episodes") -> "Episodes":
        check.instance("what is added", later, Episodes, "Episodes")
        if len({(len(x.theta), x.explore, x.discount) for x in (self, later)}) > 1:
            raise ValueError("batches must agree in their policy, noise and discount to be joined.")
        return later.with_columns(concatenated([self.columns(), later.columns()]))

    def __repr__(self) -> str:
        return f"<Episodes: {len(self)} of them, for {len(self.theta)} parameters>"

    def __getstate__(self) -> dict[str, Any]:
        return {k: x for k, x in vars(self).items() if k not in ("_log", "_policy_scores")}

    # The same in the forms that the built-in estimators and the saved files use.

    def columns(self) -> Columns:
        """All that does not depend on `theta`, from which `of_columns` makes the batch again.

        :meta private:
        """
        self._policy("selecting, joining or saving")
        if self._details is not None:
            self._column("actions")
        if self.explore:
            self._column("log_probabilities")
        return {name: x for name, x in self._columns.items() if name not in ("noise", "indices")}

    def with_columns(self, columns: Columns, theta: Array | None = None) -> Self:
        """Other episodes of the same task.

        :meta private:
        """
        shared = {name: getattr(self, name) for name in OF_THE_TASK}
        return self.of_columns(columns, self.theta if theta is None else theta, **shared)

    def without(self, name: str) -> Self:
        """:meta private:"""
        return self.with_columns({key: x for key, x in self.columns().items() if key != name})

    def first_steps(self, lengths: Indices, episodes: Any = slice(None)) -> Self:
        """So many of each of some episodes. One that is cut short goes on in its next state.

        :meta private:
        """
        episodes = np.arange(len(self))[episodes]
        columns, starts = self.columns(), self.spans.starts[episodes]
        rows, cut = ranges(starts, lengths), lengths < self.spans.lengths[episodes]
        kept = {name: x[rows if name in BY_STEP else episodes] for name, x in columns.items()}
        if cut.any():
            following = self.observations[np.minimum(starts + lengths, self.spans.rows - 1)]
            kept["final_observations"][cut], kept["terminated"][cut] = following[cut], False
        return self.with_columns(kept | {"lengths": lengths})

    def at_own(self, theta: Array) -> Self:
        """As `at`, for checked parameters and without working anything out.

        :meta private:
        """
        if np.array_equal(theta, self.theta):
            return self
        moved = self.with_columns({k: x for k, x in self._columns.items() if k != "noise"}, theta)
        moved.paired, moved._details = self.paired, self._details
        return moved

    def proposed_returns(self) -> Array:
        """Without the further episodes of `every_step`, which are mostly short or cut short.

        :meta private:
        """
        if "indices" not in self._columns:
            return self.returns
        return self.returns[np.unique(self.indices, return_index=True)[1]]

    def has(self, *names: str) -> bool:
        """Whether those were told or recorded.

        :meta private:
        """
        return self._details is not None or self._columns.keys() >= set(names)

    def last_known_observations(self) -> Array:
        """`final_observations`, or where one was not told the observation before it.

        :meta private:
        """
        final = self.final_observations
        if check.all_finite(final):
            return final
        return np.where(np.isnan(final), self.observations[self.spans.lasts], final)

    def credit(self, credit: Credit, baseline: bool) -> Array:
        """w_t for each step.

        :meta private:
        """
        return Weights(self._log, None, credit, baseline).rows(self.spans.rows)

    def each_terms(self, weights: Credit | Array, baseline: bool = False) -> Iterator[Array]:
        """Σ_t w_t ψ_t above the return, (d + 1, some), in pieces and the longest episode first.

        :meta private:
        """
        return self.score_sums.each_terms(self.weights(weights, baseline), self._log.returns)

    def terms(self, weights: Credit | Array, baseline: bool = False) -> Array:
        """The same in one piece.

        :meta private:
        """
        return self.score_sums.terms(self.weights(weights, baseline), self._log.returns)

    def weights(self, weights: Credit | Array, baseline: bool = False) -> Weights:
        if isinstance(weights, Credit):
            return Weights(self._log, None, weights, baseline)
        return Weights(self._log, weights)

    @property
    def score_sums(self) -> Scores:
        scores = self._given_scores or self._policy_scores
        scores.workers = self.workers
        return scores

    def require(self, name: str, user: str) -> NDArray[Any]:
        try:
            return self._column(name)
        except ValueError:
            raise ValueError(f"{user} needs the episodes' {ARGUMENTS.get(name, name)}.") from None

    def explain_failure(self) -> None:
        """The large arrays are searched only once a result shows that something is not finite.

        :meta private:
        """
        for name, rows in self._unchecked:
            require_finite(name, rows, self.spans)

    def _from_logs(self, layout: Layout, columns: Columns, discount: float) -> None:
        self.spans: Spans = layout.spans
        self._columns, self.discount = columns, check.fraction("discount", discount)
        vars(self)["_log"] = self._new_log()
        if not self._log.finite:
            require_finite("rewards", columns["rewards"], self.spans)

    def _column(self, name: str) -> NDArray[Any]:
        if name not in self._columns:
            self._columns = self._columns | self._derive(name)
        return check.read_only(self._columns[name])

    def _derive(self, name: str) -> Columns:
        if name == "noise":
            policy, steps = self._policy("noise"), self._steps(self.actions)
            outputs = policy.outputs_along(self.theta, steps)
            return {name: policy.distribution.noise(outputs, steps.actions)}
        if name == "log_probabilities":
            self._require_noise()
            if (self.thetas == self.theta).all():
                return {name: self.log_probabilities_at(self.theta)}
            return {name: np.concatenate([self._acted(i) for i in range(len(self))])}
        if self._details is not None and name in ("observations", "final_observations", "actions"):
            return {key: x for key, x in self._details().items() if key != "noise"} | self._columns
        raise ValueError(f"these episodes came without {ARGUMENTS.get(name, name)}.")

    def _acted(self, episode: int) -> Array:
        rows = self.spans.starts[episode] + np.arange(self.spans.lengths[episode])
        self._column("actions")
        own = {name: x[rows] for name, x in self._columns.items() if name in BY_STEP}
        alone = self.with_columns(own | {"lengths": np.array([len(rows)])})
        return alone.log_probabilities_at(self.thetas[episode])

    def _steps(self, actions: NDArray[Any] | None) -> Steps:
        reads_states = self.policy is not None and self.policy.inputs
        return Steps(self.spans, self.observations if reads_states else None, actions)

    @cached_property
    def _log(self) -> logs.Log:
        return self._new_log()

    def _new_log(self) -> logs.Log:
        spans, rewards = self.spans, self._columns["rewards"]
        return logs.Log(rewards, *spans.longest_first, self.discount)

    @cached_property
    def _policy_scores(self) -> Scores:
        policy = self._policy("scores")
        self._require_noise()
        steps = self._steps(self._columns.get("actions"))
        scores = policy.scores_along(self.theta, steps, self.noise)
        scores.linear = policy.linear
        return scores

    def _policy(self, purpose: str) -> Policy:
        if self.policy is None:
            raise ValueError(f"{purpose} needs the policy; make these with Episodes.from_policy.")
        return self.policy

    def _require_noise(self) -> None:
        if not self.explore:
            raise ValueError(
                "these episodes ran without the policy's noise, so they have no scores. "
                "Give explore=True to their Proposal or rollout."
            )
        self._policy("log-probabilities").distribution.require_score()

    def _finite(self, result: Array) -> Array:
        if not check.all_finite(result):
            self.explain_failure()
            raise DivergenceError("the values or scores are not finite, or too large to sum.")
        return result

    def _for_each_step(self, name: str, values: ArrayLike) -> Array:
        array = check.real_array(name, values)
        if array.shape != (self.spans.rows,):
            raise ValueError(
                f"{name} must have a number for each step, shape ({self.spans.rows},), got "
                f"{array.shape}. numpy.repeat(x, episodes.lengths) spreads one for each episode."
            )
        return array


def concatenated(parts: list[Columns]) -> Columns:
    """The columns that all have."""
    names = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


@lru_cache(maxsize=16)
def _noisy(outputs: int, sigma: float | tuple[float, ...]) -> Gaussian:
    (distribution := Gaussian(outputs, sigma)).require_score()
    return distribution
