"""Rewrite a function's syntax so that its conditions, calls and subscripts go through calls.py.

if v > 1:           def __if_true__():
    v = f(v)            nonlocal v
                        v = owned(adapt(f)(v))
                    branch(v > 1, __if_true__, lambda: None)
"""

import ast
import re
from typing import Any

from .escapes import HELPERS, in_scope, is_loop_end, statement, without_escapes

LEFT, MIDDLE = "__left__", "__middle__"
ARITHMETIC_ERRORS = {"ArithmeticError", "ZeroDivisionError", "OverflowError", "LinAlgError"}
OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Pow: "pow"}
OPERATORS |= {ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.BitXor: "xor"}
OPERATORS |= {ast.BitAnd: "and", ast.BitOr: "or", ast.LShift: "lshift", ast.RShift: "rshift"}


class Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self.globals: set[str] | None = None  # of the present function, if its `if`s are rewritten

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        outer, inside = self.globals, list(in_scope(node.body))
        if any(map(_needs_its_frame, inside)):
            self.globals = None
            self.generic_visit(node)
        else:
            self.globals, nonlocals = _declared(inside, ast.Global), _declared(inside, ast.Nonlocal)
            body = without_escapes(node)
            own = sorted(_assigned(body) - self.globals - nonlocals)
            node.body = self._declarations(nonlocals | self.globals, node)
            node.body += [statement(f"{name}: 0", node) for name in own] + self._block(body)
        self.globals = outer
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        return node

    def visit_Global(self, node: ast.stmt) -> Any:
        return node if self.globals is None else statement("pass", node)

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        """An annotated name could not be nonlocal."""
        if node.value is None:
            return statement("pass", node)
        return self.visit(statement("_ = 0", node, targets=[node.target], value=node.value))

    def visit_Assert(self, node: ast.Assert) -> Any:
        failure = statement("raise AssertionError()", node)
        failure.exc.args = [node.msg] if node.msg else []
        return self.visit(statement("if 0: pass", node, test=node.test, orelse=[failure]))

    def visit_If(self, node: ast.If) -> Any:
        if is_loop_end(node) and self.globals is not None:
            return node
        if self.globals is None:
            return self.generic_visit(node)
        call = statement(f"{HELPERS}.branch(0, __if_true__, __if_false__)", node)
        call.value.args[0] = self.visit(node.test)
        ways = ("__if_true__", node.body), ("__if_false__", node.orelse)
        return [*(self._as_function(name, body, node) for name, body in ways), call]

    def visit_Try(self, node: ast.Try) -> Any:
        caught = {
            name
            for x in node.handlers
            if x.type
            for name in re.findall(r"\w+", ast.unparse(x.type))
        }
        self.generic_visit(node)
        if node.handlers:
            held = f"with {HELPERS}.catching({bool(caught & ARITHMETIC_ERRORS)}): pass"
            node.body = [statement(held, node, body=node.body)]
        return node

    def visit_While(self, node: ast.While) -> Any:
        self.generic_visit(node)
        node.test = _expression(f"{HELPERS}.holds(_)", node, node.test)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        template = f"{HELPERS}.branch(_, lambda: _, lambda: _)"
        return self._lazily(template, node, node.test, node.body, node.orelse)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        first, *others = node.values
        rest = ast.copy_location(ast.BoolOp(node.op, others), node) if others[1:] else others[0]
        helper = "and_" if isinstance(node.op, ast.And) else "or_"
        return self._lazily(f"{HELPERS}.{helper}(_, lambda: _)", node, first, rest)

    def visit_Compare(self, node: ast.Compare) -> Any:
        """a < b < c is a < b and b < c, with b worked out once."""
        if len(node.ops) == 1:
            return self._comparison(node)
        chain = _expression(f"lambda {LEFT}, {MIDDLE}: {LEFT} < {MIDDLE} and {MIDDLE} < 0", node)
        first, rest = chain.body.values
        first.ops, rest.ops, rest.comparators = node.ops[:1], node.ops[1:], node.comparators[1:]
        return self._lazily("_(_, _)", node, chain, node.left, node.comparators[0])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return _expression(f"{HELPERS}.not_(_)", node, self.visit(node.operand))
        return self._owned(node)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        operands, name = map(self.visit, (node.left, node.right)), OPERATORS[type(node.op)]
        return _expression(f"{HELPERS}.operate({name!r}, _, _)", node, *operands)

    def visit_Call(self, node: ast.Call) -> Any:
        owned = self._owned(node)
        node.func = _expression(f"{HELPERS}.adapt(_)", node, node.func)
        return owned

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = _expression(f"{HELPERS}.target(_)", node, node.value)
        if not isinstance(node.ctx, ast.Load):
            return node
        return _expression(f"{HELPERS}.item(_, {HELPERS}.key[_])", node, node.value, node.slice)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        return _expression(f"{HELPERS}.attribute(_, {node.attr!r})", node, node.value)

    def visit_MatchClass(self, node: ast.MatchClass) -> Any:
        return node

    def visit_MatchValue(self, node: ast.MatchValue) -> Any:
        return node

    def _comparison(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        match node.ops[0], node.comparators[0]:
            case ast.In() | ast.NotIn(), right:
                call = _expression(f"{HELPERS}.contains(_, _)", node, node.left, right)
            case ast.Is() | ast.IsNot(), ast.Constant(True | False) as right:
                call = _expression(f"{HELPERS}.identical(_, _)", node, node.left, right)
            case _:
                return node
        negated = isinstance(node.ops[0], ast.NotIn | ast.IsNot)
        return _expression(f"{HELPERS}.not_(_)", node, call) if negated else call

    def _owned(self, node: ast.expr) -> Any:
        return _expression(f"{HELPERS}.owned(_)", node, self.generic_visit(node))

    def _lazily(self, template: str, node: ast.expr, *parts: ast.expr) -> Any:
        if any(isinstance(x, ast.NamedExpr) or _needs_its_frame(x) for x in ast.walk(node)):
            return self.generic_visit(node)
        return _expression(template, node, *map(self.visit, parts))

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return self.generic_visit(ast.Module(statements, [])).body  # type: ignore[attr-defined,no-any-return]

    def _as_function(self, name: str, body: list[ast.stmt], place: ast.stmt) -> Any:
        function = statement(f"def {name}(): pass", place)
        function.body += self._declarations(_assigned(body), place) + self._block(body)
        return function

    def _declarations(self, names: set[str], place: ast.stmt) -> list[ast.stmt]:
        kinds = {name: "global" if name in (self.globals or ()) else "nonlocal" for name in names}
        return [statement(f"{kind} {name}", place) for name, kind in kinds.items()]


def _expression(template: str, place: Any, *parts: Any) -> Any:
    """With the parts in place of each `_` in turn."""
    waiting = iter(parts)

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return next(waiting) if node.id == "_" else node

    return Filler().visit(statement(template, place).value)


def _needs_its_frame(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id in ("super", "locals", "eval", "exec")
    return isinstance(node, ast.Yield | ast.YieldFrom)


def _declared(nodes: list[Any], kind: Any) -> set[str]:
    return {name for node in nodes if isinstance(node, kind) for name in node.names}


def _assigned(statements: list[ast.stmt]) -> set[str]:
    names = set()
    for node in in_scope(statements):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                names.add(name)
            case ast.FunctionDef(name) | ast.ClassDef(name):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
    return names
