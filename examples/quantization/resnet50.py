"""Quantization-aware training of ResNet-50, on one rank or many (`gradloom run -n 2`)."""

import data
import recipe
from mindspore import context, nn, set_seed
from mindspore.common import initializer as weight_init
from mindspore.communication.management import get_group_size, get_rank, init
from mindspore.context import ParallelMode
from mindspore.ops import operations as P
from mindspore.parallel._auto_parallel_context import auto_parallel_context
from mindspore.train.quant import quant
from mindspore.train.quant.quant_utils import load_nonquant_param_into_quant_net
from mindspore.train.serialization import load_checkpoint


def conv_bn(inputs, outputs, size, stride=1, **options):
    return nn.Conv2dBnAct(inputs, outputs, size, stride, "pad", size // 2, has_bn=True, **options)


class Bottleneck(nn.Cell):
    def __init__(self, inputs, hidden, stride):
        super().__init__()
        outputs = 4 * hidden
        self.body = nn.SequentialCell(
            [
                conv_bn(inputs, hidden, 1, activation="relu"),
                conv_bn(hidden, hidden, 3, stride, activation="relu"),
                conv_bn(hidden, outputs, 1),
            ]
        )
        self.shortcut = conv_bn(inputs, outputs, 1, stride) if inputs != outputs else None
        # Conversion sees neither `+` nor a bare ReLU, so the block's result is quantized by hand.
        self.relu = nn.ActQuant(nn.ReLU())

    def construct(self, x):
        return self.relu(self.body(x) + (x if self.shortcut is None else self.shortcut(x)))


class ResNet50(nn.Cell):
    def __init__(self, width, channels, classes, small_images):
        super().__init__()
        if small_images:
            layers = [conv_bn(channels, width, 3, 2, activation="relu")]
        else:
            layers = [conv_bn(channels, width, 7, 2, activation="relu"), nn.MaxPool2d(3, 2, "same")]
        inputs = width
        for stage, blocks in enumerate([3, 4, 6, 3]):
            for block in range(blocks):
                layers.append(Bottleneck(inputs, width << stage, 2 if stage and not block else 1))
                inputs = 4 * width << stage
        self.features = nn.SequentialCell(layers)
        self.mean = P.ReduceMean()
        self.head = nn.DenseBnAct(inputs, classes, after_fake=False)

    def construct(self, x):
        return self.head(self.mean(self.features(x), (2, 3)))


def initialize(network):
    def fill(parameter, rule):
        parameter.set_data(weight_init.initializer(rule, parameter.shape, parameter.dtype))

    for _, cell in network.cells_and_names():
        if isinstance(cell, nn.Conv2d):
            fill(cell.weight, weight_init.XavierUniform())
        elif isinstance(cell, nn.Dense):
            fill(cell.weight, weight_init.TruncatedNormal())
        elif isinstance(cell, Bottleneck):
            # Blocks that start close to the identity let so deep a network learn at once.
            fill(cell.body[-1].batchnorm.gamma, 0.1)


def main():
    parser = recipe.argument_parser(__doc__, epochs=4, rate=0.05)
    parser.add_argument("--width", type=int, help="the stem's channels: 64, or 8 for IDX files")
    parser.add_argument("--pretrained", metavar="CKPT", help="start from this float checkpoint")
    args = parser.parse_args()
    context.set_context(mode=context.GRAPH_MODE)
    set_seed(args.seed)
    init()
    rank, ranks = get_rank(), get_group_size()
    if ranks > 1:
        context.set_auto_parallel_context(
            device_num=ranks,
            parallel_mode=ParallelMode.DATA_PARALLEL,
            gradients_mean=True,
            parameter_broadcast=True,
        )
        auto_parallel_context().set_all_reduce_fusion_split_indices([107, 160])
    train_set = data.create_dataset(args, True, rank, ranks)
    channels, classes = data.channels_and_classes(args)
    width = args.width or (64 if args.image_folder else 8)
    network = ResNet50(width, channels, classes, small_images=not args.image_folder)
    initialize(network)

    network = quant.convert_quant_network(
        network,
        bn_fold=True,
        freeze_bn=args.epochs * train_set.get_dataset_size() * 9 // 10,
        per_channel=[True, False],
        symmetric=[True, False],
    )
    if args.pretrained:
        # Matching is by position, so the few ranges that exist before conversion would mislead it.
        floats = load_checkpoint(args.pretrained, choice_func=lambda name: "fake_quant" not in name)
        load_nonquant_param_into_quant_net(network, floats, ["step"])
    saved = load_checkpoint(args.resume) if args.resume else {}
    schedule = args.epochs, args.rate
    recipe.train(
        network, train_set, classes, *schedule, "resnet50", args.checkpoints, saved, quiet=rank > 0
    )
    if rank == 0:
        recipe.deploy(network, args)


if __name__ == "__main__":
    main()
