"""Everything that touches cuDNN, through NVIDIA's frontend for its graph API."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

from cachetools import LRUCache

from gradloom.compiler.codegen.cuda.library_steps import OPERAND_ALIGNMENT, Attend, Convolve, mapped
from gradloom.compiler.codegen.loops.instructions import Place
from gradloom.compiler.errors import DeviceError, notice
from gradloom.compiler.ir import DType
from gradloom.runtime.devices.cuda.driver import INSTALL, Block, Gpu, address
from gradloom.runtime.devices.cuda.tuner import Enqueue, Options

_ELEMENTS = {DType.F16: "HALF", DType.BF16: "BFLOAT16", DType.F32: "FLOAT"}
_INEXACT = "NONDETERMINISTIC", "FFT", "WINOGRAD", "REDUCED_PRECISION_REDUCTION"
_TF32 = "TENSOR_CORE", "DOWN_CONVERT_INPUTS"
_LAST_RESORT = "eng0"
"""The plan that takes any convolution. It has no tiles, so even to time it would take long."""
_MOST_GRAPHS = 1024


def is_installed() -> bool:
    """A mere folder of that name, as NVIDIA's archives unpack to, has no origin."""
    spec = find_spec("cudnn")
    return bool(spec and spec.origin)


def load_frontend() -> Any:
    # cuDNN asks for these by their bare names, which finds a wheel's only if it is loaded already.
    for name in ("cudart", "cublasLt", "nvrtc"):
        with suppress(ImportError, OSError, RuntimeError):
            from cuda.pathfinder import load_nvidia_dynamic_lib

            load_nvidia_dynamic_lib(name)
    try:
        import cudnn

        cudnn.backend_version()
    except (AttributeError, ImportError, OSError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise DeviceError(f"cuDNN cannot be loaded ({reason}). {INSTALL}") from None
    return cudnn


class Plans:
    """The ways in which cuDNN offers to compute a step. Finding them needs no GPU."""

    def __init__(self, frontend: Any, step: Convolve | Attend, tf32: bool, **where: Any) -> None:
        """`where` is a handle, or the description of a GPU."""
        self._refusals = frontend.cudnnGraphNotSupportedError, RuntimeError, ValueError
        types, notes = frontend.data_type, frontend.numerical_note
        self.graph = graph = frontend.pygraph(
            io_data_type=_type(frontend, step.dtype),
            intermediate_data_type=types.FLOAT,
            compute_data_type=types.FLOAT,
            **where,
        )
        self.tensors = _describe(frontend, graph, step)
        self.numbers: dict[str, int] = {}
        """Each plan's, by its name, in the order of cuDNN's estimates."""
        self._workspaces: dict[int, int | None] = {}
        barred = _INEXACT + (_TF32 if step.dtype is DType.F32 and not tf32 else ())
        with suppress(*self._refusals):
            graph.validate()
            graph.build_operation_graph()
            graph.create_execution_plans([frontend.heur_mode.A, frontend.heur_mode.FALLBACK])
            graph.deselect_numeric_notes([getattr(notes, name) for name in barred])
            if isinstance(step, Convolve):
                # These take a second each to build, and gain only where ops are fused.
                graph.deselect_behavior_notes([frontend.behavior_note.RUNTIME_COMPILATION])
            for number in range(graph.get_execution_plan_count()):
                self.numbers.setdefault(graph.get_plan_name_at_index(number), number)
        if isinstance(step, Convolve):
            self.numbers.pop(_LAST_RESORT, None)

    def build(self, number: int) -> int | None:
        """The bytes of workspace that a plan needs. None if it is barred, or cannot be built."""
        if number not in self._workspaces:
            self._workspaces[number] = None
            with suppress(*self._refusals):
                self.graph.build_plan_at_index(number)
                self._workspaces[number] = self.graph.get_workspace_size_plan_at_index(number)
        return self._workspaces[number]


def _describe(frontend: Any, graph: Any, step: Convolve | Attend) -> list[Any]:
    """Gives the graph's tensors, in the order of the step's."""
    described: dict[int, Any] = {}

    def given(number: int) -> Any:
        x = step.tensors[number]
        type = _type(frontend, x.dtype)
        described[number] = graph.tensor(dim=list(x.shape), stride=list(x.strides), data_type=type)
        return described[number]

    made = (_attention if isinstance(step, Attend) else _convolution)(graph, step, given)
    rest = [number for number in range(len(step.tensors)) if number not in described]
    for number, tensor in zip(rest, made, strict=True):
        x, described[number] = step.tensors[number], tensor
        tensor.set_output(True).set_dim(list(x.shape)).set_stride(list(x.strides))
        tensor.set_data_type(_type(frontend, x.dtype))
    return [described[number] for number in sorted(described)]


def _type(frontend: Any, dtype: DType) -> Any:
    return getattr(frontend.data_type, _ELEMENTS[dtype])


def _attention(graph: Any, step: Any, given: Callable[[int], Any]) -> Any:
    manner = {"attn_scale": step.scale, "use_causal_mask": step.is_causal}
    if len(step.tensors) == 5:
        return graph.sdpa(*map(given, range(3)), generate_stats=True, **manner)
    return graph.sdpa_backward(*map(given, range(6)), use_deterministic_algorithm=True, **manner)


def _convolution(graph: Any, step: Any, given: Callable[[int], Any]) -> Any:
    image, filter, result = (partial(given, number) for number in range(3))
    window = {
        "pre_padding": [before for before, _ in step.padding],
        "post_padding": [_padding_after(step, axis) for axis in range(2)],
        "stride": list(step.stride),
        "dilation": list(step.dilation),
    }
    if step.computes == "result":
        return [graph.conv_fprop(image(), filter(), **window)]
    if step.computes == "image":
        return [graph.conv_dgrad(result(), filter(), **window)]
    return [graph.conv_wgrad(image=image(), loss=result(), **window)]


def _padding_after(step: Convolve, axis: int) -> int:
    """Some engines take only even padding, which may give the same windows."""
    (before, after), stride = step.padding[axis], step.stride[axis]
    span = (step.filter.shape[2 + axis] - 1) * step.dilation[axis] + 1
    room = step.image.shape[2 + axis] + before - span
    return before if (room + before) // stride == (room + after) // stride else after


def _first_for_attention(calls: Iterable[Enqueue | None]) -> Enqueue | None:
    if not (call := next(filter(None, calls), None)):
        notice(
            "cuDNN refuses a layer of attention, so slow kernels compute it. "
            "--disable-pass fuse-attention would leave it to cuBLAS"
        )
    return call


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
        self._plans = LRUCache[tuple[Convolve | Attend, bool], Plans](_MOST_GRAPHS)

    def options(
        self, step: Convolve | Attend, block: Callable[[Place], Block], tf32: bool
    ) -> Options:
        addresses = [address(block(x.place)) + x.start * x.dtype.itemsize for x in step.tensors]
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

        if isinstance(step, Attend):
            # Each of these plans takes seconds to compile.
            return {"first": lambda: _first_for_attention(map(prepare, plans.numbers.values()))}
        return {name: partial(prepare, number) for name, number in plans.numbers.items()}

    def _plans_for(self, step: Convolve | Attend, tf32: bool) -> Plans:
        """Layers of one shape share them."""
        key = mapped(step, lambda x: None if isinstance(x, Place) else x), tf32
        if key not in self._plans:
            self._plans[key] = Plans(self._frontend, step, tf32, handle=self._handle)
        return self._plans[key]
