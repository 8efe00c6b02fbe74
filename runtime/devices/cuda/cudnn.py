"""Everything that touches cuDNN, through NVIDIA's frontend for its graph API."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from cachetools import LRUCache

from gradloom.compiler.codegen.cuda.library_steps import OPERAND_ALIGNMENT, Convolve, Interleaved
from gradloom.compiler.codegen.loops.instructions import Place, Workspace
from gradloom.compiler.errors import DeviceError
from gradloom.compiler.ir import DType
from gradloom.compiler.ir.types import CHANNELS_LAST, strides_of
from gradloom.runtime.devices.cuda.driver import INSTALL, Block, Gpu, address
from gradloom.runtime.devices.cuda.tuner import Enqueue, Options

_ELEMENTS = {DType.F16: "HALF", DType.BF16: "BFLOAT16", DType.F32: "FLOAT"}
_INEXACT = "NONDETERMINISTIC", "FFT", "WINOGRAD", "REDUCED_PRECISION_REDUCTION"
_TF32 = "TENSOR_CORE", "DOWN_CONVERT_INPUTS"
_ROLES = "image", "filter", "result"
_MOST_GRAPHS = 1024


def load_frontend() -> Any:
    # cuDNN asks for these by their bare names, which finds a wheel's only if it is loaded already.
    for name in ("cudart", "cublasLt", "nvrtc"):
        with suppress(ImportError, OSError, RuntimeError):
            from cuda.pathfinder import load_nvidia_dynamic_lib

            load_nvidia_dynamic_lib(name)
    try:
        import cudnn

        cudnn.backend_version()
    except (ImportError, OSError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise DeviceError(f"cuDNN cannot be loaded ({reason}). {INSTALL}") from None
    return cudnn


class Plans:
    """The ways in which cuDNN offers to compute a step. Finding them needs no GPU."""

    def __init__(self, frontend: Any, step: Convolve, tf32: bool, **where: Any) -> None:
        """`where` is a handle, or the description of a GPU."""
        self._refusals = frontend.cudnnGraphNotSupportedError, RuntimeError, ValueError
        types, notes = frontend.data_type, frontend.numerical_note
        self.graph = graph = frontend.pygraph(
            io_data_type=getattr(types, _ELEMENTS[step.dtype]),
            intermediate_data_type=types.FLOAT,
            compute_data_type=types.FLOAT,
            **where,
        )
        self.tensors = _describe(graph, step)
        self.numbers: dict[str, int] = {}
        """Each plan's, by its name, in the order of cuDNN's estimates."""
        self._workspaces: dict[int, int | None] = {}
        barred = _INEXACT + (_TF32 if step.dtype is DType.F32 and not tf32 else ())
        with suppress(*self._refusals):
            graph.validate()
            graph.build_operation_graph()
            graph.create_execution_plans([frontend.heur_mode.A, frontend.heur_mode.FALLBACK])
            graph.deselect_numeric_notes([getattr(notes, name) for name in barred])
            # These take a second each to build, and gain only where ops are fused.
            graph.deselect_behavior_notes([frontend.behavior_note.RUNTIME_COMPILATION])
            for number in range(graph.get_execution_plan_count()):
                self.numbers.setdefault(graph.get_plan_name_at_index(number), number)

    def build(self, number: int) -> int | None:
        """The bytes of workspace that a plan needs. None if it is barred, or cannot be built."""
        if number not in self._workspaces:
            self._workspaces[number] = None
            with suppress(*self._refusals):
                self.graph.build_plan_at_index(number)
                self._workspaces[number] = self.graph.get_workspace_size_plan_at_index(number)
        return self._workspaces[number]


def _describe(graph: Any, step: Convolve) -> list[Any]:
    """Gives the graph's tensors, in the order of `_ROLES`."""
    shapes = {role: getattr(step, role).shape for role in _ROLES}
    strides = {role: list(strides_of(shape, CHANNELS_LAST)) for role, shape in shapes.items()}
    given = [role for role in _ROLES if role != step.computes]
    x = {role: graph.tensor(dim=list(shapes[role]), stride=strides[role]) for role in given}
    window = {
        "pre_padding": [before for before, _ in step.padding],
        "post_padding": [_padding_after(step, axis) for axis in range(2)],
        "stride": list(step.stride),
        "dilation": list(step.dilation),
    }
    if step.computes == "result":
        made = graph.conv_fprop(x["image"], x["filter"], **window)
    elif step.computes == "image":
        made = graph.conv_dgrad(x["result"], x["filter"], **window)
    else:
        made = graph.conv_wgrad(image=x["image"], loss=x["result"], **window)
    made.set_output(True).set_dim(list(shapes[step.computes])).set_stride(strides[step.computes])
    return [x.get(role, made) for role in _ROLES]


def _padding_after(step: Convolve, axis: int) -> int:
    """Some engines take only even padding, which may give the same windows."""
    (before, after), stride = step.padding[axis], step.stride[axis]
    span = (step.filter.shape[2 + axis] - 1) * step.dilation[axis] + 1
    room = step.image.shape[2 + axis] + before - span
    return before if (room + before) // stride == (room + after) // stride else after


class Cudnn:
    """A handle on the GPU's stream."""

    def __init__(self, gpu: Gpu, workspace: Block) -> None:
        """A plan may use `workspace` in place of its step's scratch, if that is smaller."""
        self._frontend, self._workspace = load_frontend(), workspace
        self.version: int = self._frontend.backend_version()
        try:
            self._handle = self._frontend.create_handle()
            self._frontend.set_stream(handle=self._handle, stream=gpu.stream.ptr)
        except RuntimeError as error:
            raise DeviceError(f"cuDNN cannot use {gpu.name} ({error})") from None
        self._plans = LRUCache[tuple[Convolve, bool], Plans](_MOST_GRAPHS)

    def options(self, step: Convolve, block: Callable[[Place], Block], tf32: bool) -> Options:
        tensors: list[Interleaved] = [getattr(step, role) for role in _ROLES]
        addresses = [address(block(x.place)) + x.start * step.dtype.itemsize for x in tensors]
        if any(start % OPERAND_ALIGNMENT for start in addresses):
            return {}
        plans = self._plans_for(step, tf32)
        workspace = max(self._workspace, block(step.scratch), key=lambda x: x.nbytes)
        operands = dict(zip(plans.tensors, addresses, strict=True))

        def prepare(number: int) -> Enqueue | None:
            if (needed := plans.build(number)) is None or needed > workspace.nbytes:
                return None
            execute = plans.graph.execute_plan_at_index
            return partial(execute, operands, address(workspace), number, handle=self._handle)

        return {name: partial(prepare, number) for name, number in plans.numbers.items()}

    def _plans_for(self, step: Convolve, tf32: bool) -> Plans:
        """Layers of one shape share them."""
        nowhere = Workspace(0)
        image, filter, result = (Interleaved(nowhere, 0, getattr(step, x).shape) for x in _ROLES)
        key = replace(step, image=image, filter=filter, result=result, scratch=nowhere), tf32
        if key not in self._plans:
            self._plans[key] = Plans(self._frontend, step, tf32, handle=self._handle)
        return self._plans[key]
