"""A small valid use of every public call: its name, a function and its keyword arguments."""

import matplotlib.pyplot as plt
import numpy as np

import pgcore as pg
import pgcore.gym
from pgcore import features, tabular

RNG = np.random.default_rng(0)


def numbers(*shape):
    """Small integers, which every numeric type holds exactly."""
    return RNG.integers(-2, 3, shape).astype(float)


def on_task(environment_of):
    """The returns under some policy that fits the environment."""

    def call(**arguments):
        environment = environment_of(**arguments)
        sizes = environment.observed, environment.choices or environment.actions
        policy = pg.LinearSoftmax(*sizes) if environment.choices else pg.LinearGaussian(*sizes)
        return pg.Task(environment, policy, 4).rollout(policy.initial_theta(), 3, rng=0).returns

    return call


def acting(policy_of):
    def call(**arguments):
        policy = policy_of(**arguments)
        return policy.act(policy.initial_theta(0) + 0.1, np.ones(policy.inputs))

    return call


def moving(dmp_of):
    return lambda **arguments: (dmp := dmp_of(**arguments)).path(dmp.initial_theta() + 1, 5)


def on_states(features_of):
    return lambda states, **arguments: features_of(**arguments)(states)


def estimating(estimator_of):
    return lambda **arguments: estimator_of(**arguments).estimate(TASK, THETA, rng=0).gradient


def stepping(step_of):
    natural = pg.NaturalGradient(4)
    return lambda **x: pg.learn(TASK, natural, step_of(**x), episodes=8, rng=0).theta


def by_all(episodes_of):
    def call(**arguments):
        episodes = episodes_of(**arguments)
        return [estimator.from_episodes(episodes).gradient for estimator in FROM_SCORES]

    return call


def controlling(method_of):
    return lambda **x: tabular.learn(WORLD, method_of(**x), episodes=5, horizon=9, rng=0).visits


def told(method):
    def call(**arguments):
        learner = pg.Learner(TASK, *method, rng=0)
        learner.tell(learner.ask()[0], **arguments)
        return learner.update().gradient

    return call


def gym_step(make):
    def call(action, **arguments):
        env = make(**arguments)
        env.reset(seed=0)
        return env.step(action)[:2]

    return call


def drawn(plot):
    def call(**arguments):
        try:
            return plot(**arguments) is not None
        finally:
            plt.close("all")

    return call


def learned(function):
    return lambda **arguments: function(**arguments).visits


def proposing(**arguments):
    class Proposing(pg.Reinforce):
        def propose(self, task, theta):
            return pg.Proposal(**arguments)

    return Proposing().estimate(TASK, THETA, rng=0).gradient


def lawful(**arguments):
    law = pg.ControlLaw(**arguments)
    task = pg.Task(TASK.environment, law, 3)
    return pg.Reinforce(3).estimate(task, task.initial_theta(), rng=0).gradient


def hill(theta):
    return -abs(theta - 1).max()


TASK, THETA = pg.Task(pg.tasks.regulator().environment, pg.LinearGaussian(2, 1), 4), numbers(2)
SWIMMER, WORLD = pg.tasks.swimmer(horizon=3), tabular.four_by_three(discount=0.9)
GAUSSIAN, SOFTMAX, DMP = pg.MLPGaussian(2, 1, 2), pg.LinearSoftmax(2, 2), pg.DiscreteDMP(2, 3)
METHOD, UP = (pg.Reinforce(3), pg.Adam(0.1)), np.zeros(11)
STUDY = pg.compare(TASK, {"a": METHOD}, episodes=6, trials=2, rng=0)
FROM_SCORES = [pg.Reinforce(), pg.PolicyGradientTheorem(baseline="optimal"), pg.EpisodicNAC()]
FROM_SCORES += [pg.NaturalGradient(baseline=pg.ValueBaseline()), pg.GeneralizedAdvantage()]
LOG = dict(rewards=numbers(5, 4), lengths=np.array([4.0, 1, 4, 2, 3]), discount=0.5)
LOG |= dict(states=numbers(5, 4, 2), final_states=numbers(5, 2), terminated=np.arange(5.0) % 2)
EPISODES = pg.Episodes(scores=numbers(5, 4, 3), **LOG)
BATCH = TASK.rollout(THETA, 3, rng=0).episodes
PLAY = dict(source=WORLD, policy=UP, episodes=3, discount=0.5, rng=0, workers=1)
RUN = dict(theta=THETA, rng=0, evaluate=True, episodes=6, progress=False, workers=1, executor=None)
SPRING = dict(dof=2, basis=3, sigma=np.ones(2), start=numbers(2), goal=numbers(2), dt=0.01)
SPRING |= dict(alpha=8, beta=2, learn_sigma=True)
NETWORK, BOX = dict(inputs=2, outputs=2, features=features.Raw()), dict(low=-np.ones(2), high=3.0)
CART = dict(step=lambda x, u: (x + np.sum(u), x[0]), reset=lambda: np.ones(2))
LAW = pg.ControlLaw(lambda theta, x: theta @ x, [1, 2], scales=[1, 4], inputs=2)

