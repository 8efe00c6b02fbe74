"""Train a small residual network on Fashion-MNIST."""

import images
import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.train import Callback, Model
from rich.progress import Progress, TimeElapsedColumn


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
    def __enter__(self):
        self.bar = Progress(*Progress.get_default_columns()[:3], TimeElapsedColumn())
        self.task = self.bar.add_task("compiling", total=None)
        self.bar.start()
        return self

    def __exit__(self, *error):
        self.bar.stop()

    def on_train_step_end(self, run_context):
        run = run_context.original_args()
        text = f"epoch {run.cur_epoch_num}/{run.epoch_num}  loss {float(run.net_outputs):.3f}"
        total = run.epoch_num * run.batch_num
        self.bar.update(self.task, description=text, completed=run.cur_step_num, total=total)


def one_cycle(peak, steps):
    """A rate for each step: up for the first fifth, then down to zero."""
    return np.interp(np.arange(steps), [-1, steps / 5, steps], [0, peak, 0]).tolist()


def main():
    args = images.argument_parser(__doc__, epochs=10, batch_size=50).parse_args()
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(args.seed)
    train_set = images.load(args.data, "train", args.batch_size, mirror=True)
    test_set = images.load(args.data, "t10k", 250)

    network = SmallResNet()
    rates = one_cycle(0.03, args.epochs * train_set.get_dataset_size())
    optimizer = nn.Momentum(network.trainable_params(), rates, 0.9, weight_decay=5e-3)
    model = Model(network, nn.CrossEntropyLoss(label_smoothing=0.1), optimizer, {"accuracy"})
    model.train(args.epochs, train_set, [ProgressBar()], dataset_sink_mode=True)
    print(f"test accuracy {model.eval(test_set)['accuracy']:.4f}")


if __name__ == "__main__":
    main()
