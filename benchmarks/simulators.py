"""Simulators as users write them: one step of one system, in NumPy."""

import numpy as np

import pgcore as pg

# Twins of the built-in environments.


def cart_pole_reset(rng):
    return rng.uniform(-0.05, 0.05, size=4)


def cart_pole_step(state, action):
    gravity, pole_mass, total_mass, half_length, dt = 9.8, 0.1, 1.1, 0.5, 0.02
    _, x_dot, angle, angle_dot = state
    force = 10.0 if action == 1 else -10.0
    cos, sin = np.cos(angle), np.sin(angle)
    drive = (force + pole_mass * half_length * angle_dot**2 * sin) / total_mass
    turn = (gravity * sin - cos * drive) / (half_length * (4 / 3 - pole_mass * cos**2 / total_mass))
    push = drive - pole_mass * half_length * turn * cos / total_mass
    state = state + dt * np.array([x_dot, push, angle_dot, turn])
    return state, 1.0, abs(state[0]) > 2.4 or abs(state[2]) > np.radians(12)


def cart_pole(**options):
    return pg.Simulator(cart_pole_step, cart_pole_reset, choices=2, **options)


def pendulum_reset(rng):
    return {"rate": rng.uniform(-1, 1), "angle": rng.uniform(-np.pi, np.pi)}


def pendulum_step(state, action):
    torque, tilt = np.clip(action[0], -2, 2), (state["angle"] + np.pi) % (2 * np.pi) - np.pi
    cost = tilt**2 + 0.1 * state["rate"] ** 2 + 0.001 * torque**2
    rate = np.clip(state["rate"] + 0.05 * (15 * np.sin(state["angle"]) + 3 * torque), -8, 8)
    return {"rate": rate, "angle": state["angle"] + 0.05 * rate}, -cost


def pendulum_observe(state):
    return [np.cos(state["angle"]), np.sin(state["angle"]), state["rate"]]


def pendulum(**options):
    return pg.Simulator(
        pendulum_step, pendulum_reset, observe=pendulum_observe, actions=1, **options
    )


def swimmer(n=3, **options):
    """From the equations in docs/swimmer.md."""
    dt, levers = 0.01, np.tri(n, k=-1) + np.eye(n) / 2
    levers -= levers.mean(axis=0)
    gram = levers.T @ levers

    def step(state, action):
        angle, rate, velocity, target, position = np.split(state, np.cumsum([n, n, 2, n - 1]))
        torque = np.clip(100 * (target - np.diff(angle)) + 2 * (action - np.diff(rate)), -30, 30)
        along = np.stack([np.cos(angle), np.sin(angle)], axis=1)
        normal = np.stack([-along[:, 1], along[:, 0]], axis=1)
        speeds = velocity + levers @ (rate[:, None] * normal)
        drag = -7.5 * np.sum(speeds * normal, axis=1, keepdims=True) * normal
        drag -= 0.3 * np.sum(speeds * along, axis=1, keepdims=True) * along
        moments = np.sum(normal * (levers.T @ drag), axis=1) - 7.5 * rate / 12
        moments -= (gram * (along @ normal.T)) @ rate**2
        moments[1:] += torque
        moments[:-1] -= torque
        rate = rate + dt * np.linalg.solve(gram * (along @ along.T) + np.eye(n) / 12, moments)
        velocity = velocity + dt * drag.mean(axis=0)
        parts = angle + dt * rate, rate, velocity, target + dt * action, position + dt * velocity
        return np.concatenate(parts), 1e-2 * velocity[0] - 1e-6 * torque @ torque

    return pg.Simulator(step, lambda: np.zeros(3 * n + 3), actions=n - 1, dt=dt, **options)


# Others, which start near zero.


def cart(x, u):
    speed = x[1] + 0.1 * u[0]
    position = x[0] + 0.1 * speed
    return [position, speed], 1 - position**2 - 0.01 * u[0] ** 2


INERTIA = np.array([0.01, 0.012, 0.02])
MIXER = np.array([[0.1, -0.1, -0.1, 0.1], [0.1, 0.1, -0.1, -0.1], [0.02, -0.02, 0.02, -0.02]])


def quadrotor(x, u):
    dt, position, velocity, w, axis, spin = 0.01, x[:3], x[3:6], 1 + x[6], x[7:10], x[10:]
    thrusts, (a, b, c) = 2.45 + 0.1 * u, axis
    up = np.array([2 * (a * c + w * b), 2 * (b * c - w * a), 1 - 2 * (a * a + b * b)])
    drag = 0.1 * np.linalg.norm(velocity) * velocity
    velocity = velocity + dt * (thrusts.sum() * up - [0, 0, 9.8] - drag)
    spin = spin + dt * (MIXER @ thrusts - np.cross(spin, INERTIA * spin)) / INERTIA
    w, axis = w - dt / 2 * (axis @ spin), axis + dt / 2 * (w * spin + np.cross(axis, spin))
    scale, position = 1 / np.sqrt(w * w + axis @ axis), position + dt * velocity
    state = np.concatenate([position, velocity, [scale * w - 1], scale * axis, spin])
    return state, -(position @ position) - 0.1 * (spin @ spin)


def two_link_rates(x, torque):
    cos, sin, lower = np.cos(x[1]), np.sin(x[1]), 4.9 * np.sin(x[0] + x[1])
    m11, m12, m22 = 3.5 + cos, 1.25 + 0.5 * cos, 1.25
    f1 = 0.5 * sin * x[3] * (x[3] + 2 * x[2]) - 14.7 * np.sin(x[0]) - lower - 0.3 * x[2]
    f2 = torque - 0.5 * sin * x[2] ** 2 - lower - 0.3 * x[3]
    determinant = m11 * m22 - m12 * m12
    return np.array(
        [x[2], x[3], (m22 * f1 - m12 * f2) / determinant, (m11 * f2 - m12 * f1) / determinant]
    )


def two_links(x, u):
    dt, k1 = 0.05, two_link_rates(x, u[0])
    k2 = two_link_rates(x + dt / 2 * k1, u[0])
    k3 = two_link_rates(x + dt / 2 * k2, u[0])
    k4 = two_link_rates(x + dt * k3, u[0])
    x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return x, -np.cos(x[0]) - np.cos(x[0] + x[1])


def rope(x, u):
    """Eight masses on springs hang from a fixed point, and the action pulls the last."""
    dt, (shifts, speeds) = 0.004, x.reshape(2, 8, 2)
    for _ in range(16):
        links = np.diff(shifts, axis=0, prepend=0) - [0, 1]
        pulls = 400 * (1 - 1 / np.linalg.norm(links, axis=1, keepdims=True)) * links
        speeds = speeds + dt * (np.diff(pulls, axis=0, append=[u]) - 0.5 * speeds - [0, 9.8])
        shifts = shifts + dt * speeds
    return np.ravel([shifts, speeds]), -((shifts[-1, 0] - 1) ** 2)


SIZES = {cart: (2, 1), quadrotor: (13, 4), two_links: (4, 1), rope: (32, 2)}  # states and actions


def near_zero(step):
    states, actions = SIZES[step]
    return pg.Simulator(step, lambda rng: rng.normal(0, 0.1, states), actions=actions)
