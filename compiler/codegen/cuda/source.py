"""Prints a launch as CUDA C."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import resources

import numpy as np

from gradloom.compiler.codegen.loops.instructions import (
    ROUNDING,
    Expr,
    For,
    Launch,
    Operand,
    Statement,
)
from gradloom.compiler.ir import DType

_TYPES = {
    DType.BOOL: "bool",
    DType.I8: "signed char",
    DType.I16: "short",
    DType.I32: "int",
    DType.I64: "long long",
    DType.U8: "unsigned char",
    DType.U16: "unsigned short",
    DType.U32: "unsigned",
    DType.U64: "unsigned long long",
    DType.F16: "float",
    DType.BF16: "float",
    DType.F32: "float",
    DType.F64: "double",
}
_NARROW = {DType.F16: "half", DType.BF16: "bfloat"}
"""What the prelude's conversions call each."""
_STORED = _TYPES | {DType.BOOL: "unsigned char"} | dict.fromkeys(_NARROW, "unsigned short")
_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "shl": "<<", "shr": ">>"},
    **{"and": "&", "or": "|", "xor": "^", "lt": "<", "le": "<=", "eq": "==", "ne": "!="},
}
_FUNCTIONS = {"fma": "fma", "sqrt": "sqrt", "floor": "floor", "round": "rint", "abs": "fabs"}
_MAY_OVERFLOW = ("add", "sub", "mul", "shl")
_PARAMETERS = ("argument", "pointer")
_LONGEST_UNROLLED = 8


@dataclass(frozen=True)
class CudaFunction:
    name: str
    """Holds a hash of the text, so equal names are equal code."""
    text: str
    parameters: Sequence[Expr]
    """Those that it reads. Each one's `detail` is its number among the launch's arguments."""


def to_cuda(launch: Launch) -> CudaFunction:
    printer = _Printer()
    body = "\n".join(printer.lines(launch.body, "  "))
    parameters = list(printer.parameters)
    declared = ", ".join(_declaration(x, launch, printer.name(x)) for x in parameters)
    rest = f"({declared}) {{\n{body}\n}}\n"
    digest = hashlib.sha256(f"{launch.threads}{rest}".encode()).hexdigest()[:20]
    name = f"{launch.name}_{digest}"
    head = f'extern "C" __global__ void __launch_bounds__({launch.threads})\n{name}'
    return CudaFunction(name, head + rest, parameters)


def module_source(functions: Iterable[CudaFunction]) -> str:
    prelude = resources.files(__package__).joinpath("prelude.cuh").read_text()
    return "\n".join([prelude, *(function.text for function in functions)])


def _declaration(parameter: Expr, launch: Launch, name: str) -> str:
    if parameter.op == "argument":
        return f"{_TYPES[parameter.dtype]} {name}"
    const = "const " * isinstance(launch.arguments[parameter.detail], Operand)
    return f"Memory<{const}{_STORED[parameter.dtype]}> {name}"


def _literal(value: float, dtype: DType) -> str:
    if dtype is DType.BOOL:
        return str(bool(value)).lower()
    if not dtype.is_float:
        if dtype is DType.I32 and abs(value) < 2**31:
            return str(value)
        return f"({_TYPES[dtype]}){value if 0 <= value < 2**31 else f'{int(value) % 2**64}ull'}"
    if not math.isfinite(value):
        return f"({_TYPES[dtype]})__int_as_float({np.float32(value).view(np.int32)})"
    return repr(value) + "f" * (dtype is not DType.F64)


