"""PPO wholly in JAX, in float32: the environments, the advantages and Adam in one compiled scan.

It has pg.PPO's networks, objective and settings. Its copies run on across batches, and it leaves
out the normalisation of observations and returns, which only spares it time.
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax

HIDDEN = 64, 64


def pendulum_reset(key):
    return jax.random.uniform(key, (2,), jnp.float32, -1, 1) * np.float32([np.pi, 1])


def pendulum_step(x, action, key):
    torque, tilt = jnp.clip(2 * action[0], -2, 2), (x[0] + np.pi) % (2 * np.pi) - np.pi
    rate = jnp.clip(x[1] + 0.05 * (15 * jnp.sin(x[0]) + 3 * torque), -8, 8)
    cost = tilt**2 + 0.1 * x[1] ** 2 + 0.001 * torque**2
    return jnp.stack([x[0] + 0.05 * rate, rate]), -cost, False


def pendulum_observe(x, key):
    return jnp.stack([jnp.cos(x[0]), jnp.sin(x[0]), x[1]])


INERTIA, UP = np.float32([0.01, 0.012, 0.02]), np.float32([0, 0, 1])
MIXER = np.float32([[0.1, -0.1, -0.1, 0.1], [0.1, 0.1, -0.1, -0.1], [0.02, -0.02, 0.02, -0.02]])


def quadrotor_reset(key):
    """As in examples/quadrotor.py: position, velocity, attitude, spin and mass."""
    u = jax.random.uniform(key, (4,), jnp.float32, -1, 1)
    return jnp.concatenate([u[:3], np.eye(10, dtype=np.float32)[3], 1 + 0.2 * u[3:]])


def quadrotor_step(x, action, key):
    position, velocity, (w,), axis, spin, mass = jnp.split(x, [3, 6, 7, 10, 13])
    thrusts = 9.81 / 4 + jnp.clip(2 * action, -2, 2)
    up = UP + 2 * jnp.cross(axis, jnp.cross(axis, UP) + w * UP)
    force = thrusts.sum() * up - 0.3 * velocity + 0.2 * jax.random.normal(key, (3,), jnp.float32)
    velocity += 0.02 * (force / mass - 9.81 * UP)
    position += 0.02 * velocity
    torque = (MIXER * thrusts).sum(axis=1) - jnp.cross(spin, INERTIA * spin) - 0.02 * spin
    spin += 0.02 * torque / INERTIA
    attitude = x[6:10] + 0.01 * jnp.append(-(axis * spin).sum(), w * spin + jnp.cross(axis, spin))
    x = jnp.concatenate([position, velocity, attitude / jnp.linalg.norm(attitude), spin, mass])
    distance = jnp.linalg.norm(position)
    return x, 1 - distance / 3, (distance > 3) | (up[2] < 0)


def quadrotor_observe(x, key):
    error = 0.01 * jax.random.normal(key, (3,), jnp.float32)
    return jnp.concatenate([x[:3] + error, x[3:6], x[7:13]])


# Its functions, the sizes of an observation and an action, and a scale for the rewards.
MODELS = {
    "Pendulum": (pendulum_reset, pendulum_step, pendulum_observe, 3, 1, 1 / 400),
    "quadrotor": (quadrotor_reset, quadrotor_step, quadrotor_observe, 12, 4, 1 / 30),
}


def layers_for(key, inputs, outputs):
    sizes = list(pairwise((inputs, *HIDDEN, outputs)))
    gains = [a**-0.5 for a, _ in sizes[:-1]] + [0.0]
    keys = jax.random.split(key, len(sizes))
    return [
        (gain * jax.random.normal(own, size, jnp.float32), jnp.zeros(size[1], jnp.float32))
        for own, size, gain in zip(keys, sizes, gains, strict=True)
    ]


def network(layers, x):
    for weights, biases in layers[:-1]:
        x = jnp.tanh(x @ weights + biases)
    return x @ layers[-1][0] + layers[-1][1]


def log_probability(parameters, seen, actions):
    z = (actions - network(parameters["actor"], seen)) * jnp.exp(-parameters["log_sigma"])
    return (-0.5 * z * z - parameters["log_sigma"]).sum(axis=-1)


def trainer(name, ppo, updates, copies, horizon=200):
    """A compiled function from a seed to the mean reward of each update's steps."""
    reset, step, observe, inputs, outputs, scale = MODELS[name]
    adam = optax.flatten(
        optax.chain(optax.clip_by_global_norm(0.5), optax.adam(ppo.rate, eps=1e-5))
    )

    def for_each(function, key, *arguments):
        return jax.vmap(function)(*arguments, jax.random.split(key, copies))

    def loss(parameters, seen, actions, old, advantages, targets):
        ratios = jnp.exp(log_probability(parameters, seen, actions) - old)
        limited = ratios.clip(1 - ppo.clip, 1 + ppo.clip)
        errors = network(parameters["critic"], seen)[:, 0] - targets
        return (0.5 * errors**2 - jnp.minimum(ratios * advantages, limited * advantages)).mean()

    def descend(carry, minibatch):
        change, moments = adam.update(jax.grad(loss)(carry[0], *minibatch), carry[1])
        return (optax.apply_updates(carry[0], change), moments), None

    def update(carry, key):
        (parameters, moments), world = carry

        def advance(world, key):
            (x, t), keys = world, jax.random.split(key, 4)
            seen = for_each(observe, keys[0], x)
            noise = jax.random.normal(keys[1], (copies, outputs), jnp.float32)
            actions = network(parameters["actor"], seen) + jnp.exp(parameters["log_sigma"]) * noise
            x, rewards, ended = for_each(step, keys[2], x, actions)
            over = ended | (t + 1 == horizon)
            x = jnp.where(over[:, None], for_each(reset, keys[3]), x)
            return (x, jnp.where(over, 0, t + 1)), (seen, actions, rewards, ended, over)

        def go_back(carry, now):
            (advantage, following), (value, reward, ended, over) = carry, now
            following = jnp.where(over, value * ~ended, following)  # its own stands in at a cut
            error = scale * reward + ppo.discount * following - value
            advantage = error + ppo.discount * ppo.trace_decay * ~over * advantage
            return (advantage, value), advantage

        acting, ordering = jax.random.split(key)
        world, (seen, actions, *outcomes) = jax.lax.scan(
            advance, world, jax.random.split(acting, ppo.steps // copies)
        )
        values = network(parameters["critic"], seen)[..., 0]
        last = jnp.zeros_like(values[0]), values[-1]
        advantages = jax.lax.scan(go_back, last, (values, *outcomes), reverse=True)[1]
        standard = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        batch = (
            seen,
            actions,
            log_probability(parameters, seen, actions),
            standard,
            values + advantages,
        )
        orders = jax.vmap(lambda own: jax.random.permutation(own, ppo.steps))(
            jax.random.split(ordering, ppo.epochs)
        ).reshape(-1, ppo.minibatch)
        minibatches = [x.reshape(ppo.steps, *x.shape[2:])[orders] for x in batch]
        learned = jax.lax.scan(descend, (parameters, moments), minibatches)[0]
        return (learned, world), outcomes[0].mean()

    @jax.jit
    def train(seed):
        keys = jax.random.split(jax.random.key(seed), 4)
        parameters = {"actor": layers_for(keys[0], inputs, outputs)}
        parameters["critic"] = layers_for(keys[1], inputs, 1)
        parameters["log_sigma"] = jnp.full(outputs, np.log(0.5), jnp.float32)
        start = (
            (parameters, adam.init(parameters)),
            (for_each(reset, keys[2]), jnp.zeros(copies, int)),
        )
        return jax.lax.scan(update, start, jax.random.split(keys[3], updates))[1]

    return lambda seed: np.asarray(train(seed))
