import gymnasium
import numba
import numpy as np
import pytest
from peers import control_numba
from peers.numba_tools import OPTIONS, THREADS, on_stack, streams

import pgcore as pg


@pytest.mark.parametrize("library", ["pgcore", "NumPy"])
@pytest.mark.parametrize("n", [24, 4800])
@pytest.mark.parametrize("given", ["scores", "noise"])
def test_from_episodes(measure, given, n, library):
    """Both sides check that their input is finite, and give a standard error."""
    rng = np.random.default_rng(0)
    noise, features, rewards = (
        rng.normal(size=shape) for shape in [(n, 200, 2), (200, 6), (n, 200)]
    )
    scores = (noise[..., None] * features[:, None]).reshape(n, 200, 12)

    def ours():
        if given == "scores":
            episodes = pg.Episodes(scores=scores, rewards=rewards)
        else:
            episodes = pg.Episodes.gaussian(
                noise=noise, features=features, sigma=1.0, rewards=rewards
            )
        estimate = pg.PolicyGradientTheorem().from_episodes(episodes)
        return estimate.gradient, estimate.standard_error

    def theirs():
        weights = np.empty_like(rewards)
        np.cumsum(rewards[:, ::-1], axis=1, out=weights[:, ::-1])
        weights -= weights.mean(axis=0)
        if given == "scores":
            terms = (weights[:, None] @ scores)[:, 0] * (n / (n - 1))
        else:
            terms = np.hstack([(noise[..., j] * weights) @ features for j in range(2)]) * (
                n / (n - 1)
            )
        assert np.isfinite(terms).all()
        return terms.mean(axis=0), terms.std(axis=0, ddof=1) / n**0.5

    result = measure(
        f"from {given}, {n:,} episodes", library, ours if library == "pgcore" else theirs
    )
    np.testing.assert_allclose(result, theirs())


@numba.njit(inline="always", **OPTIONS)
def oscillate(state, push):
    """A forced Van der Pol oscillator."""
    state[1] += 0.05 * ((1 - state[0] ** 2) * state[1] - np.sin(state[0]) + push)
    state[0] += 0.05 * state[1]
    return -(state[0] ** 2 + 0.1 * push**2)


