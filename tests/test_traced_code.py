"""Code as engineers write it, compiled and compared with Python on many inputs."""

import dataclasses
import functools
import inspect
import math
import random
import textwrap
import time
from collections import deque, namedtuple

import numba
import numpy as np
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.special
from numpy import cos, zeros

import pgcore as pg

RNG = np.random.default_rng(0)
STATES = np.vstack([RNG.normal(size=(150, 4)), RNG.integers(-2, 3, (50, 4))])
MATRIX, TABLE = RNG.normal(size=(4, 4)), RNG.normal(size=(7, 50))
KNOTS = np.sort(RNG.uniform(-2, 2, 300))
Pair = namedtuple("Pair", "first second")
CASES = {}


def case(function=None, *, needs_source=False):
    if function is None:
        return functools.partial(case, needs_source=needs_source)
    CASES[function.__name__] = function, needs_source
    return function


@dataclasses.dataclass
class Spring:
    stiffness: float = 3.0

    def force(self, x):
        forces = np.zeros(2)
        if x < 0:
            forces[0] = -self.stiffness * x
        return forces

    __call__ = force


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)


def deadband(x, width=0.5):
    if abs(x) < width:
        return 0.0
    elif x > 0:
        return x - width
    return x + width


def saturate_in_place(x):
    for i in range(len(x)):
        if x[i] > 1:
            x[i] = 1


@numba.njit
def compiled_elsewhere(x):
    return 2 * x + 1


@case
def slices_and_assignment(x):
    dx, other = np.zeros_like(x), np.zeros((2, 2))
    dx[:2], dx[-1] = x[2:], x[0] * x[1]
    dx[1:] += x[::-1][1:]
    other[0], other[:, 1] = x[:2], 3
    view = other.reshape(-1)
    view[2] = x[3]
    return np.concatenate([dx, other.T.flatten(), [x[0], 1]])


@case
def imported_names(x):
    out = zeros(2)
    out[1] = cos(x[0])
    return out


@case
def products(x):
    a = np.outer(x, x) + MATRIX
    found = MATRIX @ x, x @ a, a.dot(x), MATRIX.dot(x), np.dot(a, a)[0], np.einsum("ij,j", a, x)
    return np.hstack(
        [
            *found,
            np.cross(x[:3], x[1:]),
            np.cross([0, 0, 1], x[1:]),
            x @ x,
            np.trace(a),
            np.inner(x, x),
        ]
    )


@case
def small_systems(x):
    a = np.array([[0, x[0], 1], [x[1], 0, 2], [5 + x[2] ** 2, 1, x[3]]]) + 0.01 * MATRIX[:3, :3]
    found = np.linalg.solve(a, x[:3]), np.linalg.inv(a).ravel(), np.linalg.solve(MATRIX, x)
    return np.hstack([*found, np.linalg.det(a), np.linalg.matrix_power(a, 3)[0]])


@case
def norms_and_sums(x):
    square, norm = x.reshape(2, 2), np.linalg.norm
    found = (
        norm(x),
        norm([x[0], 2]),
        norm(x, 1),
        norm(x, np.inf),
        norm(square),
        norm(square, axis=0),
    )
    sums = (
        x.sum(),
        np.mean(x),
        x.std(),
        np.var(square, axis=0, ddof=1),
        np.prod(x),
        sum(x),
        np.average(x, weights=[1, 2, 3, 4]),
    )
    return np.hstack(
        [
            *found,
            *sums,
            np.cumsum(x),
            square.mean(axis=1),
            np.diff(x),
            np.sum(x > 0),
            (x > 0).mean(),
        ]
    )


@case
def orders(x):
    found = (
        x.max(),
        np.min(x),
        np.max([x[0], 0.5]),
        np.ptp(x),
        np.argmax(x),
        x.argmin(),
        np.median(x),
    )
    return np.hstack(
        [*found, np.sort(x), np.sort(x.reshape(2, 2), axis=0).ravel(), np.count_nonzero(x > 0)]
    )


@case
def limits(x):
    found = (
        np.clip(x, -1, [0, 1, 2, 3]),
        x.clip(min=0),
        np.clip(x[0], None, x[1]),
        np.sign(x),
        x % 0.7,
        x // 0.3,
    )
    chosen = np.select([x < -1, x < 1], [-x, x**2], 7)
    return np.hstack(
        [
            *found,
            chosen,
            np.round(x, 1),
            round(x[0]),
            int(3 * x[1]),
            (3 * x).astype(int),
            np.isclose(x, 1),
        ]
    )


