"""Random tensors. Dropout has a file of its own."""

import functools
import inspect
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics.argument_types import Extents
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.arrays.sampling import distributions, random_choices
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._api.spellings import Meaning, expose
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore.common.generator import Generator
from gradloom.frontends.mindspore.common.seed import _stream_for


def _stream(*, seed: int = 0, seed2: int = 0, generator: Any = None) -> RandomStream:
    if generator is None:
        return _stream_for(0 if seed == -1 else seed, seed2)  # Some ops say "no seed" with -1.
    if not isinstance(generator, Generator):
        raise bad_type(f"'generator' must be a Generator, not {type(generator).__name__}")
    return generator._stream


_SEEDING = inspect.signature(_stream).parameters


@functools.cache
def _seeded(meaning: Meaning) -> Meaning:
    """The meaning, with seeds or a generator in place of its stream."""

    def draw(*args: Any, **seeding: Any) -> Any:
        return meaning(_stream(**seeding), *args)

    _, *others = inspect.signature(meaning).parameters.values()
    vars(draw)["__signature__"] = inspect.Signature([*others, *_SEEDING.values()])
    draw.__doc__ = meaning.__doc__
    return draw


def _integers_by_position(stream: RandomStream, given: Any, dtype: DType = DType.I64) -> Value:
    """From a lower limit, which may be left out, an upper one and a shape."""
    if len(given) not in (2, 3):
        raise bad_type("expected an optional lower limit, an upper limit, and a shape or a tensor")
    low, high, shape = (0, *given)[-3:]
    return distributions.integers(stream, checks.extents(shape), low, high, dtype)


def _integers_like(stream: RandomStream, given: Any, dtype: DType | None = None) -> Value:
    """From a tensor, a lower limit, which may be left out, and an upper one."""
    if not given or not isinstance(given[0], Value):
        raise bad_type("the first argument must be a tensor")
    x, *limits = given
    return _integers_by_position(stream, (*limits, x.shape), dtype or x.dtype)


def _truncated_normal_rows(
    stream: RandomStream, shape: Extents, mean: Value, stdevs: Value, min: Value, max: Value
) -> Value:
    """Each parameter is a scalar, or has an element for each position on the first axis."""
    parameters = (mean, stdevs, min, max)
    if not shape or any(x.shape not in ((), (1,), shape[:1]) for x in parameters):
        raise bad_value(f"each parameter must have one element, or one for each row of {shape}")
    mean, stdevs, min, max = (
        ops.reshape(x, (x.type.size, *[1] * (len(shape) - 1))) for x in parameters
    )
    return distributions.truncated_normal(stream, shape, mean, stdevs, min, max, mean.dtype)


_SEEDS = "(seed=0, seed2=0)"
_SELF = "shape=self.shape, dtype=self.dtype"
_INPUT = "shape=input.shape, dtype=input.dtype"
_LIKE = "shape=input.shape, dtype=dtype or input.dtype"
_FLOATS_LIKE = f"{_LIKE} if dtype or input.is_floating_point() else float32"
_LIMITS = "low=from_, high=to"

