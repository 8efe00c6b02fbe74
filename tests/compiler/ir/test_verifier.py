import pytest

from gradloom.compiler import ops
from gradloom.compiler.errors import IRError, OpError
from gradloom.compiler.ir import DType, TensorType, Value, verify
from gradloom.compiler.ir.parser import parse_graph

OTHER = TensorType(DType.F32, (9,))


@pytest.fixture
def graph():
    graph = parse_graph("""graph @main(%x: f32[2,3], state %w: f32[2,3]) {
      %a = add(%x, %w) : f32[2,3] loc("net.py":3)
      %b = fused(%a) : f32[2,3]
      with @kernel(%p: f32[2,3]) {
        %q = exp(%p) : f32[2,3]
        return %q
      }
      return %a, %b -> %w
    }""")
    verify(graph)
    return graph


def region(graph):
    return graph.nodes[1].regions[0]


DAMAGE = {
    "before it is defined": lambda g: g.nodes.reverse(),
    "reads %x.* before it is defined": lambda g: setattr(region(g).nodes[0], "inputs", g.inputs),
    "%a.* is defined twice": lambda g: g.nodes.append(g.nodes[0]),
    "%x.* is defined twice": lambda g: g.params.append(g.params[0]),
    "which it does not define": lambda g: g.results.append(Value(OTHER)),
    "not among its parameters": lambda g: g.state.add(Value(OTHER)),
    "which is not state": lambda g: g.state.clear(),
    "with a value of type f32.9.": lambda g: g.updates.update({g.params[1]: g.add_param(OTHER)}),
    "region @kernel .* has state": lambda g: region(g).state.update(region(g).params),
    "net.py:3: add.* but is marked": lambda g: setattr(g.nodes[0].output, "type", OTHER),
    "not an order of its axes": lambda g: setattr(g.params[0], "layout", (0, 0)),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_graph_is_refused(graph, message):
    DAMAGE[message](graph)
    with pytest.raises(IRError, match=message):
        verify(graph)


def test_type_rules_are_applied_again(graph):
    graph.nodes[0].op = ops.Matmul()
    with pytest.raises(OpError, match=r"net.py:3: matmul\(f32\[2,3\], f32\[2,3\]\)"):
        verify(graph)


def test_a_clone_shares_no_value(graph):
    def values(graph):
        return {x for node in graph.walk() for x in (*node.inputs, *node.outputs)}

    clone = graph.clone()
    verify(clone)
    assert values(clone).isdisjoint(values(graph))
