"""From the episodes that a method proposes to the batch that it learns from."""

from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._base import checks as check
from .._base.checks import Array
from .._base.compute import MAX_PIECES, Compute, cut
from .._base.spans import even_spans, ranges
from .._kernels.acting import draw
from ..episodes import Columns, Episodes
from ..episodes.batch import concatenated
from .blocks import WIDEST_GROUP
from .loop import Loop, Sampling

PIECE_BYTES = 2**26  # of padded episodes, most of which is never touched if they end early


@dataclass(frozen=True, eq=False)
class Proposal:
    """The episodes that a method wants for its next update.

    `Proposal(theta, n)` is n episodes at θ (d,), with the policy's noise on. `Proposal(thetas)` is
    one at each row of θ (n, d), with the noise off. Parameters are clipped to the task's bounds,
    and the batch's `thetas` are those that were really tried.

    :param explore: Turns the policy's noise on or off instead.
    :param spread: Adds normal noise of this standard deviation to each episode's weights.
    :param paired: Episodes 2k and 2k + 1 meet the same starts and disturbances.
    :param detailed: The method will read the observations or the actions. Without this they are
        still there, but a built-in environment simulates again to get them.
    :param every_step: A vector environment's copies start again until the slowest has had its
        episode, and the batch also has those further episodes, the last of them cut short.
    """

    theta: Any
    episodes: Any = None
    _: KW_ONLY
    explore: Any = None
    spread: float = 0.0
    paired: bool = False
    detailed: bool = False
    every_step: bool = False

    def __post_init__(self) -> None:
        theta = check.real_array("a proposal's theta", self.theta)
        each = theta.ndim == 2 and (
            self.episodes is None or np.array_equal(self.episodes, len(theta))
        )
        if not (each or (theta.ndim == 1 and self.episodes is not None)):
            raise ValueError(
                "a proposal takes theta (d,) and a number of episodes, or theta (n, d) alone; "
                f"got shape {theta.shape} and {self.episodes}."
            )
        n = len(theta) if self.episodes is None else self.episodes
        spread = check.non_negative("spread", self.spread)
        explore = not (each or spread) if self.explore is None else self.explore
        vars(self).update(
            theta=theta,
            episodes=check.integer("a proposal's episodes", n, 1, check.MAX_ROLLOUTS),
            explore=check.flag("explore", explore),
            spread=spread,
            paired=check.flag("paired", self.paired),
            detailed=check.flag("detailed", self.detailed),
            every_step=check.flag("every_step", self.every_step),
        )

    def parameters(self, weights: int, key: int, each: bool = False) -> Array:
        """Before any clipping: (n, d), or (1, d) if all episodes share them and not `each`.

        The spread of the first so many `weights` has the numbers that the fused kernel would draw.

        :meta private:
        """
        thetas: Array = np.atleast_2d(self.theta)
        if self.spread or each:
            check.fits("The parameters of these rollouts", 24 * self.episodes * thetas.shape[1])
            thetas = np.broadcast_to(thetas, (self.episodes, thetas.shape[1])).copy()
        if self.spread:
            draw(key, True, False, normal := np.empty((self.episodes, weights)))
            thetas[:, :weights] += self.spread * normal
        return thetas


def checked_proposal(part: object, proposal: Proposal, d: int) -> Proposal:
    """What the `propose` of a user's part gave, with parameters of its own."""
    source = f"{type(part).__name__}.propose"
    if not isinstance(proposal, Proposal):
        raise TypeError(f"{source} must return a Proposal, got {proposal!r}.")
    if (shape := proposal.theta.shape)[-1] != d:
        raise ValueError(f"{source} must propose theta of shape ({d},) or (n, {d}), got {shape}.")
    return replace(
        proposal, theta=check.returned(part, "propose", "theta", proposal.theta, shape).copy()
    )


