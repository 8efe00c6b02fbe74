"""Rewrites a function's source so that `if`, `while` and jumps work on symbolic tensors.

The statements stay in the function's own frame, with their line numbers. `break`, `continue` and
`return` set flags, and the statements after them run under an `if` on those flags.
Graph mode's code is always rewritten, if only where its Python differs from Python's own.
"""

import __future__

import ast
import dis
import functools
import inspect
import itertools
import tokenize
from collections.abc import Iterable, Sequence
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from gradloom.frontends.common.compiled import control_flow, graph_python
from gradloom.frontends.common.compiled.control_flow import RESULT, RETURNED
from gradloom.frontends.common.tracing.trace import Strategy, current_frame
from gradloom.frontends.common.watching.understood import is_users

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_NOT_REWRITTEN = (ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal, ast.NamedExpr)

_PLAIN = "_gl_is_plain_python"
_HELPERS = ("_gl_flow", "_gl_call", "_gl_graph")

_BRANCH = """
with _gl_flow.TracedBranch({names}, {saved}) as {it}:
    if {it}.first(TEST, locals()):
        BODY
    if {it}.symbolic:
        {saved_targets} = {it}.switch(locals())
    if {it}.second():
        OTHERWISE
    if {it}.symbolic:
        {targets} = {it}.merge(locals())
"""
_LOOP = """
with _gl_flow.TracedLoop({names}) as {it}:
    while {it}.proceeds(TEST, locals()):
        if {it}.symbolic:
            {targets} = {it}.variables
        BODY
    if {it}.symbolic:
        {targets} = {it}.variables
"""


