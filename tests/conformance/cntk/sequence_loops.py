"""Loops made by hand, through a placeholder or a ForwardDeclaration, and the loops that are refused."""
# reference: cntk-2.7

import cntk as C
from cntk.ops.sequence import future_value, past_value
from probe import data, record, record_error
from sequence_tools import ragged, record_batch, report

x = C.sequence.input_variable(2, needs_gradient=True, name="x")
each = C.input_variable(2, needs_gradient=True, name="each")
feed = {x: ragged(0, 2, lengths=(5, 1, 3)), each: data(1, 3, 2)}
u = C.parameter(init=data(2, 2, 2, scale=0.7), name="u")


def loop(body):
    """The h for which h = body(h). replace_placeholders changes the graph in place."""
    h = C.placeholder(shape=2, dynamic_axes=x.dynamic_axes)
    result = body(h)
    return result.replace_placeholders({h: result.output})


report("running sum", loop(lambda h: x + past_value(h)), feed)
report("forwards", loop(lambda h: C.tanh(x + C.times(past_value(h, 0.5), u))), feed)
report("backwards", loop(lambda h: C.tanh(x + C.times(future_value(h, 0.5), u))), feed)
report(
    "two delays",
    loop(lambda h: C.tanh(x + C.times(past_value(h), u) - past_value(h, 1, time_step=2))),
    feed,
)
report("delay of a delay", loop(lambda h: x + 0.5 * past_value(past_value(h, 1), 2)), feed)
report("delay of a computed value", loop(lambda h: x + past_value(C.sin(h) * x, 0.5)), feed)
report("state for each sequence", loop(lambda h: C.tanh(x * past_value(h, each))), feed)
report("per-sequence value inside", loop(lambda h: C.tanh(x + each * past_value(h))), feed)
report("softmax inside", loop(lambda h: C.softmax(x + C.times(past_value(h), u))), feed)
report(
    "reset inside", loop(lambda h: C.element_select(C.greater(x, 0), x, x + past_value(h))), feed
)
report(
    "gradient stopped inside",
    loop(lambda h: C.tanh(x + C.times(C.stop_gradient(past_value(h)), u))),
    feed,
)

# A backward loop over the result of a forward one, with a shared parameter.
ahead = loop(lambda h: C.tanh(x + C.times(past_value(h), u)))
report("stacked", loop(lambda h: C.tanh(ahead + C.times(future_value(h), u))), feed)

# Two states that feed each other. Shapes and axes are inferred once the loop is closed.
a, b = C.placeholder(), C.placeholder()
new_a = C.tanh(x + C.times(past_value(b, 0.1), u))
new_b = new_a * past_value(a, 1) + x
new_b.replace_placeholders({a: new_a.output, b: new_b.output})
record("coupled/placeholders left", len(new_b.placeholders))
report("coupled/b", new_b, feed)
report("coupled/a", C.combine([new_a]), feed)

h = C.layers.ForwardDeclaration()
declared = C.sigmoid(C.times(past_value(h), u) + x)
h.resolve_to(declared.output)
report("declared", declared, feed)

# Graph walks and clones must survive the cycle.
record("arguments and parameters", [v.name for v in declared.arguments + declared.parameters])
record(
    "delays found",
    len(C.logging.depth_first_search(declared, lambda n: getattr(n, "op_name", "") == "PastValue")),
)
frozen = declared.clone("freeze", {x: x * 2})
copy = declared.clone("clone")
u.value = u.value * 0
record_batch("frozen clone", frozen.eval({x: feed[x]}))
record_batch("clone", copy.eval({copy.arguments[0]: feed[x]}))
record_batch("original after the change", declared.eval({x: feed[x]}))

record_error(
    "both directions",
    lambda: loop(lambda h: x + past_value(h) + future_value(h)).eval({x: feed[x]}),
)
record_error("left open", lambda: (x + past_value(C.placeholder())).eval({x: feed[x]}))
