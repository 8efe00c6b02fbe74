"""Runs collectives on a thread of their own, so that they progress while kernels run.

Before each one is a rendezvous, where the ranks compare what they are about to do. So a rank that
has gone another way, or has finished early, causes an error, and never a hang or a wrong sum.
"""

from __future__ import annotations

import atexit
import hashlib
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import CommunicationError, notice
from gradloom.compiler.ir import Array, Node, TensorType, located
from gradloom.compiler.ir.types import moving_axes
from gradloom.compiler.reference.communicator import collective_result
from gradloom.runtime.comm import joining, row_messages
from gradloom.runtime.launch import faults
from gradloom.runtime.system import profile, settings
from gradloom.runtime.system.job import current_job

if TYPE_CHECKING:
    from gradloom.runtime.comm.mpi import Group


@dataclass
class Traffic:
    """Since the process started."""

    messages: int = 0
    bytes: int = 0
    """What has to leave this rank. MPI's own headers are not counted."""
    waited_seconds: float = 0
    """The time for which communication held up the step."""


@dataclass(frozen=True)
class Purpose:
    """Why a rank has come to a rendezvous."""

    summary: str
    detail: str = ""
    """Must match too, but is too long to show."""
    place: str = ""
    """Is shown, but need not match."""

    def digest(self) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.summary}{self.detail}".encode()).digest()[:7])

    def __str__(self) -> str:
        return self.summary + (f" at {self.place}" if self.place else "")


@dataclass(frozen=True)
class PendingCollective:
    purpose: Purpose
    future: Future[Any]


@dataclass(frozen=True)
class Announcement:
    """The buckets of a step, which all the job's ranks reduce in this order."""

    purpose: Purpose
    sent: list[int]

    @staticmethod
    def of(buckets: Sequence[tuple[Node, TensorType]]) -> Announcement:
        each = [_purpose(node, type) for node, type in buckets]
        for node, _ in buckets:
            _members(node)  # It refuses a bucket for another number of ranks.
        summary = each[0].summary + f" and {len(each) - 1} more" * (len(each) > 1)
        detail = hashlib.sha256(str([x.digest() for x in each]).encode()).hexdigest()
        sent = [_bytes_sent(node.op, type.nbytes) for node, type in buckets]
        return Announcement(Purpose(summary, detail, each[0].place), sent)


_LEAVING = Purpose("the end of the script")
_WANTS_ROWS = 1 << 60
"""Above every digest, so that all ranks see it. They answer, and then meet again."""


