"""One launch for the parts of a merged kernel.

Each part is a device function, so parts with equal code share it. A part that is alone has blocks
of its own. A chain has one block, which runs its parts in turn with a barrier between them.
"""

from collections.abc import Iterator, Mapping

from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.sweep import sweep
from gradloom.compiler.codegen.loops.instructions import Launch, Operand, Place, Result
from gradloom.compiler.ir import Node, Value
from gradloom.compiler.ops.kernel_parts import chains_of

_Call = tuple[Launch, Mapping[Place, Place]]
"""With where each of its operands and results lies."""


def merged(draft: Draft) -> None:
    places: dict[Value, Place] = {x: Operand(n) for n, x in enumerate(draft.body.params)}
    places.update(draft.results)
    chains = [chain for part, chain in chains_of(draft.body).items() if part is chain[0]]
    k = draft.launch("merged", 0)
    # Chains take the longest, so their blocks start first.
    for chain in sorted(chains, key=len, reverse=True):
        calls = [call for part in chain for call in _calls(part, places)]
        for call in calls if len(chain) == 1 else ():
            task = k.task - k.argument(k.launch.tasks)
            k.launch.tasks += call[0].tasks
            for _ in k.when((task, k.argument(k.launch.tasks) - 1 - k.task)):
                k.call(*call, task)
        if len(chain) > 1:
            for _ in k.when((k.task - k.launch.tasks, k.launch.tasks - k.task)):
                for call in calls:
                    for task in k.range(0, k.argument(call[0].tasks)):
                        k.call(*call, task)
                    k.barrier()
            k.launch.tasks += 1


def _calls(part: Node, places: Mapping[Value, Place]) -> Iterator[_Call]:
    draft = Draft(part.regions[0], is_part=True)
    for shape in draft.by_shape() if any(x.type.size for x in part.outputs) else ():
        sweep(shape)
    own: dict[Place, Place] = {Operand(n): places[x] for n, x in enumerate(part.inputs)}
    own.update((Result(n), places[x]) for n, x in enumerate(part.outputs))
    return ((launch, own) for launch in draft.kernel.launches)
