"""A GPU kernel under construction."""

from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import reduce

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.grid import BLOCK, GridBuilder
from gradloom.compiler.codegen.cuda.library_steps import LibraryStep
from gradloom.compiler.codegen.loops.index import Index, ceil_div, round_up
from gradloom.compiler.codegen.loops.instructions import Launch, Workspace
from gradloom.compiler.codegen.regions.base_draft import BaseDraft
from gradloom.compiler.ir import Builder, DType, Graph, Node, dims

_MOST_NARROW = 1 << 29
"""Elements that 32-bit indices can serve, with room for padding and for partial results."""


@dataclass(frozen=True)
class TimedChoice:
    """Ways to the same results, the likeliest first. The device times them when it first can.

    A library may refuse its steps. Their parts of the workspace overlap, and die with the choice.
    """

    candidates: Mapping[str, "GpuKernel"]


KernelStep = Launch | LibraryStep | TimedChoice


@dataclass
class GpuKernel:
    """What computes one fused region, in order on one stream."""

    steps: list[KernelStep] = field(default_factory=list)
    workspace: dict[Workspace, int] = field(default_factory=dict)
    """Each part's size in bytes."""

    @property
    def _candidates(self) -> list["GpuKernel"]:
        choices = (step for step in self.steps if isinstance(step, TimedChoice))
        return [kernel for choice in choices for kernel in choice.candidates.values()]

    @property
    def own_bytes(self) -> int:
        return sum(round_up(size, 256) for size in self.workspace.values())

    @property
    def workspace_bytes(self) -> int:
        return reduce(dims.maximum, (x.workspace_bytes for x in self._candidates), self.own_bytes)

    @property
    def launches(self) -> list[Launch]:
        """Those of every candidate too."""
        own = [step for step in self.steps if isinstance(step, Launch)]
        return own + [launch for kernel in self._candidates for launch in kernel.launches]

    @property
    def library_steps(self) -> list[LibraryStep]:
        return [step for step in self.steps if isinstance(step, LibraryStep)]

    def likeliest(self) -> Iterator[tuple["GpuKernel", Launch | LibraryStep]]:
        """The steps if each choice falls on its first candidate, and whose workspace they use."""
        for step in self.steps:
            if isinstance(step, TimedChoice):
                yield from next(iter(step.candidates.values())).likeliest()
            else:
                yield self, step


class Draft(BaseDraft):
    def __init__(
        self, body: Graph, tensor_core_types: Collection[DType] = (), *, is_part: bool = False
    ) -> None:
        super().__init__(body)
        self.tensor_core_types = tensor_core_types
        self.is_part = is_part
        """Of a merged kernel. Its blocks must be whole, and may not wait or share memory."""
        self.kernel = GpuKernel()
        values = [*body.params, *(value for node in body.nodes for value in node.outputs)]
        # A GPU does 64-bit arithmetic in several instructions.
        counts = [value.type.size for value in values]
        counts += [abs(node.op.length) for node in body.nodes if isinstance(node.op, ops.Extent)]
        narrow = all(count < _MOST_NARROW for count in counts)
        self._index_type = DType.I32 if narrow else DType.I64

    def widened(self, product: Node) -> tuple["Draft", Node]:
        """For generators that sum in the type of their operands: 16-bit ones are cast first."""
        if not product.output.dtype.is_narrow_float:
            return self, product
        body = self.body.clone()
        place = self.body.nodes.index(product)
        narrow, body.nodes, rest = body.nodes[place], body.nodes[:place], body.nodes[place + 1 :]
        with Builder(body).like(narrow):
            total = narrow.op(*(ops.cast(x, DType.F32) for x in narrow.inputs))
            rounded = ops.cast(total, narrow.output.dtype)
        assert total.node
        for wide, like in zip(total.node.inputs, narrow.inputs, strict=True):
            wide.layout = like.layout
        total.layout = rounded.layout = narrow.output.layout
        for node in rest:
            node.inputs = [rounded if x is narrow.output else x for x in node.inputs]
        body.nodes += rest
        body.redirect_exits({narrow.output: rounded})
        draft = copy(self)
        draft.body = body
        draft.results = [(x, old[1]) for x, old in zip(body.results, self.results, strict=True)]
        return draft, total.node

    def choose(self, generators: Mapping[str, Callable[["Draft"], bool]]) -> None:
        """Add what each generates as a candidate, unless it declines by giving False."""
        candidates = {}
        for name, generate in generators.items():
            draft = copy(self)
            draft.kernel = GpuKernel([], dict(self.kernel.workspace))
            if generate(draft):
                candidates[name] = draft.kernel
        if len(candidates) > 1:
            self.kernel.steps.append(TimedChoice(candidates))
        else:
            (only,) = candidates.values()
            self.kernel.steps += only.steps
            self.kernel.workspace = only.workspace

    def launch(self, name: str, blocks: int, threads: int = BLOCK, lanes: int = 1) -> GridBuilder:
        launch = Launch(name, blocks, threads=threads)
        self.kernel.steps.append(launch)
        return GridBuilder(launch, self._index_type, lanes)

    def each(self, name: str, count: int, lanes: int = 1) -> Iterator[tuple[GridBuilder, Index]]:
        """Add a launch with a lane for each number below `count`. Like a loop, it yields once."""
        threads = count // lanes
        k = self.launch(name, ceil_div(threads, BLOCK), lanes=lanes)
        number = k.task * BLOCK + k.thread
        for _ in k.when((k.argument(threads) - 1 - number,)):
            yield k, k.vector(number)

    def workspace(self, dtype: DType, elements: int) -> Workspace:
        place = Workspace(self.kernel.own_bytes)
        self.kernel.workspace[place] = elements * dtype.itemsize
        return place
