"""Prints a launch as CUDA C."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import resources

import numpy as np

from gradloom.compiler.codegen.cuda.grid import BLOCK, PARAMETERS
from gradloom.compiler.codegen.cuda.packets import Alignment
from gradloom.compiler.codegen.cuda.spelling import NARROW, STORED, TYPES, literal, loaded, stored
from gradloom.compiler.codegen.loops.instructions import (
    ROUNDING,
    Expr,
    For,
    Launch,
    Operand,
    Statement,
)
from gradloom.compiler.ir import DType

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "shl": "<<", "shr": ">>"},
    **{"and": "&", "or": "|", "xor": "^", "lt": "<", "le": "<=", "eq": "==", "ne": "!="},
}
_FUNCTIONS = {"fma": "fma", "sqrt": "sqrt", "floor": "floor", "round": "rint", "abs": "fabs"}
_MAY_OVERFLOW = ("add", "sub", "mul", "shl")
_SPELLED_IN_PLACE = (*PARAMETERS, "address", "splat", "ramp")
_LONGEST_UNROLLED = 8


@dataclass(frozen=True)
class CudaFunction:
    name: str
    """Holds a hash of the text, so equal names are equal code."""
    text: str
    parameters: Sequence[Expr]
    """Those that it reads. Each one's `detail` is its number among the launch's arguments."""
    parts: Sequence["CudaFunction"] = ()
    """The device functions that it calls."""


def to_cuda(launch: Launch, *, is_part: bool = False) -> CudaFunction:
    """A part takes its task's number first. It may read what an earlier part has just written."""
    printer = _Printer("task" if is_part else "blockIdx.x")
    body = "\n".join(printer.lines(launch.body, "  "))
    parameters = list(printer.parameters)
    declared = ", ".join(_declaration(x, launch, printer.name(x)) for x in parameters)
    if is_part:
        declared = f"int task, {declared}"
    rest = f"({declared}) {{\n{body}\n}}\n"
    digest = hashlib.sha256(f"{launch.threads}{rest}".encode()).hexdigest()[:20]
    name = f"{launch.name}_{digest}"
    # Given bounds, ptxas spills to fit one more block. Only a large one can run out of registers.
    bounds = f"__launch_bounds__({launch.threads}) " * (launch.threads > BLOCK)
    head = f'extern "C" __global__ void {bounds}/* {launch.threads} threads */\n{name}'
    if is_part:
        head = f"static __device__ __noinline__ void\n{(name := f'part_{digest}')}"
    return CudaFunction(name, head + rest, parameters, list(printer.parts.values()))


def module_source(functions: Iterable[CudaFunction]) -> str:
    prelude = resources.files(__package__).joinpath("prelude.cuh").read_text()
    texts = {x.name: x.text for function in functions for x in (*function.parts, function)}
    return "\n".join([prelude, *texts.values()])


def _declaration(parameter: Expr, launch: Launch, name: str) -> str:
    if parameter.op == "argument":
        return f"{TYPES[parameter.dtype]} {name}"
    const = "const " * isinstance(launch.arguments[parameter.detail], Operand)
    return f"Memory<{const}{STORED[parameter.dtype]}> {name}"


def _each_lane(expr: Expr) -> str:
    return f"LANES({expr.lanes}) " * (expr.lanes > 1)


def _packet_type(access: Expr) -> str:
    return f"Packet<{STORED[access.dtype]}, {access.lanes}>"


