"""A rhythmic movement primitive learns to move MuJoCo's Swimmer. Needs gymnasium[mujoco]."""

import gymnasium

import pgcore as pg

policy = pg.RhythmicDMP(dof=2, basis=6, period=1.6)
task = pg.Task(gymnasium.make("Swimmer-v5"), policy, horizon=200, bounds=(-2, 2), evaluations=3)

before = task.evaluate(task.initial_theta())
run = pg.learn(task, pg.FiniteDifferences(26, sigma=0.3), pg.UnitStep(1.0), episodes=312, rng=0)
after = task.evaluate(run.theta)
print(f"Return over 8 seconds: {before:.1f} before, {after:.1f} after")
assert after > before + 30
