"""Blackjack, from the random policy's Q-table to the optimal policy."""

import numpy as np

from pgcore import tabular

game = tabular.blackjack()
random = np.full((game.n_states, 2), 0.5)
improved = tabular.monte_carlo_q(game, random, episodes=500_000, rng=0).policy
learned = tabular.learn(game, tabular.MonteCarloControl(), episodes=5_000_000, rng=0).policy
best = tabular.policy_iteration(game).policy

for name, policy in [
    ("Random", random),
    ("Greedy on the random policy's Q-table", improved),
    ("Monte Carlo control", learned),
    ("Optimal", best),
]:
    print(f"{game.start @ tabular.evaluate_policy(game, policy):+.4f}  {name}")
tabular.plot_blackjack(learned).savefig("blackjack.png")