@case
def untaken_branches(x):
    root = np.sqrt(x[0]) if x[0] > 0 else 0.0
    return [
        root,
        np.where(x[1] > 0, np.log(x[1]), 0),
        x[2] != 0 and 1 / x[2],
        *np.nan_to_num(x / x),
    ]


@case
def tables(x):
    short = (
        np.interp(x, [-1, 0, 0.5, 1], [3, -1, 2, 0]),
        np.interp(x[0], [0, 1], [x[1], x[2]], -5, 5),
    )
    long = np.interp(x, KNOTS, np.sin(9 * KNOTS)), np.interp(x, [0.5, 0.1], [1, 2], period=1.3)
    return np.hstack(
        [
            *short,
            *long,
            np.digitize(x, [-1, 0, 1]),
            np.searchsorted(KNOTS, x),
            np.polyval([1, 2, 3], x),
        ]
    )


@case
def building(x):
    grid = np.block([[np.diag(x[:2]), np.eye(2)], [np.full((2, 2), x[2]), np.ones((2, 2))]])
    rows = np.vstack(
        [x, np.roll(x, 1), np.tile(x[:2], 2), np.linspace(x[0], x[1], 4), np.r_[x[:3], 0.5]]
    )
    return np.append(
        grid @ np.asarray(x, dtype=float),
        np.hstack([rows.sum(axis=0), np.delete(x, 1), np.pad(x, 1)]),
    )


@case
def masks(x):
    y = x.copy()
    y[y < 0] = 0
    y[x > 1] *= 2
    small = abs(x) < 0.5
    y[small] = -x[small] + 1
    return [
        *y,
        x[x > 0].sum(),
        np.any(x > 1),
        (x > -1).all(),
        ~(x[0] > 0) | (x[1] > 0) & (x[2] > 0),
    ]


@case
def conditions(x):
    a, b, c, _ = x
    if a > 0 and not b > 0 or c > 1:  # noqa: RUF021
        y = 1
    elif -1 < b <= c < 1:
        y = a
    else:
        y = max(a, b, 0.5) + min([c, 0])
    return [y, float(a > b), bool(c), 1 if any(x > 1) else 2, all(v > -1 for v in x), a or 5]


@case
def helpers(x):
    y = x.copy()
    saturate_in_place(y)
    return [deadband(x[0]), functools.partial(deadband, width=0.1)(x[1]), *y]


@case
def modes_as_text(x):
    mode = "flight" if x[0] > 0 else "stance"
    gains = {"flight": (1, 2), "stance": (3, 4)}[mode]
    terms = [x[1]]
    if x[2] > 0:
        terms.append(x[3])
    law = np.sin if x[3] > 0 else np.cos
    return [gains[0] * x[1], sum(terms), law(x[0]), *sorted([x[1], x[0]])]


@case
def loops_that_escape(x):
    total = 0
    for i in range(4):
        if x[i] < -1:
            continue
        if x[i] > 1:
            break
        total += x[i]
    else:
        total += 100
    k = 0
    while k < 3:
        total, k = total + k, k + 1
    return [total, i]


@case
def returns_from_a_loop(x):
    for i, row in enumerate(MATRIX):
        for j in range(2):
            if row[j] * x[j] > 0.5:
                return [i, j]
    return np.array([-1, x[3]])


@case
def records(x):
    state, pair, line = {"a": x[0], "b": [x[1], 0]}, Pair(x[0], x[1]), deque(x[:3], maxlen=3)
    spring, total = Spring(x[2]), Vector(x[0], 1) + x[1] * Vector(2, x[2])
    if x[0] > x[1]:
        state["b"][1], pair, spring.stiffness, total.y = x[2], pair._replace(second=7), 0, 5
        line.append(x[3])
    return [state["a"], *state["b"], *pair, *line, spring.stiffness, total.x, total.y]


@case
def closures(x):
    total = 0.0

    def add(value):
        nonlocal total
        if value > 0:
            total += value

    for value in x:
        add(value)
    return [total, *[(lambda v: -v if v < 0 else v)(v) for v in x[:2]]]


@case
def libraries_on_constants(x):
    gain = scipy.linalg.expm(0.1 * np.array([[0.0, 1.0], [-1.0, 0.0]])) @ np.linalg.pinv(np.eye(2))
    return [*(gain @ x[:2]), math.sqrt(2) * x[0], math.floor(x[1]), compiled_elsewhere(x[2])]


