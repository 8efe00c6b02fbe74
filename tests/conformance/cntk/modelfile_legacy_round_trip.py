"""Models that are saved in CNTK 1's format and loaded again."""

# reference: cntk-2.7
import os

import cntk as C
import numpy as np
from cntk import layers as L

from probe import FILES, data, record

image, matrix = C.input_variable((3, 8, 8), name="image"), C.input_variable((3, 4), name="matrix")
steps, v = C.sequence.input_variable(4, name="steps"), C.input_variable(4, name="v")
boxes = C.constant([[0, 1, 5, 6], [2, 2, 7, 4]]) + 0 * C.reduce_sum(v)
pooled = C.pooling(image, C.MAX_POOLING, (2, 2), (2, 2))
stem = [L.Convolution((3, 3), 4, pad=True, strides=2), L.BatchNormalization(1), C.relu]
MODELS = {
    "classifier": L.Sequential(stem + [L.MaxPooling((2, 2), 2), L.Dropout(0.3), L.Dense(3)])(image),
    "transposed": L.ConvolutionTranspose((3, 3), 2, strides=2, pad=True, output_shape=(16, 16))(
        image
    ),
    "one axis": L.Convolution1D(2, 5)(matrix),
    "response": C.local_response_normalization(image, 1, 1, 0.1, 0.5),
    "average": C.pooling(image, C.AVG_POOLING, (3, 3), (2, 2), ceil_out_dim=True),
    "unpooled": C.unpooling(pooled, image, C.MAX_UNPOOLING, (2, 2), (2, 2)),
    "regions": C.roipooling(image, boxes, C.MAX_POOLING, (2, 2), 1.0),
    "lstm": L.Dense(2)(C.sequence.last(L.Recurrence(L.LSTM(3))(steps))),
    "gru": L.Recurrence(L.GRU(3), go_backwards=True, initial_state=0.1)(steps),
    "later steps": C.sequence.slice(steps, 1, 0),
    "moved": C.splice(C.swapaxes(matrix, 0, 1)[1:], C.reshape(matrix, (4, 3)), axis=0),
    "chosen": C.element_select(C.greater(v, 0.5), C.clip(v, 0.6, 0.9), C.cos(v)),
    "products": C.times_transpose(C.times(matrix, C.parameter((3, 4, 2))), C.parameter((5, 2))),
    "reduced": C.reduce_max(image, 1) + C.reduce_mean(image, 2),
}

for name, model in MODELS.items():
    for number, parameter in enumerate(model.parameters):
        parameter.value = data(number, *parameter.shape, scale=0.3)
    for constant in model.constants:
        if constant.name == "aggregate_variance":
            constant.value += 1
    C.debugging.save_as_legacy_model(model, name + ".dnn")
    loaded = C.load_model(name + ".dnn")
    record(name + "/inputs", ["%s %d" % (x.name, len(x.dynamic_axes)) for x in loaded.arguments])
    record(name + "/parameters", sorted("%s %s" % (x.name, x.shape) for x in loaded.parameters))
    feed = {
        x: [data(n, n, 4) for n in (3, 2)] if x.name == "steps" else data(7, 2, *x.shape)
        for x in loaded.arguments
    }
    record(name, np.concatenate([np.ravel(x) for x in loaded.eval(feed)]))

written_by_cntk = C.load_model(os.path.join(FILES, "cntk_legacy.dnn"))
feed = {"image": data(1, 2, 2, 6, 6), "steps": [data(n, n, 4) for n in (3, 2)]}
record("chances", written_by_cntk.eval({x: feed[x.name] for x in written_by_cntk.arguments}))
