"""Fast R-CNN on a frozen copy of a classifier. One reader joins images, regions and classes."""

import cntk as C
import cntk.io.transforms as xforms
import numpy as np
from cntk.io import CTFDeserializer, ImageDeserializer, StreamDef, StreamDefs
from PIL import Image

import detection
import fashion
import loops
from detection import CLASSES, OBJECTS, SIDE

REGIONS, MOST_SCENES = 16, 1000


def propose(truth, random):
    """Half of the regions lie near a garment and half anywhere, as a region search would give."""
    count = REGIONS // 2
    near = truth[np.arange(count) % OBJECTS, :4] + random.randint(-3, 4, (count, 4))
    corners = random.randint(SIDE - 16, size=(count, 2))
    anywhere = np.hstack([corners, corners + random.randint(12, 32, (count, 2))])
    return np.vstack([near, anywhere]).clip(0, SIDE - 1)


def write_scenes(folder, images, labels):
    random, lines = np.random.RandomState(0), {"map.txt": [], "rois.ctf": [], "classes.ctf": []}
    for index, (pixels, truth) in enumerate(detection.scenes(images, labels, MOST_SCENES)):
        Image.fromarray(pixels).save(str(folder / f"{index}.png"))
        regions = propose(truth, random)
        classes, _ = detection.match(regions, truth)
        lines["map.txt"].append(f"{index}\t.../{index}.png\t0\n")
        for name, values in (("rois", regions), ("classes", classes)):
            text = " ".join(f"{value:g}" for value in values.ravel())
            lines[name + ".ctf"].append(f"{index} |{name} {text}\n")
    for name, content in lines.items():
        (folder / name).write_text("".join(content))


def create_reader(data, training):
    folder = fashion.cached(write_scenes, *data)
    image = StreamDef(field="image", transforms=[xforms.scale(SIDE, SIDE, channels=1)])
    rois = StreamDef(field="rois", shape=REGIONS * 4)
    classes = StreamDef(field="classes", shape=REGIONS * CLASSES)
    files = [
        ImageDeserializer(str(folder / "map.txt"), StreamDefs(image=image)),
        CTFDeserializer(str(folder / "rois.ctf"), StreamDefs(rois=rois)),
        CTFDeserializer(str(folder / "classes.ctf"), StreamDefs(classes=classes)),
    ]
    return fashion.source(files, training)


def main():
    args = detection.argument_parser(__doc__, epochs=3, minibatch_size=4).parse_args()
    train_set, test_set = fashion.load(args, "train"), fashion.load(args, "t10k")
    backbone = detection.load_backbone(args)

    image = C.input_variable((1, SIDE, SIDE), name="image")
    rois = C.input_variable((REGIONS, 4), name="rois")
    classes = C.input_variable((REGIONS, CLASSES), name="classes")
    regions = detection.describe_regions(backbone, detection.frozen_features(backbone, image), rois)
    z = detection.linear(regions, CLASSES, "classifier")
    loss = C.reduce_mean(C.cross_entropy_with_softmax(z, classes, axis=1))
    error = C.reduce_mean(C.classification_error(z, classes, axis=1))

    rates = C.learning_parameter_schedule([0.02, 0.02, 0.005])
    learner = C.momentum_sgd(z.parameters, rates, C.momentum_schedule(0.9))
    printer = C.logging.ProgressPrinter(tag="Training", num_epochs=args.epochs)
    trainer = C.Trainer(z, (loss, error), learner, printer)

    inputs = {"image": image, "rois": rois, "classes": classes}
    epoch_size = min(len(train_set[0]) // OBJECTS, MOST_SCENES)
    reader = create_reader(train_set, training=True)
    loops.train(trainer, reader, inputs, args.epochs, epoch_size, args.minibatch_size)
    test_reader = create_reader(test_set, training=False)
    error = loops.test_error(trainer, test_reader, inputs, args.minibatch_size)
    print(f"test error {error:.2%} of regions")


if __name__ == "__main__":
    main()
