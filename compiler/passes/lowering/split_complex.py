"""Spells ops on complex numbers as ops on their parts, since kernels know only real ones.

The parts of a number that was just joined are taken from where they came from. So a complex tensor
remains only where it enters or leaves a graph or a region, or meets a library call.
"""

import math
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import DType, Graph, Node, Op, located
from gradloom.compiler.ir.graph import OPS
from gradloom.compiler.ir.types import other_axes
from gradloom.compiler.ops import complex_of, imag, real
from gradloom.compiler.ops.complex_numbers import COMPLEX_FUNCTIONS
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.cse import cse
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

_rules = RuleSet()


def has_complex_values(graph: Graph) -> bool:
    return any(map(_is_complex, graph.walk()))


def split_complex(graph: Graph, context: PassContext) -> None:
    _rules(graph, context)
    cse(graph, context)


def _is_complex(node: Node) -> bool:
    return any(value.dtype.is_complex for value in (*node.inputs, *node.outputs))


@_rules.on(ops.LibraryCall)
def take_known_part(op: ops.LibraryCall, node: Node) -> Outcome:
    if op.function not in ("real", "imag") or not (maker := node.inputs[0].node):
        return None
    if isinstance(maker.op, ops.Constant):
        return ops.constant(op.reference(maker.op.value)[0])
    if maker.op != ops.LibraryCall("complex"):
        return None
    return ops.broadcast(maker.inputs[0 if op.function == "real" else 1], node.output.shape)


@_rules.on(ops.Mul, ops.Matmul)
def multiply_parts(op: Op, node: Node) -> Outcome:
    if not _is_complex(node):
        return None
    (a, b), (c, d) = ((real(x), imag(x)) for x in node.inputs)
    return complex_of(op(a, c) - op(b, d), op(a, d) + op(b, c))


@_rules.on(ops.Equal)
def compare_parts(op: ops.Equal, node: Node) -> Outcome:
    if not _is_complex(node):
        return None
    return op(*map(real, node.inputs)) & op(*map(imag, node.inputs))


@_rules.on(ops.Cast)
def cast_parts(op: ops.Cast, node: Node) -> Outcome:
    if not _is_complex(node):
        return None
    a, b = (ops.cast(part(node.inputs[0]), op.to.real) for part in (real, imag))
    return a | b if op.to is DType.BOOL else complex_of(a, b)


@_rules.on(ops.Extent)
def count_in_the_real_part(op: ops.Extent, node: Node) -> Outcome:
    return ops.cast(replace(op, dtype=op.dtype.real)(), op.dtype) if _is_complex(node) else None


@_rules.on(ops.Abs, *(OPS[name] for name in COMPLEX_FUNCTIONS))
def leave_to_numpy(op: Op, node: Node) -> Outcome:
    return ops.library(f"complex_{op.name}", *node.inputs) if _is_complex(node) else None


@_rules.on(ops.ReduceProd)
def leave_product_to_numpy(op: ops.ReduceProd, node: Node) -> Outcome:
    if not _is_complex(node):
        return None
    (x,) = node.inputs
    moved = ops.transpose(x, (*other_axes(x.rank, *op.axes), *op.axes))
    count = math.prod(x.shape[axis] for axis in op.axes)
    return ops.library("complex_prod", ops.reshape(moved, (*node.output.shape, count)))


@_rules.on(ops.ScatterReduce)
def multiply_in_polar_form(op: ops.ScatterReduce, node: Node) -> Outcome:
    if not _is_complex(node):
        return None
    slices, indices = node.inputs
    size = op(ops.Abs()(slices), indices)
    angle = ops.ScatterAdd(op.length, op.axis)(imag(ops.log(slices)), indices)
    return complex_of(size * ops.Cos()(angle), size * ops.Sin()(angle))


@_rules.on(ops.View, ops.Pad, ops.Concat, ops.Gather, ops.ScatterAdd, ops.PutRows, ops.Select)
@_rules.on(ops.Add, ops.Sub, ops.Neg, ops.ReduceSum)
def apply_to_each_part(op: Op, node: Node) -> Outcome:
    """These only move or add elements."""
    if not _is_complex(node):
        return None
    a, b = ([part(x) if x.dtype.is_complex else x for x in node.inputs] for part in (real, imag))
    return complex_of(op(*a), op(*b))


@_rules.on(Op)
def refuse_the_rest(op: Op, node: Node) -> Outcome:
    if node.kind.runs_in_a_kernel and _is_complex(node) and not isinstance(op, ops.Constant):
        raise UnsupportedError(located(node.location, f"{op.name} has no complex kernel"))
    return None