@case
def single_precision(x):
    return np.array([x[0] * 2, x[1]], dtype=np.float32).astype(float).round(3)


@case
def substeps(x):
    def substep(state):
        position, speed, bounced = state
        speed = speed - 0.1 * np.sin(position) * x[2]
        if position < -1 and speed < 0:
            speed, bounced = -0.5 * speed, True
        return position + pg.repeat(3, lambda y: y + 0.03 * speed, 0.0), speed, bounced

    position, speed, bounced = pg.repeat(20, substep, (x[0], x[1], False))
    return [position, speed, bounced & (speed > 0), *pg.repeat(5, np.cos, x)]


@case(needs_source=True)
def methods(x):
    force = -2.0 * MATRIX[0]
    force[:2] += Spring().force(x[0]) + Spring(2)(x[1])
    return [*force, *map(float, x), *np.vectorize(deadband)(x), np.float64(x[0]), x[1][None][0]]


@case(needs_source=True)
def simulated_indices(x):
    i, j = int(np.clip(2 * x[0], -3, 3)), int(abs(10 * x[1])) % 50
    counts = np.zeros(7)
    counts[i] += x[2]
    chosen = [(1, 2), (3, x[0]), (5, 6)][j % 3], {0: 0.5, 1: x[3]}[j % 2], [4, 5, 6, 7][i]
    return np.hstack(
        [
            *chosen,
            TABLE[i, j],
            TABLE[i][:3],
            TABLE[:, j],
            x[i],
            counts,
            x[np.argmax(x)],
            KNOTS[(x > 0).astype(int)],
        ]
    )


@case(needs_source=True)
def windows(x):
    i = 1 + int(abs(x[0])) % 2
    points, spacing = np.linspace(x[0], x[1], 3, retstep=True)
    found = KNOTS[i : i + 5], x[i - 1 : i + 2], TABLE[i : 2 + i, i + 3 : i + 5], TABLE[i, i : i + 2]
    return np.hstack([*map(np.ravel, found), points, spacing])


@case(needs_source=True)
def windows_are_views(x):
    y, i = x.copy(), int(x[0] > 0)
    seen, written = y[i : i + 2], y[i + 1 : i + 3]
    y += 1
    written *= 2
    return [*seen, *y, *np.roll(x, 2 * i - 1), {0: 5.0, 2: x[1]}.get(int(x[2]), -1)]


@case
def truths_among_reals(x):
    joined, chosen = np.concatenate([x[:1], x > 0]), np.where([True, False], x[:2] > 0, x[2:])
    joined[-1] *= 0.5
    chosen[0] *= 0.5
    return [*(joined + joined), *chosen]


@case
def an_array_under_two_names_in_a_loop(x):
    y = x.copy()
    hit = y[2:] if x[0] > 0 else np.zeros(2)
    hit *= -1
    return pg.repeat(3, lambda total: total + y, np.zeros(4))


@case
def iterators_and_more(x):
    prices, total, grid = iter([1, 2, 4]), 0, np.outer(x, x)
    for value in x[:2]:
        if value > 0:
            total += next(prices)
    grid[x > 0, 1] *= -1
    lower = np.linalg.cholesky(np.outer(x, x) + np.eye(4))
    return [total, *grid[:, 1], *np.linalg.multi_dot([lower, MATRIX, x]), np.poly1d([1, 2])(x[0])]


@case(needs_source=True)
def twenty_conditions(x):
    total = 0.0
    for k in range(20):
        if x[k % 4] > 0.1 * k - 1:
            total += k
        total += min(x[k % 4], 0.05 * k) + deadband(x[0] + 0.1 * k)
    return [total]


@case(needs_source=True)
def integers_and_truths(x):
    counts, flags, whole = np.zeros(2, dtype=int), np.zeros(2, bool), np.array([0, 0])
    counts[0], flags[1], whole[:] = 3 * x[0], x[1], 2 * x[2:]
    wrapped = (x * 300).astype(np.int64).astype(np.uint8)
    return [*counts, *~flags, *whole, *wrapped, round(x[0]) in (1, 2), 0 not in x]


@case
def masks_along_an_axis(x):
    grid = np.outer(x, [1, 2, 3])
    grid[x > 0, :] *= 2
    grid[x < -1] = [7, 8, 9]
    grid[:, x[:3] > 1] = np.clip(grid[:, x[:3] > 1], -1, 1)
    near = np.append(x, 0.1)
    return [
        *grid.ravel(),
        near[near < 1].mean(),
        near[near > 0].min(),
        *np.argsort(x, kind="stable"),
    ]


