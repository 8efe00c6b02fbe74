"""Running graphs, and comparing two devices or two graphs on the same arguments."""

import numpy as np

from gradloom.compiler.checking.equivalence import compare_arrays, random_array
from gradloom.compiler.errors import MismatchError
from gradloom.compiler.ir import Builder, Graph, TensorType, print_graph
from gradloom.compiler.pipeline import run_passes
from gradloom.compiler.reference.interpreter import Interpreter
from gradloom.runtime import State, compile_graph


def trace(function, *operands):
    """The graph of `function(*values)`. Each operand is a TensorType or an example array."""
    graph = Graph()
    types = [x if isinstance(x, TensorType) else TensorType.of(np.asarray(x)) for x in operands]
    with Builder(graph):
        results = function(*[graph.add_param(type) for type in types])
    graph.results = list(results) if isinstance(results, list | tuple) else [results]
    return graph


def random_arguments(graph, seed=0):
    """An array for each parameter, state included."""
    rng = np.random.default_rng(seed)
    return [random_array(param.type, rng) for param in graph.params]


def interpret(graph, arguments):
    """The results, then the final value of all the state, after no pass but autodiff."""
    graph = run_passes(graph, ["autodiff"])
    values = dict(zip(graph.params, map(np.asarray, arguments), strict=True))
    exits = Interpreter().run(graph, list(values.values()))
    values.update(zip(graph.updates, exits[len(graph.results) :], strict=True))
    return [*exits[: len(graph.results)], *(values[param] for param in graph.state_params)]


def evaluate(function, *arrays):
    """The results of `function(*values)` on the interpreter."""
    return interpret(trace(function, *arrays), arrays)


def run_on(device, graph, arguments):
    """Like `interpret`, but compiled for a device."""
    values = dict(zip(graph.params, arguments, strict=True))
    state = [State(values[param]) for param in graph.state_params]
    results = compile_graph(graph, state, device=device).run([values[x] for x in graph.inputs])
    return [*results, *(held.read() for held in state)]


def assert_same(found, expected, graph=None):
    """Compare lists of arrays, allowing for rounding. A failure shows the graph."""
    try:
        compare_arrays("value", found, expected)
    except MismatchError as error:
        raise AssertionError(f"{error}\n{print_graph(graph) if graph else ''}") from None


def assert_devices_agree(graph, arguments=None, device="cpu", oracle="reference"):
    arguments = random_arguments(graph) if arguments is None else arguments
    assert_same(run_on(device, graph, arguments), run_on(oracle, graph, arguments), graph)


def assert_graphs_agree(before, after, arguments=None):
    arguments = random_arguments(before) if arguments is None else arguments
    assert_same(interpret(after, arguments), interpret(before, arguments), after)
