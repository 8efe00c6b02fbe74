"""`debug_model`: a prompt after every node, in the forward and in the backward pass."""

import pdb
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradloom.frontends.cntk._graph import nodes
from gradloom.frontends.cntk._graph.cloning import Cloner
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk.ops import output_variable
from gradloom.frontends.cntk.ops.functions import Function, UserFunction, as_function
from gradloom.frontends.cntk.variables import UNKNOWN, Variable

_FORWARD, _BACKWARD = "forward", "backward"
_HELP = """\
n [COUNT]   go on by one node, or by COUNT
u f, u b    go on to the forward or the backward pass
u NAME      go on to the node of that name
u lambda    go on until `lambda data, node: ...` holds; it may use np
c           go on to the end
p           print the node's value, or in the backward pass its gradient
d           start pdb, where those are `data`
q           quit"""


@dataclass
class _Stop:
    direction: str
    node: Any
    data: Any


class _Prompt:
    """What the stops of one model share."""

    def __init__(self, names: set[str], reader: Any, writer: Any, leave: Any) -> None:
        self._names, self._reader, self._writer, self._leave = names, reader, writer, leave
        self._direction = ""
        self._is_due: Callable[[_Stop], bool] = lambda _: True

    def visit(self, stop: _Stop) -> None:
        if stop.direction != self._direction:
            self._direction = stop.direction
            self._say(f" {stop.direction} ".center(80, "="))
        self._say(f"{stop.node} with uid '{stop.node.uid}'")
        if self._is_due(stop):
            while not self._obey(self._read(stop), stop):
                pass

    def _say(self, text: str, end: str = "\n") -> None:
        self._writer.write(text + end)
        self._writer.flush()

    def _read(self, stop: _Stop) -> str:
        """Input that has ended means to go on, so that a job without a terminal does not hang."""
        self._say(_prompt_for(stop.direction), end="")
        return str(self._reader.readline() or "c").strip()

    def _obey(self, command: str, stop: _Stop) -> bool:
        """Whether the graph is to go on."""
        data = stop.data
        if command == "p":
            self._say(f"{'Value' if stop.direction == _FORWARD else 'Gradient'}:\n{data}")
        elif command == "d":
            pdb.set_trace()
        elif command == "q":
            self._leave(0)
        elif condition := self._condition(command[:1], command[1:].strip()):
            self._is_due = condition
            return True
        elif command:
            self._say(_HELP)
        return False

    def _condition(self, verb: str, rest: str) -> Callable[[_Stop], bool] | None:
        """Where a command makes the next pause. None if it is no such command."""
        if verb == "c" and not rest:
            return lambda _: False
        if verb == "n" and (rest or "1").isdecimal():
            passed = iter(range(1, int(rest or 1)))
            return lambda _: next(passed, None) is None
        if verb != "u" or not rest:
            return None
        if rest in self._names:
            return lambda stop: stop.node.name == rest
        if _FORWARD.startswith(rest) or _BACKWARD.startswith(rest):
            return lambda stop: stop.direction.startswith(rest)
        return _typed_condition(rest) if rest.startswith("lambda") else None


def _typed_condition(text: str) -> Callable[[_Stop], bool] | None:
    try:
        holds = eval(text, {"np": np})  # It is the user's own code, typed at the prompt.
    except SyntaxError:
        return None
    return lambda stop: bool(holds(stop.data, stop.node))


def _prompt_for(direction: str) -> str:
    return f"[CNTK {direction}] >>> "


class _DebugNode(UserFunction):
    """Passes its operand on, and its gradient back."""

    PROMPT_FORWARD, PROMPT_BACKWARD = _prompt_for(_FORWARD), _prompt_for(_BACKWARD)

    def __init__(self, operand: Variable, shown: Any, prompt: _Prompt) -> None:
        super().__init__([operand])
        self._shown, self._prompt = shown, prompt

    def infer_outputs(self) -> Sequence[Variable]:
        (x,) = self.inputs
        return [output_variable(x.shape, x.dtype, x.dynamic_axes, x.needs_gradient)]

    def forward(self, argument: Any, device: Any = None, outputs_to_retain: Any = None) -> Any:  # type: ignore[override]
        self._prompt.visit(_Stop(_FORWARD, self._shown, argument))
        return None, argument

    def backward(self, state: Any, root_gradients: Any) -> Any:  # type: ignore[override]
        self._prompt.visit(_Stop(_BACKWARD, self._shown, root_gradients))
        return root_gradients


class _Interposer(Cloner):
    """Copies a graph, with a stop on each value that a node reads."""

    def __init__(self, leaves: Sequence[Variable], prompt: _Prompt) -> None:
        super().__init__("share", {x: x for x in leaves})
        self._prompt, self._stops = prompt, dict[Variable, Variable]()

    def watched(self, old: Variable, new: Variable) -> Variable:
        if old not in self._stops:
            self._stops[old] = _DebugNode(new, old.owner or old, self._prompt).output
        return self._stops[old]

    def node(self, old: FunctionNode, inputs: list[Variable]) -> FunctionNode:
        pairs = zip(old.inputs, inputs, strict=True)
        return super().node(
            old, [self.watched(x, y) if _can_stop(old, x, y) else y for x, y in pairs]
        )


def _can_stop(reader: FunctionNode, old: Variable, new: Variable) -> bool:
    """Not at a loop's open end, nor on a variable that the reader may write to."""
    is_written = old.is_parameter and reader.op in ("Assign", "BatchNormalization")
    return not (old.is_constant or is_written or new.is_placeholder or new.shape == UNKNOWN)


def debug_model(
    model: Any, in_stream: Any = None, out_stream: Any = None, exit_func: Any = sys.exit
) -> Function:
    """The result has the same inputs and parameters. It does not stop inside a layer or a loop."""
    outputs = as_function(model).outputs
    names = {item.name for item in nodes.walk(outputs)}
    prompt = _Prompt(names, in_stream or sys.stdin, out_stream or sys.stdout, exit_func)
    copier = _Interposer(nodes.leaves(outputs), prompt)
    ends = list(map(copier.watched, outputs, copier.variables(outputs)))
    return as_function(ends[0].owner if len(ends) == 1 else ends)
