"""The nodes of one kernel, while they are being gathered."""

from dataclasses import dataclass, field

from gradloom.compiler.ir import Node, Value

LARGEST_KERNEL = 96


@dataclass(eq=False)
class KernelGroup:
    level: int
    domain: Value | None
    """A value with the shape and layout that the kernel sweeps. None if nothing may join."""
    reduced: frozenset[int] | None = None
    """The axes that the kernel can reduce, once that is settled."""
    roots: list[Node] = field(default_factory=list)
    nodes: dict[Node, None] = field(default_factory=dict)
    leaves: dict[Value, None] = field(default_factory=dict)
    is_read: bool = False
    """Until another group reads it, a group can still be put off to a later level."""

    @property
    def made(self) -> list[Value]:
        return [value for root in self.roots for value in root.outputs]

    def take_in(self, other: "KernelGroup") -> None:
        self.roots += other.roots
        self.nodes.update(other.nodes)
        made = set(self.made)
        self.leaves = {x: None for x in (*self.leaves, *other.leaves) if x not in made}