expose(
    _seeded(distributions.uniform),
    ops=f"""UniformReal{_SEEDS}(shape); rand(*size, dtype=None, seed=None) -> shape=size or 1;
        rand_like(input, seed=None, *, dtype=None) -> {_FLOATS_LIKE};
        uniform(shape, minval, maxval, seed=None, dtype=float32);
        uniform_ext(tensor, a, b, generator=None) -> shape=tensor.shape, dtype=tensor.dtype""",
    mint=f"""rand(*size, generator=None, dtype=None, device=None);
        rand_like(input, *, dtype=None, device=None) -> {_FLOATS_LIKE}""",
    method=f"""uniform(from_=0.0, to=1.0, generator=None) -> {_LIMITS}, {_SELF};
        uniform_(from_=0, to=1, *, generator=None) -> {_LIMITS}, {_SELF}""",
    numpy="rand(*shape, dtype=float32) -> shape=shape or 1",
)
expose(
    _seeded(distributions.normal),
    ops=f"""StandardNormal{_SEEDS}(shape); standard_normal(shape, seed=None);
        also: standard_normal(shape, seed=None, seed2=0);
        randn(*size, dtype=None, seed=None) -> shape=size or 1, dtype=dtype or float32;
        randn_like(input, seed=None, *, dtype=None) -> shape=input.shape, dtype=dtype or float32;
        normal(shape, mean, stddev, seed=None)""",
    mint=f"""randn(*size: int | tuple | Tensor, generator=None, dtype=None, device=None)
            -> dtype=dtype or float32;
        also: randn(size: tuple, dtype: Type);
        randn_like(input, *, dtype=None, device=None) -> {_FLOATS_LIKE};
        normal(mean=0.0, std=1.0, size=None, generator=None)
            -> shape=() if size is None else size, dtype=None""",
    method=f"normal_(mean=0, std=1, *, generator=None) -> {_SELF}",
    numpy="randn(*shape, dtype=float32) -> shape=shape or 1",
)
expose(
    _seeded(distributions.integers),
    ops=f"""UniformInt{_SEEDS}(shape, minval, maxval)
            -> low=minval, seed=seed + seed2, seed2=0, dtype=getattr(minval, "dtype", int32);
        randint(low, high, size, seed=None, *, dtype=None);
        randint_like(input, low, high, seed=None, *, dtype=None) -> {_LIKE}""",
    mint=f"""also: randint(high, size, *, generator=None, dtype=None, device=None) -> low=0;
        also: randint(low, high, size, *, generator=None, dtype=None, device=None);
        also: randint_like(input, high, *, dtype=None, device=None) -> low=0, {_LIKE};
        also: randint_like(input, low, high, *, dtype=None, device=None) -> {_LIKE}""",
    numpy="""randint(minval, maxval=None, shape=None, dtype=int32)
        -> low=0 if maxval is None else minval, high=minval if maxval is None else maxval,
        shape=1 if shape is None else shape""",
)
expose(
    _seeded(_integers_by_position), mint="randint(*args, generator=None, dtype=None, device=None)"
)
expose(_seeded(_integers_like), mint="randint_like(*args, dtype=None, device=None)")
expose(
    _seeded(distributions.integers_of_type),
    ops="NonDeterministicInts(dtype=int64)(shape)",
    method=f"random_(from_=0, to=None, *, generator=None) -> {_LIMITS}, {_SELF}",
)
expose(
    _seeded(distributions.bernoulli),
    ops=f"""Bernoulli(seed=-1, offset=0)(x, p=0.5) -> shape=x.shape, dtype=x.dtype, seed2=offset;
        bernoulli(input, p=0.5, seed=None) -> {_INPUT};
        bernoulli_ext(input, *, generator=None) -> p=input, {_INPUT}""",
    mint=f"bernoulli(input, *, generator=None) -> p=input, {_INPUT}",
    method=f"""bernoulli(*, generator=None) -> p=self, {_SELF};
        also: bernoulli(p=0.5, seed=None) -> {_SELF};
        bernoulli_(p=0.5, *, generator=None) -> {_SELF}""",
)
expose(
    _seeded(distributions.exponential),
    method=f"exponential_(lambd=1, *, generator=None) -> rate=lambd, {_SELF}",
)
for _meaning, _text in (
    (distributions.uniform, f"uniform_(input, from_=0, to=1, *, generator=None) -> {_LIMITS},"),
    (distributions.normal, "normal_(input, mean=0, std=1, *, generator=None) ->"),
    (distributions.bernoulli, "bernoulli_(input, p=0.5, *, generator=None) ->"),
    (distributions.exponential, "exponential_(input, lambd=1, *, generator=None) -> rate=lambd,"),
    (
        distributions.integers_of_type,
        f"random_(input, from_=0, to=None, *, generator=None) -> {_LIMITS},",
    ),
):
    expose(_seeded(_meaning), ops=f"{_text} {_INPUT}", in_place=True)

