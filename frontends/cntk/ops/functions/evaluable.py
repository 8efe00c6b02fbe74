"""A Function's values and gradients for a minibatch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gradloom.frontends.cntk._graph import nodes
from gradloom.frontends.cntk._running.evaluation import BackPropState, ForwardBackward
from gradloom.frontends.cntk._running.feeding import feed
from gradloom.frontends.cntk.ops.functions.graph_view import GraphView, as_variable, as_variables
from gradloom.frontends.cntk.variables import Operators, Variable
from gradloom.frontends.common.script.location import bad_type, bad_value


class Evaluable(GraphView):
    @property
    def _evaluator(self) -> ForwardBackward:
        """It lies on the node, so that all views of that share its compiled forms."""
        kept = vars(self._node)
        if "evaluator" not in kept:
            kept["evaluator"] = ForwardBackward()
        evaluator: ForwardBackward = kept["evaluator"]
        return evaluator

    def _with_known_names(self, arguments: Any) -> Any:
        """Names are looked up among all the function's inputs, though only some may be needed."""
        if not isinstance(arguments, Mapping) or not any(isinstance(x, str) for x in arguments):
            return arguments
        by_name = {x.name: x for x in self.arguments}
        if len(by_name) < len(self.arguments):
            return arguments
        return {by_name.get(key, key): data for key, data in arguments.items()}

    def forward(
        self,
        arguments: Any,
        outputs: Any = None,
        keep_for_backward: Any = None,
        device: Any = None,
        as_numpy: bool = True,
    ) -> tuple[BackPropState | None, dict[Variable, Any]]:
        wanted = _chosen(self if outputs is None else outputs)
        kept = _chosen(keep_for_backward or ())
        computed = list(dict.fromkeys([*wanted, *kept]))
        inputs = [x for x in nodes.leaves(computed) if x.is_input]
        data = feed(inputs, self._with_known_names(arguments))
        state, arrays = self._evaluator.forward(data, computed, bool(kept))
        by_output = dict(zip(computed, arrays, strict=True))
        return state if kept else None, {x: data.result(x, by_output[x], as_numpy) for x in wanted}

    def eval(
        self, arguments: Any = None, outputs: Any = None, device: Any = None, as_numpy: bool = True
    ) -> Any:
        return _alone_or_all(self.forward(arguments, outputs, as_numpy=as_numpy)[1])

    def backward(
        self,
        state: BackPropState,
        root_gradients: Mapping[Any, Any],
        variables: Iterable[Variable],
        as_numpy: bool = True,
    ) -> dict[Variable, Any]:
        if not isinstance(state, BackPropState):
            raise bad_value("backward needs the state of a forward call with keep_for_backward")
        if not isinstance(root_gradients, Mapping):
            root_gradients = {self.output: root_gradients}
        wanted = sorted(_chosen(variables), key=lambda x: x.uid)
        seeds = {as_variable(x): seed for x, seed in root_gradients.items()}
        arrays = self._evaluator.backward(state, seeds, wanted)
        return {
            x: state.feed.result(x, array, as_numpy)
            for x, array in zip(wanted, arrays, strict=True)
        }

    def grad(
        self,
        at: Any,
        wrt: Any = None,
        outputs: Any = None,
        device: Any = None,
        as_numpy: bool = True,
        grad_root: Any = None,
    ) -> Any:
        root = as_variable(self if grad_root is None else grad_root)
        wanted = [x for x in self.arguments if x.needs_gradient] if wrt is None else _chosen(wrt)
        if not wanted:
            raise bad_value("grad needs `wrt`, or an input with needs_gradient=True")
        state, values = self.forward(at, outputs or [], [root], as_numpy=as_numpy)
        assert state
        grads = _alone_or_all(self.backward(state, {root: np.ones(())}, wanted, as_numpy))
        return (grads, _alone_or_all(values)) if values else grads

    def print_node_timing(self) -> None:
        self._evaluator.print_timing()


def _chosen(items: Any) -> list[Variable]:
    """From one variable or function, or any collection of them."""
    listed = list(items) if isinstance(items, Iterable) else [items]
    if strays := [x for x in listed if not isinstance(x, Operators)]:
        raise bad_type(f"expected variables or functions, not {type(strays[0]).__name__}")
    return as_variables(listed)


def _alone_or_all(values: dict[Variable, Any]) -> Any:
    return next(iter(values.values())) if len(values) == 1 else values
