"""What stands in for Ascend's overflow flag, which loss scaling reads."""

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.elementwise import predicates
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._api.spellings import expose, on_tensors
from gradloom.frontends.mindspore._core.tensors import Tensor, operation


def _float_status(x: Value) -> Value:
    """[1.0] if any element is infinite or NaN, and else [0.0]."""
    return ops.reshape(ops.cast(~predicates.all_finite([x]), DType.F32), (1,))


def _new_status() -> Value:
    return Known(np.zeros(8, np.float32))


@operation
def _zeros_like(x: Value) -> Value:
    return ops.full(x.type, 0)


@on_tensors
def _clear_flag(status: Tensor) -> Tensor:
    if frame := current_frame():
        frame.trace.gradients.clear()
    return _zeros_like(status)


@on_tensors
def _read_flag(status: Tensor) -> Tensor:
    """Ones if a gradient since the last clearing is not finite, and else zeros."""
    frame = current_frame()
    gradients = [x for x in frame.trace.gradients if frame.trace.owner[x] is frame] if frame else []
    return _zeros_like(status) + ~operation(predicates.all_finite)(gradients)


@on_tensors
def _clear_status(status: Tensor) -> Tensor:
    status.assign_value(_clear_flag(status))
    return _zeros_like(status)


@on_tensors
def _read_status(status: Tensor) -> Tensor:
    status.assign_value(status + _read_flag(status))
    return _zeros_like(status)


expose(_float_status, ops="FloatStatus()(x)")
expose(_new_status, ops="NPUAllocFloatStatus()()")
expose(_clear_status, ops="NPUClearFloatStatus()(x)")
expose(_clear_flag, ops="also: NPUClearFloatStatusV2()(x)")
expose(_read_flag, ops="also: NPUGetFloatStatusV2()(x)")
expose(_read_status, ops="NPUGetFloatStatus()(x)")
