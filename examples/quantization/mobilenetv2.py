"""Train MobileNetV2 in float, go on with quantization-aware training, and run it in int8."""

import data
import recipe
from mindspore import Model, context, nn, set_seed
from mindspore.ops import operations as P
from mindspore.train.quant import quant
from mindspore.train.serialization import load_checkpoint

# The stem's channels and stride; each stage's expansion, channels, blocks and stride; the head's.
FULL = (
    (32, 2),
    [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ],
    1280,
)
SMALL = (32, 2), [(1, 16, 1, 1), (4, 32, 2, 2), (4, 48, 1, 1)], 192


def conv_bn(inputs, outputs, size, stride=1, group=1, activation="relu6"):
    return nn.Conv2dBnAct(
        inputs,
        outputs,
        size,
        stride,
        pad_mode="pad",
        padding=size // 2,
        group=group,
        weight_init="he_normal",
        has_bn=True,
        activation=activation,
    )


class InvertedResidual(nn.Cell):
    def __init__(self, inputs, outputs, stride, expansion):
        super().__init__()
        hidden = inputs * expansion
        layers = [conv_bn(inputs, hidden, 1)] if expansion > 1 else []
        layers.append(conv_bn(hidden, hidden, 3, stride, group=hidden))
        layers.append(conv_bn(hidden, outputs, 1, activation=None))
        self.body = nn.SequentialCell(layers)
        # Conversion quantizes the result of an operator that is an attribute, and not that of `+`.
        self.add = P.TensorAdd() if stride == 1 and inputs == outputs else None

    def construct(self, x):
        return self.body(x) if self.add is None else self.add(x, self.body(x))


class MobileNetV2(nn.Cell):
    def __init__(self, layout, width, channels, classes):
        super().__init__()

        def scaled(count):
            return max(round(count * width / 8), 1) * 8

        (stem, stride), stages, head = layout
        inputs = scaled(stem)
        layers = [conv_bn(channels, inputs, 3, stride)]
        for expansion, outputs, blocks, stride in stages:
            for step in [stride] + [1] * (blocks - 1):
                layers.append(InvertedResidual(inputs, scaled(outputs), step, expansion))
                inputs = scaled(outputs)
        self.features = nn.SequentialCell([*layers, conv_bn(inputs, scaled(head), 1)])
        self.mean = P.ReduceMean()
        self.head = nn.DenseBnAct(scaled(head), classes, after_fake=False)

    def construct(self, x):
        return self.head(self.mean(self.features(x), (2, 3)))


def main():
    parser = recipe.argument_parser(__doc__, epochs=2, rate=0.005)
    parser.add_argument("--float-epochs", type=int, default=10)
    parser.add_argument("--float-rate", type=float, default=0.2)
    parser.add_argument("--width", type=float, default=1.0, help="multiplies the channels")
    args = parser.parse_args()
    context.set_context(mode=context.GRAPH_MODE)
    set_seed(args.seed)
    train_set, test_set = data.create_dataset(args, True), data.create_dataset(args, False)
    channels, classes = data.channels_and_classes(args)
    network = MobileNetV2(FULL if args.image_folder else SMALL, args.width, channels, classes)

    saved = load_checkpoint(args.resume) if args.resume else {}
    if not any(name.endswith("minq") for name in saved):
        schedule = args.float_epochs, args.float_rate
        recipe.train(network, train_set, classes, *schedule, "float", args.checkpoints, saved)
        model = Model(network, recipe.SmoothedCrossEntropy(classes), metrics={"accuracy"})
        print(f"float accuracy {model.eval(test_set)['accuracy']:.4f}")
        saved = {}

    network = quant.convert_quant_network(
        network,
        bn_fold=True,
        freeze_bn=args.epochs * train_set.get_dataset_size() // 4,
        per_channel=[True, False],
        symmetric=[True, False],
    )
    schedule = args.epochs, args.rate
    recipe.train(network, train_set, classes, *schedule, "quant", args.checkpoints, saved)
    recipe.deploy(network, args)


if __name__ == "__main__":
    main()
