"""A narrow ResNet-20: loss, gradients, running statistics and inference."""

# reference: cntk-2.7
import cntk as C
import numpy as np
from cntk.layers import AveragePooling, BatchNormalization, Convolution, Dense

from probe import data, record


def fill(model, scale=0.3):
    """Give every parameter fixed values; normalization scales stay near one."""
    for i, p in enumerate(model.parameters):
        p.value = data(100 + i, *p.shape, scale=scale) + np.float32(p.name == "scale")
    return model


def one_hot(indices, classes):
    return np.eye(classes, dtype=np.float32)[np.array(indices)]


def normalized(x, size, width, stride=1):
    x = Convolution((size, size), width, init=C.he_normal(), pad=True, strides=stride, bias=False)(
        x
    )
    return BatchNormalization(map_rank=1, normalization_time_constant=4096, use_cntk_engine=False)(
        x
    )


def block(x, width, stride):
    residual = normalized(C.relu(normalized(x, 3, width, stride)), 3, width)
    return C.relu(residual + (x if stride == 1 else normalized(x, 1, width, stride)))


image, label = C.input_variable((3, 12, 12)), C.input_variable(10)
h = C.relu(normalized(image, 3, 3))
for stage, width in enumerate([3, 4, 6]):
    for i in range(3):
        h = block(h, width, 2 if stage and not i else 1)
scores = fill(Dense(10)(AveragePooling((3, 3))(h)))
feed = {image: data(1, 4, 3, 12, 12), label: one_hot([3, 0, 9, 3], 10)}

record("shapes", [str(p.shape) for p in scores.parameters])
loss = C.cross_entropy_with_softmax(scores, label)
grads, value = loss.grad(feed, wrt=scores.parameters, outputs=[loss.output])
record("loss", value)
for i, p in enumerate(scores.parameters):
    record("grad%d" % i, grads[p], rtol=2e-3, atol=1e-3)
record("statistics", np.concatenate([c.value.ravel() for c in scores.constants]), atol=1e-4)
record("inference", scores.eval({image: data(2, 3, 3, 12, 12)}), atol=2e-4)
