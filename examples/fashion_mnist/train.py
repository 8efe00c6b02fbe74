"""Train a small residual network on Fashion-MNIST, quantize it, and run it in int8."""

import time

import images
import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.train import Callback, Model
from rich import box
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Column, Table

from gradloom.frontends import quantize, to_int8

COLUMNS = "accuracy", "weights", "images a second"


def conv_bn(inputs, outputs, size, stride=1):
    conv = nn.Conv2d(inputs, outputs, size, stride, "pad", size // 2, weight_init="he_normal")
    return nn.SequentialCell(conv, nn.BatchNorm2d(outputs))


class Block(nn.Cell):
    """Halves the height and the width."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.first = conv_bn(inputs, outputs, 3, stride=2)
        self.second = conv_bn(outputs, outputs, 3)
        self.shortcut = conv_bn(inputs, outputs, 1, stride=2)

    def construct(self, x):
        return ops.relu(self.second(ops.relu(self.first(x))) + self.shortcut(x))


class SmallResNet(nn.Cell):
    def __init__(self, classes=10):
        super().__init__()
        self.stem = conv_bn(1, 16, 3)
        self.blocks = nn.SequentialCell(Block(16, 32), Block(32, 64))
        self.dropout = nn.Dropout(p=0.3)
        self.classifier = nn.Dense(64 * 7 * 7, classes, weight_init="normal", bias_init="zeros")

    def construct(self, x):
        features = self.blocks(ops.relu(self.stem(x)))
        return self.classifier(self.dropout(ops.flatten(features)))


class ProgressBar(Callback):
    def __init__(self, title):
        self.title = title

    def __enter__(self):
        self.bar = Progress(*Progress.get_default_columns()[:3], TimeElapsedColumn())
        self.task = self.bar.add_task(f"{self.title}: compiling", total=None)
        self.bar.start()
        return self

    def __exit__(self, *error):
        self.bar.stop()

    def on_train_step_end(self, run_context):
        run = run_context.original_args()
        text = f"epoch {run.cur_epoch_num}/{run.epoch_num}  loss {float(run.net_outputs):.3f}"
        total = run.epoch_num * run.batch_num
        self.bar.update(
            self.task, description=f"{self.title}: {text}", completed=run.cur_step_num, total=total
        )


def one_cycle(peak, steps):
    """A rate for each step: up for the first fifth, then down to zero."""
    return np.interp(np.arange(steps), [-1, steps / 5, steps], [0, peak, 0]).tolist()


def train(network, dataset, epochs, peak, title):
    rates = one_cycle(peak, epochs * dataset.get_dataset_size())
    optimizer = nn.Momentum(network.trainable_params(), rates, 0.9, weight_decay=5e-3)
    model = Model(network, nn.CrossEntropyLoss(label_smoothing=0.1), optimizer)
    model.train(epochs, dataset, [ProgressBar(title)], dataset_sink_mode=True)


def measure(network, batches):
    """The accuracy, and the images a second in the fastest pass. The first pass also compiles."""
    network.set_train(False)
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        scores = [network(x).asnumpy() for x, _ in batches]
        seconds.append(time.perf_counter() - start)
    correct = np.concatenate(scores).argmax(1) == np.concatenate([y.asnumpy() for _, y in batches])
    return correct.mean(), len(correct) / min(seconds)


def main():
    args = images.argument_parser(__doc__, epochs=10, batch_size=50).parse_args()
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(args.seed)
    train_set = images.load(args.data, "train", args.batch_size, mirror=True)
    test_batches = list(images.load(args.data, "t10k", 250).create_tuple_iterator())
    example, _ = next(train_set.create_tuple_iterator())

    network = SmallResNet()
    train(network, train_set, args.epochs, 0.03, "float")
    float_bytes = sum(x.asnumpy().nbytes for x in network.get_parameters())
    rows = [("float", float_bytes, *measure(network, test_batches))]

    # From here on the script is Gradloom's own: MindSpore cannot quantize plain layers.
    quantized = quantize(network, example)
    train(quantized, train_set, max(args.epochs // 5, 1), 0.002, "quantization-aware")
    rows.append(("fake-quant", float_bytes, *measure(quantized, test_batches)))
    integer = to_int8(quantized, example)
    rows.append(("int8", integer.report.weight_bytes, *measure(integer, test_batches)))

    print(integer.report)
    table = Table("model", *(Column(x, justify="right") for x in COLUMNS), box=box.SIMPLE)
    for name, size, accuracy, speed in rows:
        table.add_row(name, f"{accuracy:.4f}", f"{size / 1000:.0f} kB", f"{speed:,.0f}")
    Console().print(table)
    print(f"test accuracy {accuracy:.4f}")


if __name__ == "__main__":
    main()
