"""A small convolutional network, trained from a text file."""

import cntk as C
from cntk.layers import Convolution2D, Dense, Dropout, MaxPooling

import fashion
import loops
from fashion import CLASSES, SIDE


def convnet(features):
    """The layers have names, so that the detectors can cut the trained network apart."""
    x = (features - fashion.MEAN) * (1 / fashion.DEVIATION)
    with C.layers.default_options(activation=C.relu, init=C.he_normal()):
        x = Convolution2D((5, 5), 16, pad=True, name="conv1")(x)
        x = MaxPooling((2, 2), strides=(2, 2), name="pool1")(x)
        x = Convolution2D((3, 3), 32, pad=True, name="conv2")(x)
        x = MaxPooling((2, 2), strides=(2, 2), name="pool2")(x)
        x = Dense(96, name="hidden")(x)
    return Dense(CLASSES, name="scores")(Dropout(0.25)(x))


def train(args, epochs, minibatch_size, tag="Training"):
    """The trained model and its test error."""
    train_set, test_set = fashion.load(args, "train"), fashion.load(args, "t10k")
    features = C.input_variable((1, SIDE, SIDE), name="features")
    labels = C.input_variable(CLASSES, name="labels")
    z = convnet(features)
    criteria = C.cross_entropy_with_softmax(z, labels), C.classification_error(z, labels)
    learner = C.momentum_sgd(
        z.parameters,
        C.learning_parameter_schedule([0.1, 0.1, 0.03]),
        C.momentum_schedule(0.9),
        l2_regularization_weight=5e-4,
    )
    trainer = C.Trainer(z, criteria, learner, C.logging.ProgressPrinter(tag=tag, num_epochs=epochs))
    C.logging.log_number_of_parameters(z)

    inputs = {"features": features, "labels": labels}
    reader = fashion.text_source(train_set, training=True)
    loops.train(trainer, reader, inputs, epochs, len(train_set[0]), minibatch_size)
    return z, loops.test_error(trainer, fashion.text_source(test_set, training=False), inputs)


def main():
    parser = fashion.argument_parser(__doc__, epochs=4, minibatch_size=50)
    parser.add_argument("--save", help="a file for the trained model")
    args = parser.parse_args()
    model, error = train(args, args.epochs, args.minibatch_size)
    print(f"test error {error:.2%}")
    if args.save:
        model.save(args.save)


if __name__ == "__main__":
    main()
