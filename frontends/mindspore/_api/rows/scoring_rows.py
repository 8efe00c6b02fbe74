"""Primitives that score predictions."""

from gradloom.frontends.common.arrays.losses import edit_distance
from gradloom.frontends.common.arrays.statistics import histograms
from gradloom.frontends.mindspore._api.spellings import compiled, expose

expose(
    histograms.confusion_matrix,
    ops="ConfusionMatrix(num_classes, dtype='int32')(labels, predictions, weights=None)",
)
expose(
    compiled(edit_distance.between_sparse),
    ops="""EditDistance(normalize=True)(hypothesis_indices, hypothesis_values, hypothesis_shape,
        truth_indices, truth_values, truth_shape)""",
)
