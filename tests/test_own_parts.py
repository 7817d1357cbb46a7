"""Users' estimators, methods, policies and features, by every way in."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg
from pgcore import features, tabular
from pgcore.methods.actor_critic import ActorCritic
from pgcore.methods.search import Search

TASK, THETA = replace(pg.tasks.regulator(), horizon=5, discount=0.9), np.array([-0.5, -1.0])


class Theorem(pg.Estimator):
    def from_episodes(self, episodes, **options):
        weights = episodes.rewards_to_go(baseline=True)
        return pg.Estimate(episodes.summed_scores(weights).mean(axis=0))


class Reuse(pg.Estimator):
    remembers = 20

    def from_episodes(self, episodes):
        batch = episodes.with_earlier
        weights = np.repeat(self.ratios(batch), batch.lengths) * batch.rewards_to_go(baseline=True)
        return pg.Estimate(batch.summed_scores(weights).mean(axis=0))

    def ratios(self, batch):
        change = batch.log_probabilities_at(batch.theta) - batch.log_probabilities
        return np.exp(batch.sum_by_episode(change))


@dataclass(frozen=True)
class CrossEntropy(pg.Method):
    size: int = 12

    def init(self, task, theta):
        return {"theta": theta, "spread": np.ones(len(theta)), "round": 0}

    def propose(self, task, state, rng):
        noise = rng.normal(size=(self.size, task.n_parameters))
        return pg.Proposal(state["theta"] + state["spread"] * noise)

    def update(self, task, state, episodes, rng):
        elite = episodes.thetas[episodes.returns.argsort()[-4:]]
        state["spread"][:] = elite.std(axis=0) + 0.05 * rng.random()  # in place
        state |= {"theta": elite.mean(axis=0), "round": state["round"] + 1}
        return state, {"best": episodes.returns.max()}


class Replaying(pg.Method):
    """In action space, with a batch in its state, and batches that grow."""

    def propose(self, task, state, rng):
        return pg.Proposal(state["theta"], rng.integers(2, 6))

    def update(self, task, state, episodes, rng):
        both = state["last"] + episodes if "last" in state else episodes
        gradient = Theorem().from_episodes(both).gradient
        return {"theta": state["theta"] + 0.1 * np.sign(gradient), "last": episodes}, {}


class Linear(pg.Policy):
    def __init__(self, inputs, distribution):
        super().__init__(inputs, inputs * distribution.outputs, distribution)

    def forward(self, weights, states):
        return states @ weights.reshape(-1, self.inputs).T

    def backward(self, weights, states, gradients):
        return (gradients[:, :, None] * states[:, None]).reshape(len(states), -1)


class Squares(features.Features):
    def __call__(self, states):
        x, y = np.transpose(states)
        return np.column_stack([x**0, x, y, x * x, x * y, y * y])


METHODS = {
    "estimator": (Theorem(6), pg.Adam(0.1)),
    "remembering": (Reuse(6), pg.Adam(0.1)),
    "parameter space": (CrossEntropy(),),
    "action space": (Replaying(),),
}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
ESTIMATORS = [
    pg.Reinforce(50),
    pg.PolicyGradientTheorem(50, "optimal"),
    pg.PolicyGradientTheorem(4, pg.ValueBaseline()),
    pg.EpisodicNAC(50),
    pg.EpisodicNAC(50, "time"),
    pg.NaturalGradient(50),
    pg.NaturalGradient(50, solver="cg"),
    pg.GeneralizedAdvantage(50),
    pg.FiniteDifferences(50, 0.1),
    pg.PGPE(50, 0.1),
]


def named(part):
    return type(part).__name__


@pytest.mark.parametrize("task", [TASK, pg.tasks.swimmer(horizon=9), pg.tasks.cart_pole()])
def test_a_batch_agrees_with_the_plain_formulas(task):
    rng = np.random.default_rng(0)
    theta, direction = 0.3 * rng.normal(size=(2, task.n_parameters))
    padded = task.rollout(theta, 7, rng=0)
    batch, taken = padded.episodes, np.arange(task.horizon) < padded.lengths[:, None]
    assert_allclose(batch.returns, padded.returns)
    assert_array_equal(batch.actions, padded.actions[taken])
    assert_array_equal(batch.observations, padded.observations[taken])
    discounted = padded.rewards * task.discount ** np.arange(task.horizon)
    assert_allclose(batch.rewards_to_go(), discounted[:, ::-1].cumsum(axis=1)[:, ::-1][taken])

    scores, weights = batch.scores(), rng.normal(size=taken.sum())
    above, below = (batch.log_probabilities_at(theta + h * direction) for h in (1e-5, -1e-5))
    assert_allclose(scores @ direction, (above - below) / 2e-5, atol=1e-6)
    assert_allclose(batch.slopes(direction), scores @ direction, atol=1e-12)
    by_episode = np.add.reduceat(scores * weights[:, None], batch.lengths.cumsum() - batch.lengths)
    assert_allclose(batch.summed_scores(weights), by_episode, atol=1e-10)

    moved = (batch[4:] + batch[:4]).at(direction)[[3, 4, 5, 6, 0, 1, 2]]
    assert_allclose(moved.log_probabilities, batch.log_probabilities_at(theta))
    assert_allclose(moved.at(theta).summed_scores(), batch.summed_scores(), atol=1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(batch)).returns, batch.returns)
    with pytest.raises(ValueError, match="read-only"):
        batch.rewards[0] = 0


@pytest.mark.parametrize(
    "estimator", [pg.Reinforce(40), *ESTIMATORS[3:4], *ESTIMATORS[-2:]], ids=named
)
@pytest.mark.parametrize("task", [TASK, pg.tasks.swimmer(horizon=9), pg.tasks.catch()])
def test_the_fused_path_equals_the_general_way(estimator, task):
    class General(type(estimator)):
        def from_episodes(self, episodes):
            return super().from_episodes(episodes)

    theta, general = task.clip(task.initial_theta(0) + 3.9), General(**vars(estimator))
    fused, stored = (x.estimate(task, theta, rng=1) for x in (estimator, general))
    assert_allclose(fused.gradient, stored.gradient, atol=1e-7 * abs(fused.gradient).max())
    assert (fused.steps, fused.episodes) == (stored.steps, stored.episodes)


def test_an_estimator_of_ones_own_serves_wherever_a_built_in_one_does():
    def outcomes(kind):
        method, options = (kind(6), pg.Adam(0.1)), {"episodes": 30, "rng": 0}
        yield pg.learn(TASK, *method, **options).theta
        yield pg.compare(TASK, {"": method}, trials=2, **options).returns[""]
        yield pg.diagnose(TASK, THETA, {"": kind()}, rollouts=[5, 9], repeats=3, rng=0).angle[""]
        yield kind().from_episodes(TASK.rollout(THETA, 5, rng=0), workers=1).gradient

    for own, built_in in zip(outcomes(Theorem), outcomes(pg.PolicyGradientTheorem), strict=True):
        assert_allclose(own, built_in)


@each_method
def test_saving_executors_and_trials_change_nothing(method, tmp_path):
    whole = pg.learn(TASK, *method, episodes=60, rng=0)
    for episodes in 12, 30, 60:
        run = pg.learn(TASK, *method, episodes=episodes, rng=0, save=tmp_path / "run", resume=True)
    assert_array_equal(run.returns, whole.returns)
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(
            pg.learn(TASK, *method, episodes=60, rng=0, executor=pool).theta, whole.theta
        )
    study = pg.compare(
        TASK, {"": method if method[1:] else method[0]}, episodes=60, trials=3, rng=0
    )
    assert_array_equal(study.theta[""][0], whole.theta)
    at = study.episodes[""].searchsorted(whole.episodes)
    assert_array_equal(study.episodes[""][at], whole.episodes)
    assert_array_equal(study.returns[""][0, at], whole.returns)
    assert np.isfinite(study.returns[""]).all()


@each_method
def test_ask_and_tell_equal_the_simulation(method, tmp_path):
    plant = pg.LQR(0.9, 1.0, 1.0, 0.0, start=1.0)
    task = pg.Task(plant, pg.LinearGaussian(1, 1), 4, bounds=(-0.4, 0.4))
    simulated = pg.learn(task, *method, episodes=36, rng=0)
    learner = pg.Learner(task, *method, rng=0)
    while learner.updates < simulated.updates:
        for request in learner.ask()[::-1]:
            state, rewards = 1.0, []
            for _ in range(4):
                rewards.append(-(state**2))
                state = 0.9 * state + request.act([state])[0]
            assert abs(request.theta) <= 0.4
            learner.tell(request, rewards)
            learner.save(tmp_path / "run")
            learner = pg.Learner.load(tmp_path / "run", task, *method)
        learner.update()
    assert_allclose(learner.returns, simulated.returns)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=named)
@pytest.mark.parametrize(
    ("environment", "built_in", "own"),
    [
        (
            TASK.environment,
            pg.LinearGaussian(2, 1, learn_sigma=True),
            Linear(2, pg.Gaussian(1, learn_sigma=True)),
        ),
        (pg.CartPole(), pg.LinearSoftmax(4, 2), Linear(4, pg.Categorical(2))),
        (
            TASK.environment,
            pg.MLPGaussian(2, 1, 2, features=features.Polynomial(2)),
            pg.MLPGaussian(2, 1, 2, features=Squares()),
        ),
    ],
    ids=["gaussian", "softmax", "features"],
)
def test_a_policy_in_python_equals_its_compiled_twin(estimator, environment, built_in, own):
    theta = 0.2 * np.random.default_rng(0).normal(size=own.n_parameters)
    if isinstance(estimator, pg.NaturalGradient):
        estimator = replace(estimator, damping=0.1, iterations=100)
    compiled, python = (
        estimator.estimate(pg.Task(environment, policy, 20), theta, rng=0).gradient
        for policy in (built_in, own)
    )
    assert_allclose(python, compiled, atol=1e-5 * abs(compiled).max())


def test_the_default_method_learns_a_policy_with_or_without_its_derivative():
    forward_only = type("ForwardOnly", (pg.Policy,), {"forward": Linear.forward})
    for policy in Linear(2, pg.Gaussian(1)), forward_only(2, 2, pg.Gaussian(1)):
        task = replace(pg.tasks.regulator(), policy=policy)
        theta = pg.learn(task, episodes=200, rng=0, evaluate=False).theta
        assert pg.tasks.regulator().evaluate(theta) > -20  # from −32
    with pytest.raises(TypeError, match=r"ForwardOnly\.backward must be written"):
        pg.Reinforce().estimate(task, THETA)


@pytest.mark.parametrize(
    ("part", "task"),
    [
        *(
            (part, None)
            for part in [
                *ESTIMATORS,
                pg.Reinforce(2),
                Theorem(50),
                Reuse(20),
                CrossEntropy(),
                Replaying(),
            ]
        ),
        *((kind(0.01), None) for kind in (pg.GradientAscent, pg.UnitStep, pg.KLStep, pg.Adam)),
        (pg.LinearGaussian(3, 2, learn_sigma=True), None),
        (pg.LinearSoftmax(3, 4, first_action=-1), None),
        (pg.MLPGaussian(3, 2, (8, 8)), None),
        (pg.MLPSoftmax(3, 2), None),
        (pg.RhythmicDMP(2, learn_sigma=True), None),
        (pg.DiscreteDMP(3), pg.tasks.arm()),
        (Linear(3, pg.Categorical(2)), None),
        (Squares(), None),
        (features.Fourier(2, -3, 3), None),
        (features.RadialBasis([[0, 0], [1, 1]], 1), None),
        (features.OneHot(11), tabular.four_by_three().task(9)),
        (tabular.MonteCarloControl(), tabular.four_by_three().task(30)),
        (tabular.ActiveADP(), tabular.four_by_three().task(30)),
        (Search(), pg.tasks.swimmer()),
        (ActorCritic(), None),
    ],
    ids=named,
)
def test_sound_parts_pass_the_check(part, task):
    assert "resumed" in pg.check(part, task)[-1]


def with_fault(base, **methods):
    return type("Faulty", (base,), methods)


def undiscounted(self, episodes):
    weights = episodes.sums_to_go(episodes.rewards)
    return pg.Estimate(episodes.summed_scores(weights - weights.mean()).mean(axis=0))


def doubled(self, episodes):
    return pg.Estimate(2 * Theorem().from_episodes(episodes).gradient)


def counting(self, task, state, episodes, rng):
    vars(self)["rng"] = own = vars(self).get("rng", np.random.default_rng(0))
    return CrossEntropy.update(self, task, state, episodes, own)


GAUSSIAN = 2, pg.Gaussian(2)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (with_fault(Theorem, from_episodes=undiscounted)(50), "is biased"),
        (with_fault(Reuse, ratios=lambda _, batch: np.ones(len(batch)))(20), "is biased"),
        (
            with_fault(
                Theorem,
                from_episodes=lambda _, x: pg.Estimate(-Theorem().from_episodes(x).gradient),
            )(50),
            "downhill",
        ),
        (with_fault(Theorem, from_episodes=doubled)(3), "is biased by"),
        (
            with_fault(Linear, backward=lambda *x: Linear.backward(*x) * 1.001)(*GAUSSIAN),
            "differences",
        ),
        (
            with_fault(Linear, backward=lambda *x: Linear.backward(*x) * [1, 1, 1, 0.9])(*GAUSSIAN),
            r"theta\[3\]",
        ),
        (
            with_fault(Linear, forward=lambda s, w, x: Linear.forward(s, w, x - x.mean(axis=0)))(
                *GAUSSIAN
            ),
            "alone",
        ),
        (
            with_fault(
                CrossEntropy,
                propose=lambda s, t, x, _: CrossEntropy.propose(s, t, x, np.random.default_rng()),
            )(),
            "same seed",
        ),
        (with_fault(CrossEntropy, update=counting)(), "saved and resumed"),
    ],
)
def test_the_check_finds_a_fault(part, message):
    with pytest.raises(AssertionError, match=f"^Faulty .*{message}"):
        pg.check(part)


def returning(base, name, value, *arguments):
    return with_fault(base, **{name: lambda *_, **__: value})(*arguments)


@pytest.mark.parametrize(
    ("base", "name", "value", "message"),
    [
        (Theorem, "from_episodes", np.zeros(2), "must return an Estimate"),
        (Theorem, "from_episodes", pg.Estimate(np.zeros(3)), r"shape \(2,\), got \(3,\)"),
        (Theorem, "from_episodes", pg.Estimate([np.nan, 0]), "NaN"),
        (Theorem, "propose", THETA, "must return a Proposal"),
        (CrossEntropy, "init", THETA, "must return a state"),
        (CrossEntropy, "init", {"theta": THETA, "seen": [1, 2]}, "cannot be saved: 'seen'"),
        (CrossEntropy, "propose", pg.Proposal(np.zeros((4, 3))), r"\(n, 2\), got \(4, 3\)"),
        (CrossEntropy, "propose", pg.Proposal([0, np.nan], 4), "NaN"),
        (CrossEntropy, "update", {"theta": THETA}, r"must return \(state, figures\)"),
        (CrossEntropy, "update", ({"theta": THETA[:1]}, {}), r"shape \(2,\)"),
        (CrossEntropy, "update", ({"theta": THETA, "spread": np.nan}, {}), "NaN in 'spread'"),
        (CrossEntropy, "update", ({"theta": THETA, "model": len}, {}), "cannot be saved: 'model'"),
        (CrossEntropy, "update", ({"theta": THETA}, {"loss": THETA}), "figure 'loss'"),
        (CrossEntropy, "update", ({"theta": THETA}, {"steps": 1}), "must not name a figure"),
        (Linear, "forward", np.zeros(3), "shape"),
        (Linear, "backward", np.zeros((1, 1)), "shape"),
        (Linear, "initial_theta", [np.nan, 0], "NaN"),
    ],
)
def test_an_error_names_the_part_and_its_method(base, name, value, message):
    task, method = TASK, METHODS["estimator"]
    if base is Linear:
        task = replace(TASK, policy=returning(base, name, value, 2, pg.Gaussian(1)))
    else:
        method = (returning(base, name, value), *method[1:] * (base is Theorem))
    with pytest.raises(
        (TypeError, ValueError, pg.DivergenceError), match=rf"Faulty\.{name}.*{message}"
    ):
        pg.learn(task, *method, episodes=50)


def test_a_failed_update_leaves_the_state_as_it_was():
    def update(self, task, state, episodes, rng):
        result = CrossEntropy.update(self, task, state, episodes, rng)
        return result if state["round"] < 3 else 1 / 0

    with pytest.raises(ZeroDivisionError) as error:
        pg.learn(TASK, with_fault(CrossEntropy, update=update)(), episodes=99, rng=0)
    expected = pg.learn(TASK, CrossEntropy(), episodes=24, rng=0).state
    np.testing.assert_equal(error.value.run.state, expected)


def test_state_in_the_part_itself_passes_to_no_other_trial_and_is_not_lost_silently(tmp_path):
    class Forgetful(Theorem):
        def __init__(self):
            super().__init__(6)
            self.velocity = np.zeros(2)

        def from_episodes(self, episodes):
            self.velocity = 0.9 * self.velocity + super().from_episodes(episodes).gradient
            return pg.Estimate(self.velocity)

    options, step = {"episodes": 30, "rng": 0}, pg.GradientAscent(0.01)
    same = Forgetful(), step
    study = pg.compare(TASK, {"a": same, "b": same}, trials=2, **options)
    assert_array_equal(study.theta["a"], study.theta["b"])
    with pytest.raises(TypeError, match=r"Forgetful\.velocity .* cannot hold"):
        pg.learn(TASK, *same, save=tmp_path / "run.npz", **options)
    assert_array_equal(np.load(tmp_path / "run.npz")["theta"], study.theta["a"][0])


def test_a_method_that_remembers_returns_forgets_those_of_another_problem(tmp_path):
    careful = with_fault(CrossEntropy, remembers_returns=True)()
    for episodes, shift, rounds in (24, 0, 2), (48, 0, 4), (60, 1, 1):
        options = {"theta": [0, 0], "rng": 0, "save": tmp_path / "run", "resume": True}
        run = pg.learn(lambda x, c=shift: c - x @ x, careful, episodes=episodes, **options)
        assert run.state["round"] == rounds


def test_a_policy_in_python_runs_many_episodes_that_end_at_different_times():
    theta = np.array([0, 0, 0, 0, 0, 0, 2.0, 2])
    compiled, python = (
        pg.Task(pg.CartPole(), policy, 200).rollout(theta, 1500, rng=0).lengths
        for policy in (pg.LinearSoftmax(4, 2), Linear(4, pg.Categorical(2)))
    )
    assert_array_equal(python, compiled)


def test_wrong_shapes_do_not_reach_a_kernel():
    with pytest.raises(ValueError, match="must have shape"):
        pg.MLPGaussian(4, 2, (900, 900)).forward(np.zeros(3), np.zeros((1, 4)))
    batch = TASK.rollout(THETA, 3)
    for edited in (
        replace(batch, lengths=batch.lengths * 10**6),
        replace(batch, noise=batch.noise[:1]),
    ):
        with pytest.raises(ValueError, match="edited"):
            pg.Reinforce().from_episodes(edited)


def test_what_propose_writes_reaches_update_and_init_may_move_the_start(tmp_path):
    class Stashing(pg.Method):
        def init(self, task, theta):
            return {"theta": theta + 1}

        def propose(self, task, state, rng):
            state["noise"] = rng.normal(size=(4, 2))
            return pg.Proposal(state["theta"] + state["noise"], paired=True)

        def update(self, task, state, episodes, rng):
            assert_allclose(episodes.thetas - state["theta"], state["noise"])
            return {"theta": episodes.thetas[episodes.returns.argmax()], "last": episodes}, {}

    options = {"theta": THETA, "rng": 0}
    pg.Learner(TASK, Stashing(), **options).save(path := tmp_path / "run")
    for episodes in 4, 12:
        run = pg.learn(TASK, Stashing(), episodes=episodes, save=path, resume=True, **options)
    assert_array_equal(run.theta, pg.learn(TASK, Stashing(), episodes=12, **options).theta)
    assert pg.Learner.load(path, TASK, Stashing()).state["last"].paired


def test_a_natural_estimator_from_a_mixin_gets_its_fisher_norm():
    class Mixin:
        def from_episodes(self, episodes):
            return pg.Estimate(pg.NaturalGradient().from_episodes(episodes).gradient)

    class Natural(Mixin, pg.Estimator):
        natural = True

        def __init__(self, rollouts):
            self.rollouts = rollouts

    own, built_in = (
        pg.learn(TASK, kind(9), pg.KLStep(0.1), episodes=27, rng=0).log
        for kind in (Natural, pg.NaturalGradient)
    )
    for name in "episodes", "steps", "return", "kl":
        assert_allclose(own[name], built_in[name])


def test_a_setting_that_is_a_function_is_known_by_its_name(tmp_path):
    def task(activation):
        vars(policy := Linear(2, pg.Gaussian(1)))["activation"] = activation
        return replace(TASK, policy=policy)

    pg.Learner(task(np.tanh)).save(tmp_path / "run")
    with pytest.raises(ValueError, match="activation was tanh, not cos"):
        pg.Learner.load(tmp_path / "run", task(np.cos))
