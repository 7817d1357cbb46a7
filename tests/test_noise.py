import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pgcore as pg


def draw(rollouts, rng, joints=3, horizon=200):
    """Three joints, so that pairs of normals straddle steps."""
    task = pg.tasks.swimmer(joints + 1, horizon=horizon)
    return task.rollout(np.zeros(task.n_parameters), rollouts, rng=rng).noise / 0.5


@pytest.fixture(scope="module")
def noise():
    return draw(5000, rng=0)


def test_moments(noise):
    for power, mean, variance in (1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96), (6, 15, 10170):
        assert abs(np.mean(noise**power) - mean) < 4 * np.sqrt(variance / noise.size)


@pytest.mark.parametrize("threshold", [1, 2, 3, 4])
def test_tails(noise, threshold):
    for count in np.sum(noise > threshold), np.sum(noise < -threshold):
        assert stats.binomtest(count, noise.size, stats.norm.sf(threshold)).pvalue > 1e-3


def test_distribution(noise):
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    for joint in range(3):  # the first draws show a weak seeding
        assert stats.kstest(noise[:, 0, joint], "norm").pvalue > 1e-3


def assert_independent(a, b):
    for x, y in (a, b), (a**2, b**2):
        assert abs(np.corrcoef(x.ravel(), y.ravel())[0, 1]) < 4.5 / np.sqrt(x.size)


@pytest.mark.parametrize("lag", [1, 2, 8, 16, 48])
def test_steps_and_rollouts_are_independent(noise, lag):
    assert_independent(noise[lag:], noise[:-lag])
    assert_independent(noise[:, lag:], noise[:, :-lag])


def test_joints_are_independent(noise):
    assert_independent(noise, np.roll(noise, 1, axis=2))
    assert_independent(noise[:, :-1, 2], noise[:, 1:, 0])


def test_neighbouring_seeds_share_nothing():
    seeds = np.array([draw(50, seed, horizon=20) for seed in range(200)])
    assert_independent(seeds[1:], seeds[:-1])
    assert len(np.unique(seeds)) == seeds.size


def test_a_rollout_depends_on_the_seed_and_its_index_alone(noise):
    assert_array_equal(draw(13, rng=0), noise[:13])


def test_a_generator_gives_fresh_noise_each_time():
    rng = np.random.default_rng(5)
    first, second = draw(2, rng), draw(2, rng)
    assert not np.any(first == second)
    assert_array_equal(first, draw(2, np.random.default_rng(5)))


def test_noise_is_box_muller_of_xoshiro():
    """A twin in Python integers, which pins the noise across builds, processors and releases."""
    mask, golden = 2**64 - 1, 0x9E3779B97F4A7C15

    def scramble(x):
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            x = ((x & mask) ^ (x & mask) >> shift) * factor & mask
        return x ^ x >> 31

    origin = scramble(scramble(7) + 2 * golden)
    s, words = [scramble(origin + (4 * 20 + i) * golden) for i in range(4)], []
    for _ in range(600):
        words.append(s[0] + s[3] & mask)
        shifted = s[1] << 17 & mask
        for target, source in (2, 0), (3, 1), (1, 2), (0, 3):
            s[target] ^= s[source]
        s[2], s[3] = s[2] ^ shifted, (s[3] << 45 | s[3] >> 19) & mask
    uniform = np.array([word >> 12 for word in words]) / 2**52
    sign = np.array([1 - 2 * (word >> 11 & 1) for word in words[1::2]])
    radius, angle = np.sqrt(-2 * np.log(uniform[::2] + 2**-53)), np.pi * (uniform[1::2] - 0.5)
    expected = np.column_stack([radius * np.sin(angle), sign * radius * np.cos(angle)])
    assert_allclose(draw(21, rng=7)[20].ravel(), expected.ravel(), rtol=0, atol=1e-14)
