"""Compiled functions of single numbers against NumPy, and derivatives against differences."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgcore as pg
from pgcore.tracing.layout import Layout
from pgcore.tracing.plain import compile_plain
from pgcore.tracing.symbols import ON_NUMBERS
from pgcore.tracing.tracer import Tracer

ULPS = 5
BITWISE = np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert
UFUNCS = [ufunc for ufunc in ON_NUMBERS if ufunc not in BITWISE]
UNSETTLED = np.signbit, np.copysign, np.logaddexp  # NaN has either sign, and terms may cancel
EXACT = [np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute, np.sqrt, np.floor]
EXACT += [np.remainder, np.fmod, np.maximum, np.minimum, np.sign, np.rint, np.square]
SMOOTH = [np.add, np.subtract, np.multiply, np.sin, np.cos, np.tanh, np.arctan, np.arcsinh]
SMOOTH += [np.hypot, np.logaddexp, np.square]
SIZES = [0, 5e-324, 1e-310, 2.3e-308, 1e-200, 1e-17, 1e-8, 0.1, 0.5, 1 - 2**-53, 1, 1 + 2**-52, 1.5]
SIZES += [np.pi / 4, np.pi / 2, 2, 2.5, 3, np.pi, 2 * np.pi, 19.5, 355, 700.5, 709.7, 710, 745.1]
SIZES += [747, 1e5 * np.pi, 2.0**20 + 1, 1e15, 2.0**53, 1e22, 1e155, 1.7e308, np.inf]
EDGES = np.array([*SIZES, *np.negative(SIZES), np.nan])


def in_lanes(function, rows):
    """`function` takes a row's numbers, and returns a list."""
    width = rows.shape[1]

    def run(numbers):
        return function(*Layout(shape=(width,)).build(numbers))

    program = compile_plain(Tracer("", "", []), "f", run, [np.full((1, width), 0.7)], into=1)
    return program(rows, np.empty((len(rows), len(program.formula.outputs))))[1]


def assert_close(found, expected, ulps=ULPS, signed_zeros=True):
    expected = np.asarray(expected, float)
    with np.errstate(all="ignore"):
        near = abs(found - expected) <= ulps * np.spacing(abs(expected))
    good = near | (found == expected) | (np.isnan(found) & np.isnan(expected))
    if signed_zeros:
        good &= (found != 0) | (expected != 0) | (np.signbit(found) == np.signbit(expected))
    assert good.all(), (np.argwhere(~good)[:5].tolist(), found[~good][:5], expected[~good][:5])


def numpys(ufunc, *arguments):
    with np.errstate(all="ignore"):
        return ufunc(*arguments)


def ordinary(shape, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=shape) * 10 ** rng.uniform(-3, 3, shape)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_each_function_matches_numpy_on_its_edge_cases_and_on_ordinary_numbers(ufunc):
    edges = np.array(list(itertools.product(EDGES, repeat=ufunc.nin)))
    rows = np.vstack([edges, ordinary((20_000, ufunc.nin)), np.linspace([-1] * ufunc.nin, 1, 999)])
    found = in_lanes(lambda *x: [ufunc(*x)], rows)[:, 0]
    expected = numpys(ufunc, *rows.T)
    if ufunc is np.logaddexp:  # its terms cancel, in NumPy too
        np.testing.assert_allclose(found, expected, rtol=1e-15, atol=1e-15)
        return
    either_zero = ufunc in (np.maximum, np.minimum, np.fmax, np.fmin)
    assert_close(found, expected, 0 if ufunc in EXACT else ULPS, signed_zeros=not either_zero)


@pytest.mark.parametrize("exponent", [-3, -2, -1, 0, 0.5, 1, 1.5, 2, 3, 4, 7, 8, 9, 0.3])
def test_constant_powers_match_numpy(exponent):
    x = np.concatenate([EDGES, ordinary(5000)])
    found = in_lanes(lambda x: [x**exponent], x[:, None])[:, 0]
    assert_close(found, numpys(np.sqrt, x) if exponent == 0.5 else numpys(np.power, x, exponent))


@pytest.mark.parametrize("divisor", [3, -7, 0.1, 1.1, 4, np.pi, 1e-200, 0, np.inf, 49, 1e9 + 7])
def test_dividing_by_a_constant_rounds_as_division_does(divisor):
    x = np.concatenate([EDGES, ordinary(100_000), np.arange(10_000.0)])
    found, expected = (
        in_lanes(lambda x: [x / divisor], x[:, None])[:, 0],
        numpys(np.divide, x, divisor),
    )
    assert_close(found, expected, 1)
    assert_close(found[abs(x) > 1e-250], expected[abs(x) > 1e-250], 0)


