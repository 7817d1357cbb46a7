import itertools
import tracemalloc

import gymnasium
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from quantecon.markov import DiscreteDP

from pgcore import tabular
from pgcore.tabular import MDP

PLANNERS = {
    "value": tabular.value_iteration,
    "modified": tabular.policy_iteration,
    "exact": lambda mdp: tabular.policy_iteration(mdp, exact=True),
}
each_planner = pytest.mark.parametrize("solve", PLANNERS.values(), ids=PLANNERS)


def random_model(seed, states, actions, successors):
    rng = np.random.default_rng(seed)
    transitions = np.zeros((states * actions, states))
    for row in transitions:
        np.add.at(row, rng.integers(states, size=successors), rng.dirichlet(np.ones(successors)))
    return transitions.reshape(states, actions, states), rng.normal(size=(states, actions))


@each_planner
def test_the_published_utilities_of_the_four_by_three_world(solve):
    solution = solve(tabular.four_by_three())
    expected = [0.812, 0.868, 0.918, 1, 0.762, 0.660, -1, 0.705, 0.655, 0.611, 0.388]
    assert_array_equal(solution.values.round(3), expected)
    assert solution.policy[[0, 1, 2, 4, 5, 7, 8, 9, 10]].tolist() == [1, 1, 1, 0, 0, 0, 3, 3, 3]


@each_planner
@given(
    st.integers(0, 99),
    st.integers(1, 200),
    st.integers(1, 4),
    st.integers(1, 4),
    st.sampled_from([0.1, 0.9, 0.99]),
)
def test_random_mdps_against_quantecon(solve, seed, states, actions, successors, discount):
    transitions, rewards = random_model(seed, states, actions, successors)
    mdp, expected = (
        MDP(transitions, rewards, discount=discount),
        DiscreteDP(rewards, transitions, discount).solve("pi").v,
    )
    solution = solve(mdp)
    assert_allclose(solution.values, expected, rtol=0, atol=2e-9)
    assert_allclose(tabular.evaluate_policy(mdp, solution.policy), expected, rtol=0, atol=1e-8)


@each_planner
@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "Taxi", "CliffWalking"])
def test_toy_text_against_quantecon(solve, name):
    env = gymnasium.make(
        max(
            key
            for key in gymnasium.registry
            if key.startswith((name + "-", name)) and "Slip" not in key
        )
    )
    states, actions = env.observation_space.n, env.action_space.n
    transitions, rewards = (
        np.zeros((states + 1, actions, states + 1)),
        np.zeros((states + 1, actions)),
    )
    transitions[-1, :, -1] = 1
    for s, a in itertools.product(range(states), range(actions)):
        for p, following, reward, ended in env.unwrapped.P[s][a]:
            transitions[s, a, -1 if ended else following] += p
            rewards[s, a] += p * reward
    expected = DiscreteDP(rewards, transitions, 0.99).solve("pi").v[:-1]
    assert_allclose(
        solve(MDP.from_gymnasium(env, discount=0.99)).values, expected, rtol=0, atol=1e-8
    )


@pytest.mark.parametrize("solve", [tabular.value_iteration, tabular.policy_iteration])
@pytest.mark.parametrize("tolerance", [10, 0.1, 1e-4, 1e-8])
def test_a_tolerance_bounds_the_error(solve, tolerance):
    grid = MDP.from_grid("\n".join(["." * 30] * 29 + ["." * 29 + "+"]), discount=0.99)
    for mdp in grid, MDP(*random_model(0, 300, 3, 2), discount=0.999):
        solution = solve(mdp, tolerance=tolerance)
        error = abs(solution.values - tabular.policy_iteration(mdp, exact=True).values).max()
        assert error - 1e-10 <= solution.error_bound <= tolerance
    with pytest.raises(ValueError, match="tolerance must be at least"):
        solve(mdp, tolerance=1e-18)