@numba.njit(parallel=True, **OPTIONS)
def wholly_numba(theta, n, rngs):
    totals = np.zeros((THREADS, 16))
    for thread in numba.prange(THREADS):
        scores, to_go, state = np.empty((48, 200, 2)), np.empty((48, 200)), on_stack(2)
        rng = rngs[np.int64(thread)]
        for _ in range(thread, n // 48, THREADS):
            mean = np.zeros(200)
            for i in range(48):
                state[0], state[1] = rng.random(), 0.0
                for t in range(200):
                    noise = 0.5 * rng.standard_normal()
                    scores[i, t, 0], scores[i, t, 1] = 4 * noise * state[0], 4 * noise * state[1]
                    to_go[i, t] = oscillate(
                        state, theta[0] * state[0] + theta[1] * state[1] + noise
                    )
                for t in range(199, 0, -1):
                    to_go[i, t - 1] += to_go[i, t]
                for t in range(200):
                    mean[t] += to_go[i, t] / 48
            a = b = 0.0
            for i in range(48):
                for t in range(200):
                    a += scores[i, t, 0] * (to_go[i, t] - mean[t])
                    b += scores[i, t, 1] * (to_go[i, t] - mean[t])
            totals[thread, 0] += a
            totals[thread, 1] += b
    return totals.sum(axis=0)[:2] * 48 / (47 * n)


@pytest.mark.parametrize("library", ["pgcore", "Numba"])
def test_a_users_smallest_environment(measure, library):
    @numba.cfunc(pg.NativeEnvironment.RESET)
    def reset(constants, state, random):
        state[0] = random[0]
        return 0

    @numba.cfunc(pg.NativeEnvironment.STEP, **OPTIONS)
    def step(constants, t, state, action, random, reward):
        reward[0] = oscillate(state, action[0])
        return 0

    environment = pg.NativeEnvironment(
        step, reset, states=2, actions=1, reset_random=(1, 0), terminates=False
    )
    task, theta = pg.Task(environment, pg.LinearGaussian(2, 1), 200), np.array([-1.0, -2.0])
    estimator, rngs = pg.PolicyGradientTheorem(4800), streams(np.random.default_rng(0))
    calls = {
        "pgcore": lambda: estimator.estimate(task, theta, rng=0).gradient,
        "Numba": lambda: wholly_numba(theta, 4800, rngs),
    }
    gradient = measure("an oscillator cfunc, linear", library, calls[library])
    expected = estimator.estimate(task, theta, rng=1)
    assert np.all(abs(gradient - expected.gradient) < 7 * expected.standard_error)


@pytest.mark.parametrize("library", ["pgcore", "stepping"])
@pytest.mark.parametrize(
    ("name", "copies"),
    [("CartPole-v1", 0), ("Pendulum-v1", 0), ("Pendulum-v1", 8), ("Swimmer-v5", 0)],
)
def test_gymnasium(measure, name, copies, library):
    """Against the environment alone, taking as many steps with actions made beforehand."""
    env = gymnasium.make_vec(name, copies, "sync") if copies else gymnasium.make(name)
    seen = gymnasium.make(name).observation_space.shape[0]
    policy = pg.LinearSoftmax(4, 2) if "Cart" in name else pg.LinearGaussian(seen, 1 + (seen > 3))
    task, theta = pg.Task(env, policy, 200), np.zeros(policy.n_parameters)
    theta[-2:] = [3, 1] if policy.discrete else 0
    batch = task.rollout(theta, 24, rng=0)
    steps = [env.action_space.sample() for _ in range(200)]
    episodes = [steps] * (24 // copies) if copies else [
        list(a[:n].tolist() if policy.discrete else a[:n].astype(np.float32).clip(-1, 1))
        for a, n in zip(batch.actions, batch.lengths, strict=True)
    ]  # fmt: skip

    def stepping():
        for i, actions in enumerate(episodes):
            env.reset()
            if policy.discrete:  # so that the same actions keep the pole up as long
                env.unwrapped.state = batch.states[i, 0]
            for action in actions:
                if env.step(action)[2] is True:
                    break

    estimator = pg.PolicyGradientTheorem(24)
    call = stepping if library == "stepping" else lambda: estimator.estimate(task, theta, rng=0)
    measure(f"Gymnasium {name}" + f" × {copies}" * bool(copies), library, call)


@pytest.mark.parametrize("library", ["pgcore", "Numba"])
@pytest.mark.parametrize("hidden", [(), (16,)])
def test_a_users_pendulum(measure, hidden, library):
    @numba.cfunc(pg.NativeEnvironment.RESET)
    def reset(constants, x, random):
        x[2], x[3] = 2 * random[0] - 1, np.pi * (2 * random[1] - 1)
        x[0], x[1] = np.cos(x[3]), np.sin(x[3])
        return 0

    @numba.cfunc(pg.NativeEnvironment.STEP, **OPTIONS)
    def step(constants, t, x, action, random, reward):
        reward[0], _ = control_numba.pendulum(x, action[0])
        return 0

    sizes = {"states": 4, "observed": 3, "actions": 1, "reset_random": (2, 0), "terminates": False}
    policy = pg.MLPGaussian(3, 1, hidden) if hidden else pg.LinearGaussian(3, 1)
    task, rng = (
        pg.Task(pg.NativeEnvironment(step, reset, **sizes), policy, 200),
        np.random.default_rng(0),
    )
    theta, estimator = rng.normal(0, 0.2, task.n_parameters), pg.PolicyGradientTheorem(4096)
    calls = {
        "pgcore": lambda: estimator.estimate(task, theta, rng=0).gradient,
        "Numba": lambda: control_numba.gradient((False, hidden, 200, 0.5), theta, 4096, rng),
    }
    gradient = measure(f"a Pendulum cfunc, {hidden or 'linear'}", library, calls[library])
    expected = estimator.estimate(task, theta, rng=1)
    assert np.all(abs(gradient - expected.gradient) < 7 * expected.standard_error)
