"""`debug_model`, node timing, and searching a graph."""

import io
import re

import cntk as C
import numpy as np
import pytest


def debugged(commands):
    x, w = C.input_variable(2, name="x"), C.parameter(2, 3, name="w")
    said = io.StringIO()
    model = C.tanh(C.element_times(x, w, name="scaled") * 0, name="out")
    return x, w, C.debugging.debug_model(model, io.StringIO(commands), said), said


def test_the_debugger_stops_at_a_name_and_prints_both_passes():
    x, w, model, said = debugged("u scaled\np\nu b\np\nc\n")
    assert model.grad({x: [[1, 2]]}, [w]).tolist() == [0, 0]
    assert "Value:\n[[3. 6.]]" in said.getvalue() and "Gradient:\n[[1. 1.]]" in said.getvalue()
    assert re.findall(r"= (\w+) =", said.getvalue()) == ["forward", "backward"]


def test_the_debugger_stops_on_a_condition_and_quits():
    x, _, model, said = debugged("u lambda data, node: np.max(data) > 5\nq\n")
    with pytest.raises(SystemExit):
        model.eval({x: [[1, 2]]})
    assert said.getvalue().splitlines()[-2].startswith("scaled: ")


def test_the_debugger_goes_on_when_its_input_ends():
    x, _, model, said = debugged("help\n")
    assert model.eval({x: [[1, 2]]}).tolist() == [[0, 0]]
    assert "go on to the end" in said.getvalue()


def test_node_timing_counts_the_calls_since_it_last_printed(monkeypatch, capsys):
    monkeypatch.setenv("GRADLOOM_DEVICE", "cpu")
    model, batch = C.layers.Dense(3, name="layer")(C.input_variable(2)), np.ones((4, 2), "f")
    model.eval(batch)
    C.debugging.set_node_timing(True)
    try:
        for calls in (2, 1):
            for _ in range(calls):
                model.eval(batch)
            model.print_node_timing()
            assert re.search(rf"layer +forward avg .* \({calls} calls\)", capsys.readouterr().out)
    finally:
        C.debugging.set_node_timing(False)


def test_a_named_composition_hides_no_layer_from_a_search():
    layers = [C.layers.Dense(3, name="inner"), C.layers.ResNetBlock(C.layers.Dense(3, name="deep"))]
    model = C.layers.Sequential(layers, name="whole")(C.input_variable(2))
    found = [C.logging.find_by_name(model, name) for name in ("inner", "deep", "whole")]
    assert [x.op_name for x in found] == ["Dense", "Dense", "NoOp"]
