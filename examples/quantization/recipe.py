"""The training recipe that both networks share, and the check of the finished model."""

import argparse
import itertools

import data
import numpy as np
from mindspore import Model, Tensor, nn
from mindspore import dtype as mstype
from mindspore.ops import operations as P
from mindspore.train.callback import CheckpointConfig, LossMonitor, ModelCheckpoint, TimeMonitor
from mindspore.train.loss_scale_manager import FixedLossScaleManager
from mindspore.train.quant import quant
from mindspore.train.serialization import load_param_into_net

from gradloom.frontends import to_int8

LOSS_SCALE = 1024.0


def argument_parser(description, epochs, rate):
    parser = argparse.ArgumentParser(description=description)
    data.add_arguments(parser)
    parser.add_argument("--epochs", type=int, default=epochs, help="of quantization-aware training")
    parser.add_argument("--rate", type=float, default=rate, help="its highest learning rate")
    parser.add_argument("--batch-size", type=int, default=50, help="on each rank")
    parser.add_argument("--checkpoints", default="checkpoints", help="where to save")
    parser.add_argument("--resume", metavar="CKPT", help="go on from this checkpoint")
    parser.add_argument("--export", metavar="NAME", help="write NAME.onnx, and run it if possible")
    parser.add_argument("--seed", type=int, default=1)
    return parser


class SmoothedCrossEntropy(nn.Cell):
    def __init__(self, classes, smoothing=0.1):
        super().__init__()
        self.classes, self.one_hot = classes, P.OneHot()
        self.on = Tensor(1 - smoothing, mstype.float32)
        self.off = Tensor(smoothing / (classes - 1), mstype.float32)
        self.cross_entropy = nn.SoftmaxCrossEntropyWithLogits(reduction="mean")

    def construct(self, logits, labels):
        return self.cross_entropy(logits, self.one_hot(labels, self.classes, self.on, self.off))


def warm_up_and_cosine(peak, steps):
    """A rate for each step: a straight rise for the first tenth, then a cosine down to zero."""
    step, warm = np.arange(steps), max(steps // 10, 1)
    cosine = 0.5 + 0.5 * np.cos(np.pi * (step - warm) / max(steps - warm, 1))
    return Tensor(peak * np.where(step < warm, (step + 1) / warm, cosine), mstype.float32)


def train(network, dataset, classes, epochs, rate, name, folder, saved=None, quiet=False):
    """`saved` is a checkpoint of this stage, to go on from. A quiet rank also saves nothing."""
    steps = dataset.get_dataset_size()
    if not steps:
        raise SystemExit("the training set is smaller than one batch")
    rates = warm_up_and_cosine(rate, max(epochs, 1) * steps)
    optimizer = nn.Momentum(network.trainable_params(), rates, 0.9, 1e-4, LOSS_SCALE)
    scaling = FixedLossScaleManager(LOSS_SCALE, drop_overflow_update=False)
    model = Model(network, SmoothedCrossEntropy(classes), optimizer, loss_scale_manager=scaling)
    if saved:
        # The moments and the place in the schedule come back too, but the schedule is this run's.
        load_param_into_net(model.train_network, {**saved, "learning_rate": rates})
    done = int(optimizer.global_step.asnumpy()[0]) // steps
    if done < epochs:
        callbacks = []
        if not quiet:
            config = CheckpointConfig(save_checkpoint_steps=steps, keep_checkpoint_max=2)
            callbacks = [LossMonitor(steps), TimeMonitor(), ModelCheckpoint(name, folder, config)]
        model.train(epochs, dataset, callbacks, dataset_sink_mode=True, initial_epoch=done)


def predictions(runners, dataset):
    """The labels, and the classes that each runner gives."""
    labels, found = [], {name: [] for name in runners}
    for images, batch_labels in dataset.create_tuple_iterator(output_numpy=True):
        labels.append(batch_labels)
        for name, run in runners.items():
            found[name].append(run(images).argmax(1))
    return np.concatenate(labels), {name: np.concatenate(parts) for name, parts in found.items()}


def runner(network):
    network.set_train(False)
    return lambda images: network(Tensor(images)).asnumpy()


def onnx_runner(path):
    """None without ONNX Runtime."""
    try:
        import onnxruntime
    except ImportError:
        return None
    options = onnxruntime.SessionOptions()
    # Without VNNI, its default integer kernels saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda images: session.run(None, {session.get_inputs()[0].name: images})[0]


def deploy(network, args):
    """Runs the network on integer kernels, and in ONNX Runtime, and compares their answers."""
    dataset = data.create_dataset(args, training=False)
    example = Tensor(next(dataset.create_tuple_iterator(output_numpy=True))[0])
    integer = to_int8(network.set_train(False), example)
    print(integer.report)
    runners = {"fake-quant": runner(network), "int8": runner(integer)}
    if args.export:
        path = args.export.removesuffix(".onnx") + ".onnx"
        quant.export(network, example, file_name=path, file_format="ONNX", **data.input_grid(args))
        if run := onnx_runner(path):
            runners["ONNX Runtime"] = run
    labels, found = predictions(runners, dataset)
    for first, second in itertools.combinations(found, 2):
        print(f"{first} and {second} agree on {np.mean(found[first] == found[second]):.4f}")
    for name, classes in found.items():
        print(f"{name} accuracy {np.mean(classes == labels):.4f}")
    print(f"test accuracy {np.mean(found['int8'] == labels):.4f}")
