"""Every public call, with each argument in turn made odd."""

import traceback
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_equal
from public_calls import CALLS, TASK

import pgcore as pg

each_call = pytest.mark.parametrize(
    ("call", "arguments"), [pytest.param(*rest, id=name) for name, *rest in CALLS]
)
NUMBERS = [-1, 0, 1, 2, 7, 10**12, 2**70, 10**400, -0.5, 0.5, 1e-320, 1e-200, 1e200, 1.7e308]
NUMBERS += [np.nan, np.inf, -np.inf, np.uint8(200), np.float32(0.5), True, 1j]
THINGS = [None, "", "text", b"1", (), [], {}, {1: 2}, [None], [[1], [1, 2]], object(), TASK]
THINGS += [np.array(1.0), np.empty((0, 2)), np.empty((2, 0)), np.ones((1, 1, 1, 1)), range(2)]
FORMS = [
    np.ndarray.tolist,
    np.asfortranarray,
    lambda x: x.astype(np.float32),
    lambda x: x.astype(np.int8),
    lambda x: x.astype(">f8"),
    lambda x: x.repeat(2, axis=-1)[..., ::2],
    lambda x: x[::-1].copy()[::-1],
    lambda x: np.broadcast_to(x, x.shape),
    lambda x: np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape),  # not aligned
    lambda x: x.astype(object),
    lambda x: np.ma.masked_array(x),
    lambda x: pd.Series(x.tolist(), range(len(x), 0, -1)).convert_dtypes(),
    lambda x: pd.DataFrame(x).convert_dtypes() if x.ndim == 2 else x,
]


def odd_values(usual):
    shapes = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)
    kinds = st.sampled_from([bool, np.float16, np.float64, complex, "U1", "M8[s]"])
    options = [st.sampled_from(NUMBERS), st.sampled_from(THINGS), arrays.arrays(kinds, shapes)]
    if isinstance(usual, np.ndarray):
        entries = st.sampled_from([-1, 0, 1, 0.5, 1e-320, 1e12, 1e200, -1.7e308, np.nan, np.inf])
        options += [arrays.arrays(float, usual.shape, elements=entries)] * 2
    return st.one_of(options)


def is_finite(result):
    return (
        all(map(is_finite, result))
        if isinstance(result, list | tuple)
        else np.isfinite(result).all()
    )


def assert_result_or_clear_error(call):
    """A clear error is one that pgcore raised itself, not one from deep in a library."""
    try:
        result = call()
    except gymnasium.error.Error as error:  # a string is taken for a registered name
        assert "nvironment" in str(error)  # noqa: PT017
    except (ValueError, TypeError, pg.DivergenceError) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        ours = Path(pg.__file__).parent in Path(frame.filename).parents
        if not (frame.filename.endswith(".pyx") or (ours and frame.line.startswith("raise"))):
            raise
    else:
        assert is_finite(result)


@each_call
@settings(max_examples=60)
@given(st.data())
def test_an_odd_argument_gives_a_result_or_a_clear_error(call, arguments, data):
    name = data.draw(st.sampled_from(sorted(arguments)))
    value = data.draw(odd_values(arguments[name]))
    assert_result_or_clear_error(lambda: call(**arguments | {name: value}))


@each_call
def test_any_form_of_an_array_gives_the_same_result_and_is_left_alone(call, arguments):
    clean = {name: x for name, x in arguments.items() if isinstance(x, np.ndarray)}
    expected = call(**arguments)
    assert is_finite(expected)
    for form in FORMS if clean else []:
        converted = {name: form(x.copy()) for name, x in clean.items()}
        assert_equal(call(**arguments | converted), expected)
        assert_equal({name: np.array(np.array(x).tolist()) for name, x in converted.items()}, clean)
    assert_equal(call(**arguments | {name: iter(x) for name, x in clean.items()}), expected)


def test_no_public_name_is_left_out():
    source = Path(__file__).with_name("public_calls.py").read_text(encoding="utf-8")
    results = {"Diagnosis", "Estimate", "Exact", "Rollouts", "Summary", "Solution", "Table"}
    others = {
        "DivergenceError",
        "TraceError",
        "NativeEnvironment",
        "Step",
        "Method",
        "Estimator",
        "get_include",
        "cliff_walking",
    }
    names = {*pg.__all__, *pg.features.__all__, *pg.tabular.__all__} - results - others
    assert [name for name in names if name not in source] == []