@case
def handled_errors(x):
    def checked(value):
        if value < 0:
            raise ValueError("negative")
        return value

    try:
        return [checked(x[0])]
    except ValueError:
        return [7]


@case
def arrays_under_two_names(x):
    y, spare = x.copy(), np.zeros(2)
    hit = y[2:] if x[0] > 0 else spare
    hit *= -1
    seen = y[:2] if x[1] > 0 else y[2:]
    y[0] += 5
    return [*y, *spare, *seen]


@case
def containers_under_two_names(x):
    left, right = {"load": x[0]}, {"load": x[1]}
    leg = left if x[2] > 0 else right
    leg["load"] += 1
    return [left["load"], right["load"]]


@case
def substeps_work_on_a_copy(x):
    def doubled(y):
        y *= 2
        return y

    return [*pg.repeat(3, doubled, x), *pg.repeat(1, doubled, x), *x]


@case(needs_source=True)
def writes_through_simulated_indices(x):
    feet, legs, line, i = x.reshape(2, 2).copy(), [{"f": 1.0}, {"f": 2.0}], [0, 0, 0], int(x[0] > 0)
    feet[i][0] += 0.3
    legs[i]["f"] = x[1]
    line[int(abs(x[2])) % 3] += x[3]
    try:
        beyond = TABLE[int(9 * x[3]), 0]
    except IndexError:
        beyond = -1
    return [*feet.ravel(), legs[0]["f"], legs[1]["f"], *line, beyond]


@case(needs_source=True)
def many_choices_of_an_array_that_then_changes(x):
    position, speed = x[:2].copy(), x[2:].copy()
    for _ in range(40):
        if position[0] < -1:
            speed = -0.5 * speed
        speed[1] -= 0.01
        position += 0.1 * speed
    return [*position, *speed]


@dataclasses.dataclass
class Joint:
    angle: float
    torques: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))

    def __post_init__(self):
        self.angle = float(self.angle)

    @property
    def limited(self):
        return float(max(self.angle, 0))

    def __mul__(self, other):
        return Joint(float(self.angle * other))


@case(needs_source=True)
def classes(x):
    joint = Joint(x[0]) * x[1]
    joint.torques[1] = joint.limited
    return joint.torques


def without_source(function):
    """As if it had been typed at a prompt."""
    lines = textwrap.dedent(inspect.getsource(function)).splitlines()
    source = "\n".join(line for line in lines if not line.startswith("@"))
    exec(compile(source, "<typed>", "exec"), names := dict(globals()))
    return names[function.__name__]


def compiled(function):
    return pg.LinearGaussian(4, 1, features=function).features


def assert_compiles(function, original):
    with np.errstate(all="ignore"):
        expected = np.array([original(x.copy()) for x in STATES], float)
    np.testing.assert_allclose(compiled(function)(STATES), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_it_compiles_to_what_python_gives(name):
    assert_compiles(CASES[name][0], CASES[name][0])


@pytest.mark.parametrize("name", [name for name in CASES if not CASES[name][1]])
def test_it_does_so_without_its_source(name):
    assert_compiles(without_source(CASES[name][0]), CASES[name][0])


def test_twenty_conditions_without_source_are_refused_with_the_remedy():
    with pytest.raises(pg.TraceError, match=r"(?s)np\.where.*line \d"):
        compiled(without_source(twenty_conditions))


def test_twenty_minima_need_no_source():
    function = eval("lambda x: [sum(min(x[k % 4], 0.05 * k) for k in range(20))]")
    assert_compiles(function, function)


def test_a_file_that_was_edited_after_its_import_does_not_count(tmp_path):
    (path := tmp_path / "model.py").write_text("def f(x):\n    return [x[0] if x[0] < 9 else 1]\n")
    exec(compile(path.read_text(), path, "exec"), names := {})
    path.write_text(path.read_text().replace("else 1", "else 22"))
    assert compiled(names["f"])([10, 0, 0, 0]) == [1]


def test_each_of_two_lambdas_on_a_line_is_itself():
    functions = [lambda x: [x[0] if x[1] > 0 else 1], lambda x: [x[0] if x[1] < 0 else 1]]
    assert [compiled(f)([5, 1, 0, 0])[0] for f in functions] == [5, 1]


CALLS, HISTORY, BUFFER, GENERATOR = 0, [], np.zeros(2), np.random.default_rng(0)
SPLINE = scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 0])


def counts_calls(x):
    global CALLS
    CALLS += 1
    return x


