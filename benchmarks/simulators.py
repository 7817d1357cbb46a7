"""Simulators as users write them: one step of one system, in NumPy."""

import numpy as np

import pgcore as pg

# Twins of the built-in environments.


def cart_pole_reset(rng):
    return rng.uniform(-0.05, 0.05, size=4)


def cart_pole_step(state, action):
    gravity, pole_mass, total_mass, half_length, dt = 9.8, 0.1, 1.1, 0.5, 0.02
    x, x_dot, angle, angle_dot = state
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
    return pg.Simulator(pendulum_step, pendulum_reset, observe=pendulum_observe, actions=1, **options)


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
