"""Find a function's source, and compile the rewritten form of it."""

import __future__

import ast
import dis
import linecache
from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any

from .._base.bytecode import codes_in, instructions_in
from .escapes import HELPERS, statement
from .rewriting import Rewriter

NAMING = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare}
COMPUTING = "BINARY", "UNARY", "CONTAINS_OP", "IS_OP", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"


def rewritten(function: FunctionType, helpers: object) -> FunctionType | None:
    """None if there is no source, as at some prompts, or if the file has changed since."""
    original = function.__code__
    if HELPERS in original.co_freevars:
        return function
    code = _rewritten_code(original, original.co_filename)
    if code is None:
        return None
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[HELPERS] = CellType(helpers)
    return remade(function, code, function.__globals__, [cells[name] for name in code.co_freevars])


def remade(
    function: FunctionType, code: CodeType, names: dict[str, Any], cells: list[CellType]
) -> FunctionType:
    made = FunctionType(code, names, function.__name__, function.__defaults__, tuple(cells))
    made.__kwdefaults__ = function.__kwdefaults__
    return made


@lru_cache(maxsize=256)
def _rewritten_code(code: CodeType, filename: str) -> CodeType | None:
    linecache.checkcache(filename)
    for found in _definitions(_parsed("".join(linecache.getlines(filename))), code.co_firstlineno):
        if _meaning(_compiled(found, code)) == _meaning(code):
            return _compiled(Rewriter().visit(deepcopy(found)), code)
    return None


@lru_cache(maxsize=8)
def _parsed(source: str) -> ast.AST:
    try:
        return ast.parse(source)
    except SyntaxError:  # it is being edited
        return ast.Pass()


def _definitions(node: Any, line: int) -> Iterator[ast.FunctionDef]:
    """That begin on this line. A lambda counts as a function that returns its expression."""
    if hasattr(node, "lineno"):
        first = min(x.lineno for x in [node, *getattr(node, "decorator_list", ())])
        if not first <= line <= node.end_lineno:
            return
        if first == line and isinstance(node, ast.FunctionDef | ast.Lambda):
            body = node.body
            body = body if isinstance(body, list) else [statement("return", body, value=body)]
            yield statement("def __function__(): pass", node, args=node.args, body=body)
    for child in ast.iter_child_nodes(node):
        yield from _definitions(child, line)


def _compiled(definition: ast.FunctionDef, like: CodeType) -> CodeType:
    """Inside another function, whose arguments stand for the variables that it shares."""
    shared = ", ".join([HELPERS, *like.co_freevars])
    module = ast.Module(
        [statement(f"def outer({shared}): pass", definition, body=[definition])], []
    )
    flags = like.co_flags & __future__.annotations.compiler_flag
    codes = codes_in(compile(module, like.co_filename, "exec", flags, dont_inherit=True))
    return next(x for x in codes if x.co_name == definition.name).replace(co_name=like.co_name)


def _meaning(code: CodeType) -> list[str]:
    """Its names, constants, operators and tests, which do not depend on what surrounded it."""
    found = []
    for step in instructions_in(code):
        if step.opcode in NAMING and not isinstance(step.argval, CodeType):
            found.append(repr(step.argval))
        elif step.opname.startswith(COMPUTING):
            found.append(f"{step.opname} {step.arg}")
        elif "JUMP" in step.opname and "IF" in step.opname:
            found.append(step.opname)
    return found