class World:
    """This process's way to the other ranks. A lone process never loads MPI through it."""

    def __init__(self) -> None:
        self.traffic = Traffic()
        self._groups: dict[tuple[int, ...], Group] = {}
        self._neighbours = [0]
        self._process = 0
        self._work: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._agreed: set[str] = set()
        self._step_is_waiting = threading.Event()

    def join(self) -> None:
        """Wait for the other ranks, if there are any."""
        if current_job().size == 1 or self._process == os.getpid():
            return
        if self._process:
            raise CommunicationError("a forked child of a rank cannot communicate")
        self._groups[()] = everyone = joining.join(self._step_is_waiting)
        self._process, self._neighbours = os.getpid(), joining.share_host(everyone)
        threading.Thread(target=self._serve, name="gradloom-comm", daemon=True).start()
        atexit.register(self._leave)

    def neighbours(self) -> list[int]:
        """The ranks on this host."""
        self.join()
        return self._neighbours

    def rank(self, node: Node) -> int:
        members, own = _members(node), current_job().rank
        return members.index(own) if members else own

    def exchange(self, node: Node, operand: Array) -> Array:
        op, copy = node.op, np.array(operand, order="C")
        assert isinstance(op, ops.Collective)
        if op.ranks == 1:
            return collective_result(op, [copy], 0)
        result: Array = self.finish(
            self._send(node, TensorType.of(copy), lambda group: group.exchange(op, copy))
        )
        return result

    def start(self, node: Node, bucket: Array) -> PendingCollective:
        """Begin to reduce a flat array in place."""
        op = node.op
        assert isinstance(op, ops.Reducing)
        return self._send(
            node, TensorType.of(bucket), lambda group: group.reduce_in_place(bucket, op.reduction)
        )

    def pull(self, node: Node, stripe: Array, indices: Array) -> Array:
        """The other ranks need not come for this: they answer at their next rendezvous."""
        op = node.op
        assert isinstance(op, ops.OnStripe)
        if op.ranks == 1:
            return np.take(stripe, indices, 0)
        if isinstance(op, ops.WholeTable) and node.location:
            reason = "this needs more of a served table than some rows, so each rank fetches it all"
            notice(located(node.location, reason))
        request = row_messages.Request(op.table, stripe, indices)
        purpose = Purpose(f"a lookup in served table {op.table}", place=str(node.location or ""))
        answer = self._counting(lambda group: row_messages.answer(group, request))
        result: Array = self.finish(self._rendezvous(_members(node), purpose, answer, pulls=True))
        return result

    def push(self, node: Node, columns: Sequence[Array]) -> Sequence[Sequence[Array]]:
        op = node.op
        assert isinstance(op, ops.PushRows)
        if op.ranks == 1:
            return [columns]
        row_types = str([(x.dtype.name, x.shape[1:]) for x in columns])
        summary = f"push_rows for a table of {op.length} rows"
        purpose = Purpose(summary, f"{row_types}{op.owner >= 0}", str(node.location or ""))
        send = self._counting(lambda group: row_messages.push(group, columns, op.owner >= 0))
        parts: list[list[Array]] = self.finish(self._rendezvous(_members(node), purpose, send))
        return parts

    def _counting(self, action: Callable[[Group], Any]) -> Callable[[Group], Any]:
        """For an action whose traffic is known only afterwards."""

        def counted(group: Group) -> Any:
            before, result = group.swapped_bytes, action(group)
            self._count(group.swapped_bytes - before)
            return result

        return counted

    def _count(self, sent: int) -> None:
        self.traffic.messages += 1
        self.traffic.bytes += sent
        if report := profile.current():
            report.sent += sent

    def announce(self, announcement: Announcement, offer: int) -> bool:
        """Meet for buckets whose data takes another way. Says whether all made the same offer."""
        for sent in announcement.sent:
            self._count(sent)
        meeting = self._rendezvous((), announcement.purpose, lambda group: group.extremes(offer))
        return bool(self.finish(meeting) == (offer, offer))

    def share(self, purpose: Purpose, note: str) -> list[str]:
        """A short text from each rank."""
        notes: list[str] = self.finish(
            self._rendezvous((), purpose, lambda group: group.notes(note))
        )
        return notes

    def finish(self, transfer: PendingCollective, *, patient: bool = False) -> Any:
        limit, start = settings.current_value("timeout"), time.perf_counter()
        self._step_is_waiting.set()
        with profile.activity("communication"):
            done = wait([transfer.future], None if patient else limit).done
        self._step_is_waiting.clear()
        self.traffic.waited_seconds += time.perf_counter() - start
        if not done:
            raise faults.fatal(
                f"{transfer.purpose} has waited {limit:g} s for the other ranks. Do all have the "
                f"same number of batches? {settings.TIMEOUT} sets the limit"
            )
        if error := transfer.future.exception():
            raise error
        return transfer.future.result()

    def agree(self, purpose: Purpose) -> None:
        """Meet, unless the ranks have already met for a purpose that says the same."""
        if (words := purpose.detail or purpose.summary) not in self._agreed:
            self.finish(self._rendezvous((), purpose, lambda group: None))
            self._agreed.add(words)

    def _send(
        self, node: Node, operand: TensorType, action: Callable[[Group], Any]
    ) -> PendingCollective:
        self._count(_bytes_sent(node.op, operand.nbytes))
        return self._rendezvous(_members(node), _purpose(node, operand), action)

    def _rendezvous(
        self,
        members: tuple[int, ...],
        purpose: Purpose,
        action: Callable[[Group], Any],
        *,
        pulls: bool = False,
    ) -> PendingCollective:
        def work() -> Any:
            if members not in self._groups:
                self._groups[members] = self._groups[()].subgroup(members)
            group = self._groups[members]
            digest = _WANTS_ROWS if pulls else purpose.digest()
            least, greatest = group.extremes(digest)
            while greatest == _WANTS_ROWS and not pulls:
                self._counting(row_messages.answer)(group)
                least, greatest = group.extremes(digest)
            if least != greatest and not pulls:
                raise faults.fatal(_disagreement(group.notes(str(purpose)), members))
            return action(group)

        transfer = PendingCollective(purpose, Future())
        if len(members) == 1:
            transfer.future.set_result(None)
        else:
            self.join()
            self._work.put((transfer.future, work))
        return transfer

    def _serve(self) -> None:
        while True:
            future, work = self._work.get()
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

    def _leave(self) -> None:
        """Another rank may evaluate for hours after this one is done, so there is no limit."""
        if self._process == os.getpid():
            with faults.ending_the_job():
                self.finish(self._rendezvous((), _LEAVING, lambda group: None), patient=True)


def _members(node: Node) -> tuple[int, ...]:
    op, job = node.op, current_job()
    assert isinstance(op, ops.GroupOp)
    if op.ranks == 1 and not op.members:
        return (job.rank,)
    if not op.members and op.ranks != job.size:
        message = f"{op.name} is for {op.ranks} ranks, but the job has {job.size}"
        raise CommunicationError(located(node.location, message))
    if op.members and (
        job.rank not in op.members or not all(0 <= n < job.size for n in op.members)
    ):
        message = f"rank {job.rank} of {job.size} cannot run {op.name} among {list(op.members)}"
        raise CommunicationError(located(node.location, message))
    return op.members


def _purpose(node: Node, operand: TensorType) -> Purpose:
    summary = f"{describe(node.op)} of {operand}"
    return Purpose(summary, memory_order(node), str(node.location or ""))


def _bytes_sent(op: Any, nbytes: int) -> int:
    """By the algorithms that send the least."""
    if isinstance(op, ops.AllGather):
        return nbytes * (op.ranks - 1)
    return int(nbytes * (op.ranks - 1) // op.ranks * (2 if isinstance(op, ops.Bucket) else 1))


def describe(op: Any) -> str:
    """A collective's name and what decides its result. Devices may split an all_reduce or not."""
    name = "all_reduce" if isinstance(op, ops.Bucket) else op.name
    how = getattr(op, "reduction", getattr(op, "root", None))
    return name if how is None else f"{name} ({how})"


def memory_order(node: Node) -> str:
    """Buckets are summed as they lie, so their members must lie alike on every rank."""
    return str([(x.shape, moving_axes(x.shape, x.layout)) for x in node.outputs])


def _disagreement(notes: list[str], members: tuple[int, ...]) -> str:
    ranks: dict[str, list[int]] = {}
    for rank, note in zip(members or range(len(notes)), notes, strict=True):
        ranks.setdefault(note, []).append(rank)
    lines = [
        f"  rank {', '.join(map(str, who[:8]))}{', ...' if len(who) > 8 else ''}: {note}"
        for note, who in ranks.items()
    ]
    if len(ranks) == 1:
        lines.append("  but the members of the buckets differ in shape or order")
    if str(_LEAVING) in ranks:
        lines.append("Do all ranks have the same number of batches?")
    return "\n".join(["the ranks have come to different points:", *lines[:10]])


world = World()