def test_the_sine_and_cosine_are_accurate_near_their_zeros_and_never_pass_one():
    x = np.arange(-300_000, 300_000, 37) * (np.pi / 2)
    x = np.concatenate([x, x + 1e-9, [0]])
    found = in_lanes(lambda x: [np.sin(x), np.cos(x)], x[:, None])
    assert_close(found, np.column_stack([np.sin(x), np.cos(x)]))
    assert abs(found).max() == found[-1, 1] == 1


def test_a_lane_does_not_depend_on_an_extreme_neighbour():
    def everything(x, y):
        return [np.sin(x), np.exp(x), np.expm1(x), np.arctan2(x, y), np.hypot(x, y), x % y]

    rows = ordinary((64, 2))
    beside_extremes = np.where(
        np.arange(64)[:, None] % 2, [[1e200, 705]] * 32 + [[705, 1e200]] * 32, rows
    )
    np.testing.assert_array_equal(
        in_lanes(everything, rows)[::2], in_lanes(everything, beside_extremes)[::2]
    )


def graphs(ufuncs, most):
    """Each step is a ufunc, and for each argument how far back it lies, or a constant."""
    arguments = st.integers(1, 8) | st.floats(-3, 3).filter(lambda x: abs(x) > 1e-3)
    step = st.tuples(st.sampled_from(ufuncs), st.integers(1, 8), arguments)
    return st.lists(step, min_size=1, max_size=most)


def arguments_of(step, values):
    ufunc, *sources = step
    return [
        values[-1 - (x - 1) % len(values)] if type(x) is int else x for x in sources[: ufunc.nin]
    ]


def evaluated(graph, *inputs):
    values = list(inputs)
    for step in graph:
        values.append(1.0 * numpys(step[0], *arguments_of(step, values)))
    return values


ROWS = np.vstack([ordinary((60, 3)), np.random.default_rng(1).choice(EDGES, (60, 3))])


@settings(max_examples=40)
@given(graphs([x for x in UFUNCS if x not in UNSETTLED], 120))
def test_every_node_of_a_random_graph_is_within_a_few_units_of_numpy(graph):
    """From its own compiled arguments, since a later step may amplify any error without limit."""
    found = list(in_lanes(lambda *x: evaluated(graph, *x), ROWS).T)
    for i, step in enumerate(graph, 3):
        arguments = [np.broadcast_to(x, len(ROWS)).copy() for x in arguments_of(step, found[:i])]
        assert_close(found[i], numpys(step[0], *arguments), signed_zeros=False)


@settings(max_examples=40)
@given(graphs(EXACT, 40))
def test_a_random_graph_of_arithmetic_has_numpys_very_bits(graph):
    rows = ROWS[(abs(ROWS) > 1e-20).all(axis=1)]  # a quotient near underflow may differ
    found = in_lanes(lambda *x: evaluated(graph, *x), rows)
    assert_close(found.T, evaluated(graph, *rows.T), 0, signed_zeros=False)


def assert_score_matches_differences(function, theta):
    law = pg.ControlLaw(function, theta, 1.0, inputs=1)
    states = np.array([[[0.3], [-0.7]]])
    actions = law.act(theta, states) + 1
    batch = pg.Episodes.from_policy(law, theta, states=states, actions=actions, rewards=[[0, 0]])
    steps = 1e-6 * np.eye(len(theta))
    changes = [law.act(theta + h, states[0]) - law.act(theta - h, states[0]) for h in steps]
    differences = np.hstack(changes) / 2e-6
    scale = 1 + abs(differences).max() + abs(actions).max()
    np.testing.assert_allclose(batch.scores(), differences, atol=1e-6 * scale)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_each_derivative_matches_differences(ufunc):
    theta = np.array([1.37, 0.41] if ufunc is np.arccosh else [0.73, 0.31])
    assert_score_matches_differences(lambda p, x: 1.0 * ufunc(*(p + 0.1 * x)[: ufunc.nin]), theta)


@settings(max_examples=30)
@given(graphs(SMOOTH, 10))
def test_the_derivatives_of_a_random_graph_match_differences(graph):
    def function(theta, x):
        return np.tanh(sum(evaluated(graph, x[0], *theta)[-3:]) / 10)

    assert_score_matches_differences(function, np.array([0.43, -0.61, 0.27]))
