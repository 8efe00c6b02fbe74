"""A model file with optimized_rnnstack and CTC. On a CPU, CNTK runs a stack only once converted."""
# reference: cntk-2.7

import os

import cntk as C
import numpy as np
from probe import FILES, record
from sequence_tools import label, ragged, record_batch

model = C.load_model(os.path.join(FILES, "cntk_speech.model"))
stack, loss, error = (C.combine([output.owner]) for output in model.outputs)
converted = C.misc.convert_optimized_rnnstack(stack)
record("parameters", sorted(map(label, converted.parameters)))
record_batch("converted", converted.eval(ragged(0, 2)))

labels = np.float32([[2, 0, 0, 0], [1, 0, 0, 0], [0, 2, 0, 0], [0, 1, 0, 0], [0, 1, 0, 0]])
data = {"scores": ragged(1, 4, lengths=[5]), "labels": [labels]}
criteria = C.combine([loss, error])
values = criteria.eval({x: data[x.name] for x in criteria.arguments})
record("criteria", [values[output] for output in criteria.outputs])

x = C.sequence.input_variable(5)
for kind, layers, both_ways in (("lstm", 1, False), ("gru", 2, True), ("rnnTanh", 3, False)):
    weights = C.parameter((C.InferredDimension, 1), C.glorot_uniform())
    y = C.optimized_rnnstack(x, weights, 3, layers, both_ways, kind)
    record(kind, weights.shape + y.shape)
