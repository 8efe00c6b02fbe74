"""The tables by which the executor aims a scan's kernels at each turn's slices, with no copy."""

from collections.abc import Callable
from dataclasses import dataclass

from gradloom.compiler.ir import Array
from gradloom.compiler.ir.dims import Dim
from gradloom.compiler.plan.steps import Buffer, Repeat

TAKEN, COUNT, FIRST, DIRECTION, HEAD = range(5)
"""A table starts with these words. Each entry then has a word's number, a base and a stride."""


class SliceAddress(int):
    """Stands for a word that each turn sets anew."""

    buffer: Buffer

    @classmethod
    def of(cls, buffer: Buffer) -> "SliceAddress":
        address = cls()
        address.buffer = buffer
        return address


@dataclass
class Turns:
    """One `Repeat` among the commands."""

    step: Repeat
    begin: int
    """The number of its BEGIN, which its TURN follows."""
    table: int = 0
    """The number of its first word."""

    def append_table(
        self, words: list[Dim], unset: set[int], address: Callable[[Buffer], Dim]
    ) -> None:
        """`unset` numbers the slices' addresses. An inner loop's table adds some for an outer."""
        count, wholes = self.step.count, self.step.wholes
        self.table, own = len(words), [x for x in sorted(unset) if _slice(words[x]) in wholes]
        words += [0, count, *((count - 1, -1) if self.step.reverse else (0, 1))]
        unset.difference_update(own)
        for slot in own:
            base = address(wholes[buffer := _slice(words[slot])])
            if isinstance(base, SliceAddress):
                unset.add(len(words) + 1)
            words += [slot, base, buffer.type.nbytes]
        begin = 4 * self.begin
        words[begin + 1] = words[begin + 5] = self.table
        words[begin + 6] = len(words)

    def count(self, words: Array) -> int:
        return int(words[self.table + COUNT])

    def row(self, words: Array) -> int:
        """That of the turn that is running."""
        head = words[self.table : self.table + HEAD]
        return int(head[FIRST] + head[DIRECTION] * (head[TAKEN] - 1))


def _slice(word: Dim) -> Buffer:
    assert isinstance(word, SliceAddress)
    return word.buffer
