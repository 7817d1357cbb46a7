"""The method that `learn` uses when given none. It has no settings."""

from ..estimators import Estimator, FiniteDifferences
from ..simulation import Task
from .actor_critic import ActorCritic
from .base import Method
from .gradient import FollowGradient
from .keep_best import keeping_best
from .off_policy import OffPolicy
from .search import USUAL_SIGMA, Search
from .steps import Adam, Decay, Step

MOST_FOR_LEAST_SQUARES = 250  # weights of a network; a larger one gets a neural critic
MOST_SEARCHED = 1000  # parameters; the search keeps a d × d matrix
SPREAD = 0.2  # beyond that, the perturbations and the steps, as a share of σ


def recommend(task: Task, evaluated: bool, begun_with: str | None = None) -> Method:
    """From what the task declares: whether its policy reads states alone, its σ and its size.

    `evaluated` is whether the run may simulate episodes that do not count. A saved run names the
    method that it was `begun_with`, and goes on with that.
    """
    policy, sigmas = task.policy, task.policy.distribution.initial_sigmas
    # A critic of the observations could not value what a policy remembers.
    reads_states_alone = policy.inputs and not task.loop.kernel.memories
    if reads_states_alone and policy.has_score and not task.environment.takes_parameters:
        shape = policy.dense_shape()
        large = shape is not None and shape.hidden and policy.n_weights > MOST_FOR_LEAST_SQUARES
        replays = large and begun_with != ActorCritic.__name__
        return keeping_best(task, OffPolicy() if replays else ActorCritic(), evaluated)
    if policy.n_weights <= MOST_SEARCHED:
        return Search()
    spread = SPREAD * (float(sigmas.mean()) or USUAL_SIGMA)
    return FollowGradient(FiniteDifferences(24, spread), Adam(Decay(spread, 100)))


def choose_method(
    task: Task, given: Estimator | Method | None, step: Step | None, evaluated: bool
) -> Method:
    """From the arguments of `learn`."""
    if step is None and (given is None or isinstance(given, Method)):
        return recommend(task, evaluated) if given is None else given
    if isinstance(given, Method):
        raise TypeError(f"{type(given).__name__} is a whole method, so it takes no step.")
    if not isinstance(given, Estimator):
        raise TypeError(
            f"estimator must be an estimator such as Reinforce(), or a Method, got {given!r}."
        )
    if not isinstance(step, Step):
        raise TypeError(f"step must be a step such as GradientAscent(0.1), got {step!r}.")
    return FollowGradient(given, step)
