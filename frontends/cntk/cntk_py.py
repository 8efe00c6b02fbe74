"""The names that scripts take from CNTK's native module, also imported as `_cntk_py`."""
# ruff: noqa: F401, F403

from typing import Any

from gradloom.frontends.cntk import _data_types, _switches
from gradloom.frontends.cntk._switches import *
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.core import NDArrayView, Value
from gradloom.frontends.cntk.device import DeviceDescriptor, DeviceKind
from gradloom.frontends.cntk.io import MinibatchData
from gradloom.frontends.cntk.io.minibatch_source import (
    MinibatchSource,
    create_composite_minibatch_source,
)
from gradloom.frontends.cntk.io.source_config import MinibatchSourceConfig, to_dictionary
from gradloom.frontends.cntk.learners import Learner
from gradloom.frontends.cntk.learners import learner as _learner
from gradloom.frontends.cntk.learners import user_learners as _user_learners
from gradloom.frontends.cntk.logging import ProgressWriter
from gradloom.frontends.cntk.ops import Function, PoolingType_Average, PoolingType_Max
from gradloom.frontends.cntk.train import Trainer
from gradloom.frontends.cntk.variables import (
    Constant,
    FreeDimension,
    InferredDimension,
    Parameter,
    Variable,
)
from gradloom.frontends.common.script.location import missing_name

_MOVED: dict[str, str] = {}

DeviceKind_CPU, DeviceKind_GPU = DeviceKind.CPU, DeviceKind.GPU
DataType_Unknown = _data_types.UNKNOWN_TYPE
DataType_Float, DataType_Double, DataType_Float16, DataType_Int8, DataType_Int16 = (
    _data_types.BY_NUMBER
)
Dictionary = dict
MaskKind_Invalid, MaskKind_Valid, MaskKind_SequenceBegin = range(3)
StorageFormat_Dense, StorageFormat_SparseCSC = range(2)
TraceLevel_Error, TraceLevel_Warning, TraceLevel_Info = range(3)
sentinel_value_for_auto_select_random_seed = None

_TUNING = """
    allow_renaming_functions always_allow_setting_default_device disable_cpueval_optimization
    disable_forward_values_sharing disable_gradient_accumulation_optimization
    enable_cpueval_optimization enable_forward_values_sharing
    enable_gradient_accumulation_optimization enable_reversing_tensor_shapes_in_error_messages
    enable_synchronous_gpukernel_execution set_gpumemory_allocation_trace_level
    set_math_lib_trace_level set_mpipack_threshold
    use_sparse_gradient_aggregation_in_data_parallel_sgd
""".split()  # noqa: SIM905


def _tune(setting: Any = None) -> None:
    """It lifts a restriction or tunes a part of CNTK's engine, and Gradloom has neither."""


globals().update(dict.fromkeys(_TUNING, _tune))


def constant_initializer(value: float = 0.0) -> float:
    return float(value)


def universal_learner(parameters: Any, gradients: Any, update_function: Function) -> Learner:
    """`gradients` are the constants that the function reads each parameter's gradient from."""
    pairs = _learner.checked_parameters(parameters), list(gradients)
    return _user_learners.UniversalLearner(*pairs, update_function)


def is_native_user_function_registered(op_id: str) -> bool:
    return False


__all__ = [name for name in dir() if name[0] != "_" and name not in ("Any", "missing_name")]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
