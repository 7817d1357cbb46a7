"""REINFORCE, GPOMDP and eNAC on Gymnasium's Pendulum, against MushroomRL if it is installed."""

import gymnasium
import numpy as np
import pytest

import pgcore as pg

pytestmark = pytest.mark.filterwarnings("ignore")
mushroom = pytest.importorskip("mushroom_rl")
METHODS = {"REINFORCE": pg.Reinforce, "GPOMDP": pg.PolicyGradientTheorem, "eNAC": pg.EpisodicNAC}


def theirs(name, env):
    from mushroom_rl.algorithms import policy_search
    from mushroom_rl.approximators import Regressor
    from mushroom_rl.approximators.parametric import LinearApproximator
    from mushroom_rl.core import Core, Environment, MDPInfo
    from mushroom_rl.policy import GaussianPolicy
    from mushroom_rl.utils.optimizers import SGDOptimizer
    from mushroom_rl.utils.spaces import Box

    class Wrapped(Environment):
        """MushroomRL's own wrapper needs the older gym package."""

        def reset(self, state=None):
            return env.reset()[0]

        def step(self, action):
            state, reward, terminated, _, info = env.step(action)
            return state, reward, terminated, info

    spaces = (Box(space.low, space.high) for space in (env.observation_space, env.action_space))
    wrapped = Wrapped(MDPInfo(*spaces, 1.0, 200))
    policy = GaussianPolicy(
        Regressor(LinearApproximator, input_shape=(3,), output_shape=(1,)), np.eye(1) / 4
    )
    core = Core(getattr(policy_search, name)(wrapped.info, policy, SGDOptimizer(1e-6)), wrapped)

    def learn():
        core.learn(n_episodes=48, n_episodes_per_fit=24, quiet=True)
        return policy.get_weights()

    return learn


@pytest.mark.benchmark(min_rounds=2)
@pytest.mark.parametrize("library", ["pgcore", "MushroomRL"])
@pytest.mark.parametrize("name", METHODS)
def test_two_updates(measure, name, library):
    env = gymnasium.make("Pendulum-v1")
    task, method = (
        pg.Task(env, pg.LinearGaussian(3, 1), 200),
        (METHODS[name](24), pg.GradientAscent(1e-6)),
    )
    learn = (
        theirs(name, env)
        if library == "MushroomRL"
        else lambda: pg.learn(task, *method, episodes=48).theta
    )
    assert np.all(measure(f"{name} on Pendulum-v1", library, learn) != 0)
