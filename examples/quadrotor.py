"""A quadrotor learns to fly to a point and hover, without being told its mass."""

import numpy as np

import pgcore as pg

DT, GRAVITY = 0.02, np.array([0, 0, -9.81])
INERTIA = np.array([0.01, 0.012, 0.02])  # kg m²
HOVER = 9.81 / 4  # newtons from each rotor, at the nominal mass of 1 kg
MIXER = np.array([[0.1, -0.1, -0.1, 0.1], [0.1, 0.1, -0.1, -0.1], [0.02, -0.02, 0.02, -0.02]])


def reset(rng):
    return {
        "position": rng.uniform(-1, 1, 3),
        "velocity": np.zeros(3),
        "attitude": np.array([1.0, 0, 0, 0]),  # a quaternion
        "spin": np.zeros(3),
        "mass": rng.uniform(0.8, 1.2),  # drawn anew for each episode
    }


def step(state, action, rng):
    thrusts, spin = HOVER + action, state["spin"]
    w, axis = state["attitude"][0], state["attitude"][1:]
    up = np.array([0, 0, 1]) + 2 * np.cross(axis, np.cross(axis, [0, 0, 1]) + np.array([0, 0, w]))
    force = thrusts.sum() * up - 0.3 * state["velocity"] + rng.normal(0, 0.2, 3)

    velocity = state["velocity"] + DT * (force / state["mass"] + GRAVITY)
    position = state["position"] + DT * velocity
    spin = spin + DT * (MIXER @ thrusts - np.cross(spin, INERTIA * spin) - 0.02 * spin) / INERTIA
    attitude = state["attitude"] + DT / 2 * np.append(-axis @ spin, w * spin + np.cross(axis, spin))
    attitude /= np.linalg.norm(attitude)

    moved = {"position": position, "velocity": velocity, "attitude": attitude, "spin": spin}
    distance = np.linalg.norm(position)
    return state | moved, 1 - distance / 3, distance > 3 or up[2] < 0


def observe(state, rng):
    """The mass stays hidden, and the position is measured with an error."""
    measured = state["position"] + rng.normal(0, 0.01, 3)
    return np.concatenate([measured, state["velocity"], state["attitude"][1:], state["spin"]])


quadrotor = pg.Simulator(step, reset, observe=observe, actions=4, bounds=(-2, 2))
task = pg.Task(quadrotor, pg.LinearGaussian(12, 4, sigma=0.3), horizon=200)
run = pg.learn(task, pg.PolicyGradientTheorem(300), pg.Adam(0.01), episodes=90_000, rng=0)

flights = task.rollout(run.theta, 1000, explore=False, rng=1)
final = quadrotor.unpack(flights.final_states)
miss = np.linalg.norm(final["position"], axis=1)
print(f"{flights.terminated.mean():.1%} crash, and half end within {np.median(miss):.2f} m")
assert flights.terminated.mean() < 0.01
assert np.median(miss) < 0.2
