"""Where a plan's buffers lie on the GPU, and how their contents get there and back."""

from collections.abc import Mapping, Sequence
from copy import copy as shallow_copy

from gradloom.compiler.codegen.loops.index import round_up
from gradloom.compiler.ir import Array, Node, TensorType
from gradloom.compiler.ir.dims import Dim, Sizes, substitute
from gradloom.compiler.ir.sizing import specialized_node, substituted
from gradloom.compiler.plan.arena import aligned, lifetimes
from gradloom.compiler.plan.steps import Buffer, Plan
from gradloom.runtime.devices.cuda.driver import Block, Gpu
from gradloom.runtime.devices.cuda.residents import Resident
from gradloom.runtime.state.state import State
from gradloom.runtime.system import memory


class Storage:
    """What lies outside the arena. `within` adds the rest, for one set of sizes."""

    def __init__(
        self,
        gpu: Gpu,
        plan: Plan,
        state: Sequence[State],
        on_host: Mapping[Buffer, Array],
    ) -> None:
        """One allocation holds the constants and what is prepared."""
        self.gpu, self._plan, self._on_host = gpu, plan, on_host
        self._held = {b: x for b, x in zip(plan.state, state, strict=True) if b not in on_host}
        prepared = (b for run in plan.preparation for b in run.outputs if b not in on_host)
        self._offsets, size = dict[Buffer, int](), 0
        for buffer in (*plan.constants, *prepared):
            self._offsets[buffer], size = size, size + aligned(buffer.type.nbytes, plan.alignment)
        self.sizes: Sizes = {}
        self._known: dict[str, Dim] = {}
        self._starts: dict[Buffer, int] = {}
        self._moved: Mapping[Buffer, Block] = {}
        self._arena: Block = None
        self.workspace: Block = None
        self.nbytes = size
        self.state = list(self._held.values())
        self.new_state = [held for held in self.state if gpu not in held.copies]

    def allocate(self) -> None:
        own = self.gpu.allocate(self.nbytes)
        blocks = {held: self.gpu.allocate(held.type.nbytes) for held in self.new_state}
        for held, block in blocks.items():
            held.copies[self.gpu] = Resident(block)
        self._blocks = {b: held.copies[self.gpu].block for b, held in self._held.items()}
        self._blocks.update({b: own[x : x + b.type.nbytes] for b, x in self._offsets.items()})
        self.write(list(self._plan.constants), list(self._plan.constants.values()))

    @property
    def workspace_start(self) -> int:
        return round_up(self._plan.arena_bytes, 256)

    def within(self, arena: Block, sizes: Sizes) -> "Storage":
        """It keeps the offsets of now, since a call from within a run may pack the arena again."""
        bound = shallow_copy(self)
        bound.sizes, bound._known, bound._blocks = sizes, {}, dict(self._blocks)
        bound._arena, bound.workspace = arena, arena[self.workspace_start :]
        bound._starts = {buffer: buffer.offset or 0 for buffer in lifetimes(self._plan)}
        return bound

    def moving(self, blocks: Mapping[Buffer, Block]) -> "Storage":
        """With some buffers elsewhere, as a scan's slices are in each of its turns."""
        moved = shallow_copy(self)
        moved._moved = blocks
        return moved

    def number(self, extent: Dim) -> int:
        return substitute(extent, self.sizes, self._known)

    def type(self, buffer: Buffer) -> TensorType:
        return substituted(buffer.type, self.sizes, self._known) if self.sizes else buffer.type

    def node(self, node: Node) -> Node:
        return specialized_node(node, self.sizes) if self.sizes else node

    def block(self, buffer: Buffer) -> Block:
        if buffer in self._moved:
            return self._moved[buffer]
        if buffer not in self._blocks:
            whole, offset = buffer.within or (buffer, 0)
            start = self._starts[whole] + self.number(offset)
            self._blocks[buffer] = self._arena[start : start + self.type(buffer).nbytes]
        return self._blocks[buffer]

    def is_on_host(self, buffer: Buffer) -> bool:
        return buffer in self._on_host

    def is_state(self, buffer: Buffer) -> bool:
        return buffer in self._held

    def read(self, buffers: Sequence[Buffer]) -> list[Array]:
        """Waits for the stream, unless all are on the host. Those are lent, and not copied."""
        types = {b: self.type(b) for b in buffers if b not in self._on_host}
        copies = {b: memory.allocate(type.nbytes) for b, type in types.items()}
        for buffer, copy in copies.items():
            self.gpu.copy(copy, self.block(buffer))
        if copies or not buffers:
            self.gpu.stream.synchronize()
        views = {b: memory.view(copy, types[b], b.layout) for b, copy in copies.items()}
        return [views[b] if b in views else self._on_host[b] for b in buffers]

    def write(self, buffers: Sequence[Buffer], arrays: Sequence[Array]) -> None:
        copies = []
        for buffer, array in zip(buffers, arrays, strict=True):
            if buffer in self._on_host:
                self._on_host[buffer][...] = array
            else:
                copies.append(memory.stored(array, buffer.layout))
                self.gpu.copy(self.block(buffer), memory.as_bytes(copies[-1]))
        if copies:
            self.gpu.stream.synchronize()
