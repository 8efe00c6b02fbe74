"""Losses."""

import math
from typing import Any

import numpy as np

from gradloom.frontends.cntk.initializer import glorot_normal
from gradloom.frontends.cntk.ops import math_functions, network, shapes
from gradloom.frontends.cntk.ops._criteria import cross_entropy_with_softmax, squared_error
from gradloom.frontends.cntk.ops.functions import Function, apply, as_function, as_variable, block
from gradloom.frontends.cntk.variables import UNKNOWN, Constant, Parameter, Variable, _Stored
from gradloom.frontends.common.script.location import bad_value

__all__ = [
    "binary_cross_entropy",
    "cosine_distance",
    "cosine_distance_with_negative_samples",
    "cross_entropy_with_softmax",
    "fmeasure",
    "hierarchical_softmax_layer",
    "lambda_rank",
    "nce_loss",
    "squared_error",
    "weighted_binary_cross_entropy",
]

_LEAST_CHANCE = 1e-6
"""It is added to each chance, so that a sure and wrong answer has a finite cost."""


def cosine_distance(x: Any, y: Any, name: str = "") -> Function:
    return apply("CosDistance", x, y, name=name)


def cosine_distance_with_negative_samples(
    x: Any, y: Any, shift: int, num_negative_samples: int, name: str = ""
) -> Function:
    return apply("CosDistanceWithNegativeSamples", x, y, shift, num_negative_samples, name=name)


def lambda_rank(output: Any, gain: Any, group: Any, name: str = "") -> Function:
    return apply("LambdaRank", output, gain, group, name=name)


def _surprise(chance: Any, target: Any) -> Any:
    of_one, of_zero = map(math_functions.log, (_LEAST_CHANCE + chance, 1 + _LEAST_CHANCE - chance))
    return -(target * of_one + (1 - target) * of_zero)


def binary_cross_entropy(output: Any, target: Any, name: str = "") -> Function:
    return block("BinaryCrossEntropy", _surprise, output, target, name=name)


def weighted_binary_cross_entropy(
    output: Any, target: Any, weight: Any, name: str = ""
) -> Function:
    return apply("Logistic", output, target, weight, name=name)


def fmeasure(output: Any, target: Any, beta: float = 1) -> Any:
    """One less the F-measure, of each channel if these are images."""
    axes = [1, 2] if len(target.shape) == 3 else None
    hits, found, wanted = (shapes.reduce_sum(x, axes) for x in (output * target, output, target))
    precision, recall = hits / found, hits / wanted
    return 1 - (1 + beta**2) * precision * recall / (beta**2 * precision + recall)


def nce_loss(
    weights: Any,
    biases: Any,
    inputs: Any,
    labels: Any,
    noise_distribution: Any,
    num_samples: int = 32,
    allow_duplicates: bool = True,
    seed: int | None = None,
    name: str = "",
) -> Function:
    """Noise-contrastive estimation. A minibatch shares its noise, and no other row is touched."""
    weights, biases, inputs = map(as_variable, (weights, biases, inputs))
    given = as_function(noise_distribution).eval().ravel()
    _fit_to_classes(weights, biases, inputs, len(given))
    expected = network.random_sample_inclusion_frequency(
        given, num_samples, allow_duplicates
    ).eval()
    # A class without any chance is never drawn, so it only needs finite numbers.
    chances, expected = given / given.sum(), np.maximum(expected, np.finfo(np.float32).tiny)
    noise, log_prior, importance = (
        Constant(x, dtype=inputs.dtype)
        for x in (chances, np.log(expected)[:, None], (chances / expected)[:, None])
    )

    def loss(w: Variable, b: Variable, x: Variable, y: Variable) -> Any:
        drawn = network.random_sample(noise, num_samples, allow_duplicates, seed)
        own_bias, own_prior = (shapes.reshape(y @ column, ()) for column in (b, log_prior))
        bias, prior, share = (shapes.reshape(drawn @ c, -1) for c in (b, log_prior, importance))
        true, false = (
            shapes.reduce_sum(x * (y @ w)) + own_bias,
            network.times_transpose(x, drawn @ w) + bias,
        )
        on_noise = shapes.reduce_sum(share * math_functions.log_add_exp(false, prior))
        on_label = math_functions.log_add_exp(true, own_prior) - true
        return on_label + num_samples * (on_noise - chances @ np.log(expected))

    return block("NCE", loss, weights, biases, inputs, labels, name=name)


def _fit_to_classes(weights: Variable, biases: Variable, inputs: Variable, classes: int) -> None:
    """Settles the extents that are still to be inferred, and checks the others."""
    width = weights.shape[-1] if inputs.shape == UNKNOWN else inputs.shape[-1]
    for what, x, shape in (
        ("weights", weights, (classes, width)),
        ("biases", biases, (classes, 1)),
    ):
        if isinstance(x, _Stored):
            x._settle(shape)
        if x.shape != shape or min(shape) < 0:
            raise bad_value(f"nce_loss needs {what} of a known shape {shape}, not {x.shape}")


def hierarchical_softmax_layer(
    input_var: Any, label_index: Any, label_dim: int, label_classes: int | None = None
) -> tuple[Any, Function, list[Any]]:
    """A softmax over classes of labels, and then one within the class.

    It gives the label's probability, those of the classes, and those of each class's labels.
    """
    classes = label_classes or math.ceil(math.sqrt(label_dim))
    width, members = input_var.shape[0], math.ceil(label_dim / classes)
    sizes = {
        "w1": (width, classes),
        "b1": (classes,),
        "w2s": (classes, width, members),
        "b2s": (classes, members),
    }
    outer_weights, outer_bias, inner_weights, inner_bias = (
        Parameter(shape, glorot_normal(), name=f"hsoftmax_{key}") for key, shape in sizes.items()
    )
    of_classes = shapes.softmax(outer_bias + input_var @ outer_weights)

    def of_members(number: Any) -> Any:
        """The probabilities of one class's labels."""
        hot = shapes.one_hot(number, classes)
        weights = shapes.reshape(network.times(hot, inner_weights, 2), (width, members))
        scores = shapes.reshape(hot @ inner_bias, members) + input_var @ weights
        return shapes.softmax(scores) * shapes.reduce_sum(hot * of_classes)

    number = math_functions.floor((label_index + 0.5) / members)
    member = shapes.one_hot(math_functions.round(label_index - number * members), members)
    of_label = network.times_transpose(member, of_members(number))
    return of_label, of_classes, [of_members(Constant(n)) for n in range(classes)]
