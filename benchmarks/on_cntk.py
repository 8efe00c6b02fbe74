"""A benchmark workload as a CNTK script: on_cntk.py WORKLOAD [BATCH]."""

import sys

import cntk as C
import numpy as np

import workloads as w


def apply(layers, x):
    for layer in layers:
        if isinstance(layer, w.Conv):
            kernel = C.parameter(
                init=layer.weight, name="first" if layer is workload.layers[0] else ""
            )
            strides = (layer.weight.shape[1], layer.stride, layer.stride)
            x = C.convolution(kernel, x, strides=strides, auto_padding=[False, True, True])
            if layer.norm:
                x = C.layers.BatchNormalization(map_rank=1, normalization_time_constant=4096)(x)
        elif isinstance(layer, w.Dense):
            weight = C.parameter(init=np.ascontiguousarray(layer.weight.T))
            x = C.times(C.reshape(x, (weight.shape[0],)), weight) + C.parameter(
                weight.shape[1:], init=0
            )
        elif isinstance(layer, w.Residual):
            x = apply(layer.body, x) + apply(layer.shortcut, x)
        elif isinstance(layer, w.MaxPool):
            x = C.layers.MaxPooling((layer.size, layer.size), strides=layer.size)(x)
        else:
            x = C.layers.GlobalAveragePooling()(x)
        if getattr(layer, "act", None):
            x = getattr(C, layer.act)(x)
    return x


workload = w.choose(*sys.argv[1:])
image, label = C.input_variable(workload.image), C.input_variable(workload.classes)
output = apply(workload.layers, image)
learner = C.momentum_sgd(
    output.parameters,
    C.learning_parameter_schedule(w.LEARNING_RATE),
    C.momentum_schedule(w.MOMENTUM),
    unit_gain=False,
)
criterion = (C.cross_entropy_with_softmax(output, label), C.classification_error(output, label))
trainer = C.Trainer(output, criterion, [learner])
images, labels = w.samples(workload)
minibatch = {image: images, label: np.eye(workload.classes, dtype=np.float32)[labels]}


def step():
    trainer.train_minibatch(minibatch)
    return trainer.previous_minibatch_loss_average


w.measure(workload, step, lambda: output.find_by_name("first").value)
