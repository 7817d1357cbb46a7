"""Bad input gets an error that names it; odd but valid input gets the usual result."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pgcore as pg

TASK, ZERO, PGT, STEP = pg.tasks.swimmer(), np.zeros(12), pg.PolicyGradientTheorem(), pg.Adam(1)
BODY, DMP = pg.Swimmer(), pg.RhythmicDMP(2)
HUGE = pg.tasks.swimmer(32, horizon=10**6)

BAD = [
    (r"shape \(12,\) or \(n, 12\), got \(12, 3\)", lambda: TASK.evaluate(np.ones((12, 3)))),
    (r"theta must have shape \(12,\), got \(1, 12\)", lambda: TASK.rollout([ZERO])),
    (r"theta must be finite, got nan at \[11\]", lambda: PGT.estimate(TASK, [0] * 11 + [np.nan])),
    ("theta must have shape", lambda: TASK.evaluate(1.0)),
    ("theta must hold real", lambda: TASK.evaluate(None)),
    ("theta must hold real", lambda: TASK.evaluate(ZERO + 1j)),
    ("theta must be a rectangular", lambda: TASK.evaluate([ZERO, [1]])),
    ("theta must be finite", lambda: pg.learn(TASK, episodes=99, theta=ZERO + np.inf)),
    ("sigma", lambda: pg.RhythmicDMP(2, sigma=-1)),
    ("sigma", lambda: pg.FiniteDifferences(sigma=0)),
    ("basis", lambda: pg.RhythmicDMP(2, basis=10**9)),
    ("links", lambda: pg.Swimmer(1)),
    ("links", lambda: pg.Swimmer(33)),
    ("links", lambda: pg.Swimmer(2.5)),
    ("dt", lambda: pg.Swimmer(dt=0)),
    ("normal_drag", lambda: pg.Swimmer(normal_drag=np.nan)),
    ("rollouts", lambda: pg.Reinforce(0)),
    ("rollouts", lambda: pg.Reinforce(10**12)),
    ("rollouts", lambda: TASK.rollout(ZERO, 0)),
    ("rollouts would take", lambda: TASK.rollout(ZERO, 10**8)),
    ("horizon would take", lambda: pg.Reinforce(48).estimate(HUGE, np.zeros(186))),
    ("baseline", lambda: pg.Reinforce(baseline="best")),
    ("horizon", lambda: pg.Task(BODY, DMP, 0)),
    ("horizon", lambda: pg.Task(BODY, DMP, 10**12)),
    ("discount", lambda: pg.Task(BODY, DMP, 9, discount=1.1)),
    ("bounds", lambda: pg.Task(BODY, DMP, 9, bounds=(1, -1))),
    ("bounds", lambda: pg.Task(BODY, DMP, 9, bounds=(np.nan, 1))),
    ("bounds", lambda: pg.Task(BODY, DMP, 9, bounds=([0, 0], 1))),
    ("bounds", lambda: pg.Task(BODY, DMP, 9, bounds=4)),
    ("environment", lambda: pg.Task(DMP, BODY, 9)),
    ("dof must be 2", lambda: pg.Task(BODY, pg.RhythmicDMP(3), 9)),
    ("workers", lambda: TASK.evaluate(ZERO, workers=0)),
    (r"sigma must have shape \(2,\)", lambda: pg.LinearGaussian(1, 2, [1, 2, 3])),
    ("hidden", lambda: pg.MLPGaussian(1, 1, (8, 0))),
    ("number of parameters", lambda: pg.MLPGaussian(1, 1, (10**4, 10**4))),
    ("number of features", lambda: pg.LinearSoftmax(50, 2, features=pg.features.Polynomial(9))),
    ("features must be", lambda: pg.LinearSoftmax(2, 2, features=pg.features.Raw)),
    ("high must exceed low", lambda: pg.features.Scaled(1, 0)([1.0])),
    ("centres", lambda: pg.features.RadialBasis(np.ones((4, 3)), 1)([1.0, 2.0])),
    (r"states must have shape \(..., 2\)", lambda: pg.LinearGaussian(2, 1).act([0, 0], [1])),
    ("actions must be integers", lambda: pg.LinearSoftmax(1, 2).log_probability([0, 0], [1], 2)),
    ("demonstration", lambda: pg.DiscreteDMP(2).imitate(np.ones((2, 50)), dt=0.1)),
    (r"B must have shape \(2, 1\)", lambda: pg.LQR(np.eye(2), [1, 1, 1], 1, 1, 0)),
    ("noise_covariance", lambda: pg.LQR(1, 1, 1, 1, 0, noise_covariance=-1)),
    ("via_time", lambda: pg.Arm(via_time=2)),
    ("means", lambda: pg.MultiArmedBandit([])),
    ("a pair for each", lambda: pg.Task.from_function(sum, 2, bounds=[(0, 5), (1, 10)])),
    ("masked", lambda: TASK.evaluate(np.ma.masked_equal(np.arange(12.0), 3))),
    ("no closed form", lambda: pg.exact(TASK, ZERO)),
    ("solver", lambda: pg.NaturalGradient(solver="qr")),
    ("discount must be below 1", lambda: pg.GeneralizedAdvantage(discount=1)),
    ("workers", lambda: TASK.evaluate(ZERO, workers=10**6)),
    ("rng", lambda: TASK.rollout(ZERO, rng=-1)),
    ("rng", lambda: TASK.rollout(ZERO, rng="seed")),
    ("rate", lambda: pg.GradientAscent(-1)),
    ("beta2", lambda: pg.Adam(1, beta2=1)),
    ("half_life", lambda: pg.Decay(1, 0)),
    ("episodes must cover one update", lambda: pg.learn(TASK, PGT, STEP, episodes=11)),
    ("estimator", lambda: pg.learn(TASK, pg.Reinforce, STEP, episodes=99)),
    ("step", lambda: pg.learn(TASK, PGT, 0.1, episodes=99)),
    ("callback", lambda: pg.learn(TASK, episodes=99, callback=1)),
    ("trials", lambda: pg.compare(TASK, {"a": (PGT, STEP)}, episodes=99, trials=0)),
    ("trials and episodes", lambda: pg.compare(TASK, {"a": (PGT, STEP)}, episodes=10**9)),
    ("methods", lambda: pg.compare(TASK, {}, episodes=99)),
    ("methods", lambda: pg.compare(TASK, {"a": PGT}, episodes=99)),
]  # fmt: skip


@pytest.mark.parametrize(("message", "call"), BAD)
def test_errors_name_their_cause(message, call):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.int8),
        lambda x: x.astype(">f8"),
        lambda x: x.repeat(2, axis=1)[:, ::2],
        lambda x: np.broadcast_to(x, x.shape),
    ],
)
def test_any_array_like_gives_the_same_result_and_is_left_alone(convert):
    clean = np.random.default_rng(0).integers(-4, 5, (3, 12)).astype(float)
    given = convert(clean.copy())
    for call in (
        TASK.evaluate,
        lambda x: PGT.estimate(TASK, x[1], rng=0).gradient,
        lambda x: pg.learn(TASK, PGT, STEP, episodes=24, theta=x[2], rng=0).theta,
    ):
        assert_array_equal(call(given), call(clean))
    assert_array_equal(given, clean)


def test_numpy_scalars_are_numbers():
    task = pg.tasks.swimmer(
        np.int8(3), basis=np.uint8(6), sigma=np.float32(0.5), horizon=np.uint8(200)
    )
    estimate = pg.PolicyGradientTheorem(np.int8(12)).estimate(task, ZERO, rng=np.int8(1))
    assert_array_equal(estimate.gradient, PGT.estimate(TASK, ZERO, rng=1).gradient)


def test_evaluate_takes_any_number_of_vectors():
    thetas = np.random.default_rng(0).uniform(-4, 4, (101, 12))
    assert_array_equal(TASK.evaluate(thetas), [TASK.evaluate(theta) for theta in thetas])
    assert TASK.evaluate(thetas[:0]).shape == (0,)


def test_a_task_can_be_sent_to_another_process(theta):
    assert pickle.loads(pickle.dumps(TASK)).evaluate(theta) == TASK.evaluate(theta)


def test_whatever_a_user_holds_has_a_useful_repr():
    episodes = pg.Episodes(scores=np.ones((3, 2, 1)), rewards=np.ones((3, 2)))
    learner, world = pg.Learner(TASK), pg.tabular.four_by_three()
    things = [TASK, PGT, STEP, episodes, PGT.summarize(episodes), PGT.from_episodes(episodes)]
    things += [learner, learner.ask(), TASK.rollout(ZERO), pg.External(actions=1), world.task()]
    things += [pg.tabular.value_iteration(world), pg.tabular.ActiveADP(), pg.ValueBaseline()]
    assert [text for text in map(repr, things) if " at 0x" in text or len(text) > 700] == []
