"""Tune a PID with anti-windup, on an oven whose heater saturates."""

import pgcore as pg

DT, ROOM = 5.0, 20.0  # seconds, °C
POWER = 2000.0  # watts


def reset(rng):
    return {"air": ROOM, "coil": ROOM, "wanted": rng.uniform(120, 220), "loss": rng.uniform(5, 8)}


def step(oven, action):
    warming = 25 * (oven["coil"] - oven["air"])
    coil = oven["coil"] + DT * (action[0] - warming) / 600
    air = oven["air"] + DT * (warming - oven["loss"] * (oven["air"] - ROOM)) / 900
    error = oven["wanted"] - air
    cost = error if error > 0 else -10 * error  # too hot is worse than too cold
    return oven | {"coil": coil, "air": air}, -cost / 100


def observe(oven, rng):
    return [oven["wanted"], oven["air"] + rng.normal(0, 0.3)]


def pid(gains, observation, memory):
    wanted, measured = observation
    error, rate = wanted - measured, (measured - memory["measured"]) / DT
    demand = gains["kp"] * error + memory["integral"] - gains["kd"] * rate
    power = min(max(demand, 0), POWER)
    # Back-calculation: what the heater cannot give drains the integral.
    change = gains["ki"] * error + gains["tracking"] * (power - demand)
    return power, {"integral": memory["integral"] + DT * change, "measured": measured}


law = pg.ControlLaw(
    pid,
    {"kp": 20.0, "ki": 0.5, "kd": 0.0, "tracking": 0.0},
    sigma=50.0,
    memory={"integral": 0.0, "measured": ROOM},
    bounds={"kp": (0, 300), "ki": (0, 5), "kd": (0, 3000), "tracking": (0, 0.2)},
    scales={"kp": 30, "ki": 0.5, "kd": 300, "tracking": 0.02},
)
oven = pg.Simulator(step, reset, observe=observe, actions=1, bounds=(0, POWER))
task = pg.Task(oven, law, horizon=200)
run = pg.learn(task, episodes=200, rng=0)

print(f"The cost fell from {-run.returns[0]:.1f} to {-run.returns[-1]:.1f}, with")
print({name: round(float(value), 3) for name, value in law.values(run.theta).items()})
assert run.returns[-1] > run.returns[0] / 5
