"""Train a narrow ShuffleNetV2 on Fashion-MNIST with RMSProp, saving a checkpoint every epoch."""

import images
import mindspore as ms
from mindspore import nn, ops
from mindspore.train import CheckpointConfig, LossMonitor, Model, ModelCheckpoint, TimeMonitor


def conv_bn(inputs, outputs, size, stride=1, groups=1):
    conv = nn.Conv2d(
        inputs, outputs, size, stride, "pad", size // 2, group=groups, weight_init="he_normal"
    )
    return [conv, nn.BatchNorm2d(outputs)]


def pointwise(inputs, outputs):
    return [*conv_bn(inputs, outputs, 1), nn.ReLU()]


def depthwise(channels, stride):
    return conv_bn(channels, channels, 3, stride, groups=channels)


class Unit(nn.Cell):
    """Works on half of the channels, unless it changes their number, and then mixes the halves."""

    def __init__(self, inputs, outputs):
        super().__init__()
        half, self.widens = outputs // 2, inputs != outputs
        entry = pointwise(inputs if self.widens else half, half)
        self.main = nn.SequentialCell(
            entry + depthwise(half, 2 if self.widens else 1) + pointwise(half, half)
        )
        if self.widens:
            self.side = nn.SequentialCell(depthwise(inputs, 2) + pointwise(inputs, half))

    def construct(self, x):
        kept, x = (self.side(x), x) if self.widens else ops.chunk(x, 2, axis=1)
        n, c, h, w = kept.shape
        return ops.stack((kept, self.main(x)), axis=2).reshape(n, 2 * c, h, w)


class ShuffleNetV2(nn.Cell):
    def __init__(self, repeats, widths=(24, 48, 96), classes=10):
        super().__init__()
        layers = [*conv_bn(1, widths[0], 3), nn.ReLU()]
        for inputs, outputs in [widths[:2], widths[1:]]:
            layers += [Unit(inputs, outputs)] + [Unit(outputs, outputs) for _ in range(repeats)]
        self.features = nn.SequentialCell(layers + pointwise(widths[-1], 2 * widths[-1]))
        self.classifier = nn.Dense(2 * widths[-1], classes)

    def construct(self, x):
        return self.classifier(self.features(x).mean(axis=(2, 3)))


def parameter_groups(network):
    """Only filters and matrices decay."""
    parameters = network.trainable_params()
    return [
        {"params": [x for x in parameters if x.ndim > 1], "weight_decay": 1e-4},
        {"params": [x for x in parameters if x.ndim == 1]},
        {"order_params": parameters},
    ]


def main():
    parser = images.argument_parser(__doc__, epochs=8, batch_size=50)
    parser.add_argument("--repeats", type=int, default=2, help="plain units in each stage")
    parser.add_argument("--checkpoints", default="checkpoints", help="where to save")
    parser.add_argument("--resume", metavar="CKPT", help="go on from this checkpoint")
    args = parser.parse_args()
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(args.seed)
    train_set = images.load(args.data, "train", args.batch_size, mirror=True)
    steps = train_set.get_dataset_size()

    network = ShuffleNetV2(args.repeats)
    rates = nn.cosine_decay_lr(0.0, 0.01, args.epochs * steps, 1, args.epochs * steps)
    optimizer = nn.RMSProp(parameter_groups(network), rates, momentum=0.9, epsilon=1e-2)
    metrics = {"accuracy": nn.Top1CategoricalAccuracy(), "loss": nn.Loss()}
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    model = Model(network, loss, optimizer, metrics)
    if args.resume:
        # The optimizer's moments and its place in the schedule come back too.
        ms.load_checkpoint(
            args.resume, model.train_network, choice_func=lambda n: n != "learning_rate"
        )
    done = int(optimizer.global_step.asnumpy()[0]) // steps

    config = CheckpointConfig(save_checkpoint_steps=steps, keep_checkpoint_max=2)
    saver = ModelCheckpoint("shufflenetv2", args.checkpoints, config)
    if done < args.epochs:
        callbacks = [LossMonitor(steps), TimeMonitor(), saver]
        model.train(args.epochs, train_set, callbacks, dataset_sink_mode=True, initial_epoch=done)
    results = model.eval(images.load(args.data, "t10k", 250))
    print(f"test loss {results['loss']:.4f}\ntest accuracy {results['accuracy']:.4f}")


if __name__ == "__main__":
    main()
