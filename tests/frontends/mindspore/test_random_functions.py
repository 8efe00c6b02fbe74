"""The random functions' distributions, and how seeds and generators fix them."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, mint, nn, ops
from scipy import stats

pytestmark = pytest.mark.usefixtures("release_2")
N = 4000
WEIGHTS = np.array([1, 0, 5, 2], "f4")


@pytest.fixture(autouse=True)
def seeded():
    ms.manual_seed(5)


def zeros(dtype="f4"):
    return Tensor(np.zeros(N, dtype))


def truncated(low, high):
    parameters = (Tensor(x, ms.float32) for x in (1, 2, low, high))
    return ops.ParameterizedTruncatedNormal()((1, N), *parameters)


def assert_frequencies(drawn, chances):
    counts = np.bincount(drawn.asnumpy().astype(int).ravel(), minlength=len(chances))
    assert len(counts) == len(chances)
    assert not counts[chances == 0].any()
    expected = chances[chances > 0].astype("f8")
    expected *= counts.sum() / expected.sum()
    assert stats.chisquare(counts[chances > 0], expected).pvalue > 1e-3


CONTINUOUS = {
    "rand": (lambda: mint.rand(N), stats.uniform()),
    "uniform_": (lambda: zeros("f8").uniform_(-1, 3), stats.uniform(-1, 4)),
    "normal": (lambda: mint.normal(zeros() + 2, 3.0), stats.norm(2, 3)),
    "log_normal": (lambda: zeros().log_normal(0.5, 2.0), stats.lognorm(2, scale=np.exp(0.5))),
    "exponential_": (lambda: zeros().exponential_(4), stats.expon(scale=0.25)),
    "cauchy": (lambda: zeros().cauchy(1.0, 2.0), stats.cauchy(1, 2)),
    "laplace": (lambda: ops.laplace((N,), Tensor(1.0), Tensor(2.0)), stats.laplace(1, 2)),
    "gamma": (lambda: ops.gamma((N,), Tensor(0.4), Tensor(2.0)), stats.gamma(0.4, scale=2)),
    "truncated": (lambda: ops.TruncatedNormal()((N,)), stats.truncnorm(-2, 2)),
    "far tail": (lambda: truncated(21, 25), stats.truncnorm(10, 12, 1, 2)),
    "wide integers": (lambda: ops.randint(-(2**40), 2**40, (N,)), stats.uniform(-(2**40), 2**41)),
    "whole type": (lambda: ops.NonDeterministicInts()((N,)), stats.uniform(-(2.0**63), 2.0**64)),
}
DISCRETE = {
    "randint": (lambda: mint.randint(1, 4, size=(N,)), [0, 1, 1, 1]),
    "tensor limits": (lambda: ops.UniformInt()((N,), Tensor(1), Tensor(4)), [0, 1, 1, 1]),
    "low bits": (lambda: zeros("i8").random_() % 4, [1, 1, 1, 1]),
    "random_ of a mask": (lambda: zeros("?").random_(), [1, 1]),
    "bernoulli": (lambda: mint.bernoulli(zeros() + 0.25), [3, 1]),
    "multinomial": (lambda: ops.multinomial(Tensor(WEIGHTS), N), WEIGHTS),
    "first of a row": (lambda: mint.multinomial(Tensor([WEIGHTS] * N), 2)[:, 0], WEIGHTS),
    "categorical": (lambda: ops.random_categorical(ops.log(Tensor([WEIGHTS])) + 99, N), WEIGHTS),
    "poisson": (
        lambda: ops.poisson((N,), Tensor(2.5)).clamp(max=6),
        [*stats.poisson.pmf(range(6), 2.5), stats.poisson.sf(5, 2.5)],
    ),
    "log-uniform": (
        lambda: ops.log_uniform_candidate_sampler(Tensor([[0]]), 1, N, False, 4)[0],
        np.log1p(1 / np.arange(1, 5)),
    ),
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distributions(name):
    draw, expected = CONTINUOUS[name]
    assert stats.kstest(draw().asnumpy().ravel().astype("f8"), expected.cdf).pvalue > 1e-3


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_distributions(name):
    draw, chances = DISCRETE[name]
    assert_frequencies(draw(), np.array(chances))


def test_poisson_at_extreme_rates():
    drawn = ops.random_poisson(Tensor([400]), Tensor([0, 1e-9, 1e6])).asnumpy()
    assert not drawn[:, :2].any()
    assert stats.kstest(drawn[:, 2], stats.norm(1e6, 1e3).cdf).pvalue > 1e-3


def test_float16_stays_below_the_upper_limit():
    assert ops.rand(50_000, dtype=ms.float16).max() < 1


def test_choices_without_replacement_are_distinct():
    assert sorted(ops.randperm(37).tolist()) == list(range(37))
    assert ops.randperm(0).shape == (0,)
    rows = np.arange(20).reshape(10, 2).tolist()
    mixed = ops.shuffle(Tensor(rows)).tolist()
    assert sorted(mixed) == rows != mixed
    assert sorted(mint.multinomial(Tensor(WEIGHTS), 3).tolist()) == [0, 2, 3]
    padded = ops.Randperm(6, -1)(Tensor([4])).tolist()
    assert (sorted(padded[:4]), padded[4:]) == ([0, 1, 2, 3], [-1, -1])


@pytest.mark.parametrize("count", [2, 5, 40])
def test_a_choice_with_a_mask_takes_true_elements_once(count):
    mask = np.arange(24).reshape(2, 3, 4) % 7 == 1
    places, is_found = (x.asnumpy() for x in ops.choice_with_mask(Tensor(mask), count))
    assert is_found.tolist() == [n < 4 for n in range(count)]
    assert mask[tuple(places[is_found].T)].all()
    assert len(np.unique(places[is_found], axis=0)) == min(count, 4)
    assert not places[~is_found].any()


def test_candidates_can_avoid_the_true_classes():
    drawn, of_true, of_drawn = ops.UniformCandidateSampler(1, 3, True, 5, 0, True)(
        Tensor([[1], [3]])
    )
    assert sorted(drawn.tolist()) == [0, 2, 4]
    np.testing.assert_allclose([*of_true.asnumpy().ravel(), *of_drawn.asnumpy()], 0.6)


def test_expected_counts_of_unique_candidates_match_how_often_they_come():
    every = Tensor([list(range(30))])
    step = ms.jit(lambda: ops.log_uniform_candidate_sampler(every, 30, 10, True, 30))
    seen, expected = np.zeros(30), np.zeros(30)
    for _ in range(100):
        drawn, counts, _ = step()
        seen[drawn.asnumpy()] += 1
        expected += counts.asnumpy()[0]
    assert seen.sum() == 1000
    np.testing.assert_allclose(seen.reshape(3, 10).sum(1), expected.reshape(3, 10).sum(1), 0.15)


def test_a_compiled_step_draws_anew_and_as_eager_code_does(device, compilations):
    class Noise(nn.Cell):
        def __init__(self):
            super().__init__()
            self.generator = ms.Generator().manual_seed(3)

        def construct(self, x):
            own = mint.rand(4, generator=self.generator)
            return own, ops.multinomial(x, 4), ops.random_poisson((1,), x), ops.randint(0, 2**40, 4)

    def three_calls(function):
        ms.set_seed(1)
        return [[y.tolist() for y in function(Tensor(WEIGHTS))] for _ in range(3)]

    compiled = three_calls(Noise())
    assert compilations() == 1
    assert all(a != b for a, b in zip(compiled[0], compiled[1], strict=True))
    assert compiled == three_calls(Noise().construct)


def test_a_generator_has_its_own_stream_which_can_be_saved():
    generator = ms.Generator().manual_seed(2**40 + 7)
    default_state = ms.get_rng_state()
    mint.randn(3, generator=generator)
    state, first = generator.get_state(), mint.randperm(9, generator=generator).tolist()
    assert generator.seed() == generator.initial_seed()
    generator.set_state(state)
    assert generator.initial_seed() == 2**40 + 7
    assert mint.randperm(9, generator=generator).tolist() == first
    assert ms.get_rng_state().tolist() == default_state.tolist()


def test_the_default_state_can_be_restored():
    assert ms.manual_seed(14).initial_seed() == ms.initial_seed() == 14
    state, first = ms.get_rng_state(), ops.rand(3).tolist()
    assert ms.seed() == ms.initial_seed()
    ms.set_rng_state(state)
    assert ops.rand(3).tolist() == first


def test_seeding_inside_a_compiled_function_happens_in_order():
    generator = ms.Generator()

    @ms.jit
    def twice():
        return [mint.rand(3, generator=generator.manual_seed(4)) for _ in range(2)]

    wanted = mint.rand(3, generator=ms.Generator().manual_seed(4)).tolist()
    assert [x.tolist() for x in (*twice(), *twice())] == [wanted] * 4


def test_the_gradient_reaches_a_normal_distributions_parameters():
    def draw(mean, std):
        return mint.normal(mean, std).sum()

    total, (by_mean, by_std) = ms.value_and_grad(draw, (0, 1))(ops.zeros(3), ops.ones(3))
    assert by_mean.tolist() == [1, 1, 1]
    assert float(by_std.sum()) == pytest.approx(float(total))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.randint(3, 3, (2,)), "must be below"),
        (lambda: ops.rand(-1), "negative extent"),
        (lambda: mint.randint(3), "an upper limit"),
        (lambda: mint.randn(2, dtype=ms.int32), "gives floats"),
        (lambda: mint.rand(2, generator=3), "must be a Generator"),
        (lambda: ops.bernoulli(zeros(), 1.5), "from 0 to 1"),
        (lambda: mint.multinomial(Tensor(WEIGHTS), 5), "without replacement"),
        (lambda: ops.multinomial(Tensor([1.0, -1.0]), 1), "not negative"),
        (lambda: ms.jit(ops.multinomial)(zeros(), 1), "positive sum"),
        (lambda: ops.random_gamma((2,), Tensor([0.0])), "must be positive"),
        (lambda: ms.Generator().set_state(zeros()), "16 bytes"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
