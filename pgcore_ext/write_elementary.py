"""Write elementary.pxd, by running the functions of tracing/elementary.py on names."""

import runpy
from pathlib import Path

SOURCE = Path("src/pgcore/tracing/elementary.py")
FUNCTIONS = "nearest", "sin_cos_pi", "sin_cos", "logarithm", "exponential", "tanh_as_fraction"
OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "and": "&", "or": "|", "xor": "^"}
HEADER = f"""# The build writes this from {SOURCE}.

from lanes cimport clip, from_bits, lane_bits, lanes, multiply_add, to_bits
"""


class Variable:
    """Each operation on it adds a line that declares the result."""

    def __init__(self, lines, kind, name):
        self.lines, self.kind, self.name = lines, kind, name

    def __str__(self):
        return self.name

    def declare(self, expression, kind=None):
        result = Variable(self.lines, kind or self.kind, f"x{len(self.lines)}")
        self.lines.append(f"cdef {result.kind} {result} = {expression}")
        return result

    def operate(self, left, sign, right):
        left, right = (f"<lane_bits>{x:#x}ULL" if type(x) is int else x for x in (left, right))
        return self.declare(f"{left} {sign} {right}")

    def __lshift__(self, places):
        return self.declare(f"{self} << {places}")

    def __rshift__(self, places):
        return self.declare(f"{self} >> {places}")

    def clip(self, limit):
        return self.declare(f"clip({self}, {limit})")

    def multiply_add(self, factor, term):
        return self.declare(f"multiply_add({self}, {factor}, {term})")

    def bits(self):
        return self.declare(f"to_bits({self})", "lane_bits")

    def reals(self):
        return self.declare(f"from_bits({self})", "lanes")


for method, sign in OPERATORS.items():
    setattr(Variable, f"__{method}__", lambda a, b, sign=sign: a.operate(a, sign, b))
    setattr(Variable, f"__r{method}__", lambda a, b, sign=sign: a.operate(b, sign, a))


def definition(function):
    """A function with two results gives them through pointers."""
    lines, name = [], function.__name__
    result = function(Variable(lines, "lanes", "x"))
    if isinstance(result, tuple):
        signature = f"void {name}(lanes x, lanes* first, lanes* second)"
        lines.append(f"first[0], second[0] = {result[0]}, {result[1]}")
    else:
        signature = f"lanes {name}(lanes x)"
        lines.append(f"return {result}")
    return "\n    ".join([f"\ncdef inline {signature} noexcept nogil:", *lines]) + "\n"


def write_elementary(folder):
    """An unchanged file keeps its date, which spares compiling the kernels again."""
    functions, path = runpy.run_path(str(SOURCE)), folder / "elementary.pxd"
    text = HEADER + "".join(definition(functions[name]) for name in FUNCTIONS)
    if not (path.exists() and path.read_text() == text):
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
