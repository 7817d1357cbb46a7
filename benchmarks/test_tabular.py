from functools import cache

import gymnasium
import numba
import numpy as np
import pytest
import scipy.sparse
from peers.numba_tools import OPTIONS, THREADS, streams
from quantecon.markov import DiscreteDP

from pgcore import tabular

pytestmark = pytest.mark.filterwarnings("ignore")


def grid(side, goal_ends):
    """A slippery grid. Its far corner ends the episode, or else pays 1 on every visit."""
    world = tabular.MDP.from_grid("\n".join(["." * side] * side), step_reward=-goal_ends)
    transitions, rewards = world.transitions.tolil(), world.rewards.copy()
    rewards[-1] = 1 - goal_ends
    if goal_ends:
        transitions[-4:] = 0
        transitions[-4:, -1] = 1
    return transitions.tocsr(), rewards


def random(states, actions, successors):
    rng, pairs = np.random.default_rng(0), states * actions
    rewards = rng.random((states, actions))
    if successors is None:
        return rng.dirichlet(np.ones(states), (states, actions)), rewards
    places = np.arange(pairs).repeat(successors), rng.integers(states, size=pairs * successors)
    return scipy.sparse.csr_array(
        (rng.dirichlet(np.ones(successors), pairs).ravel(), places)
    ), rewards


PROBLEMS = {
    "grid of 900": lambda: grid(30, True),
    "grid of 90,000": lambda: grid(300, True),
    "endless grid of 10,000": lambda: grid(100, False),
    "random, 1,000 states": lambda: random(1000, 4, 5),
    "random, 100,000 states": lambda: random(100_000, 4, 5),
    "dense, 10 states": lambda: random(10, 3, None),
    "dense, 100 states": lambda: random(100, 5, None),
}


@cache
def solvers(name):
    transitions, rewards = PROBLEMS[name]()
    mdp, (states, actions) = tabular.MDP(transitions, rewards, discount=0.99), rewards.shape
    if transitions.ndim == 3:
        theirs = DiscreteDP(rewards, transitions, 0.99)
    else:
        pairs = np.divmod(np.arange(states * actions), actions)
        theirs = DiscreteDP(rewards.ravel(), scipy.sparse.csr_matrix(transitions), 0.99, *pairs)
    options = {"epsilon": 2e-8, "max_iter": 10**5}  # their values are within half of epsilon
    calls = {
        "pgcore": lambda: tabular.policy_iteration(mdp, tolerance=1e-8).values,
        "our VI": lambda: tabular.value_iteration(mdp, tolerance=1e-8).values,
        "QE MPI": lambda: theirs.solve("mpi", **options).v,
    }
    return calls | (
        {"QE PI": lambda: theirs.solve("pi").v, "QE VI": lambda: theirs.solve("vi", **options).v}
        if states <= 1000
        else {}
    )


@pytest.mark.benchmark(min_rounds=2)
@pytest.mark.parametrize("library", ["pgcore", "our VI", "QE MPI", "QE PI", "QE VI"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_planning(name, library, request):
    if library not in solvers(name):
        pytest.skip("far slower than their modified policy iteration at this size")
    values = request.getfixturevalue("measure")(name, library, solvers(name)[library])
    np.testing.assert_allclose(values, solvers(name)["pgcore"](), rtol=0, atol=2e-8)


@numba.njit(inline="always", **OPTIONS)
def deal(rng, total, ace):
    card = min(int(13 * rng.random()) + 1, 10)
    hard = total - 10 * ace + card
    usable = (ace > 0 or card == 1) and hard <= 11
    return hard + 10 * usable, 1 * usable


@numba.njit(**OPTIONS)
def play(rng, episodes, control, q, visits):
    pairs = np.empty(32, np.int64)
    for _ in range(episodes):
        dealer, soft = deal(rng, 0, 0)
        shown, steps, action = dealer - 10 * soft, 0, 1
        total, ace = deal(rng, 0, 0)
        while action and total <= 21:
            total, ace = deal(rng, total, ace)
            if total <= 21:
                row = 2 * ((total * 11 + shown) * 2 + ace)
                chance = np.sqrt(100 / (100 + visits[row] + visits[row + 1])) if control else 1.0
                uniform = rng.random()
                action = 1 * (uniform < chance / 2 if uniform < chance else q[row + 1] > q[row])
                pairs[steps], steps = row + action, steps + 1
        while dealer < 17 and total <= 21:
            dealer, soft = deal(rng, dealer, soft)
        reward = -1 if total > 21 else 1 if dealer > 21 else np.sign(total - dealer)
        for pair in pairs[:steps]:
            visits[pair] += 1
            q[pair] += 2 * (reward - q[pair]) / (visits[pair] + 1) if control else reward


@numba.njit(parallel=True, **OPTIONS)
def in_numba(rngs, episodes, control):
    q, visits = np.zeros((THREADS, 1408)), np.zeros((THREADS, 1408), np.int64)
    for thread in numba.prange(THREADS):
        share = episodes * (thread == 0) if control else episodes // THREADS
        play(rngs[np.int64(thread)], share, control, q[thread], visits[thread])
    return q[0] if control else q.sum(axis=0) / np.maximum(visits.sum(axis=0), 1)


def in_gymnasium(episodes, control):
    env, rng = gymnasium.make("Blackjack-v1", sab=False), np.random.default_rng(0)
    q, visits = [0.0] * 1408, [0] * 1408
    for _ in range(episodes):
        (total, shown, ace), pairs, done = env.reset()[0], [], False
        while not done:
            row, uniform = 2 * ((total * 11 + shown) * 2 + ace), rng.random()
            chance = (100 / (100 + visits[row] + visits[row + 1])) ** 0.5 if control else 1
            action = int(uniform < chance / 2 if uniform < chance else q[row + 1] > q[row])
            pairs.append(row + action)
            (total, shown, ace), reward, done, _, _ = env.step(action)
        for pair in pairs:
            visits[pair] += 1
            q[pair] += (reward - q[pair]) * (
                2 / (visits[pair] + 1) if control else 1 / visits[pair]
            )
    return np.array(q)


@pytest.mark.benchmark(min_rounds=2)
@pytest.mark.parametrize("library", ["pgcore", "Numba", "Gymnasium"])
@pytest.mark.parametrize("control", [False, True])
def test_blackjack(measure, control, library):
    """Gymnasium plays a fiftieth of the million episodes, and its time is scaled up."""
    game, random, rng = tabular.blackjack(), np.full((704, 2), 0.5), np.random.default_rng(0)
    calls = {
        "pgcore": lambda: (
            (
                tabular.learn(game, tabular.MonteCarloControl(), episodes=10**6, rng=0)
                if control
                else tabular.monte_carlo_q(game, random, episodes=10**6, rng=0)
            ).q
        ),
        "Numba": lambda: in_numba(streams(rng), 10**6, control),
        "Gymnasium": lambda: in_gymnasium(20_000, control),
    }
    job = f"Blackjack {'control' if control else 'prediction'}, a million episodes"
    q = measure(job, library, calls[library], 1 / 50 if library == "Gymnasium" else 1).reshape(
        704, 2
    )
    policy = tabular.policy_iteration(game).policy if control else random
    errors = np.nan_to_num(q) - game.q_values(tabular.evaluate_policy(game, policy))
    assert game.start @ abs(errors).mean(axis=1) < (0.3 if library == "Gymnasium" else 0.05)
