import pickle

import formulas
import numpy as np
import pytest
from formulas import assert_close
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pgcore as pg

ESTIMATORS = [
    pg.Reinforce(),
    pg.PolicyGradientTheorem(),
    pg.Reinforce(baseline="optimal"),
    pg.PolicyGradientTheorem(baseline="optimal"),
    pg.EpisodicNAC(),
    pg.EpisodicNAC(baseline="time"),
    pg.NaturalGradient(),
    pg.NaturalGradient(solver="cg"),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def data(n=30, steps=7, d=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, steps, d)), rng.normal(size=(n, steps))


def gradient(estimator, scores, rewards, **options):
    return estimator.from_episodes(pg.Episodes(scores=scores, rewards=rewards, **options)).gradient


@given(st.lists(st.integers(1, 40), min_size=2, max_size=120), st.integers(1, 9), st.floats(0, 1))
def test_a_batch_is_one_group_and_equals_the_formulas(lengths, d, discount):
    taken = np.arange(40) < np.array(lengths)[:, None]
    scores, rewards = data(len(lengths), 40, d)
    scores, rewards = scores * taken[..., None], rewards * taken
    options = {"lengths": lengths, "discount": discount}
    for kind, terms in (
        (pg.Reinforce, formulas.reinforce_terms),
        (pg.PolicyGradientTheorem, formulas.theorem_terms),
    ):
        expected = terms(scores, rewards, discount, group=len(lengths)).mean(axis=0)
        assert_close(gradient(kind(), scores, rewards, **options), expected)
    expected = formulas.regression(scores.sum(axis=1), formulas.to_go(rewards, discount)[:, 0])
    assert_close(gradient(pg.EpisodicNAC(), scores, rewards, **options), expected, 1e-8)


@each_estimator
def test_padding_is_never_read(estimator):
    (scores, rewards), lengths = data(8, 100), [1, 100, 1, 50, 100, 17, 16, 1]
    listed = [[x[i, :n].copy() for i, n in enumerate(lengths)] for x in (scores, rewards)]
    for i, n in enumerate(lengths):
        scores[i, n:] = rewards[i, n:] = np.nan
    assert_array_equal(
        gradient(estimator, scores, rewards, lengths=lengths), gradient(estimator, *listed)
    )


@each_estimator
def test_a_million_added_to_every_reward_changes_nothing(estimator):
    scores, rewards = data(200, 20)
    plain, raised = (
        estimator.from_episodes(pg.Episodes(scores=scores, rewards=rewards + c)) for c in (0, 1e6)
    )
    assert_close(raised.gradient, plain.gradient, 1e-6)
    assert_close(raised.standard_error, plain.standard_error, 1e-6)


@pytest.mark.parametrize("estimator", ESTIMATORS[4:7], ids=repr)
def test_dependent_scores_give_the_least_norm_and_the_rank(estimator):
    scores, rewards = data()
    estimate = estimator.from_episodes(pg.Episodes(scores=scores[..., [0, 0, 1]], rewards=rewards))
    a, b = gradient(estimator, scores[..., :2], rewards)
    assert_allclose(estimate.gradient, [a / 2, a / 2, b])
    assert estimate.rank == 2


def test_one_episode():
    scores, rewards = data(1)
    assert_allclose(
        gradient(pg.Reinforce(), scores, rewards), scores[0].sum(axis=0) * rewards.sum()
    )
    with pytest.raises(ValueError, match="EpisodicNAC needs at least 2 episodes"):
        gradient(pg.EpisodicNAC(), scores, rewards)
    with pytest.raises(ValueError, match="at least 2 episodes"):
        pg.FiniteDifferences().from_perturbations([[1, 2]], [3])


@each_estimator
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
@pytest.mark.parametrize("name", ["scores", "rewards"])
def test_a_number_that_is_not_finite_is_named(estimator, name, bad):
    arrays = dict(zip(["scores", "rewards"], data(), strict=True))
    arrays[name][17, 4] = bad
    with pytest.raises(ValueError, match=f"{name} must be finite.* in episode 17 at step 4"):
        gradient(estimator, **arrays)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        list,
        np.asfortranarray,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(int),
        lambda x: x.repeat(2, axis=1)[:, ::2],
        lambda x: np.broadcast_to(x, x.shape),
    ],
)
def test_any_array_like_gives_the_same_result_and_is_left_alone(convert):
    clean = [np.round(9 * x) for x in data()]
    converted = [convert(x.copy()) for x in clean]
    for estimator in ESTIMATORS:
        assert_array_equal(gradient(estimator, *converted), gradient(estimator, *clean))
    for x, y in zip(converted, clean, strict=True):
        assert_array_equal(x, y)


