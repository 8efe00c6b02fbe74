"""A short BN-Inception: parallel branches joined by `splice`, trained with Nesterov momentum."""

import cntk as C
import cntk.io.transforms as xforms
from cntk.layers import (
    AveragePooling,
    BatchNormalization,
    Convolution2D,
    Dense,
    GlobalAveragePooling,
    MaxPooling,
)

import fashion
import loops
from fashion import CLASSES, SIDE


def unit(x, filters, size, stride=1):
    conv = Convolution2D(
        (size, size), filters, init=C.he_normal(), pad=True, strides=stride, bias=False
    )
    return C.relu(BatchNormalization(map_rank=1, normalization_time_constant=1024)(conv(x)))


def wide_branches(x, filters, stride):
    single = unit(unit(x, filters, 1), filters, 3, stride)
    double = unit(unit(unit(x, filters, 1), filters, 3), filters, 3, stride)
    return single, double


def inception(x, filters):
    pooled = unit(AveragePooling((3, 3), strides=(1, 1), pad=True)(x), filters, 1)
    return C.splice(unit(x, filters, 1), *wide_branches(x, filters, 1), pooled, axis=0)


def reduction(x, filters):
    pooled = MaxPooling((3, 3), strides=(2, 2), pad=True)(x)
    return C.splice(*wide_branches(x, filters, 2), pooled, axis=0)


def bn_inception(x):
    x = inception(unit(x, 32, 3, stride=2), 16)
    x = inception(reduction(x, 32), 32)
    return Dense(CLASSES, init=C.normal(0.01))(GlobalAveragePooling()(x))


def main():
    args = fashion.argument_parser(__doc__, epochs=3, minibatch_size=50).parse_args()
    train_set, test_set = fashion.load(args, "train"), fashion.load(args, "t10k")

    features = C.input_variable((1, SIDE, SIDE), name="features")
    labels = C.input_variable(CLASSES, name="labels")
    z = bn_inception(features * (1 / fashion.DEVIATION))
    criteria = C.cross_entropy_with_softmax(z, labels), C.classification_error(z, labels)
    learner = C.nesterov(
        z.parameters,
        C.learning_parameter_schedule([0.5, 0.5, 0.1]),
        C.momentum_schedule(0.9),
        l2_regularization_weight=1e-4,
    )
    printer = C.logging.ProgressPrinter(tag="Training", num_epochs=args.epochs)
    trainer = C.Trainer(z, criteria, learner, printer)

    finish = [xforms.scale(width=SIDE, height=SIDE, channels=1), fashion.subtract_mean(train_set)]
    crop = xforms.crop(
        "randomarea", area_ratio=(0.8, 1.0), aspect_ratio=(0.9, 1.0), jitter_type="uniratio"
    )
    reader = fashion.image_source(train_set, [crop, *finish], training=True)
    inputs = {"features": features, "labels": labels}
    loops.train(trainer, reader, inputs, args.epochs, len(train_set[0]), args.minibatch_size)
    error = loops.test_error(trainer, fashion.image_source(test_set, finish, False), inputs)
    print(f"test error {error:.2%}")


if __name__ == "__main__":
    main()