def collect(
    loop: Loop, proposal: Proposal, theta: Array, key: int, compute: Compute, first: int = 0
) -> Episodes:
    """Run the proposal as the rollouts from `first` on, for a learner that stands at θ."""
    environment, n = loop.environment, proposal.episodes
    at_theta = not proposal.spread and proposal.theta.tobytes() == theta.tobytes()
    thetas = theta[None] if at_theta else loop.clip(proposal.parameters(loop.policy.n_weights, key))
    sampling = Sampling(proposal.explore, paired=proposal.paired, numbered=len(thetas) > 1)
    job = Job(loop, sampling, thetas, key, range(first, first + n), proposal.every_step)
    # Only pgcore's own code is sure to give the same episodes again.
    detailed = proposal.detailed or environment.opaque or not loop.kernel.compiled
    columns = _record_all(job, detailed, compute)
    if "indices" in columns:
        columns["indices"] -= first
    if len(thetas) > 1:
        columns["thetas"] = thetas[columns.get("indices", ...)]
    else:
        columns["thetas"] = repeated(thetas[0], len(columns["lengths"]))
    if not at_theta:
        del columns["noise"]  # which must be measured from the mean at θ
    return loop.episodes(
        columns,
        theta,
        spans=None if environment.terminates else even_spans(n, loop.horizon),
        explore=proposal.explore,
        paired=proposal.paired and environment.stochastic,
        workers=compute.threads,
        details=None if detailed else partial(_record_all, job, True, Compute(compute.threads)),
    )


def repeated(theta: Array, n: int) -> Array:
    """As `numpy.broadcast_to`, but several times quicker."""
    return np.ndarray((n, len(theta)), np.float64, theta, 0, (0, theta.itemsize))


class Job(NamedTuple):
    loop: Loop
    sampling: Sampling
    thetas: Array  # one for all the rollouts, or one for each
    key: int
    rollouts: range
    every_step: bool

    def part(self, rollouts: range) -> "Job":
        thetas = (
            self.thetas[rollouts.start : rollouts.stop] if self.sampling.numbered else self.thetas
        )
        return self._replace(thetas=thetas, rollouts=rollouts)


def _record_all(job: Job, detailed: bool, compute: Compute) -> Columns:
    loop, environment, n = job.loop, job.loop.environment, len(job.rollouts)
    states = environment.observed if detailed or loop.policy.inputs else 0
    actions = environment.actions if detailed else 0
    step_bytes, what = (
        8 * (1 + states + actions + loop.policy.outputs),
        f"The trajectories of {n:,} rollouts",
    )
    check.fits(what, n * step_bytes * (1 if environment.terminates else loop.horizon))
    unit, at_once = loop.capacity or WIDEST_GROUP, n
    if environment.terminates:
        at_once = unit * max(1, PIECE_BYTES // (step_bytes * loop.horizon * unit))
    if n <= at_once and compute.executor is None:
        return _record(states, actions, job, compute)
    pieces: list[Columns] = []
    for some in cut(job.rollouts, at_once if compute.executor is None else MAX_PIECES * at_once):
        pieces += compute.map(_record, states, actions, each=map(job.part, compute.cut(some, unit)))
        check.fits(what, step_bytes * sum(len(piece["rewards"]) for piece in pieces))
    return concatenated(pieces)


def _record(states: int, actions: int, job: Job, compute: Compute) -> Columns:
    loop, sampling, thetas, key, rollouts, every_step = job
    record = loop.room_to_record(len(rollouts), states, actions)
    keys = np.array([key], np.uint64).repeat(len(thetas))
    of_each_theta = rollouts[:1] if sampling.numbered else rollouts
    with loop.environment.restarting() if every_step else nullcontext() as restarts:
        loop.run(sampling, thetas, keys, of_each_theta, compute.threads, record)
    columns = to_columns(loop, record)
    return restarts.cut(columns, rollouts.start) if restarts else columns


def to_columns(loop: Loop, record: list[Any]) -> Columns:
    """Without the padding, and without the states or the actions if none were recorded."""
    *by_step, final_states, lengths, terminated = record
    rows = [x.reshape(len(x) * loop.horizon, *x.shape[2:]) for x in by_step]
    if loop.environment.terminates:
        taken = ranges(np.arange(len(lengths)) * loop.horizon, lengths)
        rows = [x.take(taken, axis=0) for x in rows]
    rewards, states, actions, noise = rows
    columns = {"rewards": rewards, "noise": noise, "lengths": lengths, "terminated": terminated}
    if states.shape[1] or (actions.shape[1] and not loop.environment.observed):
        columns |= {"observations": states, "final_observations": final_states}
    if actions.shape[1]:
        columns["actions"] = loop.policy.distribution.space.from_rows(actions)
    return columns
