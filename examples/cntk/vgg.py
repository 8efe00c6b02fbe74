"""A narrow VGG from a list of layers, trained with Adam on augmented colour images."""

import cntk as C
import cntk.io.transforms as xforms
from cntk.layers import Convolution2D, Dense, Dropout, For, MaxPooling, Sequential

import fashion
import loops
from fashion import CLASSES

SIDE = 32


def stage(filters, convolutions):
    return Sequential(
        [
            For(range(convolutions), lambda: Convolution2D((3, 3), filters, pad=True)),
            MaxPooling((2, 2), strides=(2, 2)),
        ]
    )


def vgg(width):
    with C.layers.default_options(activation=C.relu, init=C.he_normal()):
        return Sequential(
            [
                stage(width, 2),
                stage(2 * width, 2),
                stage(4 * width, 3),
                For(range(2), lambda: [Dense(8 * width), Dropout(0.2)]),
                Dense(CLASSES, activation=None, init=C.normal(0.01)),
            ]
        )


def main():
    parser = fashion.argument_parser(__doc__, epochs=3, minibatch_size=50)
    parser.add_argument("--width", type=int, default=16, help="filters in the first stage")
    args = parser.parse_args()
    train_set, test_set = fashion.load(args, "train"), fashion.load(args, "t10k")

    features = C.input_variable((3, SIDE, SIDE), name="features")
    labels = C.input_variable(CLASSES, name="labels")
    z = vgg(args.width)((features - fashion.MEAN) * (1 / fashion.DEVIATION))
    criteria = C.cross_entropy_with_softmax(z, labels), C.classification_error(z, labels)
    rates = C.learning_parameter_schedule_per_sample([1e-3, 1e-3, 3e-4])
    learner = C.adam(z.parameters, rates, C.momentum_schedule(0.9), variance_momentum=0.999)
    printer = C.logging.ProgressPrinter(tag="Training", num_epochs=args.epochs)
    trainer = C.Trainer(z, criteria, learner, printer)

    scale = xforms.scale(width=SIDE, height=SIDE, channels=3)
    jitter = xforms.color(brightness_radius=0.1, contrast_radius=0.1)
    reader = fashion.image_source(train_set, [fashion.random_crop(), scale, jitter], True)
    inputs = {"features": features, "labels": labels}
    loops.train(trainer, reader, inputs, args.epochs, len(train_set[0]), args.minibatch_size)
    error = loops.test_error(trainer, fashion.image_source(test_set, [scale], False), inputs)
    print(f"test error {error:.2%}")


if __name__ == "__main__":
    main()
