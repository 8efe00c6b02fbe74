"""MindSpore's API on Gradloom. `gradloom run` makes `import mindspore` load this package."""
# ruff: noqa: F401, F403

import importlib
from typing import Any

from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.mindspore import common, communication, context, nn, ops, train, version
from gradloom.frontends.mindspore._core import release as _release
from gradloom.frontends.mindspore._core import stand_ins as _stand_ins
from gradloom.frontends.mindspore._core._paths import MOVED as _MOVED
from gradloom.frontends.mindspore._core.element_types import *
from gradloom.frontends.mindspore._core.extent_limits import Symbol
from gradloom.frontends.mindspore._core.parameters import Parameter, ParameterTuple
from gradloom.frontends.mindspore._core.run_context import *
from gradloom.frontends.mindspore._core.sparse_tensors import (
    COOTensor,
    CSRTensor,
    RowTensor,
    SparseTensor,
)
from gradloom.frontends.mindspore._core.tensors import Tensor, frombuffer
from gradloom.frontends.mindspore._hints import (
    ms_memory_recycle,
    no_inline,
    set_deterministic,
    set_recursion_limit,
)
from gradloom.frontends.mindspore.common import dtype
from gradloom.frontends.mindspore.common.api import (
    JitConfig,
    _no_grad,
    enable_dynamic,
    jit,
    jit_class,
    lazy_inline,
    ms_class,
    ms_function,
    mutable,
    recompute,
)
from gradloom.frontends.mindspore.common.generator import Generator, default_generator
from gradloom.frontends.mindspore.common.seed import (
    get_rng_state,
    get_seed,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
    set_seed,
)
from gradloom.frontends.mindspore.nn.metrics import *
from gradloom.frontends.mindspore.ops.function.grad_func import get_grad, grad, value_and_grad
from gradloom.frontends.mindspore.ops.function.jacobian_func import jacfwd, jacrev, jvp, vjp
from gradloom.frontends.mindspore.ops.function.vmap_func import vmap
from gradloom.frontends.mindspore.ops.primitive import constexpr
from gradloom.frontends.mindspore.profiler import Profiler
from gradloom.frontends.mindspore.train import amp
from gradloom.frontends.mindspore.train.amp import build_train_network
from gradloom.frontends.mindspore.train.callback import *
from gradloom.frontends.mindspore.train.dataset_helper import *
from gradloom.frontends.mindspore.train.loss_scale_manager import *
from gradloom.frontends.mindspore.train.model import Model
from gradloom.frontends.mindspore.train.serialization import *
from gradloom.frontends.mindspore.train.summary import SummaryRecord

tensor, from_numpy = Tensor, Tensor.from_numpy

_absent_module, _original_name = _stand_ins.absent_module, _stand_ins.original_name

_release.choose_from_program()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return version.__version__
    if name in ("bool", "int", "float"):
        # Not attributes, or `from mindspore import *` would hide Python's own.
        return getattr(dtype, {"bool": "bool_", "int": "int32", "float": "float32"}[name])
    if name in ("compression", "dataset", "experimental", "log", "mint", "numpy", "scipy"):
        return importlib.import_module(f"{__name__}.{name}")
    return _original_name(".", name)
