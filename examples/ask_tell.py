"""Keep your own loop: learn to hold a drifting point at zero, on a rig that sometimes fails."""

import numpy as np

import pgcore as pg

task = pg.Task(pg.External(states=1, actions=1), pg.LinearGaussian(1, 1, sigma=0.2), horizon=15)
learner = pg.Learner(
    task, pg.PolicyGradientTheorem(20), pg.Adam(pg.Decay(0.1, 50), beta2=0.9), rng=0
)
rig = np.random.default_rng(0)

for _ in range(100):
    for request in reversed(learner.ask()):  # any order will do
        x, rewards = 1.0, []
        for _ in range(task.horizon):
            x += request.act([x])[0]
            rewards.append(-(x**2))
        if rig.random() > 0.1:  # one episode in ten is lost
            learner.tell(request, rewards)
    learner.update()

learner.save("rig.npz")
print(f"Gain {learner.theta[0]:.2f} (−1 is best) after {learner.episodes[-1]} episodes")
assert abs(learner.theta[0] + 1) < 0.2