def test_every_form_of_a_model_gives_the_same_values():
    transitions, _ = random_model(0, 6, 2, 3)
    flat, by_state = transitions.reshape(12, 6), np.arange(6.0)
    full = np.broadcast_to(by_state[:, None, None], (6, 2, 6))
    expected = tabular.value_iteration(MDP(transitions, by_state, discount=0.9)).values
    forms = (
        transitions.tolist(),
        transitions.astype(np.float32),
        flat,
        scipy.sparse.csr_matrix(flat),
        scipy.sparse.coo_array(flat),
    )
    for model, rewards in itertools.product(
        forms, [full[..., 0], full, scipy.sparse.csr_array(full.reshape(12, 6))]
    ):
        assert_allclose(
            tabular.value_iteration(MDP(model, rewards, discount=0.9)).values, expected, 1e-6
        )


@each_planner
@pytest.mark.parametrize("discount", [0, 0.9, 1])
def test_ties_and_zero_rewards(solve, discount):
    transitions = random_model(0, 20, 1, 3)[0].repeat(2, axis=1)
    assert not solve(MDP(transitions, np.zeros(20), discount=discount)).values.any()
    mdp = MDP(
        0.5 * transitions + 0.5 * np.eye(20)[0], np.ones((20, 2)), discount=discount, terminal=[0]
    )
    assert_allclose(solve(mdp).values, tabular.evaluate_policy(mdp, np.ones(20)))


def chain(targets, rewards, **options):
    return MDP(np.eye(len(targets))[targets], rewards, **options)


@each_planner
def test_undiscounted_problems_with_policies_that_never_end(solve):
    assert solve(tabular.cliff_walking()).values[36] == pytest.approx(-13)
    # Circling between 0 and 1 is free, and the way out from 1 pays 5, or costs 5.
    for prize, value in (5, 5), (-5, 0):
        solution = solve(chain([[1, 1], [0, 2], [2, 2]], [[0, 0], [0, prize], [0, 0]]))
        assert (solution.values.tolist(), solution.policy[1]) == ([value, value, 0], prize > 0)
    with pytest.raises(ValueError, match=r"not finite.*state 1 the policy never ends"):
        solve(chain([[1, 2], [1, 2], [2, 2]], [[0, 0], [1, 0], [0, 0]]))
    with pytest.raises(ValueError, match=r"not finite.*states 0, 1 no policy ends"):
        solve(chain([[1, 1], [0, 0], [2, 2]], [[-1, -1], [0, 0], [0, 0]]))
    with pytest.raises(ValueError, match="states 0, 1, 2"):
        tabular.evaluate_policy(tabular.cliff_walking(), np.zeros(48))


@pytest.mark.parametrize(
    ("message", "change"),
    [
        (
            "sum to 1, got 0.9 in state 2, action 1",
            lambda p, r: p.__setitem__((2, 1), 0.9 * p[2, 1]),
        ),
        (
            "from 0 to 1, got nan in state 3, action 0",
            lambda p, r: p.__setitem__((3, 0, 0), np.nan),
        ),
        ("finite, got inf in state 1, action 1", lambda p, r: r.__setitem__((1, 1), np.inf)),
    ],
)
def test_bad_entries_are_named(message, change):
    model = random_model(0, 4, 2, 3)
    change(*model)
    with pytest.raises(ValueError, match=message):
        MDP(*model)


def test_bad_shapes_are_named():
    p, r = random_model(0, 4, 2, 3)
    for message, call in [
        ("transitions must have shape", lambda: MDP(p.transpose(1, 0, 2), r)),
        ("transitions must have shape", lambda: MDP([], r)),
        ("rewards must have shape", lambda: MDP(p, r.T)),
        ("terminal must", lambda: MDP(p, r, terminal=[4])),
        ("terminal must", lambda: MDP(p, r, terminal=[0, 0, 0, 1])),
        ("start must", lambda: MDP(p, r, start=[1, 1, 0, 0])),
        (
            "policy must be an action below 2",
            lambda: tabular.evaluate_policy(MDP(p, r), [0, 1, 2, 0]),
        ),
        ("toy-text", lambda: MDP.from_gymnasium("CartPole-v1")),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    "text",
    [
        "...+\r\n.#.-\r\nS...\r\n",
        "\n\n  ...+  \n  .#.-\t\n  S...\n \n",
        "\ufeff. . . +\n. # . -\nS . . .",
    ],
)
def test_a_grid_may_be_written_loosely(text):
    loose, clean = MDP.from_grid(text), tabular.four_by_three()
    assert_array_equal(loose.transitions.toarray(), clean.transitions.toarray())
    assert_array_equal(loose.rewards, clean.rewards)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n..+\n .x.", "line 3, column 3: unknown symbol 'x'"),
        ("..+\n..", "line 2, column 3: this row has 2 cells"),
        ("..+\n....", "line 2, column 4: this row has 4 cells"),
        ("..+\n\n...", "line 2, column 1"),
    ],
)
def test_a_bad_grid_is_named_by_line_and_column(text, message):
    with pytest.raises(ValueError, match=message):
        MDP.from_grid(text)


