"""Prints a launch as LLVM IR: `void @kernel(ptr arguments, i64 task, ptr scratch)`."""

import struct
from collections.abc import Iterator, Sequence
from itertools import count

from gradloom.compiler.codegen.cpu.llvm.dot import dot
from gradloom.compiler.codegen.cpu.target import Target
from gradloom.compiler.codegen.loops.instructions import (
    ROUNDING,
    Expr,
    For,
    Launch,
    Statement,
    When,
)
from gradloom.compiler.ir import DType

ENTRY = "@kernel"
_FLOATS = {DType.F16: "half", DType.F32: "float", DType.F64: "double"}
_FLOATS[DType.BF16] = "float"
"""It is held as a float whose lower half is zero. Few processors have instructions for it."""
_ADDRESSES = ("pointer", "scratch", "address")
# The instruction for floats, signed integers and unsigned integers.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("frem", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}
_INTRINSICS = {"fma": "fmuladd", "sqrt": "sqrt", "floor": "floor", "round": "rint", "abs": "fabs"}
_Typed = tuple[str, str]


def to_llvm(launch: Launch, target: Target) -> str:
    return _Emitter(target).module(launch.body)


def _scalar(dtype: DType) -> str:
    return _FLOATS.get(dtype) or ("i1" if dtype is DType.BOOL else f"i{8 * dtype.itemsize}")


def _stored(dtype: DType) -> str:
    return f"i{8 * dtype.itemsize}" if dtype in (DType.BOOL, DType.BF16) else _scalar(dtype)


