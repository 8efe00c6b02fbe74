"""The loop IR: structured loops over SSA instructions on scalars, vectors and addresses.

    constant ramp task argument pointer scratch
    add sub mul mulhi div rem fma dot neg abs sqrt floor round library
    and or xor shl shr lt le eq ne select     by the element type: signed, unsigned or float
    convert saturate bitcast                  between element types
    splat pack shuffle extract                between lanes
    address bits load store prefetch          memory; a last boolean operand is a mask
    variable get set                          mutable registers

A function runs one task. Everything that varies between uses of it, from addresses to the batch
extent, comes from a table of 64-bit arguments.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gradloom.compiler.codegen.loops.index import UNBOUNDED, Atom, Bounds
from gradloom.compiler.ir import DType

if TYPE_CHECKING:
    from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder

ROUNDING = ("add", "sub", "mul", "div", "fma", "sqrt", "convert")
"""A target that holds a 16-bit float in 32 bits rounds the results of these."""


def _operator(op: str, *, swap: bool = False) -> Any:
    def apply(value: Expr, other: Expr | float) -> Expr:
        return value.builder.apply(op, *((other, value) if swap else (value, other)))

    return apply


class Expr(Atom):
    """An instruction and its value. An integer scalar can also be an atom of an index."""

    __slots__ = ("args", "builder", "depth", "detail", "dtype", "lanes", "number", "op", "range")

    def __init__(
        self,
        builder: LoopBuilder,
        op: str,
        dtype: DType,
        lanes: int,
        args: Sequence[Expr],
        detail: Any,
        depth: int,
    ) -> None:
        self.builder = builder
        self.number = next(builder.numbers)
        self.op = op
        self.dtype = dtype
        """For an address, the type of what it points to."""
        self.lanes = lanes
        self.args = args
        self.detail = detail
        self.depth = depth
        """How many loops and branches surround it."""
        self.range = UNBOUNDED

    @property
    def bounds(self) -> Bounds:
        return self.range

    def __repr__(self) -> str:
        return str(self.detail) if self.op == "constant" else f"%{self.number}"

    def __neg__(self) -> Expr:
        return self.builder.apply("neg", self)

    def __abs__(self) -> Expr:
        return self.builder.apply("abs", self)

    if TYPE_CHECKING:

        def _binary(self, other: Expr | float) -> Expr: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _binary
        __truediv__ = __rtruediv__ = __and__ = __or__ = __xor__ = _binary
        __lshift__ = __rshift__ = __lt__ = __le__ = __gt__ = __ge__ = _binary
    else:
        __add__, __radd__ = _operator("add"), _operator("add", swap=True)
        __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
        __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
        __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
        __lt__, __gt__ = _operator("lt"), _operator("lt", swap=True)
        __le__, __ge__ = _operator("le"), _operator("le", swap=True)
        __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
        __lshift__, __rshift__ = _operator("shl"), _operator("shr")


@dataclass
class For:
    """`counter` takes each value from `start` up to, but not including, `stop`."""

    counter: Expr
    start: Expr
    stop: Expr
    body: list[Statement]


@dataclass
class When:
    condition: Expr
    body: list[Statement]


Statement = Expr | For | When


@dataclass(frozen=True)
class Operand:
    """The address of one of the kernel's operands."""

    number: int


@dataclass(frozen=True)
class Result:
    number: int


@dataclass(frozen=True)
class Workspace:
    """An address in memory that a kernel's launches share, and that dies with the kernel."""

    offset: int


Place = Operand | Result | Workspace
Argument = Place | int


@dataclass
class Launch:
    """A function, to be run once for each task number, in any order and on any thread."""

    name: str
    tasks: int
    body: list[Statement] = field(default_factory=list)
    arguments: list[Argument] = field(default_factory=list)
    scratch_bytes: int = 0
    """Memory that is private to a running task."""
    threads: int = 1
    """On a GPU, a task is a block of so many."""


@dataclass
class Kernel:
    """What computes one fused region: launches, each of which ends before the next starts."""

    launches: list[Launch] = field(default_factory=list)
    workspace_bytes: int = 0


def print_launch(launch: Launch) -> str:
    arguments = ", ".join(map(str, launch.arguments))
    head = f"launch {launch.name}({arguments}), {launch.tasks} tasks"
    return "\n".join([head, *_lines(launch.body, "  "), ""])


def _lines(body: Sequence[Statement], indent: str) -> Iterator[str]:
    for statement in body:
        if isinstance(statement, Expr):
            yield indent + _instruction(statement)
            continue
        if isinstance(statement, For):
            yield f"{indent}for {statement.counter} in {statement.start}..{statement.stop}"
        else:
            yield f"{indent}if {statement.condition}"
        yield from _lines(statement.body, indent + "  ")


def _instruction(expr: Expr) -> str:
    operands = [*map(str, expr.args), *([] if expr.detail is None else [str(expr.detail)])]
    call = f"{expr.op}({', '.join(operands)})"
    if expr.op in ("store", "set", "prefetch"):
        return call
    return f"{expr} = {call} : {expr.dtype}{f'x{expr.lanes}' if expr.lanes > 1 else ''}"