class _Printer:
    """Values are numbered as they are met, so that equal code has equal text."""

    def __init__(self) -> None:
        self.parameters: dict[Expr, None] = {}
        self._names: dict[Expr, str] = {}

    def name(self, expr: Expr) -> str:
        if expr.op == "constant":
            text = _literal(expr.detail, expr.dtype)
            return f"({text})" if text[0] == "-" else text
        if expr.op in _PARAMETERS:
            self.parameters[expr] = None
        return self._names.setdefault(expr, f"v{len(self._names)}")

    def lines(self, body: Sequence[Statement], indent: str) -> Iterator[str]:
        for statement in body:
            if isinstance(statement, Expr):
                if statement.op not in (*_PARAMETERS, "address"):
                    yield f"{indent}{self._statement(statement)};"
                continue
            if isinstance(statement, For):
                yield from (indent + line for line in self._loop(statement))
            else:
                yield f"{indent}if ({self.name(statement.condition)}) {{"
            yield from self.lines(statement.body, indent + "  ")
            yield indent + "}"

    def _loop(self, loop: For) -> Iterator[str]:
        start, stop, counter = map(self.name, (loop.start, loop.stop, loop.counter))
        if loop.stop.op == "constant" and loop.stop.detail <= _LONGEST_UNROLLED:
            yield "#pragma unroll"
        type = _TYPES[loop.counter.dtype]
        yield f"for ({type} {counter} = {start}; {counter} < {stop}; ++{counter}) {{"

    def _statement(self, expr: Expr) -> str:
        type, args = _TYPES[expr.dtype], expr.args
        match expr.op:
            case "shared":
                return f"__shared__ __align__(16) {_STORED[expr.dtype]} {self._array(expr)}"
            case "local":
                return f"{_STORED[expr.dtype]} {self._array(expr)}"
            case "variable":
                return f"{type} {self.name(expr)}"
            case "set":
                return f"{self.name(args[0])} = {self.name(args[1])}"
            case "store":
                value = self.name(args[1])
                stored = f"to_{_NARROW[expr.dtype]}({value})" if expr.dtype in _NARROW else value
                return f"{self._element(args[0])} = {stored}"
            case "atomic_add":
                type = _TYPES[DType.U64] if expr.dtype is DType.I64 else type
                return (
                    f"atomicAdd(({type}*)&{self._element(args[0])}, ({type}){self.name(args[1])})"
                )
            case "atomic_min":
                return f"atomicMin(&{self._element(args[0])}, {self.name(args[1])})"
            case "barrier":
                return "__syncthreads()"
        text = self._value(expr)
        if expr.op in ROUNDING and (narrow := _NARROW.get(expr.dtype)):
            text = f"from_{narrow}(to_{narrow}({text}))"
        return f"const {type} {self.name(expr)} = {text}"

    def _array(self, expr: Expr) -> str:
        return f"{self.name(expr)}[{expr.detail}]"

    def _element(self, address: Expr) -> str:
        offsets = []
        while address.op == "address":
            offsets.append(self.name(address.args[1]))
            address = address.args[0]
        return f"{self.name(address)}[{' + '.join(offsets[::-1]) or 0}]"

    def _value(self, expr: Expr) -> str:
        op, dtype = expr.op, expr.dtype
        if op == "load":
            element = self._element(expr.args[0])
            return f"from_{_NARROW[dtype]}({element})" if dtype in _NARROW else element
        names = [self.name(x) for x in expr.args]
        # Signed overflow is undefined in C. Data must wrap, and so must an index's partial sums.
        wrapping = f"({_TYPES[DType.U64 if dtype.itemsize == 8 else DType.U32]})"
        wrapping *= dtype.is_integer
        if op in _OPERATORS:
            return f"{wrapping * (op in _MAY_OVERFLOW)}{names[0]} {_OPERATORS[op]} {names[1]}"
        if op == "library" or (op in _FUNCTIONS and dtype.is_float):
            function = _FUNCTIONS.get(op, expr.detail) + "f" * (dtype is not DType.F64)
            return f"{function}({', '.join(names)})"
        match op:
            case "task" | "thread":
                return "blockIdx.x" if op == "task" else "threadIdx.x"
            case "get":
                return names[0]
            case "neg":
                return f"-{wrapping}{names[0]}"
            case "abs":
                return f"{names[0]} < 0 ? -{wrapping}{names[0]} : {names[0]}"
            case "select":
                return "{} ? {} : {}".format(*names)
            case "convert":
                return f"({_TYPES[dtype]}){names[0]}"
            case "saturate":
                limits = np.iinfo(dtype.numpy)
                ends = ", ".join(_literal(end, dtype) for end in (limits.min, limits.max))
                return f"saturate<{_TYPES[dtype]}>({names[0]}, {ends})"
            case "exchange":
                return f"__shfl_xor_sync(0xffffffffu, {names[0]}, {expr.detail})"
        raise NotImplementedError(f"CUDA C has no form of {op}")
