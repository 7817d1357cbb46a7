"""Walk the compiled code of a function."""

import dis
from collections.abc import Iterator
from types import CodeType


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Itself, and those of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def instructions_in(code: CodeType) -> Iterator[dis.Instruction]:
    """With those of its comprehensions and inner functions."""
    for inner in codes_in(code):
        yield from dis.get_instructions(inner)
