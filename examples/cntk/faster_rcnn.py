"""A small Faster R-CNN: proposal layers as user functions, and a learner of its own for biases."""

import cntk as C
import numpy as np
from cntk.io import MinibatchData, StreamInformation, UserMinibatchSource
from cntk.layers import Convolution2D, MaxPooling

import detection
import fashion
import loops
import proposals
from detection import CLASSES, OBJECTS, SIDE


class SceneSource(UserMinibatchSource):
    """One scene a minibatch, which is all that the proposal layers take."""

    def __init__(self, scenes):
        self.scenes, self.position = scenes, 0
        self.image = StreamInformation("image", 0, "dense", np.float32, (1, SIDE, SIDE))
        self.truth = StreamInformation("truth", 1, "dense", np.float32, (OBJECTS, 5))
        super().__init__()

    def stream_infos(self):
        return [self.image, self.truth]

    def next_minibatch(self, num_samples, input_map):
        pixels, truth = self.scenes[self.position]
        self.position = (self.position + 1) % len(self.scenes)
        values = {"image": pixels[None, None].astype(np.float32), "truth": truth[None]}
        return {
            variable: MinibatchData(C.Value(batch=values[stream.name]), 1, 1, self.position == 0)
            for variable, stream in input_map.items()
        }


def smooth_l1(gap):
    size = C.abs(gap)
    return C.element_select(C.less(size, 1), 0.5 * size * size, size - 0.5)


def proposal_network(feature_map, truth):
    """The proposed boxes, and the loss that teaches where to propose."""
    x = MaxPooling((2, 2), strides=(2, 2))(feature_map)
    x = Convolution2D((7, 7), 32, activation=C.relu, pad=True, init=C.normal(0.01))(x)
    scores = Convolution2D((1, 1), 1, init=C.normal(0.01))(x)
    offsets = Convolution2D((1, 1), 4, init=C.normal(0.01))(x)

    positive, weights, wanted = C.user_function(proposals.AnchorTargets(scores, truth)).outputs
    losses = C.softplus(scores) - positive * scores + positive * smooth_l1(offsets - wanted)
    return C.user_function(proposals.Proposals(scores, offsets)), C.reduce_sum(weights * losses)


def faster_rcnn(backbone, image, truth):
    """The proposals, the loss of both stages, and the share of regions given a wrong class."""
    feature_map = detection.frozen_features(backbone, image)
    boxes, proposal_loss = proposal_network(feature_map, truth)
    targets = C.user_function(proposals.ProposalTargets(boxes, truth))
    rois, classes, wanted, has_garment = targets.outputs

    regions = detection.describe_regions(backbone, feature_map, rois)
    scores = detection.linear(regions, CLASSES, "classifier")
    offsets = detection.linear(regions, 4, "regressor")
    class_loss = C.reduce_mean(C.cross_entropy_with_softmax(scores, classes, axis=1))
    box_loss = C.reduce_mean(has_garment * smooth_l1(offsets - wanted))
    error = C.reduce_mean(C.classification_error(scores, classes, axis=1))
    return boxes, proposal_loss + class_loss + box_loss, error


def create_learners(parameters):
    """Biases learn at twice the rate, and do not decay."""
    biases = [p for p in parameters if p.name == "b" or p.name.endswith(".b")]
    weights = [p for p in parameters if p not in biases]

    def learner(group, rate, decay):
        rates = C.learning_parameter_schedule_per_sample([rate, rate, rate / 4])
        return C.momentum_sgd(
            group, rates, C.momentum_schedule(0.9), l2_regularization_weight=decay
        )

    return [learner(weights, 0.005, 5e-4), learner(biases, 0.01, 0)]


def recall(boxes, image, scenes):
    """The share of garments found by the best proposals, as many of them as there are garments."""
    found = []
    for pixels, truth in scenes:
        proposed = boxes.eval({image: pixels[None, None].astype(np.float32)})[0]
        found.extend(detection.overlaps(truth, proposed[:OBJECTS]).max(axis=1) >= 0.5)
    return np.mean(found)


def main():
    args = detection.argument_parser(__doc__, epochs=3, minibatch_size=None).parse_args()
    np.random.seed(0)
    scenes = list(detection.scenes(*fashion.load(args, "train"), most=500))
    image = C.input_variable((1, SIDE, SIDE), name="image")
    truth = C.input_variable((OBJECTS, 5), name="truth")
    boxes, loss, error = faster_rcnn(detection.load_backbone(args), image, truth)

    printer = C.logging.ProgressPrinter(tag="Training", num_epochs=args.epochs)
    trainer = C.Trainer(None, (loss, error), create_learners(loss.parameters), printer)
    inputs = {"image": image, "truth": truth}
    loops.train(trainer, SceneSource(scenes), inputs, args.epochs, len(scenes), minibatch_size=1)

    test_scenes = detection.scenes(*fashion.load(args, "t10k"), most=200)
    print(f"test recall {recall(boxes, image, test_scenes):.2%} of garments")


if __name__ == "__main__":
    main()
