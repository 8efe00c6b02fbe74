"""The dataflow IR: typed SSA graphs with regions, explicit state and script locations."""

from gradloom.compiler.ir.builder import Builder, build_region, current_builder, inline
from gradloom.compiler.ir.graph import Graph, Location, Node, Placement, Value, located
from gradloom.compiler.ir.host import Host
from gradloom.compiler.ir.op import CompositeOp, Gradients, Op, register_op
from gradloom.compiler.ir.op_table import OpTable
from gradloom.compiler.ir.printer import print_graph
from gradloom.compiler.ir.traits import Binding, Kind
from gradloom.compiler.ir.types import Array, DType, Layout, Shape, TensorType
from gradloom.compiler.ir.verifier import verify
