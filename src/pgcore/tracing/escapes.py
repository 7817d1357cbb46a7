"""Turn `return`, `break` and `continue` into flags, so that every `if` runs to its end.

if a:               if a:
    return 1            result, returned = 1, True
return 2            if not returned:
                        result, returned = 2, True
                    return result
"""

import ast
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

HELPERS = "__tracing__"  # the name under which rewritten code finds its helpers
RESULT, RETURNED = "__result__", "__returned__"
SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef
SCOPES += ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp  # type: ignore[assignment]


class Flags(NamedTuple):
    """Of a loop."""

    skip: str  # the rest of this round
    stop: str


def in_scope(nodes: list[Any]) -> Iterator[Any]:
    """These and all below them, but not inside the functions and classes among them."""
    for node in nodes:
        yield node
        if not isinstance(node, SCOPES):
            yield from in_scope(list(ast.iter_child_nodes(node)))


def statement(text: str, place: Any, **fields: Any) -> Any:
    """At the user's line, with some of its fields replaced."""
    (node,) = ast.parse(text).body
    for part in ast.walk(node):
        part.lineno = part.end_lineno = place.lineno  # type: ignore[attr-defined]
        part.col_offset = part.end_col_offset = place.col_offset  # type: ignore[attr-defined]
    for name, value in fields.items():
        setattr(node, name, value)
    return node


def without_escapes(function: ast.FunctionDef) -> list[ast.stmt]:
    """Its body. The only `break`s left are those of `is_loop_end`."""
    body, last = function.body, function.body[-1]
    body = body if isinstance(last, ast.Return) else [*body, statement("return", last)]
    start, end = statement(f"{RETURNED} = False", body[0]), statement(f"return {RESULT}", last)
    return [start, *_Lowering().block(body, []), end]


def is_loop_end(node: ast.If) -> bool:
    return isinstance(node.body[0], ast.Break)


class _Lowering:
    def __init__(self) -> None:
        self.numbers = count()

    def block(self, statements: list[ast.stmt], loops: list[Flags]) -> list[ast.stmt]:
        """What follows a statement that may escape runs only if it did not."""
        lowered: list[ast.stmt] = []
        target, escaped = lowered, False
        for node in statements:
            if escaped:
                lowered.append(_unless(loops, node, target := []))
            escaped = _escapes(node)
            target += self.lowered(node, loops)
        return lowered

    def lowered(self, node: Any, loops: list[Flags]) -> list[ast.stmt]:
        match node:
            case ast.Return(value):
                flags = [RETURNED, *(flag for loop in loops for flag in loop)]
                result = statement(f"{RESULT} = None", node, **({"value": value} if value else {}))
                return [result, statement(f"{' = '.join(flags)} = True", node)]
            case ast.Break():
                return [statement(f"{loops[-1].skip} = {loops[-1].stop} = True", node)]
            case ast.Continue():
                return [statement(f"{loops[-1].skip} = True", node)]
            case ast.For() | ast.While() if any(map(_escapes, node.body)):
                return self.loop(node, loops)
            case ast.Try(orelse=[first, *_]) if any(map(_escapes, node.body)):
                node.orelse = [_unless(loops, first, node.orelse)]
        if not isinstance(node, SCOPES):
            for part in node, *getattr(node, "handlers", ()), *getattr(node, "cases", ()):
                for field in {"body", "orelse", "finalbody"} & set(part._fields):
                    setattr(part, field, self.block(getattr(part, field), loops))
        return [node]

    def loop(self, node: ast.For | ast.While, loops: list[Flags]) -> list[ast.stmt]:
        number = next(self.numbers)
        flags, item = Flags(f"__skip_{number}__", f"__stop_{number}__"), f"__item_{number}__"
        body, stops = node.body, "holds"
        if isinstance(node, ast.For):  # its variable keeps the value that it had at the `break`
            body, stops = [statement(f"_ = {item}", node, targets=[node.target]), *body], "surely"
            (node.target,) = statement(f"{item} = 0", node).targets
        afterwards, node.orelse = self.block(node.orelse, loops), []
        node.body = [
            statement(f"{flags.skip} = {flags.stop}", node),
            *self.block([_unless([flags], node, body)], [*loops, flags]),
            statement(f"if {HELPERS}.{stops}({flags.stop}): break", node),
        ]
        otherwise = statement(f"if not {flags.stop}: pass", node, body=afterwards)
        return [statement(f"{flags.stop} = False", node), node, *[otherwise] * bool(afterwards)]


def _unless(loops: list[Flags], place: ast.stmt, body: list[ast.stmt]) -> Any:
    return statement(f"if not {loops[-1].skip if loops else RETURNED}: pass", place, body=body)


def _escapes(node: Any, kinds: Any = ast.Return | ast.Break | ast.Continue) -> bool:
    """Whether it may leave the block that it stands in."""
    if isinstance(node, kinds):
        return True
    if isinstance(node, ast.For | ast.While):
        returns = any(_escapes(x, ast.Return) for x in node.body)
        return returns or any(_escapes(x, kinds) for x in node.orelse)
    inner = () if isinstance(node, (*SCOPES, ast.expr)) else ast.iter_child_nodes(node)
    return any(_escapes(x, kinds) for x in inner)
