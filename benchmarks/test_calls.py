"""Calls that simulate little or nothing."""

import gymnasium
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from peers.estimators_numpy import quadratic
from peers.numba_tools import OPTIONS

import pgcore as pg
import pgcore.gym

RNG = np.random.default_rng(0)


@numba.njit(**OPTIONS)
def network(first, second, states):
    actions = np.full((len(states), 1), second[0, 16])
    for i, (a, b, c) in enumerate(states):
        for unit in range(16):
            x = first[unit, 0] * a + first[unit, 1] * b + first[unit, 2] * c + first[unit, 3]
            actions[i, 0] += second[0, unit] * (1 - 2 / (np.exp(2 * x) + 1))
    return actions


@pytest.mark.parametrize("library", ["pgcore", "NumPy", "Numba"])
@pytest.mark.parametrize("n", [1, 10_001])
def test_act(measure, n, library):
    policy, states = pg.MLPGaussian(3, 1, 16), RNG.normal(size=(n, 3))
    first, second = policy.layers(theta := RNG.normal(size=policy.n_parameters))
    w, b, v, c = first[:, :3].T.copy(), first[:, 3], second[:, :16].T.copy(), second[:, 16]
    calls = {
        "pgcore": lambda: policy.act(theta, states),
        "NumPy": lambda: np.tanh(states @ w + b) @ v + c,
        "Numba": lambda: network(first, second, states),
    }
    assert_allclose(measure(f"policy.act, {n:,} states", library, calls[library]), calls["NumPy"]())


@pytest.mark.parametrize("library", ["pgcore", "NumPy"])
@pytest.mark.parametrize("n", [1, 10_001])
def test_features(measure, n, library):
    features, states = pg.features.Polynomial(2), RNG.normal(size=(n, 5))
    call = (lambda: features(states)) if library == "pgcore" else lambda: quadratic(states).T
    assert_allclose(measure(f"features, {n:,} states", library, call), features(states))


@pytest.mark.parametrize("library", ["pgcore", "NumPy"])
@pytest.mark.parametrize("n", [5, 1001])
def test_uneven_episodes(measure, n, library):
    """Lists of episodes that last from 1 to 10,000 steps."""
    lengths = np.random.default_rng(0).permutation(np.geomspace(1, 10_000, n).astype(int))
    scores, rewards = ([RNG.normal(size=(t, *shape)) for t in lengths] for shape in ([7], []))

    def ours():
        episodes = pg.Episodes(scores=scores, rewards=rewards)
        return pg.PolicyGradientTheorem().from_episodes(episodes).gradient

    def theirs():
        to_go, mean = [r[::-1].cumsum()[::-1] for r in rewards], np.zeros(10_000)
        for g in to_go:
            mean[: len(g)] += g
        mean /= n
        terms = np.array([(g - mean[: len(g)]) @ s for g, s in zip(to_go, scores, strict=True)])
        assert np.isfinite(terms).all()
        return terms.sum(axis=0) / (n - 1)

    job = f"from {n:,} uneven episodes"
    assert_allclose(measure(job, library, ours if library == "pgcore" else theirs), theirs())


@pytest.mark.parametrize("library", ["pgcore", "Gymnasium"])
@pytest.mark.parametrize("copies", [0, 5, 1001])
def test_gym_steps(measure, copies, library):
    name = "pgcore/CartPole-v0" if library == "pgcore" else "CartPole-v1"
    env = gymnasium.make_vec(name, copies) if copies else gymnasium.make(name)
    actions = [np.full(copies, t % 2) if copies else t % 2 for t in range(10)]

    def episode():
        env.reset()
        return sum(env.step(action)[1] for action in actions)

    assert np.all(measure(f"gym CartPole, {copies or 1:,} copies", library, episode, 10) == 10)


@pytest.mark.parametrize("library", ["pgcore", "NumPy"])
@pytest.mark.parametrize("job", ["value_iteration", "evaluate_policy"])
def test_the_smallest_grid(measure, job, library):
    world, policy = pg.tabular.four_by_three(), np.zeros(11, int)
    p, r = world.transitions.toarray().reshape(11, 4, 11), world.rewards

    def iterate():
        values, change = np.zeros(11), 1.0
        while change > 1e-10:
            before, values = values, (r + p @ values).max(axis=1)
            change = abs(values - before).max()
        return values

    def solve():
        chosen = np.arange(11), policy
        return np.linalg.solve(np.eye(11) - p[chosen], r[chosen])

    ours, theirs = {
        "value_iteration": (lambda: pg.tabular.value_iteration(world).values, iterate),
        "evaluate_policy": (lambda: pg.tabular.evaluate_policy(world, policy), solve),
    }[job]
    values = measure(f"{job}, 4×3 world", library, ours if library == "pgcore" else theirs)
    assert_allclose(values, theirs())
