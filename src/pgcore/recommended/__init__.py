"""The method that `learn` uses when given none. It has no settings."""

from ..environments.python import Function
from ..estimators import FiniteDifferences
from ..methods import Classic, Method
from ..policies.network import Network
from ..steps import Adam, Decay
from ..task import Task
from .actor_critic import ActorCritic
from .search import Search

MOST_SEARCHED = 1000  # parameters; the search keeps a d × d matrix


def recommend(task: Task) -> Method:
    """From what the task declares: whether its policy reads states, its σ and its size."""
    policy, sigmas = task.policy, task.policy._initial_sigmas()
    if isinstance(policy, Network) and sigmas.all() and not isinstance(task.environment, Function):
        return ActorCritic()
    if policy.n_weights <= MOST_SEARCHED:
        return Search()
    spread = (float(sigmas.mean()) or 0.5) / 5
    return Classic(FiniteDifferences(24, spread), Adam(Decay(spread, 100)))