def traceable(function: Any) -> Any:
    """The function as the running trace should call it."""
    frame = current_frame()
    if frame is None:
        return function
    with_regions = frame.trace.strategy is Strategy.REGIONS
    if frame.trace.python and not with_regions:
        return function
    if isinstance(function, MethodType):
        return MethodType(traceable(function.__func__), function.__self__)
    if isinstance(function, functools.partial):
        return functools.partial(traceable(function.func), *function.args, **function.keywords)
    if not isinstance(function, FunctionType) or not is_users(function):
        return function
    if vars(function).get(_PLAIN) and not frame.trace.python:
        return function
    code = _rewritten(function.__code__, function.__code__.co_filename, with_regions)
    if code is None:
        return function
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells.update(_gl_flow=CellType(control_flow), _gl_call=CellType(traceable))
    cells.update(_gl_graph=CellType(graph_python))
    closure = tuple(cells[name] for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def as_plain_python(function: Any) -> Any:
    """Mark a function that even graph mode leaves to Python."""
    if isinstance(function, FunctionType):
        vars(function)[_PLAIN] = True
    return function


@functools.lru_cache(maxsize=1024)
def _rewritten(code: CodeType, file: str, with_regions: bool) -> CodeType | None:
    """None if the function must run as it is. Its conditions are then followed step by step."""
    definition = _definition(code)
    if definition is None or any(isinstance(n, _NOT_REWRITTEN) for n in ast.walk(definition)):
        return None
    definition.decorator_list = []
    if _gist(_compiled(definition, code, file)) != _gist(code):
        return None  # The file has been edited since it was imported.
    if with_regions:
        definition = _Expressions().visit(definition)
        _Statements(definition).rewrite()
    else:
        definition = _GraphPython().visit(definition)
    return _compiled(definition, code, file).replace(
        co_name=code.co_name, co_qualname=code.co_qualname
    )


def _compiled(definition: ast.FunctionDef, code: CodeType, file: str) -> CodeType:
    """In a class that mangles private names as before, and a function with its free variables."""
    scopes = code.co_qualname.split(".")
    classes = [x for x, inner in itertools.pairwise(scopes) if "<locals>" not in (x, inner)]
    owner = classes[-1] if classes else "_"
    free = ", ".join([*_HELPERS, *code.co_freevars])
    module: Any = ast.parse(f"class {owner}:\n def _gl_outer({free}): pass")
    module.body[0].body[0].body = [definition]
    definition.name = "_gl_function"
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = compile(ast.fix_missing_locations(module), file, "exec", flags, dont_inherit=True)
    for name in (owner, "_gl_outer", definition.name):
        compiled = next(c for c in compiled.co_consts if getattr(c, "co_name", None) == name)
    return compiled  # type: ignore[no-any-return]


def _gist(code: CodeType) -> list[Any]:
    """What code does, without what depends on the module around it, such as how it calls."""
    gist: list[Any] = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            gist.append(_gist(step.argval))
        elif step.opcode in dis.hasjrel:
            gist.append(step.opname)
        elif step.opname not in ("PUSH_NULL", "NOP", "EXTENDED_ARG"):
            gist.append((step.opname.replace("METHOD", "ATTR"), repr(step.argval)))
    return gist


def _definition(code: CodeType) -> ast.FunctionDef | None:
    if any(name in code.co_freevars for name in _HELPERS):
        return None
    try:
        lines, first = inspect.getsourcelines(code)
        source = "".join(lines)
        # Keeping the indentation keeps the columns that tracebacks point at.
        indented = source[0].isspace()
        tree: Any = ast.parse("if 1:\n" * indented + source)
    except (OSError, SyntaxError, tokenize.TokenError):
        return None
    ast.increment_lineno(tree, first - 1 - indented)
    found = tree.body[0].body[0] if indented else tree.body[0]
    return found if isinstance(found, ast.FunctionDef) and found.name == code.co_name else None


def _template(text: str, at: ast.AST, **parts: Any) -> Any:
    """Statements placed at another node's line, with each name in `parts` replaced."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        ast.copy_location(node, at)

    class Substitute(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            if isinstance(node.value, ast.Name) and node.value.id in parts:
                return parts[node.value.id] or ast.copy_location(ast.Pass(), at)
            return self.generic_visit(node)

    return Substitute().visit(tree).body


def _expression(text: str, at: ast.AST, **parts: ast.expr) -> Any:
    return _template(f"({text},)", at, **parts)[0].value.elts[0]


def _targets(node: ast.expr) -> graph_python.Targets | None:
    """None for a variable, and for an unpacking with a star, which takes any length."""
    if not isinstance(node, ast.Tuple | ast.List):
        return None
    is_open = any(isinstance(part, ast.Starred) for part in node.elts)
    return None if is_open else tuple(map(_targets, node.elts))


class _GraphPython(ast.NodeTransformer):
    """Division and unpacking, here and in all that is called from here."""

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Div):
            return node
        return _expression("_gl_graph.divide(A, B)", node, A=node.left, B=node.right)

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if not (isinstance(node.op, ast.Div) and isinstance(node.target, ast.Name)):
            return node
        old = ast.copy_location(ast.Name(node.target.id, ast.Load()), node)
        text = "NEW = _gl_graph.divide(A, B, True)"
        return _template(text, node, NEW=node.target, A=old, B=node.value)

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        if len(node.targets) == 1 and (targets := _targets(node.targets[0])):
            node.value = _expression(f"_gl_graph.prefix(A, {targets})", node.value, A=node.value)
        return node

    def visit_For(self, node: ast.For) -> Any:
        self.generic_visit(node)
        if targets := _targets(node.target):
            node.iter = _expression(f"_gl_graph.prefixes(A, {targets})", node.iter, A=node.iter)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        arguments = [*node.args.posonlyargs, *node.args.args]
        self._self = getattr(self, "_self", arguments[0].arg if arguments else "None")
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "super":
            # Without arguments it would not work inside the lambdas that are made here.
            return node if node.args else _expression(f"super(__class__, {self._self})", node)
        node.func = _expression("_gl_call(CALLEE)", node.func, CALLEE=node.func)
        return node


class _Expressions(_GraphPython):
    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            innermost = node
            while isinstance(innermost.value, ast.Subscript):
                innermost = innermost.value
            innermost.value = _expression("_gl_flow.by_name(A)", node, A=innermost.value)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        text = f"_gl_flow.{'both' if isinstance(node.op, ast.And) else 'either'}(A, lambda: B)"
        return functools.reduce(lambda a, b: _expression(text, node, A=a, B=b), node.values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        negates = isinstance(node.op, ast.Not)
        return _expression("_gl_flow.negate(A)", node, A=node.operand) if negates else node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        self.generic_visit(node)
        text = "_gl_flow.choose(TEST, lambda: A, lambda: B)"
        return _expression(text, node, TEST=node.test, A=node.body, B=node.orelse)


def _walk(nodes: Iterable[ast.AST]) -> Iterable[ast.AST]:
    """Every node, less the insides of nested functions and comprehensions' own variables."""
    for node in nodes:
        yield node
        if not isinstance(node, (*_SCOPES, ast.comprehension)):
            yield from _walk(ast.iter_child_nodes(node))


def _assigned(statements: Sequence[ast.stmt]) -> set[str]:
    names = (node for node in _walk(statements) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _mentioned(nodes: Iterable[ast.AST]) -> set[str]:
    return {n.id for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name)}


def _read_first(statements: Sequence[ast.stmt]) -> set[str]:
    """The names whose earlier values the statements might use."""
    needed: set[str] = set()
    for statement in reversed(statements):
        if isinstance(statement, ast.Assign) and all(
            isinstance(target, ast.Name) for target in statement.targets
        ):
            needed = (needed - _assigned([statement])) | _mentioned([statement.value])
        else:
            needed |= _mentioned([statement])
    return needed


class _Statements:
    def __init__(self, function: ast.FunctionDef) -> None:
        self._function = function
        self._numbers = itertools.count()
        self._loops: list[tuple[str, str]] = []
        """The `break` and `continue` flags of each enclosing loop."""

    def rewrite(self) -> None:
        function = self._function
        scopes = [node for node in _walk(function.body) if isinstance(node, ast.FunctionDef)]
        ending = _template("return None", function.body[-1])
        body = self._block([*function.body, *ending], _mentioned(scopes))
        text = f"{RETURNED}, {RESULT} = False, _gl_flow.UNSET\nBODY\nreturn {RESULT}"
        function.body = _template(text, function.body[0], BODY=body)

    def _block(self, statements: Sequence[ast.stmt], live: set[str]) -> list[ast.stmt]:
        """`live` holds the variables that are needed after the block."""
        result: list[ast.stmt] = []
        for index, statement in enumerate(statements):
            rest, flags = statements[index + 1 :], self._flags_set_by([statement])
            ends = _always_jumps(statement)
            result += self._statement(statement, live if ends else live | _read_first(rest))
            if ends:
                break
            if flags and rest:
                test = _expression(f"_gl_flow.none_of({', '.join(flags)})", rest[0])
                return [*result, *self._branch(test, self._block(rest, live), [], live)]
        return result

    def _flags_set_by(self, statements: Sequence[ast.stmt]) -> list[str]:
        flags = [RETURNED] * any(isinstance(node, ast.Return) for node in _walk(statements))
        kinds = {type(jump) for statement in statements for jump in _loop_jumps(statement)}
        loop = self._loops[-1] if self._loops else ("", "")
        return flags + [
            f for f, k in zip(loop, (ast.Break, ast.Continue), strict=True) if k in kinds
        ]

    def _statement(self, node: ast.stmt, live: set[str]) -> Any:
        if isinstance(node, ast.Return):
            value = node.value or _expression("None", node)
            return _template(f"{RESULT}, {RETURNED} = VALUE, True", node, VALUE=value)
        if isinstance(node, ast.Break | ast.Continue):
            return _template(f"{self._loops[-1][isinstance(node, ast.Continue)]} = True", node)
        if isinstance(node, ast.If):
            second_reads = _read_first(node.orelse)
            body, otherwise = self._block(node.body, live), self._block(node.orelse, live)
            return self._branch(node.test, body, otherwise, live, second_reads)
        if isinstance(node, ast.While | ast.For):
            return self._loop(node, live)
        if isinstance(node, ast.FunctionDef):
            _Statements(node).rewrite()
        elif not isinstance(node, _SCOPES):
            self._blocks_of(node, live | _mentioned([node]))
        return [node]

    def _blocks_of(self, node: Any, live: set[str]) -> None:
        """Rewrite inside `with`, `try` and `match`."""
        if getattr(node, "orelse", None) and (flags := self._flags_set_by(node.body)):
            text = f"if _gl_flow.none_of({', '.join(flags)}): BODY"
            node.orelse = _template(text, node.orelse[0], BODY=node.orelse)
        for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            for field in ("body", "orelse", "finalbody"):
                if getattr(part, field, None):
                    setattr(part, field, self._block(getattr(part, field), live))

    def _construct(
        self, text: str, test: ast.expr, live: set[str], restored: Iterable[str], **blocks: Any
    ) -> Any:
        """`restored` names what a second branch reads, and so must not see the first one change."""
        assigned = _assigned([statement for block in blocks.values() for statement in block])
        kept = {RETURNED, RESULT, *live, *(flag for loop in self._loops for flag in loop)}
        names, saved = sorted(assigned & kept), sorted(assigned & {*kept, *restored})
        text = text.format(
            it=f"_gl_{next(self._numbers)}",
            names=names,
            saved=saved,
            targets=f"[{', '.join(names)}]",
            saved_targets=f"[{', '.join(saved)}]",
        )
        return _template(text, test, TEST=test, **blocks)

    def _branch(
        self,
        test: ast.expr,
        body: Any,
        otherwise: Any,
        live: set[str],
        restored: Iterable[str] = (),
    ) -> Any:
        return self._construct(_BRANCH, test, live, restored, BODY=body, OTHERWISE=otherwise)

    def _loop(self, node: ast.While | ast.For, live: set[str]) -> Any:
        number = next(self._numbers)
        broke, skipped = f"_gl_broke_{number}", f"_gl_skipped_{number}"
        live = live | _read_first(node.orelse) | _read_first(node.body)
        live |= _mentioned([node.test]) if isinstance(node, ast.While) else set()
        self._loops.append((broke, skipped))
        exits = ", ".join(flag for flag in self._flags_set_by(node.body) if flag != skipped)
        proceed = _expression(f"_gl_flow.none_of({exits})", node)
        body = _template(f"{skipped} = False", node) + self._block(node.body, live)
        if isinstance(node, ast.While):
            test = _expression("_gl_flow.both(A, lambda: B)", node.test, A=proceed, B=node.test)
            loop = self._construct(_LOOP, test, live, (), BODY=body)
        else:
            loop = [self._unrolled(node, proceed, body, live)]
        self._loops.pop()
        if node.orelse:
            loop += self._branch(proceed, self._block(node.orelse, live), [], live)
        return _template(f"{broke} = {skipped} = False", node) + loop

    def _unrolled(self, node: ast.For, proceed: ast.expr, body: Any, live: set[str]) -> ast.For:
        """A `for` runs in Python, and each turn after a symbolic `break` is under a branch."""
        item = f"_gl_{next(self._numbers)}"
        bind = _template(f"TARGET = {item}", node, TARGET=node.target)
        stop = _template("if PROCEED is False: break", node, PROCEED=proceed)
        turn = self._branch(proceed, bind + body, [], live) + stop
        loop: ast.For = _template(f"for {item} in ITEMS: TURN", node, ITEMS=node.iter, TURN=turn)[0]
        return loop


def _loop_jumps(node: ast.AST) -> Iterable[ast.AST]:
    """The `break` and `continue` statements in a node that belong to the loop around it."""
    if isinstance(node, ast.Break | ast.Continue):
        yield node
    elif not isinstance(node, _SCOPES):
        inner = node.orelse if isinstance(node, ast.While | ast.For) else ast.iter_child_nodes(node)
        for child in inner:
            yield from _loop_jumps(child)


def _always_jumps(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return all(any(map(_always_jumps, block)) for block in (node.body, node.orelse))
    if isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and node.test.value:
        jumps = (jump for statement in node.body for jump in _loop_jumps(statement))
        return not any(isinstance(jump, ast.Break) for jump in jumps)
    return isinstance(node, ast.Return | ast.Break | ast.Continue | ast.Raise)
