"""Calls from traced code to Python functions of arrays, which then happen on every run."""

from collections.abc import Callable, Hashable, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, TensorType, Value
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import current_frame


def call_on_host(
    function: Callable[..., Sequence[Array]],
    identity: Hashable,
    operands: Sequence[Value],
    types: Sequence[TensorType],
) -> list[Value]:
    """`identity` is equal for functions that do the same, so that their graphs are equal too."""
    frame = current_frame()
    if frame is None:
        return list(map(Known, function(*map(contents, operands))))
    host = frame.trace.host_rules.setdefault(identity, ops.HostFunction(function))
    return ops.HostCall(host.name, tuple(types)).emit(*map(ops.stop_gradient, operands))