class _Printer:
    """Values are numbered as they are met, so that equal code has equal text."""

    def __init__(self, task: str) -> None:
        self._task = task
        self.parts: dict[str, CudaFunction] = {}
        self.parameters: dict[Expr, None] = {}
        self._names: dict[Expr, str] = {}
        self._alignment = Alignment()

    def name(self, expr: Expr, lane: str | int = "l") -> str:
        """Of a scalar, or of one lane of a vector. The prelude's `LANES` counts with `l`."""
        match expr.op:
            case "constant":
                text = literal(expr.detail, expr.dtype)
                return f"({text})" if text[0] == "-" else text
            case "splat":
                return self.name(expr.args[0])
            case "ramp":
                return f"({TYPES[expr.dtype]}){lane}"
        return self._whole(expr) + f"[{lane}]" * (expr.lanes > 1)

    def _whole(self, expr: Expr) -> str:
        if expr.op in PARAMETERS:
            self.parameters[expr] = None
        return self._names.setdefault(expr, f"v{len(self._names)}")

    def lines(self, body: Sequence[Statement], indent: str) -> Iterator[str]:
        for statement in body:
            if isinstance(statement, Expr):
                if statement.op not in _SPELLED_IN_PLACE:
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
        type = TYPES[loop.counter.dtype]
        yield f"for ({type} {counter} = {start}; {counter} < {stop}; ++{counter}) {{"

    def _statement(self, expr: Expr) -> str:
        type, args = TYPES[expr.dtype], expr.args
        match expr.op:
            case "shared":
                return f"__shared__ __align__(16) {STORED[expr.dtype]} {self._array(expr)}"
            case "local":
                return f"{STORED[expr.dtype]} {self._array(expr)}"
            case "variable":
                return self._declared(expr)
            case "set":
                return f"{_each_lane(expr)}{self.name(args[0])} = {self.name(args[1])}"
            case "load" if self._alignment.moves_a_packet(expr):
                return self._load_packet(expr)
            case "store":
                return self._store(expr)
            case "packet":
                return self._as_packet(expr)
            case "mma":
                function = f"multiply_{NARROW.get(expr.dtype, 'tf32')}"
                return f"{function}({', '.join(map(self._whole, args))})"
            case "pack" | "shuffle":
                return f"const {self._declared(expr)} = {{{', '.join(self._gathered(expr))}}}"
            case "atomic_add":
                type = TYPES[DType.U64] if expr.dtype is DType.I64 else type
                return (
                    f"atomicAdd(({type}*)&{self._element(args[0])}, ({type}){self.name(args[1])})"
                )
            case "atomic_min":
                return f"atomicMin(&{self._element(args[0])}, {self.name(args[1])})"
            case "call":
                return self._call(expr)
            case "barrier":
                return "__syncthreads()"
        text = self._value(expr)
        rounds = expr.op in ROUNDING
        return self._defined(expr, loaded(stored(text, expr.dtype), expr.dtype) if rounds else text)

    def _call(self, call: Expr) -> str:
        part, (task, *arguments) = to_cuda(call.detail, is_part=True), call.args
        self.parts[part.name] = part
        used = [task, *(arguments[parameter.detail] for parameter in part.parameters)]
        return f"{part.name}({', '.join(map(self.name, used))})"

    def _declared(self, expr: Expr) -> str:
        return f"{TYPES[expr.dtype]} {self.name(expr, expr.lanes)}"

    def _defined(self, expr: Expr, text: str) -> str:
        if expr.lanes == 1:
            return f"const {self._declared(expr)} = {text}"
        return f"{self._declared(expr)}; {_each_lane(expr)}{self.name(expr)} = {text}"

    def _gathered(self, expr: Expr) -> list[str]:
        if expr.op == "pack":
            return [self.name(x) for x in expr.args]
        places = (divmod(n, expr.args[0].lanes) for n in expr.detail)
        return [self.name(expr.args[operand], lane) for operand, lane in places]

    def _load_packet(self, load: Expr) -> str:
        packet, mask = (
            f"{self._whole(load)}_",
            "".join(f"if ({self.name(x)}) " for x in load.args[1:]),
        )
        read = f"{_packet_type(load)} {packet} = {{}}; {mask}{packet} = {self._packet(load)}"
        return f"{read}; {self._defined(load, loaded(f'{packet}.lanes[l]', load.dtype))}"

    def _store(self, store: Expr) -> str:
        value, masks = stored(self.name(store.args[1]), store.dtype), store.args[2:]
        if masks or not self._alignment.moves_a_packet(store):
            mask = "".join(f"if ({self.name(x)}) " for x in masks)
            return f"{_each_lane(store)}{mask}{self._element(store.args[0], store.lanes)} = {value}"
        return f"{{ {self._filled('p', store.args[1])}; {self._packet(store)} = p; }}"

    def _as_packet(self, packet: Expr) -> str:
        """What was loaded as one is not converted there and back."""
        (vector,), name = packet.args, self._whole(packet)
        if vector.op == "load" and self._alignment.moves_a_packet(vector):
            return f"const {_packet_type(vector)} {name} = {self._whole(vector)}_"
        return self._filled(name, vector)

    def _filled(self, name: str, vector: Expr) -> str:
        value = stored(self.name(vector), vector.dtype)
        return f"{_packet_type(vector)} {name}; {_each_lane(vector)}{name}.lanes[l] = {value}"

    def _packet(self, access: Expr) -> str:
        return "packet_at<{}>({}, {})".format(_packet_type(access), *self._place(access.args[0]))

    def _array(self, expr: Expr) -> str:
        return f"{self.name(expr)}[{expr.detail}]"

    def _element(self, address: Expr, lanes: int = 1) -> str:
        """A vector's lanes follow one another, unless each has an address."""
        array, offset = self._place(address)
        return f"{array}[{offset}{' + l' * (lanes > address.lanes)}]"

    def _place(self, address: Expr) -> tuple[str, str]:
        offsets = []
        while address.op == "address":
            offsets.append(self.name(address.args[1]))
            address = address.args[0]
        return self.name(address), " + ".join(offsets[::-1]) or "0"

    def _value(self, expr: Expr) -> str:
        op, dtype = expr.op, expr.dtype
        if op == "load":
            element = loaded(self._element(expr.args[0], expr.lanes), dtype)
            return f"{self.name(expr.args[1])} ? {element} : 0" if expr.args[1:] else element
        names = [self.name(x) for x in expr.args]
        # Signed overflow is undefined in C. Data must wrap, and so must an index's partial sums.
        wrapping = f"({TYPES[DType.U64 if dtype.itemsize == 8 else DType.U32]})"
        wrapping *= dtype.is_integer
        if op in _OPERATORS:
            return f"{wrapping * (op in _MAY_OVERFLOW)}{names[0]} {_OPERATORS[op]} {names[1]}"
        if op == "library" or (op in _FUNCTIONS and dtype.is_float):
            function = _FUNCTIONS.get(op, expr.detail) + "f" * (dtype is not DType.F64)
            return f"{function}({', '.join(names)})"
        match op:
            case "task" | "thread":
                return self._task if op == "task" else "threadIdx.x"
            case "get":
                return names[0]
            case "extract":
                return self.name(expr.args[0], 0)
            case "is_last":
                return "is_last({}, {})".format(*names)
            case "neg":
                return f"-{wrapping}{names[0]}"
            case "abs":
                return f"{names[0]} < 0 ? -{wrapping}{names[0]} : {names[0]}"
            case "select":
                return "{} ? {} : {}".format(*names)
            case "convert":
                return f"({TYPES[dtype]}){names[0]}"
            case "saturate":
                limits = np.iinfo(dtype.numpy)
                ends = ", ".join(literal(end, dtype) for end in (limits.min, limits.max))
                return f"saturate<{TYPES[dtype]}>({names[0]}, {ends})"
            case "exchange":
                return f"__shfl_xor_sync(0xffffffffu, {names[0]}, {expr.detail})"
        raise NotImplementedError(f"CUDA C has no form of {op}")
