"""ResNet-20 or ResNet-110 on one rank or many, with quantized gradients or block momentum."""

import time

import cntk as C
import cntk.io.transforms as xforms
from cntk.train.distributed import (
    Communicator,
    block_momentum_distributed_learner,
    data_parallel_distributed_learner,
)

import fashion
import loops
import networks
from fashion import CLASSES, SIDE

BLOCKS_PER_STAGE = {"resnet20": 3, "resnet110": 18}


def create_readers(args, train_set, test_set):
    if args.reader == "ctf":
        shuffled = not args.in_order
        return fashion.text_source(train_set, True, shuffled), fashion.text_source(test_set, False)
    finish = [xforms.scale(width=SIDE, height=SIDE, channels=1), fashion.subtract_mean(train_set)]
    return (
        fashion.image_source(train_set, [fashion.random_crop(), *finish], True, not args.in_order),
        fashion.image_source(test_set, finish, False),
    )


def create_learner(args, parameters, epoch_size):
    # The last third of the run is at a tenth of the rate.
    rate, first_part = 1 / 128, max(1, epoch_size * args.epochs * 2 // 3)
    local = C.momentum_sgd(
        parameters,
        C.learning_parameter_schedule_per_sample([rate, rate / 10], epoch_size=first_part),
        C.momentum_schedule(0.9),
        l2_regularization_weight=1e-4,
    )
    if args.block_size:
        return block_momentum_distributed_learner(
            local, block_size=args.block_size, distributed_after=args.warm_up
        )
    return data_parallel_distributed_learner(
        local, num_quantization_bits=args.quantization_bits, distributed_after=args.warm_up
    )


def parse_arguments():
    parser = fashion.argument_parser(__doc__, epochs=3, minibatch_size=64)
    parser.add_argument("--network", choices=sorted(BLOCKS_PER_STAGE), default="resnet20")
    parser.add_argument("--reader", choices=["images", "ctf"], default="images")
    parser.add_argument("--in-order", action="store_true", help="do not shuffle")
    exchange = parser.add_mutually_exclusive_group()
    exchange.add_argument("--quantization-bits", type=int, choices=[1, 2, 4, 8, 32], default=32)
    exchange.add_argument("--block-size", type=int, help="samples in a block of block momentum")
    parser.add_argument("--warm-up", type=int, default=0, help="samples before ranks share work")
    parser.add_argument("--checkpoint", help="a file to save to every epoch, and to resume from")
    return parser.parse_args()


def main():
    args, rank = parse_arguments(), Communicator.rank()
    train_set, test_set = fashion.load(args, "train"), fashion.load(args, "t10k")
    train_reader, test_reader = create_readers(args, train_set, test_set)
    epoch_size = len(train_set[0])

    features = C.input_variable((1, SIDE, SIDE), name="features")
    labels = C.input_variable(CLASSES, name="labels")
    centred = features - fashion.MEAN if args.reader == "ctf" else features
    z = networks.resnet(centred * (1 / fashion.DEVIATION), BLOCKS_PER_STAGE[args.network], CLASSES)
    criteria = C.cross_entropy_with_softmax(z, labels), C.classification_error(z, labels)
    printers = [] if rank else [C.logging.ProgressPrinter(tag="Training", num_epochs=args.epochs)]
    trainer = C.Trainer(z, criteria, create_learner(args, z.parameters, epoch_size), printers)

    start = time.time()
    C.training_session(
        trainer=trainer,
        mb_source=train_reader,
        mb_size=args.minibatch_size,
        model_inputs_to_streams={
            features: train_reader.streams.features,
            labels: train_reader.streams.labels,
        },
        max_samples=epoch_size * args.epochs,
        progress_frequency=epoch_size,
        checkpoint_config=args.checkpoint and C.CheckpointConfig(args.checkpoint, epoch_size),
    ).train()
    seconds = time.time() - start

    error = loops.test_error(trainer, test_reader, {"features": features, "labels": labels})
    if rank == 0:
        print(f"test error {error:.2%} after {seconds:.1f} s of training")
    Communicator.finalize()


if __name__ == "__main__":
    main()