@given(
    st.text("..#SC+-G \n\r\0é", max_size=12)
    | st.lists(st.text(".#SC+", min_size=3, max_size=3)).map("\n".join)
)
def test_any_text_gives_a_solvable_grid_or_a_clear_error(text):
    try:
        mdp = MDP.from_grid(text, discount=0.9)
    except ValueError as error:
        assert "grid" in str(error) or "line" in str(error)  # noqa: PT017
    else:
        values = tabular.value_iteration(mdp).values
        assert_allclose(mdp.q_values(values).max(axis=1), values, atol=1e-8)


def test_a_million_sparse_states_stay_sparse():
    n, rng = 10**6, np.random.default_rng(0)
    places = np.arange(2 * n).repeat(2), rng.integers(n, size=4 * n)
    transitions = scipy.sparse.csr_array((np.full(4 * n, 0.5), places))
    tracemalloc.start()
    mdp = MDP(transitions, rng.random((n, 2)), discount=0.9)
    values = tabular.policy_iteration(mdp, tolerance=1e-6).values
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 150 * transitions.nnz
    assert abs(mdp.q_values(values).max(axis=1) - values).max() < 2e-6


@each_planner
def test_a_huge_penalty_elsewhere_hides_no_improvement(solve):
    assert solve(chain([[2, 2]] * 3, [[-1e12, -1e12], [1, 1.05], [0, 0]])).values[1] == 1.05


@pytest.mark.parametrize("size", [5, 200])
def test_an_end_too_unlikely_to_compute_with_is_refused(size):
    transitions = np.zeros((size + 1, 1, size + 1))
    transitions[:, 0, :size] = np.random.default_rng(0).dirichlet(np.ones(size), size + 1)
    transitions[0, 0, size] = 1e-20
    with pytest.raises(ValueError, match="too large to compute"):
        tabular.evaluate_policy(
            MDP(transitions, np.ones(size + 1), terminal=size), [0] * (size + 1)
        )


def test_a_well_mixed_chain_with_a_corridor_needs_no_factorisation(monkeypatch):
    monkeypatch.delattr("scipy.sparse.linalg.splu")
    rng, mixed, size = np.random.default_rng(0), 20_000, 20_300
    successors = np.vstack([rng.integers(size, size=(mixed, 5)), np.zeros((300, 5), int)])
    successors[mixed:] = np.arange(mixed - 1, size - 1)[:, None]
    entries = np.full(5 * size, 0.2), (np.arange(size).repeat(5), successors.ravel())
    mdp = MDP(scipy.sparse.coo_array(entries), rng.random(size), discount=0.99)
    values = tabular.evaluate_policy(mdp, np.zeros(size))
    assert_allclose(mdp.q_values(values)[:, 0], values, rtol=1e-12)


def test_an_environment_that_departs_from_its_table_is_refused():
    scaled = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda r: 9 * r)
    with pytest.raises(ValueError, match="TransformReward changes that"):
        MDP.from_gymnasium(gymnasium.wrappers.TimeLimit(scaled, 9))


def test_an_exit_is_not_dropped_from_an_mdp_rebuilt_from_its_arrays():
    world = tabular.four_by_three()
    with pytest.raises(ValueError, match="terminal state 3 has rewards but no transitions"):
        MDP(world.transitions, world.rewards, terminal=world.terminal)
