"""Collects ONNX nodes and initializers under unique names."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from gradloom.compiler.ir import Array, DType, Shape, dims


class Writer:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.scope = ""
        """The path of the cell whose nodes are being written, which begins their names."""
        self._arrays: dict[str, Array] = {}
        self._numbers = count()

    def fresh(self, kind: str) -> str:
        return f"{self.scope}/{kind}_{next(self._numbers)}"

    def add(
        self,
        kind: str,
        inputs: Sequence[str],
        outputs: list[str],
        name: str = "",
        **attributes: Any,
    ) -> None:
        for value in attributes.values():
            for item in value if isinstance(value, list | tuple) else [value]:
                if dims.is_symbolic(item):
                    raise dims.NeedsNumberError(item)
        node = helper.make_node(kind, inputs, outputs, name or self.fresh(kind), **attributes)
        self.nodes.append(node)

    def emit(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = self.fresh(kind)
        self.add(kind, inputs, [name], name, **attributes)
        return name

    def constant(self, value: Any, dtype: DType | None = None) -> str:
        name = self.fresh("constant")
        self._arrays[name] = np.asarray(value, dtype.numpy if dtype else None)
        return name

    def integers(self, values: Iterable[int]) -> str:
        return self.constant(list(values), DType.I64)

    def cast(self, x: str, source: DType, target: DType) -> str:
        return x if source is target else self.emit("Cast", x, to=element_type(target))

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Nodes go to a subgraph meanwhile. It sees every name around it."""
        outer, self.nodes = self.nodes, []
        try:
            yield
        finally:
            self.nodes = outer

    def graph(
        self, name: str, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]
    ) -> GraphProto:
        """Of the nodes that the outputs need. A fused pattern leaves its parts behind, unused."""
        needed, kept = {output.name for output in outputs}, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                needed.update(_reads([node]))
                kept.append(node)
        return helper.make_graph(kept[::-1], name, inputs, outputs)

    def initializers(self, graph: GraphProto) -> Iterator[TensorProto]:
        needed = set(_reads(graph.node))
        return (numpy_helper.from_array(x, n) for n, x in self._arrays.items() if n in needed)


def _reads(nodes: Iterable[NodeProto]) -> Iterator[str]:
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from _reads(attribute.g.node)


def element_type(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype.numpy))


def describe(name: str, dtype: DType, shape: Shape) -> ValueInfoProto:
    axes = [dims.text(extent) if dims.is_symbolic(extent) else extent for extent in shape]
    return helper.make_tensor_value_info(name, element_type(dtype), axes)
