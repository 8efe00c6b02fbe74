"""The spread and bounds of every initializer, which hold for any random generator."""

# reference: cntk-2.7
import cntk as C
import numpy as np
from cntk.layers import BatchNormalization, Convolution2D, ConvolutionTranspose2D, Dense, Embedding

from probe import record


def spread(name, values):
    record(name + "/deviation", values.std(), rtol=0.04, atol=0)
    record(name + "/mean", values.mean() / values.std(), rtol=0, atol=0.06)
    record(name + "/flat", bool(np.abs(values).max() < 1.85 * values.std()))


image = C.input_variable((20, 5, 5))
for name in ("glorot_uniform", "glorot_normal", "xavier", "he_uniform", "he_normal"):
    make = getattr(C.initializer, name)
    spread(name + " matrix", C.parameter((100, 400), init=make()).value)
    spread(name + " scaled", C.parameter((100, 400), init=make(scale=3)).value)
    spread(name + " rank 4", C.parameter((40, 20, 5, 5), init=make()).value)
    spread(name + " Dense", Dense(50, init=make())(image).W.value)
    spread(name + " Convolution", Convolution2D(5, 60, init=make())(image).W.value)
    spread(
        name + " ConvolutionTranspose", ConvolutionTranspose2D(5, 60, init=make())(image).W.value
    )
spread("uniform", C.parameter((100, 400), init=C.uniform(0.5)).value)
spread("normal", Dense(50, init=C.normal(0.01))(image).W.value)
spread(
    "truncated_normal",
    C.parameter((100, 400), init=C.initializer.truncated_normal(0.5, seed=1)).value,
)
spread("Dense default", Dense(50)(image).W.value)
spread("Convolution default", Convolution2D(5, 60)(image).W.value)
spread("Embedding default", Embedding(400)(C.input_variable(100)).E.value)


def draw(**options):
    return C.parameter((8, 8), init=C.he_normal(**options)).value


record("same seed, same values", np.array_equal(draw(seed=7), draw(seed=7)))
record("no seed, same values", np.array_equal(draw(), draw()))
record("bias", Dense(3, init_bias=0.1)(image).b.value)
norm = BatchNormalization(map_rank=1, init_scale=2)(C.input_variable((3, 2, 2)))
for v in norm.parameters + norm.constants:
    record("BatchNormalization " + v.name, v.value)
