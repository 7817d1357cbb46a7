"""An environment in Numba, which runs inside the rollout loop: stop a noisy cart at zero."""

import numba

import pgcore as pg


@numba.cfunc(pg.NativeEnvironment.RESET)
def reset(constants, state, random):
    state[0] = 2 * random[0] - 1
    return 0


@numba.cfunc(pg.NativeEnvironment.STEP)
def step(constants, t, state, action, random, reward):
    dt, gusts = constants[0], constants[1]
    state[1] += dt * action[0] + gusts * random[0]
    state[0] += dt * state[1]
    reward[0] = 1 - state[0] ** 2 - 0.01 * action[0] ** 2
    return 1 if abs(state[0]) > 2 else 0  # 1 ends the episode; a negative status is a failure


cart = pg.NativeEnvironment(
    step, reset, states=2, actions=1, constants=[0.1, 0.02], reset_random=(1, 0), step_random=(0, 1)
)
task = pg.Task(cart, pg.LinearGaussian(2, 1), horizon=50)

if __name__ == "__main__":
    run = pg.learn(task, pg.PolicyGradientTheorem(100), pg.Adam(0.1), episodes=10_000, rng=0)
    print(f"Return {run.returns[0]:.1f} before, {run.returns[-1]:.1f} after")
    assert run.returns[-1] > 45
