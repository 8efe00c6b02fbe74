"""Where the steps of a batch's sequences lie among the rows of a value."""

from dataclasses import dataclass

from gradloom.compiler import ops
from gradloom.compiler.ir import Value


@dataclass(frozen=True)
class SequenceSteps:
    """The sequences lie end to end, so that no op but a loop ever meets any padding."""

    lengths: Value
    starts: Value
    """The row of each sequence's first step."""
    owners: Value
    """For each row, its sequence."""
    numbers: Value
    """For each row, its number within its sequence."""
    longest: int

    @property
    def batch(self) -> int:
        return self.lengths.shape[0]

    @property
    def rows(self) -> int:
        return self.owners.shape[0]

    def repeated(self, x: Value) -> Value:
        """From a row for each sequence to one for each step."""
        return ops.Gather()(x, self.owners)

    def summed(self, x: Value) -> Value:
        return ops.ScatterAdd(self.batch)(x, self.owners)

    def end(self, x: Value, *, last: bool) -> Value:
        return ops.Gather()(x, self.starts + self.lengths - 1 if last else self.starts)

    def within(self, *, batch_first: bool = False) -> Value:
        """Whether each (step, sequence) is a real one."""
        return self._ticks(batch_first) < self._across(self.lengths, batch_first)

    def padded(self, x: Value, *, batch_first: bool = False) -> Value:
        """(step, sequence, ...). The last step repeats, since zeros may be outside a domain."""
        ticks = ops.minimum(self._ticks(batch_first), self._across(self.lengths, batch_first) - 1)
        return ops.Gather()(x, ticks + self._across(self.starts, batch_first))

    def packed(self, x: Value, *, batch_first: bool = False) -> Value:
        """The real steps of a padded value."""
        major, minor = (self.owners, self.numbers) if batch_first else (self.numbers, self.owners)
        return ops.Gather()(merged(x), major * x.shape[1] + minor)

    def _ticks(self, batch_first: bool) -> Value:
        return ops.positions(self.longest, int(batch_first), 2)

    def _across(self, each: Value, batch_first: bool) -> Value:
        return ops.along(each, int(not batch_first), 2)


def merged(x: Value) -> Value:
    """With its first two axes as one."""
    return ops.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:]))


def choose(flags: Value, a: Value, b: Value | float) -> Value:
    """The flags are for the leading axes."""
    return ops.select(ops.reshape(flags, (*flags.shape, *[1] * (a.rank - flags.rank))), a, b)
