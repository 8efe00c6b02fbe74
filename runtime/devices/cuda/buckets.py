"""Reduces buckets over the ranks while kernels go on: by NCCL, or else by MPI through the host."""

from functools import cached_property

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


class BucketReducer:
    def __init__(self, links: Links, node: Node, type: TensorType, block: Block) -> None:
        assert isinstance(node.op, ops.Bucket)
        self._links, self._gpu, self._node, self._op = links, links.gpu, node, node.op
        self._type, self._block = type, block
        self._ready, self._reduced = self._gpu.new_event(), self._gpu.new_event()
        self._transfer: PendingCollective | None = None

    @cached_property
    def _pinned(self) -> Block:
        return self._gpu.pinned(self._block.nbytes)

    def start(self) -> None:
        if self._transfer:
            world.finish(self._transfer)  # An error ended the last run while it was on its way.
        op, gpu, stream, dtype = self._op, self._gpu, self._links.stream, self._type.dtype
        suits_nccl = op.ranks > 1 and not op.members and Nccl.reduces(dtype)
        if nccl := self._links.nccl if suits_nccl else None:
            # NCCL would hang, or sum the wrong tensors, if the ranks had gone different ways.
            world.announce(self._node, self._type)
            self._ready.record(gpu.stream)
            stream.wait_event(self._ready)
            nccl.reduce_in_place(self._block, dtype, op.reduction, stream)
            self._reduced.record(stream)
        else:
            gpu.copy(self._pinned, self._block)
            gpu.stream.synchronize()
            self._transfer = world.start(self._node, self._pinned.view(dtype.numpy))

    def wait(self) -> None:
        """Hold up the kernels that follow."""
        transfer, self._transfer = self._transfer, None
        if transfer:
            world.finish(transfer)
            self._gpu.copy(self._block, self._pinned)
        else:
            self._gpu.stream.wait_event(self._reduced)
