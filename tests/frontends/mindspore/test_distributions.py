"""`nn.probability.distribution`, against SciPy."""

import mindspore as ms
import mindspore.nn.probability.distribution as msd
import numpy as np
import pytest
from mindspore import Tensor
from scipy import stats

CHANCES = [0.2, 0.5, 0.3]
CASES = {
    "Normal": ((1.0, 2.0), stats.norm(1, 2), (0.5, 3.0), stats.norm(0.5, 3)),
    "Uniform": ((0.0, 1.5), stats.uniform(0, 1.5), (-1.0, 2.0), stats.uniform(-1, 3)),
    "Bernoulli": ((0.3,), stats.bernoulli(0.3), (0.6,), stats.bernoulli(0.6)),
    "Categorical": (
        (CHANCES,),
        stats.rv_discrete(values=(range(3), CHANCES)),
        (CHANCES[::-1],),
        stats.rv_discrete(values=(range(3), CHANCES[::-1])),
    ),
}


def log_density(peer):
    return getattr(peer, "logpdf", None) or peer.logpmf


@pytest.mark.parametrize("name", CASES)
def test_measures(name):
    own, peer, other, other_peer = CASES[name]
    x = np.float32([0, 1])
    crossed = -peer.expect(log_density(other_peer))
    measures = [
        ("mean", (), peer.mean()),
        ("sd", (), peer.std()),
        ("entropy", (), peer.entropy()),
        ("log_prob", (Tensor(x),), log_density(peer)(x)),
        ("survival_function", (Tensor(x),), peer.sf(x)),
        ("cross_entropy", (name, *other), crossed),
        ("kl_loss", (name, *other), crossed - peer.entropy()),
    ]
    whole, bare = getattr(msd, name)(*own), getattr(msd, name)()
    for method, args, wanted in measures:
        for found in getattr(whole, method)(*args), bare(method, *args, *own):
            np.testing.assert_allclose(found.asnumpy(), wanted, 1e-5, 1e-6, err_msg=method)
    samples = whole.sample((4000,))
    assert (samples.dtype, whole.sample().shape) == (whole.dtype, ())
    found = samples.asnumpy().mean(), samples.asnumpy().std()
    np.testing.assert_allclose(found, (peer.mean(), peer.std()), atol=peer.std() / 10)


def test_classes_are_drawn_for_each_row_from_a_mask():
    allowed = Tensor([[0, 1, 0], [0, 0, 2], [1, 0, 0]], ms.int32)
    assert msd.Categorical().sample((5,), allowed).asnumpy().tolist() == [[1, 2, 0]] * 5
    assert msd.Categorical().mode(allowed).asnumpy().tolist() == [1, 2, 0]


def test_bad_and_missing_parameters_are_named():
    with pytest.raises(ValueError, match="'sd' must be above 0"):
        msd.Normal(0.0, -1.0)
    with pytest.raises(ValueError, match="Normal needs 'sd'"):
        msd.Normal(0.0).mean()
    with pytest.raises(ValueError, match="only with a Normal"):
        msd.Normal(0.0, 1.0).kl_loss("Uniform", 0.0, 1.0)