expose(
    _seeded(distributions.log_normal),
    ops=f"LogNormalReverse(mean=1.0, std=2.0)(input) -> {_INPUT}",
    method=f"log_normal(mean=1.0, std=2.0) -> {_SELF}",
)
expose(
    _seeded(distributions.cauchy),
    ops="Cauchy(size, median=0.0, sigma=1.0)()",
    method=f"cauchy(median=0.0, sigma=1.0) -> {_SELF}",
)
expose(
    _seeded(distributions.laplace),
    ops=f"""StandardLaplace{_SEEDS}(shape); standard_laplace(shape, seed=None);
        laplace(shape, mean, lambda_param, seed=None)""",
)
expose(
    _seeded(distributions.truncated_normal),
    ops="""TruncatedNormal(dtype: Type = float32, seed=0, seed2=0)(shape);
        TruncatedNormal(seed: int = 0, dtype=float32)(shape)""",
)
expose(
    _seeded(_truncated_normal_rows),
    ops=f"ParameterizedTruncatedNormal{_SEEDS}(shape, mean, stdevs, min, max)",
)
expose(
    _seeded(distributions.gamma),
    ops=f"""Gamma{_SEEDS}(shape, alpha, beta); gamma(shape, alpha, beta, seed=None);
        RandomGamma{_SEEDS}(shape, alpha) -> for_each=True;
        random_gamma(shape, alpha, seed=None) -> for_each=True""",
)
expose(
    _seeded(distributions.poisson),
    ops=f"""Poisson{_SEEDS}(shape, mean); poisson(shape, mean, seed=None);
        RandomPoisson(seed=0, seed2=0, dtype=int64)(shape, rate) -> for_each=True;
        random_poisson(shape, rate, seed=None, dtype=float32) -> for_each=True""",
)

expose(
    _seeded(random_choices.permutation),
    ops="""RandpermV2(seed=0, offset=0, dtype=int64)(n) -> seed2=offset;
        randperm(n, seed=0, offset=0, dtype=int64) -> seed2=offset""",
    mint="randperm(n, *, generator=None, dtype=int64)",
)
expose(
    _seeded(random_choices.padded_permutation),
    ops="Randperm(max_length=1, pad=-1, dtype=int32)(n)",
)
expose(_seeded(random_choices.shuffled), ops=f"RandomShuffle{_SEEDS}(x); shuffle(x, seed=None)")
expose(
    _seeded(random_choices.among_true),
    ops="""RandomChoiceWithMask(count=256, seed=0, seed2=0)(input_x);
        choice_with_mask(input_x, count=256, seed=None)""",
)
expose(
    _seeded(random_choices.multinomial),
    ops="""Multinomial(seed=0, seed2=0, dtype=int32)(x, num_samples);
        Multinomial(seed=0)(x, num_samples);
        multinomial(input, num_samples, replacement=True, seed=None);
        multinomial(inputs, num_sample, replacement=True, seed=0);
        MultinomialWithReplacement(numsamples, replacement=False)(x, seed, offset)
            -> seed2=offset, dtype=int64;
        multinomial_with_replacement(x, seed, offset, numsamples, replacement=False)
            -> seed2=offset, dtype=int64""",
    mint="multinomial(input, num_samples, replacement=False, *, generator=None) -> dtype=int64",
    method="multinomial(num_samples, replacement=True, seed=None)",
)
expose(
    _seeded(random_choices.categorical),
    ops="""RandomCategorical(dtype=int64)(logits, num_sample, seed=0);
        random_categorical(logits, num_sample, seed=0, dtype=int64)""",
    method="random_categorical(num_sample, seed=0, dtype=int64)",
)

_UNIFORM = "num_true, num_sampled, unique, range_max, seed=0, remove_accidental_hits=False"
_LOG_UNIFORM = "num_true=1, num_sampled=5, unique=True, range_max=5, seed=0"
expose(
    _seeded(random_choices.candidates),
    ops=f"""UniformCandidateSampler({_UNIFORM})(true_classes);
        uniform_candidate_sampler(true_classes, {_UNIFORM});
        LogUniformCandidateSampler({_LOG_UNIFORM})(true_classes) -> log_uniform=True;
        log_uniform_candidate_sampler(true_classes, {_LOG_UNIFORM}) -> log_uniform=True""",
)
expose(
    random_choices.accidental_hits,
    ops="ComputeAccidentalHits(num_true=1)(true_classes, sampled_candidates)",
)