CALLS = [
    ("Swimmer", on_task(pg.Swimmer), vars(pg.Swimmer(inertia=0.1))),
    ("Arm", on_task(pg.Arm), vars(pg.Arm(via=(0, 1), goal=(1, 0)))),
    ("CartPole", on_task(pg.CartPole), vars(pg.CartPole())),
    ("Pendulum", on_task(pg.Pendulum), vars(pg.Pendulum())),
    ("Catch", on_task(pg.Catch), vars(pg.Catch())),
    ("GaussianBandit", on_task(pg.GaussianBandit), dict(target=numbers(2), noise=1.0)),
    ("MultiArmedBandit", on_task(pg.MultiArmedBandit), dict(means=numbers(3), noise=1.0)),
    ("LQR", on_task(pg.LQR), dict(A=numbers(2, 2), B=numbers(2, 1), Q=np.eye(2), R=1, start=THETA,
                                  start_covariance=np.eye(2), noise_covariance=1)),
    ("External", lambda **x: pg.External(**x).actions, dict(states=2, actions=1, dt=0.1,
                                                            bounds=np.array([-1.0, 1]))),
    ("Simulator", on_task(pg.Simulator), CART | dict(actions=2, bounds=np.array([-1.0, 1]), dt=0.1,
                                                      observe=np.sin, compile=True)),
    ("discrete Simulator", on_task(pg.Simulator), CART | dict(choices=2, compile=False)),
    ("unpack", lambda **x: np.shape(pg.Simulator(**CART, actions=2).unpack(**x)),
     dict(states=numbers(3, 2))),
    ("WithReward", on_task(pg.WithReward), dict(environment=pg.Pendulum(), reward=lambda x, u: u)),
    ("repeat", pg.repeat, dict(n=3, body=lambda x: 1.0, state=0.0)),
    ("ControlLaw", lawful, dict(function=lambda p, x, m: (np.sum(p * x) + np.sum(m), m), sigma=1.0,
                                theta=numbers(2), memory=numbers(2), bounds=np.array([-2.0, 2]),
                                scales=np.ones(2), learn_sigma=True, inputs=2)),
    ("values", LAW.values, dict(theta=numbers(3, 2))),
    ("theta_of", LAW.theta_of, dict(values=numbers(2))),
    ("ControlLaw.act", LAW.act, dict(theta=THETA, states=numbers(3, 2), explore=True, rng=0)),
    ("LQR.optimal_gain", TASK.environment.optimal_gain, dict(discount=0.9)),
    ("Swimmer.outline", pg.Swimmer().outline, dict(states=numbers(2, 12))),
    ("Arm.tip", pg.Arm().tip, dict(states=numbers(2, 6))),
    ("LinearGaussian", acting(pg.LinearGaussian), NETWORK | dict(sigma=1.0, learn_sigma=True)),
    ("LinearSoftmax", acting(pg.LinearSoftmax), NETWORK | dict(first_action=-1)),
    ("MLPGaussian", acting(pg.MLPGaussian), NETWORK | dict(hidden=(2, 3), sigma=np.ones(2),
                                                           first_mean=np.ones(2))),
    ("MLPSoftmax", acting(pg.MLPSoftmax), NETWORK | dict(hidden=2, inputs=4, masked=True)),
    ("RhythmicDMP", moving(pg.RhythmicDMP), SPRING | dict(period=1.0, slowdown=2.0)),
    ("DiscreteDMP", moving(pg.DiscreteDMP), SPRING | dict(duration=1.0)),
    ("act", GAUSSIAN.act, dict(theta=numbers(9), states=numbers(3, 2), explore=True, rng=0)),
    ("noise", GAUSSIAN.noise, dict(theta=numbers(9), states=THETA, actions=numbers(1))),
    ("layers", GAUSSIAN.layers, dict(theta=numbers(9))),
    ("sigmas", pg.LinearGaussian(1, 1, learn_sigma=True).sigmas, dict(theta=THETA)),
    ("initial_theta", GAUSSIAN.initial_theta, dict(rng=0)),
    ("probabilities", SOFTMAX.probabilities, dict(theta=numbers(4), states=numbers(3, 2))),
    ("log_probability", SOFTMAX.log_probability,
     dict(theta=numbers(4), states=numbers(3, 2), actions=np.ones(3))),
    ("DMP.features", DMP.features, dict(steps=4, dt=0.1)),
    ("DMP.path", DMP.path, dict(theta=numbers(6), steps=4, dt=0.01)),
    ("DMP.noise", DMP.noise, dict(theta=numbers(6), actions=numbers(4, 2), dt=0.01)),
    ("DMP.imitate", lambda **x: DMP.imitate(**x)[1], dict(demonstration=numbers(40, 2), dt=0.01)),
    ("Raw", on_states(features.Raw), dict(states=numbers(3, 2))),
    ("Scaled", on_states(features.Scaled), BOX | dict(states=THETA)),
    ("Polynomial", on_states(features.Polynomial), dict(states=numbers(3, 2), degree=2)),
    ("Fourier", on_states(features.Fourier), BOX | dict(states=THETA, order=1)),
    ("OneHot", on_states(features.OneHot), dict(states=np.ones((3, 2)), sizes=(2, 3), start=0)),
    ("RadialBasis", on_states(features.RadialBasis),
     dict(states=THETA, centres=numbers(3, 2), width=np.ones(2))),
    ("size", features.Polynomial(2).size, dict(inputs=3)),
    ("Task", lambda **x: pg.learn(pg.Task(**x), *METHOD, episodes=6, rng=0).returns,
     dict(environment=TASK.environment, policy=TASK.policy, horizon=3, discount=0.5,
          bounds=np.array([-1.0, 1]), evaluations=2)),
    ("from_function", lambda **x: pg.learn(pg.Task.from_function(**x), episodes=8, rng=0).theta,
     dict(function=hill, n_parameters=2, bounds=(-1, 2), sigma=0.5)),
    ("evaluate", TASK.evaluate, dict(theta=numbers(3, 2), explore=True, rng=0, workers=1)),
    ("rollout", lambda **x: TASK.rollout(**x).features,
     dict(theta=THETA, rollouts=2, explore=True, rng=0, workers=1)),
    ("clip", SWIMMER.clip, dict(theta=numbers(12))),
    ("Reinforce", estimating(pg.Reinforce), dict(rollouts=3, baseline="optimal")),
    ("PolicyGradientTheorem", estimating(pg.PolicyGradientTheorem), vars(pg.Reinforce(3))),
    ("EpisodicNAC", estimating(pg.EpisodicNAC), dict(rollouts=5, baseline="time")),
    ("NaturalGradient", estimating(pg.NaturalGradient), vars(pg.NaturalGradient(5, solver="cg"))),
    ("GeneralizedAdvantage", estimating(pg.GeneralizedAdvantage), vars(pg.GeneralizedAdvantage(5))),
    ("FiniteDifferences", estimating(pg.FiniteDifferences), dict(rollouts=7, sigma=0.1)),
    ("PGPE", estimating(pg.PGPE), dict(rollouts=3, sigma=0.1)),
    ("ValueBaseline", estimating(lambda **x: pg.Reinforce(9, pg.ValueBaseline(**x))),
     dict(features=features.Raw())),
    ("estimate", lambda **x: pg.EpisodicNAC(5).estimate(**x).gradient,
     dict(task=TASK, theta=THETA, rng=0, workers=1, executor=None)),
    ("from_episodes", lambda **x: pg.Reinforce().from_episodes(**x).gradient,
     dict(episodes=EPISODES, workers=1)),
    ("from_perturbations", lambda **x: pg.FiniteDifferences().from_perturbations(**x).gradient,
     dict(perturbations=numbers(6, 2), returns=numbers(6))),
    ("summarize", lambda **x: pg.PGPE().summarize(**x).estimate().gradient,
     dict(perturbations=numbers(6, 2), returns=numbers(6))),
    ("merge", lambda **x: pg.Reinforce().summarize(EPISODES).merge(**x).estimate().gradient,
     dict(other=pg.Reinforce().summarize(EPISODES))),
    ("Episodes", by_all(pg.Episodes), LOG | dict(scores=numbers(5, 4, 3))),
    ("gaussian", by_all(pg.Episodes.gaussian),
     LOG | dict(noise=numbers(5, 4, 2), features=numbers(4, 3), sigma=np.ones(2))),
    ("from_policy", by_all(pg.Episodes.from_policy),
     LOG | dict(policy=GAUSSIAN, theta=numbers(9), actions=numbers(5, 4, 1))),
    ("sums_to_go", BATCH.sums_to_go, dict(values=numbers(12), discount=0.5)),
    ("sum_by_episode", BATCH.sum_by_episode, dict(values=numbers(12))),
    ("rewards_to_go", BATCH.rewards_to_go, dict(baseline=True)),
    ("summed_scores", BATCH.summed_scores, dict(weights=numbers(12))),
    ("slopes", BATCH.slopes, dict(direction=THETA)),
    ("log_probabilities_at", BATCH.log_probabilities_at, dict(theta=THETA)),
    ("at", lambda **x: BATCH.at(**x).scores(), dict(theta=THETA)),
    ("Proposal", proposing,
     dict(theta=THETA, episodes=3, explore=True, spread=0.5, paired=True, detailed=True,
          every_step=True)),
    ("Policy", lambda **x: pg.Policy(**x).initial_theta(),
     dict(inputs=2, n_weights=3, distribution=pg.Gaussian(1))),
    ("Gaussian", lambda **x: pg.Gaussian(**x).initial_sigmas,
     dict(outputs=2, sigma=np.ones(2), learn_sigma=True)),
    ("Categorical", lambda **x: pg.Categorical(**x).outputs, dict(outputs=2, first_action=1)),
    ("check", lambda **x: len(pg.check(**x)), dict(part=TASK.policy, task=TASK)),
    ("Learner.plot", drawn(pg.learn(TASK, *METHOD, episodes=6, rng=0).plot),
     dict(ax=None, x="steps", y="return")),
    ("GradientAscent", stepping(pg.GradientAscent), dict(rate=0.01)),
    ("UnitStep", stepping(pg.UnitStep), dict(rate=0.1)),
    ("KLStep", stepping(pg.KLStep), dict(rate=0.1)),
    ("Adam", stepping(pg.Adam), dict(rate=0.1, beta1=0.5, beta2=0.5)),
    ("Decay", stepping(lambda **x: pg.Adam(pg.Decay(**x))), dict(initial=0.1, half_life=2)),
    ("learn", lambda **x: pg.learn(**x).returns,
     RUN | dict(task=TASK, estimator=METHOD[0], step=METHOD[1], callback=None, save_every=1)),
    ("learn, untuned", lambda **x: pg.learn(**x).returns, RUN | dict(task=hill, episodes=8)),
    ("learn, by steps", lambda **x: pg.learn(TASK, *METHOD, episodes=9, rng=0, **x).steps,
     dict(steps=9, seconds=100.0)),
    ("PPO", lambda **x: pg.learn(TASK, pg.PPO(**x), episodes=8, rng=0).theta, vars(pg.PPO(8))),
    ("Agent", lambda observation, **x: pg.Agent(**x)(observation),
     dict(task=TASK, theta=THETA, observation=numbers(3, 2))),
    ("Agent.__call__", pg.Agent(TASK, THETA),
     dict(observation=THETA, action_mask=None, explore=True, rng=0)),
    ("Learner", lambda **x: pg.Learner(**x).ask()[0].noise, dict(task=TASK, theta=THETA, rng=0)),
    ("Request", lambda **x: pg.Learner(TASK, rng=0).ask()[0].act(**x), dict(state=THETA)),
    ("tell", told((pg.GeneralizedAdvantage(3), pg.Adam(1))),
     dict(rewards=numbers(3), states=numbers(3, 2), actions=numbers(3, 1), final_state=THETA,
          terminated=False)),
    ("tell, untuned", told(()), dict(rewards=numbers(3), states=numbers(3, 2))),
    ("compare", lambda **x: [*pg.compare(**x).theta.values()],
     RUN | dict(task=TASK, methods={"a": METHOD}, trials=2)),
    ("sweep", lambda **x: len(pg.sweep(**x)),
     dict(name="a", estimator=METHOD[0], step=pg.Adam, rates=np.array([1.0, 2]))),
    ("exact", lambda **x: pg.exact(**x).natural_gradient, dict(task=TASK, theta=THETA)),
    ("diagnose", lambda **x: [*pg.diagnose(**x).angle.values()],
     dict(task=TASK, theta=THETA, estimators={"a": METHOD[0]}, rollouts=[2, 3], repeats=2,
          reference=np.ones(2), rng=0, workers=1)),
    ("Study.band", STUDY.band, dict(name="a", confidence=0.5)),
    ("Study.plot", drawn(STUDY.plot), dict(ax=None, confidence=0.5)),
    ("animate_gait", drawn(lambda **x: pg.animate_gait(**x).to_jshtml()),
     dict(task=SWIMMER, theta=numbers(12))),
    ("swimmer", lambda **x: pg.tasks.swimmer(**x).horizon,
     dict(links=3, basis=2, sigma=1.0, horizon=3)),
    ("regulator", lambda **x: pg.tasks.regulator(**x).horizon, dict(sigma=1.0, noise=1.0)),
    ("Env", gym_step(pgcore.gym.Env), dict(environment=pg.Swimmer(), action=THETA)),
    ("VectorEnv", gym_step(pgcore.gym.VectorEnv),
     dict(environment=pg.Catch(), num_envs=2, max_episode_steps=3, action=np.ones(2))),
    ("MDP", lambda **x: tabular.value_iteration(tabular.MDP(**x)).values,
     dict(transitions=np.eye(3)[[[1, 2], [2, 0], [0, 1]]], rewards=numbers(3, 2), discount=0.5,
          terminal=np.array([2.0]), start=np.eye(3)[0])),
    ("from_grid", lambda **x: tabular.value_iteration(tabular.MDP.from_grid(**x)).values,
     dict(text="SC+\n...", step_reward=-1, slip=0.1, exits={"+": 1}, cliff_reward=-9, discount=1)),
    ("from_gymnasium", lambda **x: tabular.MDP.from_gymnasium(**x).rewards,
     dict(env="FrozenLake-v1", discount=0.5)),
    ("four_by_three", lambda **x: tabular.four_by_three(**x).rewards,
     dict(step_reward=-1, slip=0.1, discount=0.5)),
    ("MDP.replace", lambda **x: tabular.value_iteration(WORLD.replace(**x)).values,
     dict(start=np.eye(11)[0], discount=0.5, rewards=numbers(11, 4))),
    ("q_values", WORLD.q_values, dict(values=numbers(11))),
    ("MDP.task", lambda **x: WORLD.task(**x).evaluate(np.zeros(44)), dict(horizon=3)),
    ("value_iteration", lambda **x: tabular.value_iteration(**x).values,
     dict(mdp=WORLD, tolerance=1e-6)),
    ("policy_iteration", lambda **x: tabular.policy_iteration(**x).values,
     dict(mdp=WORLD, exact=True, tolerance=1e-6)),
    ("evaluate_policy", tabular.evaluate_policy, dict(mdp=WORLD, policy=UP)),
    ("greedy", tabular.greedy, dict(q=numbers(3, 2))),
    ("epsilon_greedy", tabular.epsilon_greedy, dict(q=numbers(3, 2), epsilon=0.1)),
    ("direct_utility", learned(tabular.direct_utility), PLAY | dict(first_visit=False)),
    ("monte_carlo_q", learned(tabular.monte_carlo_q), PLAY | dict(first_visit=True)),
    ("passive_adp", learned(tabular.passive_adp), PLAY),
    ("Episode", lambda **x: tabular.passive_adp([tabular.Episode(**x)], discount=0.5).visits,
     dict(states=np.arange(3.0), actions=np.ones(3), rewards=numbers(3), cut_in=1)),
    ("tabular.learn", learned(tabular.learn),
     dict(mdp=WORLD, method=tabular.ActiveADP(), episodes=3, horizon=9, rng=0)),
    ("MonteCarloControl", controlling(tabular.MonteCarloControl),
     dict(epsilon=0.1, rate=0.5, first_visit=False, batch=2)),
    ("ActiveADP", controlling(tabular.ActiveADP), dict(tries=2)),
    ("plot_grid", drawn(tabular.plot_grid), dict(mdp=WORLD, values=UP, policy=UP, ax=None,
                                                 limits=np.arange(2.0))),
    ("plot_blackjack", drawn(tabular.plot_blackjack), dict(policy=np.zeros(704))),
    ("plot_errors", drawn(tabular.plot_errors),
     dict(mdp=WORLD, policy=UP, methods={"a": tabular.passive_adp}, episodes=[2], trials=2, rng=0)),
]  # fmt: skip
