"""What a pass is given besides its graph."""

from collections.abc import Callable
from dataclasses import dataclass, field

from gradloom.compiler.ir import Graph, Node, located
from gradloom.compiler.passes.target_info import CPU, TargetInfo


@dataclass
class PassContext:
    remarks: list[str] = field(default_factory=list)
    """Why the pass left things as they were."""
    disabled: frozenset[str] = frozenset()
    """The passes that the user switched off. One that includes others leaves those out."""
    target: TargetInfo = CPU
    seconds: float = 0.0

    def remark(self, node: Node, reason: str) -> None:
        names = ", ".join(f"%{value.name}" for value in node.outputs if value.name)
        subject = f"{names} = {node}" if names else str(node)
        self.remarks.append(located(node.location, f"{subject}: {reason}"))


Pass = Callable[[Graph, PassContext], None]