def keeps_history(x):
    HISTORY.append(x)
    return x


class Filter:
    last = 0.0

    def __call__(self, x):
        self.last = 0.9 * self.last + x[0]
        return [self.last]


def waits(x):
    y = x[0]
    while y > 1:
        y /= 2
    return [y]


def fills_a_buffer(x):
    BUFFER[0] = x[0]
    return BUFFER


def sums_outside_repeat(x):
    seen = []
    return pg.repeat(3, lambda y: seen.append(y) or y, x)


def counts_rounds(x):
    rounds = iter(range(99))
    return pg.repeat(3, lambda y: y + next(rounds), x)


def catches_division(x):
    try:
        return [1 / float(x[0])]
    except ZeroDivisionError:
        return [0]


def catches_everything(x):
    try:
        return [math.sin(x[0]) if x[1] > 99 else 0]
    except Exception:
        return [0]


REFUSED = {
    "math": (lambda x: [math.sin(x[0])], r"np\.sin for math\.sin", "math.sin(x[0])"),
    "while": (waits, r"`while`.*for _ in range", "while y > 1"),
    "scipy": (lambda x: scipy.linalg.expm(np.diag(x))[0], "SciPy's expm", "expm(np.diag"),
    "special": (lambda x: scipy.special.erf(x), "erf cannot", "special.erf(x)"),
    "spline": (lambda x: SPLINE(x), "SciPy's CubicSpline", "SPLINE(x)"),
    "eig": (lambda x: np.linalg.eigvals(np.diag(x)), "eigvals cannot", "eigvals(np"),
    "global": (lambda x: x + np.random.normal(), "`rng`", "np.random.normal()"),  # noqa: NPY002
    "generator": (lambda x: x + GENERATOR.normal(), "`rng`", "GENERATOR.normal()"),
    "random": (lambda x: x + random.gauss(0, 1), "`rng`", "random.gauss"),
    "clock": (lambda x: x + time.perf_counter(), "second call", "perf_counter"),
    "counter": (counts_calls, "`CALLS` is kept", "CALLS += 1"),
    "history": (keeps_history, "`HISTORY` is kept", "HISTORY.append"),
    "attribute": (Filter(), "`last` is kept", "self.last ="),
    "buffer": (fills_a_buffer, "make any array within", "BUFFER[0] ="),
    "count": (lambda x: [sum(range(int(x[0])))], "cannot be a count", "range(int"),
    "length": (lambda x: [KNOTS[: int(x[0])].sum()], "a length", "KNOTS[: int"),
    "mask": (lambda x: [x[x > 0].std()], r"np\.where", "x[x > 0]"),
    "truths": (lambda x: [(x[0] > 0) + (x[1] > 0)], r"int\(a\) \+ int\(b\)", "(x[0] > 0) +"),
    "repeat": (sums_outside_repeat, "changes a value outside", "pg.repeat(3"),
    "size": (lambda x: [sum(np.sin(k * x[0]) for k in range(10**9))], "50,000.*repeat", "10**9"),
    "work": (lambda x: pg.repeat(10**6, lambda y: pg.repeat(10**6, np.cos, y), x), "the limit", ""),
    "rounds": (counts_rounds, "between its rounds", "next(rounds)"),
    "division": (catches_division, "Test the value", "try:"),
    "swallowed": (catches_everything, r"np\.sin", "math.sin(x[0]) if"),
    "identity": (lambda x: [bool(x[0] > 9) is True], "`is True`", "is True]"),
    "difference": (lambda x: [type(x[0]) is np.float64], "in Python it gives 1", ""),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_compiled_is_refused_at_the_users_line(name):
    function, message, line = REFUSED[name]
    with pytest.raises(pg.TraceError, match=message) as caught:
        compiled(function)
    assert not line or (line in str(caught.value) and __file__ in str(caught.value))
    assert (CALLS, HISTORY, BUFFER.tolist()) == (0, [], [0, 0])
    assert "last" not in getattr(function, "__dict__", {})


@pytest.mark.parametrize(
    "function", [waits, counts_calls, keeps_history, fills_a_buffer, catches_division]
)
def test_it_is_refused_without_its_source_too(function):
    with pytest.raises(pg.TraceError, match="<typed>"):
        compiled(without_source(function))


def test_a_users_own_mistake_is_raised_as_it_is():
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        compiled(lambda x: [x[7]])
    with pytest.raises(ValueError, match="mismatch"):
        compiled(lambda x: np.eye(3) @ x)
