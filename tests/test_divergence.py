import re

import numpy as np
import pytest

import pgcore as pg

ZERO, DMP = np.zeros(12), pg.RhythmicDMP(2)


def test_a_divergence_names_the_first_rollout_and_step():
    task = pg.Task(pg.Swimmer(max_torque=1e300), pg.RhythmicDMP(2, sigma=110), 200)
    messages = set()
    for workers in 1, 2, 5:
        with pytest.raises(pg.DivergenceError) as error:
            pg.Reinforce(480).estimate(task, ZERO, rng=0, workers=workers)
        messages.add(str(error.value))
    (message,) = messages
    rollout, step = map(int, re.match(r"rollout (\d+) diverged at step (\d+)", message).groups())
    shorter = pg.Task(task.environment, task.policy, step)
    assert abs(shorter.rollout(ZERO, rollout + 1, rng=0).final_states[rollout]).max() > 1e4


def test_a_divergence_names_the_parameter_vector():
    task = pg.Task(pg.Swimmer(max_torque=1e300), DMP, 200)
    with pytest.raises(pg.DivergenceError, match=r"theta\[70\]"):
        task.evaluate(1e9 * np.eye(100, 12, k=-70)[:71])
