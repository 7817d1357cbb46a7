"""Small discrete problems: exact planning, Monte Carlo methods and adaptive dynamic programming."""

from .control import ActiveADP, MonteCarloControl, learn
from .evaluation import evaluate_policy
from .mdp import MDP
from .passive import direct_utility, monte_carlo_q, passive_adp
from .pictures import plot_blackjack, plot_errors, plot_grid
from .planning import Solution, policy_iteration, value_iteration
from .problems import blackjack, cliff_walking, four_by_three
from .records import Episode
from .tables import Table, epsilon_greedy, greedy

__all__ = [
    "MDP",
    "ActiveADP",
    "Episode",
    "MonteCarloControl",
    "Solution",
    "Table",
    "blackjack",
    "cliff_walking",
    "direct_utility",
    "epsilon_greedy",
    "evaluate_policy",
    "four_by_three",
    "greedy",
    "learn",
    "monte_carlo_q",
    "passive_adp",
    "plot_blackjack",
    "plot_errors",
    "plot_grid",
    "policy_iteration",
    "value_iteration",
]