@pytest.mark.parametrize(
    ("message", "change"),
    [
        (
            r"shape \(7, 30\) to match rewards.*got shape \(30, 7, 3\)",
            {"rewards": np.ones((7, 30))},
        ),
        ("for one episode, use", {"rewards": np.ones(7)}),
        ("rewards must have shape", {"rewards": np.ones((30, 7, 2))}),
        ("one or more episodes", {"rewards": []}),
        ("same width", {"scores": [np.ones((7, 1 + i % 2)) for i in range(30)]}),
        ("episodes of", {"scores": [np.ones((1 + i, 3)) for i in range(30)]}),
        ("lengths", {"lengths": [8] * 30}),
        ("lengths", {"lengths": [0] * 30}),
        ("lengths", {"lengths": [1.5] * 30}),
        ("lengths", {"lengths": [1, 2]}),
        ("discount", {"discount": 2}),
    ],
)
def test_wrong_shapes_are_refused(message, change):
    with pytest.raises(ValueError, match=message):
        pg.Episodes(**dict(zip(["scores", "rewards"], data(), strict=True)) | change)


def test_gaussian_episodes_refuse_zero_sigma_and_misshapen_features():
    noise, rewards = data()
    with pytest.raises(ValueError, match=r"sigma.*finite differences"):
        pg.Episodes.gaussian(noise=noise, features=np.ones((7, 2)), sigma=0, rewards=rewards)
    with pytest.raises(ValueError, match=r"features must have shape.*\(7, K\)"):
        pg.Episodes.gaussian(noise=noise, features=np.ones((2, 7)), sigma=1, rewards=rewards)


@pytest.mark.parametrize("size", [1, 7, 500])
def test_summaries_of_a_stream_merge_in_constant_memory(size):
    scores, rewards = data(3500, 2)
    batches = [
        pg.Episodes(scores=scores[i : i + size], rewards=rewards[i : i + size])
        for i in range(0, 3500, size)
    ]
    for estimator in pg.Reinforce(baseline=None), pg.EpisodicNAC():
        summary = estimator.summarize(batches[0])
        for batch in batches[1:]:
            summary = summary.merge(estimator.summarize(batch))
        whole = estimator.from_episodes(pg.Episodes(scores=scores, rewards=rewards))
        assert_close(summary.estimate().gradient, whole.gradient)
        assert_allclose(summary.estimate().standard_error, whole.standard_error, rtol=0.03)
        assert len(pickle.dumps(summary)) < 35_000


def test_only_like_summaries_merge():
    episodes = pg.Episodes(scores=np.ones((3, 2, 1)), rewards=np.ones((3, 2)))
    summary = pg.Reinforce(12).summarize(episodes)
    assert summary.merge(pg.Reinforce(99).summarize(episodes)).episodes == 6
    for other in pg.EpisodicNAC(), pg.PolicyGradientTheorem(), pg.Reinforce(baseline=None):
        with pytest.raises(ValueError, match=r"summary by Reinforce\(baseline='mean'\)"):
            summary.merge(other.summarize(episodes))
    with pytest.raises(ValueError, match="several passes"):
        pg.NaturalGradient().summarize(episodes)


def test_finite_differences_from_perturbations():
    changes, estimator = data(20, 1)[0][:, 0], pg.FiniteDifferences()
    returns = changes @ [1, 2, 3] + 7
    assert_allclose(estimator.from_perturbations(changes, returns).gradient, [1, 2, 3])
    halves = [estimator.summarize(changes[i::2], returns[i::2]) for i in range(2)]
    assert_allclose(halves[0].merge(halves[1]).estimate().gradient, [1, 2, 3])


@pytest.mark.parametrize("ended", [False, True])
def test_an_offset_does_not_disturb_generalized_advantages(ended):
    (scores, rewards), (states, _) = data(), data(seed=1)
    critic = {"states": states, "final_states": states[:, 0], "terminated": [ended] * 30}
    plain, raised = (
        gradient(pg.GeneralizedAdvantage(), scores, rewards + c, **critic) for c in (0, 1e6)
    )
    assert_close(raised, plain, 1e-6)
