"""A program over buffers: what a device runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Kind, Layout, Node, TensorType
from gradloom.compiler.ir.dims import hint
from gradloom.compiler.ir.types import ALIGNMENT
from gradloom.compiler.ops.cost import flops
from gradloom.compiler.ops.kernel_parts import is_merged


@dataclass(eq=False)
class Buffer:
    type: TensorType
    layout: Layout
    offset: int | None = None
    """Its place in the arena. State and constants lie outside."""
    within: tuple[Buffer, int] | None = None
    """The bucket that it is part of, and how many bytes in."""
    capacity: int = field(init=False)
    """The bytes set aside for it. With a symbolic type, they serve a range of sizes."""

    def __post_init__(self) -> None:
        self.capacity = hint(self.type.nbytes)


@dataclass(frozen=True)
class Run:
    node: Node
    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]


@dataclass(frozen=True)
class Move:
    source: Buffer
    target: Buffer


@dataclass(frozen=True)
class Branch:
    flag: Buffer
    then: Sequence[Step]
    otherwise: Sequence[Step]


@dataclass(frozen=True)
class Loop:
    """Run `test`, leave unless it set `flag`, run `body`, and start again."""

    test: Sequence[Step]
    flag: Buffer
    body: Sequence[Step]


@dataclass(frozen=True)
class Repeat:
    """Run `body` once for each row of some sequences and stacks.

    A device may copy each row to or from its slice's buffer, or let the body work on the row.
    """

    count: int
    reverse: bool
    sequences: Mapping[Buffer, Buffer]
    """By the slices that the body reads. One that is row-major may have any shape."""
    stacks: Mapping[Buffer, Buffer]
    """By the slices that it writes."""
    body: Sequence[Step]

    @cached_property
    def wholes(self) -> Mapping[Buffer, Buffer]:
        return {**self.sequences, **self.stacks}


Step = Run | Move | Branch | Loop | Repeat


@dataclass
class Plan:
    inputs: list[Buffer]
    state: list[Buffer]
    results: list[Buffer] = field(default_factory=list)
    constants: dict[Buffer, Array] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    arena_bytes: int = 0
    alignment: int = ALIGNMENT
    preparation: list[Run] = field(default_factory=list)
    """Kernels that need run again only when state that the graph never updates has changed."""
    invariant: set[Buffer] = field(default_factory=set)
    """That state, the constants, and the preparation's results. They lie outside the arena."""


def flatten(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Branch):
            yield from flatten([*step.then, *step.otherwise])
        elif isinstance(step, Loop):
            yield from flatten([*step.test, *step.body])
        elif isinstance(step, Repeat):
            yield from flatten(step.body)


def written(steps: Sequence[Step]) -> set[Buffer]:
    """The buffers that may change while the steps run."""
    found: set[Buffer] = set()
    for step in flatten(steps):
        if isinstance(step, Run):
            found.update(step.outputs)
        elif isinstance(step, Move):
            found.add(step.target)
        elif isinstance(step, Repeat):
            found.update(step.sequences, step.stacks.values())
    return found


def print_plan(plan: Plan) -> str:
    """The steps in order, with each buffer shown as its arena offset or its role."""
    names = {buffer: f"state{number}" for number, buffer in enumerate(plan.state)}
    names.update({buffer: f"constant{number}" for number, buffer in enumerate(plan.constants)})

    prepared = [buffer for run in plan.preparation for buffer in run.outputs]
    names.update({buffer: f"prepared{number}" for number, buffer in enumerate(prepared)})

    def show(buffers: Sequence[Buffer]) -> str:
        return ", ".join(f"{names.get(b) or f'@{b.offset}'}: {b.type}" for b in buffers)

    def lines(steps: Sequence[Step], indent: str) -> Iterator[str]:
        for step in steps:
            if isinstance(step, Run):
                yield f"{indent}{title(step.node)}({show(step.inputs)}) -> ({show(step.outputs)})"
            elif isinstance(step, Move):
                yield f"{indent}move({show([step.source])}) -> ({show([step.target])})"
            elif isinstance(step, Branch):
                yield f"{indent}if {show([step.flag])}"
                yield from lines(step.then, indent + "  ")
                yield f"{indent}else"
                yield from lines(step.otherwise, indent + "  ")
            elif isinstance(step, Repeat):
                yield f"{indent}repeat {step.count} times" + (" in reverse" if step.reverse else "")
                for part, whole in step.sequences.items():
                    yield f"{indent}  {show([part])} is a row of {show([whole])}"
                yield from lines(step.body, indent + "  ")
                for part, whole in step.stacks.items():
                    yield f"{indent}  {show([part])} becomes a row of {show([whole])}"
            else:
                yield f"{indent}loop"
                yield from lines(step.test, indent + "  ")
                yield f"{indent}  leave unless {show([step.flag])}"
                yield from lines(step.body, indent + "  ")

    head = [f"arena {plan.arena_bytes} bytes", f"inputs ({show(plan.inputs)})"]
    head += lines(plan.preparation, "once: ")
    return "\n".join([*head, *lines(plan.steps, ""), f"results ({show(plan.results)})", ""])


def title(node: Node) -> str:
    """An op's name, or for a kernel the names of the ops that compute in it."""
    if not node.regions:
        return node.op.name
    if node.kind is Kind.KERNEL and is_merged(node.regions[0]):
        return headline(node)
    names = dict.fromkeys(inner.op.name for inner in node.regions[0].nodes)
    return "+".join([name for name in names if name not in ("constant", "reshape")] or names)


def headline(node: Node) -> str:
    """A kernel's main op with its shapes, and how many ops it has in all."""
    if is_merged(node.regions[0]):
        return f"{len(node.regions[0].nodes)} small kernels"
    nodes = [inner for inner in node.regions[0].nodes if inner.inputs] or node.regions[0].nodes
    main = max(reversed(nodes), key=lambda n: (flops(n) != 0, n.op.accumulates))
    shapes = " ".join("x".join(map(str, x.shape)) or "scalar" for x in main.inputs[:2])
    is_pair = len({inner.op for inner in nodes if isinstance(inner.op, ops.Convolution)}) > 1
    name = "conv_grad_input+filter" if is_pair else main.op.name
    return f"{name} {shapes}" + (f" +{len(nodes) - 1} ops" if len(nodes) > 1 else "")
