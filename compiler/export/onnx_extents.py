"""Symbolic extents as ONNX arithmetic on the shapes of the inputs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce

from gradloom.compiler.export.writer import Writer
from gradloom.compiler.ir import DType, Shape, dims
from gradloom.compiler.ir.assumptions import SizeGuard
from gradloom.compiler.ir.dims import Dim, Unknown, is_symbolic
from gradloom.compiler.ir.sizing import ShapePattern


class ExtentWriter(Writer):
    def __init__(self) -> None:
        super().__init__()
        self._extents: dict[str, str] = {}
        """By an extent's text, the name of an i64[1] that the present graph can see."""

    def bind_symbols(self, inputs: Mapping[str, Shape]) -> None:
        names = list(inputs)
        for symbol, (number, axis, scale, offset) in ShapePattern(inputs.values()).sources.items():
            size = self.emit("Shape", names[number], start=axis, end=axis + 1)
            size = self.emit("Sub", size, self._extent(offset)) if offset else size
            size = self.emit("Div", size, self._extent(scale)) if scale != 1 else size
            self._extents[symbol] = size

    @contextmanager
    def nested(self) -> Iterator[None]:
        outer = dict(self._extents)
        with super().nested():
            yield
        self._extents = outer

    def sizes(self, extents: Sequence[Dim]) -> str:
        """An i64 vector."""
        if not any(map(is_symbolic, extents)):
            return self.integers(extents)
        return self.emit("Concat", *map(self._extent, extents), axis=0)

    def size(self, extent: Dim) -> str:
        """An i64 scalar."""
        if not is_symbolic(extent):
            return self.constant(extent, DType.I64)
        return self.emit("Squeeze", self._extent(extent))

    def counting(self, start: Dim, step: int, length: Dim) -> str:
        """An i64 vector."""
        if not (is_symbolic(start) or is_symbolic(length)):
            return self.integers(range(start, start + step * length, step))
        return self.emit("Range", *map(self.size, (start, start + step * length, step)))

    def reshape(self, x: str, shape: Shape) -> str:
        if sum(map(is_symbolic, shape)) == 1 and 0 not in shape:
            shape = tuple(-1 if is_symbolic(extent) else extent for extent in shape)
        may_be_empty = -1 not in shape and any(dims.bounds(extent)[0] <= 0 for extent in shape)
        return self.emit("Reshape", x, self.sizes(shape), allowzero=1 if may_be_empty else None)

    def guarded(self, x: str, guards: Sequence[SizeGuard]) -> str:
        """The same tensor, if the sizes meet the guards.

        ONNX has no assertion, so each guard is a `Gather`, named after it, whose index is out of
        range if it fails.
        """
        zero, shape = self._extent(0), self.emit("Shape", x)
        for guard in guards:
            kind = "Less" if guard.relation == ">=" else "Equal"
            test = self.emit(kind, self._extent(guard.extent), zero)
            fails = self.emit("Not", test) if guard.relation == "==" else test
            name, index = f"needs {guard}", self.cast(fails, DType.BOOL, DType.I64)
            self.add("Gather", [zero, index], [name], name=name)
            shape = self.emit("Add", shape, name)
        return self.emit("Reshape", x, shape, allowzero=1)

    def _extent(self, extent: Dim) -> str:
        if (text := dims.text(extent)) not in self._extents:
            self._extents[text] = (
                self._polynomial(extent) if is_symbolic(extent) else self.integers([extent])
            )
        return self._extents[text]

    def _polynomial(self, extent: Dim) -> str:
        terms = []
        for monomial, n in dims.terms_of(extent).items():
            factors = [*map(self._unknown, monomial)]
            factors += [self._extent(n)] if n != 1 or not factors else []
            terms.append(reduce(partial(self.emit, "Mul"), factors))
        return reduce(partial(self.emit, "Add"), terms)

    def _unknown(self, unknown: Unknown) -> str:
        if unknown.text not in self._extents:
            self._extents[unknown.text] = self._applied(unknown.function, *unknown.operands)
        return self._extents[unknown.text]

    def _applied(self, function: str, first: Dim, second: Dim) -> str:
        if function in ("max", "min"):
            return self.emit(function.title(), self._extent(first), self._extent(second))
        rounded = first + second - 1 if function == "ceil" else first
        dividend, divisor = self._extent(rounded), self._extent(second)
        if dims.bounds(rounded)[0] < 0:  # Div rounds towards zero, and Mod downwards.
            dividend = self.emit("Sub", dividend, self.emit("Mod", dividend, divisor))
        return self.emit("Div", dividend, divisor)
