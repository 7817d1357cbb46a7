"""A rhythmic movement primitive learns to move MuJoCo's Swimmer. Needs gymnasium[mujoco]."""

import gymnasium

import pgcore as pg

policy = pg.RhythmicDMP(dof=2, basis=4, period=2.4, alpha=0)
task = pg.Task(gymnasium.make("Swimmer-v5"), policy, horizon=200, bounds=(-1.5, 1.5), evaluations=3)

before = task.evaluate(task.initial_theta())
run = pg.learn(task, episodes=200, rng=0)
after = task.evaluate(run.theta)
print(f"Return over 8 seconds: {before:.1f} before, {after:.1f} after")
assert after > before + 15
