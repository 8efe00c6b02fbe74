"""Reduces buckets over the ranks while kernels go on: by NCCL, or else by MPI through the host."""

from functools import cached_property, partial

from gradloom.compiler import ops
from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Node, TensorType
from gradloom.runtime.comm.world import PendingCollective, Purpose, world
from gradloom.runtime.devices.cuda.driver import Block, Gpu, Nccl
from gradloom.runtime.system.job import current_job


class Links:
    """A GPU's way to the other ranks' GPUs."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.stream = gpu, gpu.new_stream()
        self.captures = 0
        """How often the ranks have captured NCCL's work together."""

    def reducer(self, node: Node, type: TensorType, block: Block) -> "Reducer":
        assert isinstance(node.op, ops.Bucket)
        if node.op.ranks > 1 and not node.op.members and Nccl.reduces(type.dtype) and self.nccl:
            return NcclReducer(self, self.nccl, node, type, block)
        return MpiReducer(self.gpu, node, type, block)

    @cached_property
    def nccl(self) -> Nccl | None:
        """The ranks decide together, so they must all ask at the same point."""
        note = f"{Nccl.new_name() or ''} {self.gpu.identity}"
        notes = [x.partition(" ") for x in world.share(Purpose("the choice of NCCL or MPI"), note)]
        if not all(name for name, _, _ in notes):
            reason = "NCCL is not installed for every rank"
        elif len({gpu for _, _, gpu in notes}) < len(notes):
            reason = "some ranks share a GPU, which NCCL does not allow"
        else:
            return Nccl(len(notes), notes[0][0], current_job().rank)
        if current_job().rank == 0:
            notice(f"gradients go through host memory and MPI, because {reason}")
        return None


class NcclReducer:
    """Its calls only queue work, on a stream beside the kernels', and can be captured."""

    def __init__(
        self, links: Links, nccl: Nccl, node: Node, type: TensorType, block: Block
    ) -> None:
        assert isinstance(node.op, ops.Bucket)
        self.gpu, self.node, self.type, self._stream = links.gpu, node, type, links.stream
        self._reduce = partial(nccl.reduce_in_place, block, type.dtype, node.op.reduction)
        self._ready, self._reduced = self.gpu.new_event(), self.gpu.new_event()

    def start(self) -> None:
        self._ready.record(self.gpu.stream)
        self._stream.wait_event(self._ready)
        self._reduce(self._stream)
        self._reduced.record(self._stream)

    def wait(self) -> None:
        """Hold up the kernels that follow."""
        self.gpu.stream.wait_event(self._reduced)


class MpiReducer:
    def __init__(self, gpu: Gpu, node: Node, type: TensorType, block: Block) -> None:
        self._gpu, self._node, self._dtype, self._block = gpu, node, type.dtype.numpy, block
        self._transfer: PendingCollective | None = None

    @cached_property
    def _pinned(self) -> Block:
        return self._gpu.pinned(self._block.nbytes)

    def start(self) -> None:
        if self._transfer:
            world.finish(self._transfer)  # An error ended the last run while it was on its way.
        self._gpu.copy(self._pinned, self._block)
        self._gpu.stream.synchronize()
        self._transfer = world.start(self._node, self._pinned.view(self._dtype))

    def wait(self) -> None:
        transfer, self._transfer = self._transfer, None
        assert transfer
        world.finish(transfer)
        self._gpu.copy(self._block, self._pinned)


Reducer = NcclReducer | MpiReducer
