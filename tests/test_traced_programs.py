"""Random programs of conditions, loops, early exits and shared arrays, against Python."""

import runpy

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import pgcore as pg

STATES = np.random.default_rng(0).normal(size=(300, 4))
START = """
import numpy as np

def nudged(array, by):
    if by > 0:
        array[0] += by
        return array
    return -array

def program(x):
    y = x.copy()
    a, b, v, w, i = y[0], 0.5, y[:2], np.zeros(2), 0
    d, e = {"k": y[1]}, {"k": 2.0}
    everything = lambda: [a, b, i, *v, *w, *y, d["k"], e["k"]]
"""
NUMBERS = st.sampled_from(["a", "b", "v[0]", "w[1]", "y[1]", "x[2]", "x[3]", "d['k']", "i", "0.3"])
SIMPLE = """a = {} - {}; b += {}; v[1] = {} + 1; w *= {}; w = w + {}; y[0] -= {}; d['k'] = {}
v = w; w = y[2:]; v, w = w, v; v = v.copy(); e = d; d = dict(d); y[1:3] = v; v = nudged(w, {})
w = y.reshape(2, 2)[int({} > 0)]; v[int({} > 0)] += 1; a = {} if {} > 0 else max({}, b)"""
TESTS = ["{} > {}", "{} < 0 or not {} < 1", "-1 < {} < {} and x[0] > -1"]


@st.composite
def filled(draw, templates):
    template = draw(st.sampled_from(templates))
    return template.format(*(draw(NUMBERS) for _ in range(template.count("{}"))))


@st.composite
def blocks(draw, depth=0, in_loop=False):
    lines = []
    for _ in range(draw(st.integers(1, 4))):
        kind = draw(st.sampled_from(["simple"] * 3 + ["if", "else", "for", "exit"] * (depth < 2)))
        if kind == "simple":
            lines.append(draw(filled(SIMPLE.replace("\n", "; ").split("; "))))
        elif kind == "exit":
            exits = ["return everything()", *["break", "continue"] * in_loop]
            lines.append(f"if {draw(filled(TESTS))}: {draw(st.sampled_from(exits))}")
        else:
            header = "for i in range(2):" if kind == "for" else f"if {draw(filled(TESTS))}:"
            inner = blocks(depth + 1, in_loop or kind == "for")
            lines += [header, *draw(inner), *(["else:", *draw(inner)] if kind == "else" else [])]
    return [f"    {line}" for line in lines]


@settings(max_examples=60)
@given(blocks())
def test_a_random_program_gives_what_python_does_unless_it_has_too_many_paths(
    tmp_path_factory, lines
):
    path = tmp_path_factory.mktemp("program") / "program.py"
    path.write_text(START + "\n".join([*lines, "    return everything()"]))
    program = runpy.run_path(str(path))["program"]
    try:
        features = pg.LinearGaussian(4, 1, features=program).features
    except pg.TraceError as error:
        assume("too many paths" not in str(error))
        raise
    np.testing.assert_allclose(features(STATES), [program(x) for x in STATES], atol=1e-12)