def _vector(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _type(expr: Expr) -> str:
    return _vector("ptr" if expr.op in _ADDRESSES else _scalar(expr.dtype), expr.lanes)


def _suffix(type: str) -> str:
    """A type as it appears in an intrinsic's name."""
    names = {"half": "f16", "float": "f32", "double": "f64", "ptr": "p0"}
    lanes, _, element = type.strip("<>").rpartition(" x ")
    return f"{'v' if lanes else ''}{lanes}{names.get(element, element)}"


def _name(expr: Expr) -> str:
    if expr.op == "task":
        return "%task"
    if expr.op == "ramp":
        return _list(_scalar(expr.dtype), range(expr.lanes))
    if expr.op != "constant":
        return f"%v{expr.number}"
    if expr.dtype.is_float:
        text = f"0x{struct.pack('>d', expr.detail).hex()}"
    else:
        text = str(bool(expr.detail)).lower() if expr.dtype is DType.BOOL else str(expr.detail)
    return text if expr.lanes == 1 else f"splat ({_scalar(expr.dtype)} {text})"


def _word(number: int, lanes: int) -> str:
    return str(number) if lanes == 1 else f"splat (i32 {number})"


def _list(type: str, numbers: Sequence[int]) -> str:
    return f"<{', '.join(f'{type} {number}' for number in numbers)}>"


def _pair(expr: Expr) -> _Typed:
    return _type(expr), _name(expr)


def _use(expr: Expr) -> str:
    return f"{_type(expr)} {_name(expr)}"


def _hoisted_sums(body: Sequence[Statement]) -> Iterator[Expr]:
    """The parts of indices that inner loops add to. They are hidden behind an empty `asm`.

    LLVM's strength reduction would take them apart again, slowly, and may leave their terms to be
    added up inside the loop.
    """
    for statement in body:
        if not isinstance(statement, Expr):
            yield from _hoisted_sums(statement.body)
        elif statement.op == "add" and statement.dtype is DType.I64 and statement.lanes == 1:
            yield from (x for x in statement.args if x.op == "add" and x.depth < statement.depth)


class _Emitter:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._lines: list[str] = []
        self._variables: list[str] = []
        self._declarations: dict[str, None] = {}
        self._temporaries = count()
        self._block = "entry"
        self._sealed: set[Expr] = set()

    def module(self, body: Sequence[Statement]) -> str:
        self._sealed = set(_hoisted_sums(body))
        self._statements(body)
        head = f"define void {ENTRY}(ptr noalias %arguments, i64 %task, ptr %scratch) #0 {{"
        attributes = 'attributes #0 = { nounwind "min-legal-vector-width"="512" }'
        lines = [head, "entry:", *self._variables, *self._lines, "ret void", "}"]
        return "\n".join([*lines, *self._declarations, attributes, ""])

    def _statements(self, body: Sequence[Statement]) -> None:
        for statement in body:
            if isinstance(statement, For):
                self._loop(statement)
            elif isinstance(statement, When):
                self._branch(statement)
            elif text := self._instruction(statement):
                if statement.dtype is DType.BF16 and statement.op in ROUNDING:
                    text = self._rounded_to_bfloat(self._new(text), statement.lanes)
                if statement in self._sealed:
                    text = f'call i64 asm "", "=r,0"(i64 {self._new(text)}) nounwind memory(none)'
                void = statement.op in ("store", "set", "prefetch")
                self._lines.append(text if void else f"{_name(statement)} = {text}")

    def _label(self, name: str) -> None:
        self._lines.append(f"{name}:")
        self._block = name

    def _loop(self, loop: For) -> None:
        number, before = loop.counter.number, self._block
        counter, start, stop = _name(loop.counter), _name(loop.start), _name(loop.stop)
        targets = f"label %loop{number}, label %done{number}"
        self._lines.append(f"br i1 {self._new(f'icmp slt i64 {start}, {stop}')}, {targets}")
        self._label(f"loop{number}")
        self._lines.append(
            f"{counter} = phi i64 [{start}, %{before}], [{counter}.next, %latch{number}]"
        )
        self._statements(loop.body)
        self._lines.append(f"br label %latch{number}")
        self._label(f"latch{number}")
        self._lines.append(f"{counter}.next = add nsw i64 {counter}, 1")
        self._lines.append(f"br i1 {self._new(f'icmp ne i64 {counter}.next, {stop}')}, {targets}")
        self._label(f"done{number}")

    def _branch(self, branch: When) -> None:
        number = next(self._temporaries)
        self._lines.append(f"br {_use(branch.condition)}, label %then{number}, label %end{number}")
        self._label(f"then{number}")
        self._statements(branch.body)
        self._lines.append(f"br label %end{number}")
        self._label(f"end{number}")

    def _new(self, text: str) -> str:
        name = f"%t{next(self._temporaries)}"
        self._lines.append(f"{name} = {text}")
        return name

    def _call(self, result: str, name: str, operands: Sequence[_Typed]) -> str:
        self._declarations[f"declare {result} @{name}({', '.join(t for t, _ in operands)})"] = None
        return f"call {result} @{name}({', '.join(map(' '.join, operands))})"

    def _instruction(self, expr: Expr) -> str | None:
        op, args, type = expr.op, expr.args, _type(expr)
        if op in _BINARY:
            dtype = args[0].dtype
            name = _BINARY[op][0 if dtype.is_float else 1 if dtype.is_signed else 2]
            return f"{name} {_use(args[0])}, {_name(args[1])}"
        if op in _INTRINSICS and expr.dtype.is_float:
            name = f"llvm.{_INTRINSICS[op]}.{_suffix(type)}"
            return self._call(type, name, [_pair(x) for x in args])
        if op in ("task", "ramp"):
            return None
        text: str | None = getattr(self, f"_{op}")(expr, *args)
        return text

    def _rounded_to_bfloat(self, value: str, lanes: int) -> str:
        """To the nearest, and to the even one on a tie. The carry could turn a NaN into zero."""
        floats, words = _vector("float", lanes), _vector("i32", lanes)
        bits = self._new(f"bitcast {floats} {value} to {words}")
        upper = self._new(f"lshr {words} {bits}, {_word(16, lanes)}")
        odd = self._new(f"and {words} {upper}, {_word(1, lanes)}")
        bias = self._new(f"add {words} {odd}, {_word(0x7FFF, lanes)}")
        raised = self._new(f"add {words} {bits}, {bias}")
        kept = self._new(f"and {words} {raised}, {_word(-0x10000, lanes)}")
        is_nan = f"{_vector('i1', lanes)} {self._new(f'fcmp uno {floats} {value}, {value}')}"
        result = self._new(f"select {is_nan}, {words} {_word(0x7FC00000, lanes)}, {words} {kept}")
        return f"bitcast {words} {result} to {floats}"

    def _argument(self, expr: Expr) -> str:
        slot = self._new(f"getelementptr i64, ptr %arguments, i64 {expr.detail}")
        return f"load {_type(expr)}, ptr {slot}"

    _pointer = _argument

    def _scratch(self, expr: Expr, offset: Expr) -> str:
        return f"getelementptr i8, ptr %scratch, {_use(offset)}"

    def _address(self, expr: Expr, base: Expr, offset: Expr) -> str:
        return f"getelementptr {_stored(expr.dtype)}, {_use(base)}, {_use(offset)}"

    def _variable(self, expr: Expr) -> None:
        self._variables.append(f"{_name(expr)} = alloca {_type(expr)}")

    def _get(self, expr: Expr, cell: Expr) -> str:
        return f"load {_type(expr)}, ptr {_name(cell)}"

    def _set(self, expr: Expr, cell: Expr, value: Expr) -> str:
        return f"store {_use(value)}, ptr {_name(cell)}"

    def _select(self, expr: Expr, *operands: Expr) -> str:
        return f"select {', '.join(map(_use, operands))}"

    def _dot(self, expr: Expr, activations: Expr, weights: Expr, sums: Expr) -> str:
        names = [_name(x) for x in (sums, activations, weights)]
        return dot(self._target, names, expr.lanes, self._new, self._call)

    def _mulhi(self, expr: Expr, a: Expr, b: Expr) -> str:
        """The upper half of the product of two unsigned 64-bit scalars."""
        left, right = (self._new(f"zext {_use(x)} to i128") for x in (a, b))
        upper = self._new(f"lshr i128 {self._new(f'mul i128 {left}, {right}')}, 64")
        return f"trunc i128 {upper} to i64"

    def _neg(self, expr: Expr, x: Expr) -> str:
        return (
            f"fneg {_use(x)}" if x.dtype.is_float else f"sub {_type(x)} zeroinitializer, {_name(x)}"
        )

    def _abs(self, expr: Expr, x: Expr) -> str:
        if not x.dtype.is_signed:
            return f"bitcast {_use(x)} to {_type(x)}"
        return self._call(_type(x), f"llvm.abs.{_suffix(_type(x))}", [_pair(x), ("i1", "false")])

    def _library(self, expr: Expr, *operands: Expr) -> str:
        """The C library's function, a lane at a time."""
        name, scalar = expr.detail + ("f" if expr.dtype is DType.F32 else ""), _scalar(expr.dtype)
        if expr.lanes == 1:
            return self._call(scalar, name, [_pair(x) for x in operands])
        results = []
        for lane in range(expr.lanes):
            parts = [(scalar, self._new(f"extractelement {_use(x)}, i32 {lane}")) for x in operands]
            results.append(self._new(self._call(scalar, name, parts)))
        return self._from_lanes(expr, results)

    def _from_lanes(self, expr: Expr, names: Sequence[str]) -> str:
        vector = "zeroinitializer"
        for lane, name in enumerate(names):
            element = f"{_scalar(expr.dtype)} {name}"
            vector = self._new(f"insertelement {_type(expr)} {vector}, {element}, i32 {lane}")
        return f"bitcast {_type(expr)} {vector} to {_type(expr)}"

    def _pack(self, expr: Expr, *parts: Expr) -> str:
        return self._from_lanes(expr, [_name(part) for part in parts])

    def _splat(self, expr: Expr, x: Expr) -> str:
        type = _type(expr)
        first = self._new(f"insertelement {type} poison, {_use(x)}, i32 0")
        return f"shufflevector {type} {first}, {type} poison, <{expr.lanes} x i32> zeroinitializer"

    def _shuffle(self, expr: Expr, a: Expr, b: Expr) -> str:
        order = f"<{expr.lanes} x i32> {_list('i32', expr.detail)}"
        return f"shufflevector {_use(a)}, {_use(b)}, {order}"

    def _extract(self, expr: Expr, x: Expr) -> str:
        return f"extractelement {_use(x)}, i32 0"

    def _bitcast(self, expr: Expr, x: Expr) -> str:
        return f"bitcast {_use(x)} to {_type(expr)}"

    def _convert(self, expr: Expr, x: Expr) -> str:
        old, new = x.dtype, expr.dtype
        if _scalar(old) == _scalar(new):
            name = "bitcast"
        elif old.is_float and not new.is_float:
            name = "fptosi"
        elif old.is_float:
            name = "fpext" if new.itemsize > old.itemsize else "fptrunc"
        elif new.is_float:
            name = "sitofp" if old.is_signed else "uitofp"
        elif new.itemsize > old.itemsize or old is DType.BOOL:
            name = "sext" if old.is_signed else "zext"
        else:
            name = "trunc"
        return f"{name} {_use(x)} to {_type(expr)}"

    def _saturate(self, expr: Expr, x: Expr) -> str:
        name = f"llvm.fpto{'s' if expr.dtype.is_signed else 'u'}i.sat"
        name += f".{_suffix(_type(expr))}.{_suffix(_type(x))}"
        return self._call(_type(expr), name, [_pair(x)])

    def _load(self, expr: Expr, address: Expr, mask: Expr | None = None) -> str:
        type = _vector(_stored(expr.dtype), expr.lanes)
        if mask is None and address.lanes == 1:
            text = f"load {type}, {_use(address)}, align {expr.dtype.itemsize}"
        else:
            name, operands = self._masked(("load", "gather"), type, expr, address, mask)
            # If LLVM splits a vector and sees that a half is idle, it may load that half unmasked.
            if expr.lanes * expr.dtype.itemsize > self._target.vector_bytes:
                operands[-1] = self._opaque(operands[-1], expr.lanes)
            text = self._call(type, name, [*operands, (type, "zeroinitializer")])
        if expr.dtype is DType.BOOL:
            return f"icmp ne {type} {self._new(text)}, zeroinitializer"
        if expr.dtype is DType.BF16:
            words = _vector("i32", expr.lanes)
            wide = self._new(f"zext {type} {self._new(text)} to {words}")
            bits = self._new(f"shl {words} {wide}, {_word(16, expr.lanes)}")
            return f"bitcast {words} {bits} to {_type(expr)}"
        return text

    def _opaque(self, mask: _Typed, lanes: int) -> _Typed:
        """The same mask, but LLVM cannot tell: it does not know that no task is negative."""
        type, never = mask[0], self._new("icmp slt i64 %task, 0")
        first = self._new(f"insertelement {type} poison, i1 {never}, i32 0")
        none = self._new(
            f"shufflevector {type} {first}, {type} poison, <{lanes} x i32> zeroinitializer"
        )
        return type, self._new(f"xor {type} {mask[1]}, {none}")

    def _store(self, expr: Expr, address: Expr, value: Expr, mask: Expr | None = None) -> str:
        type, stored = _vector(_stored(expr.dtype), expr.lanes), _name(value)
        if expr.dtype is DType.BOOL:
            stored = self._new(f"zext {_use(value)} to {type}")
        if expr.dtype is DType.BF16:
            words = _vector("i32", expr.lanes)
            bits = self._new(f"bitcast {_use(value)} to {words}")
            upper = self._new(f"lshr {words} {bits}, {_word(16, expr.lanes)}")
            stored = self._new(f"trunc {words} {upper} to {type}")
        if mask is None and address.lanes == 1:
            return f"store {type} {stored}, {_use(address)}, align {expr.dtype.itemsize}"
        name, operands = self._masked(("store", "scatter"), type, expr, address, mask)
        # If LLVM 22 sees that one lane of a truncated vector is stored, it stores it untruncated,
        # over its neighbours (llvm-project#179489). Only AVX-512 has such stores.
        may_be_truncated = _stored(expr.dtype) in ("i8", "i16", "i32")
        if may_be_truncated and address.lanes == 1 and "avx512f" in self._target.features:
            operands[-1] = self._opaque(operands[-1], expr.lanes)
        return self._call("void", name, [(type, stored), *operands])

    def _masked(
        self, kinds: tuple[str, str], type: str, expr: Expr, address: Expr, mask: Expr | None
    ) -> tuple[str, list[_Typed]]:
        name = f"llvm.masked.{kinds[address.lanes > 1]}.{_suffix(type)}.{_suffix(_type(address))}"
        lanes = _pair(mask) if mask else (_vector("i1", expr.lanes), "splat (i1 true)")
        return name, [_pair(address), ("i32", str(expr.dtype.itemsize)), lanes]

    def _prefetch(self, expr: Expr, address: Expr) -> str:
        """For reading, into the second-level cache."""
        pointer = self._new(f"inttoptr {_use(address)} to ptr")
        hints = [("i32", str(number)) for number in (0, 2, 1)]
        return self._call("void", "llvm.prefetch.p0", [("ptr", pointer), *hints])

    def _bits(self, expr: Expr, address: Expr) -> str:
        return f"ptrtoint {_use(address)} to i64"
