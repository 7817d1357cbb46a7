"""The training kernels, against JAX's derivatives of the losses as the papers write them.

After Adam's first step its mean is a tenth of the gradient, which is how these tests see that.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg
from pgcore._kernels.neural import off_policy, on_policy
from pgcore.methods import replay
from pgcore.methods.actor import Actor
from pgcore.neural.moments import Moments
from pgcore.neural.shapes import DenseShape, adam, in_single


def planes_of(shape, rng):
    planes = np.zeros((3, shape.n_parameters), np.float32)
    planes[0] = 0.3 * rng.normal(size=shape.n_parameters)
    return planes


def forward(shape, weights, x):
    for k, layer in enumerate(shape.layers(weights)):
        if k and shape.normalised:
            x = jax.nn.relu(x / jnp.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-6))
        elif k:
            x = jnp.tanh(x)
        x = x @ layer[:, : x.shape[-1]].T + (layer[:, -1] if shape.bias else 0)
    return x


def assert_gradient(network, loss, planes):
    truth = np.asarray(jax.jit(jax.grad(loss))(planes[0]))
    assert abs(truth).max() > 1e-4
    assert_allclose(10 * network.packed()[1], truth, atol=3e-4 * abs(truth).max())


def one_step(n, **options):
    return {"epochs": 1, "minibatch": n, "adam": adam(0.01, **options), "key": 0}


@settings(max_examples=12)
@given(
    hidden=st.lists(st.sampled_from([2, 7, 16, 33, 80]), max_size=3),
    inputs=st.integers(1, 20),
    n=st.integers(1, 200),
    normalised=st.booleans(),
)
def test_regression_of_any_shape(hidden, inputs, n, normalised):
    rng, shape = np.random.default_rng(n), DenseShape((inputs, *hidden, 1), True, normalised)
    x, y = in_single(rng.normal(size=(n, inputs))), in_single(rng.normal(size=n))
    network = on_policy.Network(shape, planes := planes_of(shape, rng))
    assert_array_equal(network.packed(), planes)
    assert_allclose(on_policy.predict(network, x), forward(shape, planes[0], x)[:, 0], atol=2e-4)
    on_policy.regress(network, x, y, one_step(n))
    assert_gradient(network, lambda w: 0.5 * ((forward(shape, w, x) - y) ** 2).mean(), planes)


def test_adam_with_a_shortened_gradient_and_weight_decay():
    rng, shape = np.random.default_rng(0), DenseShape((3, 1), bias=False)
    x, y = in_single(rng.normal(size=(50, 3))), in_single(rng.normal(size=50))
    network = on_policy.Network(shape, planes := planes_of(shape, rng))
    on_policy.regress(network, x, y, one_step(50, weight_decay=0.5, longest=0.1) | {"epochs": 20})
    w, mean, square = planes.astype(float)
    for t in range(1, 21):
        g = x.T @ (x @ w - y[:, 0]) / 50
        g *= min(1, 0.1 / np.linalg.norm(g))
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
        w = w - 0.01 * (0.5 * w + mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8))
    assert_allclose(network.packed()[0], w, atol=1e-5)


@pytest.mark.parametrize("head", ["fixed σ", "learned σ", "softmax", "masked"])
def test_the_clipped_objective(head):
    rng, n, gaussian = np.random.default_rng(0), 150, "σ" in head
    shape = DenseShape((5, 20, 3), extras=3 * (head == "learned σ"))
    x, advantages, planes = rng.normal(size=(n, 5)), rng.normal(size=n), planes_of(shape, rng)
    actions = rng.normal(size=(n, 3)) if gaussian else rng.integers(3, size=(n, 1))
    allowed = (rng.random((n, 3)) < 0.5) | (actions == np.arange(3)) | (head != "masked")
    log_sigmas = np.log([0.5, 1, 2], dtype=np.float32)[: 3 * gaussian]

    def log_probability_and_entropy(w):
        out = forward(shape, w, x)
        if gaussian:
            logs = log_sigmas + (w[-3:] if shape.extras else 0)
            return jax.scipy.stats.norm.logpdf(actions, out, jnp.exp(logs)).sum(1), logs.sum()
        logs = jax.nn.log_softmax(jnp.where(allowed, out, -1e4))
        return logs[np.arange(n), actions[:, 0]], -(jnp.exp(logs) * logs).sum(axis=1).mean()

    def loss(w):
        now, entropy = log_probability_and_entropy(w)
        ratios = jnp.exp(now - old)
        gains = jnp.minimum(ratios * advantages, ratios.clip(0.8, 1.2) * advantages)
        return -gains.mean() - 0.3 * entropy

    change = rng.normal(0, 0.3, n)
    old = np.asarray(log_probability_and_entropy(planes[0])[0]) - change
    table = in_single(advantages, old, actions, allowed[:, : 3 * (head == "masked")])
    network = on_policy.Network(shape, planes)
    kl, clipped = on_policy.ascend(network, in_single(x), table, log_sigmas, 0.2, 0.3, one_step(n))
    assert_gradient(network, loss, planes)
    assert kl == pytest.approx((np.expm1(change) - change).mean(), rel=1e-3)
    beyond = np.where(advantages > 0, np.exp(change) > 1.2, np.exp(change) < 0.8)
    assert clipped == pytest.approx(beyond.mean())


@pytest.mark.parametrize("choices", [0, 3])
def test_an_off_policy_update(choices):
    """The replay has one step, so every sample is that one."""
    rng, quantiles, kept = np.random.default_rng(1), 8, 6
    actor_shape = DenseShape((4, 12, choices or 2))
    shape = DenseShape((4 if choices else 6, 24, 24, quantiles * (choices or 1)), normalised=True)
    (x, following), reward, discount = rng.normal(size=(2, 4)), 0.7, 0.9
    masks, action = np.array([[1, 0, 1], [0, 1, 1]])[:, :choices], [2] if choices else [0.3, -0.2]
    rows = [
        [*x, *masks[0], *action, reward, discount, 1],
        [*following, *masks[1], *action, 0, 0, 0],
    ]
    width = len(rows[0])
    columns = replay.Columns(4, 4 + choices, *range(width - 3, width + 1))
    planes = [planes_of(s, rng) for s in (actor_shape, shape, shape)]
    actor, critic, target = map(off_policy.Network, (actor_shape, shape, shape), planes)
    limits = np.float32([[-9, -9], [9, -3]])  # the second action is beyond its own
    options = dict(actor_period=1, quantiles=quantiles, kept=kept, choices=choices)
    options |= dict(target_rate=0.25, smoothing=0, restoring=0.1, shrinking=0.01, entropy=0.3)
    options |= dict(temperature_rate=0.02, actor=adam(0.01), critic=adam(0.01))
    numbers = np.zeros(width, np.float32), np.ones(width, np.float32), limits, np.ones(99, "f")
    networks = actor, critic, target
    off_policy.Trainer(
        options, columns._asdict(), np.float32(rows), *numbers, networks, np.log(0.5), 0
    ).train(1)

    def values(w, state, action):
        inputs = state if choices else jnp.append(state, jnp.asarray(action))
        return forward(shape, w, inputs).reshape(-1, quantiles)

    def softmax(logits, mask):
        return jax.nn.softmax(jnp.where(mask, logits, -1e4))

    ahead = forward(actor_shape, planes[0][0], following)
    later = values(planes[2][0], following, None if choices else ahead.clip(*limits))
    targets = reward + discount * (softmax(ahead, masks[1]) @ later if choices else later[0])[:kept]

    def critics_loss(w):
        errors = targets - values(w, x, action)[action[0] if choices else 0][:, None]
        levels = (np.arange(quantiles)[:, None] + 0.5) / quantiles
        huber = jnp.where(abs(errors) < 1, errors**2 / 2, abs(errors) - 0.5)
        return 2 * (abs(levels - (errors < 0)) * huber).mean()

    def actors_loss(w):
        out = forward(actor_shape, w, x)
        if choices:
            best = softmax(values(planes[1][0], x, None).mean(axis=1) / 0.5, masks[0])
            return -best @ jnp.log(softmax(out, masks[0]) + 1e-30)
        within = jax.lax.stop_gradient(out).clip(*limits)
        slopes = jax.grad(lambda a: -values(planes[1][0], x, a).mean())(within)
        slopes = jnp.where(slopes * (out - within) < 0, 0, slopes)
        return slopes @ out + 0.05 * ((out - within) ** 2).sum() + 0.005 * out @ out

    assert_gradient(critic, critics_loss, planes[1])
    assert_gradient(actor, actors_loss, planes[0])
    assert_allclose(target.packed()[0], 0.75 * planes[2][0] + 0.25 * critic.packed()[0], atol=1e-6)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_running_moments_are_those_of_all_the_rows(sizes):
    rows, merged = 1e6 + np.random.default_rng(0).normal(size=(sum(sizes), 3)), Moments.empty(3)
    for piece in np.split(rows, np.cumsum(sizes)[:-1]):
        merged = np.array(Moments.of(piece, merged))
    truth = [[len(rows)] * 3, rows.mean(0), rows.var(0), rows.min(0), rows.max(0)]
    assert_allclose(merged, truth, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("policy", [pg.LinearGaussian(2, 2), pg.MLPGaussian(2, 2, (5, 4))])
def test_theta_on_raw_observations_is_the_network_on_normalised_ones(policy):
    rng, bounds = np.random.default_rng(0), ([10, -1e-3], [30, 1e-3])
    actor = Actor(pg.Task(pg.External(states=2, actions=2, bounds=bounds), policy, 5))
    states, weights = rng.normal([500, 0], [20, 1e-4], (40, 2)), rng.normal(size=policy.n_weights)
    scaling = actor.scaling(np.array(Moments.of(states)))
    theta = actor.theta(weights, scaling)
    outputs = (policy.act(theta, states) - actor.centre) / [10, 1e-3]
    assert_allclose(outputs, policy.act(weights, scaling(states)), atol=1e-9)
    assert_allclose(actor.weights(theta, scaling), weights, atol=1e-9)


def test_replayed_steps_look_ahead_to_their_episodes_end():
    task = pg.Task(pg.External(actions=1), pg.MLPGaussian(1, 1), 9)
    episodes = pg.Episodes.from_policy(
        task.policy, task.initial_theta(), states=[[0, 1, 2], [4, 5]], actions=[[0] * 3, [0] * 2],
        rewards=[[1, 2, 4], [8, 16]], final_states=[[3], [6]], terminated=[True, False],
    )  # fmt: skip
    rows = replay.rows_of(Actor(task), episodes, episodes.observations, 0.5, 2)
    states, _, rewards, discounts, jumps = rows.T
    assert_array_equal(states, range(7))
    assert_array_equal(rewards, [2, 4, 4, 0, 16, 16, 0])
    assert_array_equal(discounts, [0.25, 0, 0, 0, 0.25, 0.5, 0])
    assert_array_equal(jumps, [2, 2, 1, 0, 2, 1, 0])


@given(st.lists(st.integers(1, 30), min_size=1, max_size=12))
def test_the_replay_keeps_the_latest_rows_and_changes_no_earlier_table(sizes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "MOST_ROWS", 24)
        tables, total = [(np.empty((0, 1), np.float32), 0)], 0
        for size in sizes:
            rows = in_single(np.arange(total, total := total + size))
            tables.append((replay.appended(tables[-1][0], rows), total))
    for table, end in tables:
        assert min(end, 18) <= len(table) <= 24
        assert_array_equal(table[:, 0], range(end - len(table), end))
