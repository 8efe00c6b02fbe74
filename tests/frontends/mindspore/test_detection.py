"""A detector's operators as its training step uses them: compiled, and on many boxes."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops
from support.onnx_runtime import op_counts, run_model


def boxes_and_scores(count):
    """With many equal scores."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 60, (count, 2))
    sizes, scores = rng.uniform(5, 30, (count, 2)), rng.integers(0, count // 3, (count, 1))
    return np.float32(np.c_[corners, corners + sizes, scores])


class Proposals(nn.Cell):
    def construct(self, rows):
        _, best = ops.TopK(sorted=True)(rows[:, 4], 40)
        ranked, _, stays = ops.NMSWithMask(0.3)(rows[best])
        return ranked, stays


def proposals(rows):
    ranked, stays = rows[np.argsort(-rows[:, 4], kind="stable")[:40]], []
    areas = (ranked[:, 2:4] - ranked[:, :2]).prod(1)
    for i, box in enumerate(ranked):
        sides = np.minimum(box[2:4], ranked[:i, 2:4]) - np.maximum(box[:2], ranked[:i, :2])
        shared = sides.clip(0).prod(1)
        stays.append(not (shared / (areas[i] + areas[:i] - shared) > 0.3)[stays].any())
    return ranked, np.array(stays)


def test_proposals_are_the_best_boxes_that_overlap_no_better_one(device):
    rows = boxes_and_scores(300)
    np.testing.assert_equal([x.asnumpy() for x in Proposals()(Tensor(rows))], proposals(rows))


def test_proposals_export_to_a_file_that_does_not_grow_with_the_anchors(tmp_path):
    onnx, sizes = pytest.importorskip("onnx"), []
    for rows in map(boxes_and_scores, (100, 5000)):
        net = Proposals()
        net.set_inputs(Tensor(rows))
        ms.export(net, Tensor(rows), file_name=str(tmp_path / "net"), file_format="ONNX")
        model = onnx.load(tmp_path / "net.onnx")
        np.testing.assert_equal(run_model(model, rows), proposals(rows))
        sizes.append(op_counts(model)["Gather"])
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("descending", [False, True])
def test_a_long_sort_is_stable_and_passes_gradients_back(device, descending):
    x = np.random.default_rng(0).choice(np.float32([np.nan, -np.inf, 0, 1, 2]), (3, 70))
    order = np.argsort(np.nan_to_num(x, nan=3) * (1 - 2 * descending), kind="stable")

    def weighted(x):
        values, places = ops.sort(x, 1, descending)
        return values * ops.arange(70.0), places

    gradient, (places,) = ms.jit(ms.grad(weighted, has_aux=True))(Tensor(x))
    np.testing.assert_array_equal(places.asnumpy(), order)
    np.testing.assert_array_equal(gradient.asnumpy(), np.argsort(order))


class JoinsNothing(nn.Cell):
    def __init__(self, ending):
        super().__init__()
        self.ending = ending

    def construct(self, x):
        masks = ops.stop_gradient(ops.Concat()(()))
        return self.ending(x, ops.Squeeze()(ops.Cast()(masks, ms.bool_)))


def test_graph_mode_lets_an_unused_result_join_nothing():
    ms.set_context(mode=ms.GRAPH_MODE)
    assert JoinsNothing(lambda x, _: x + x)(Tensor([1.0])).item() == 2


@pytest.mark.parametrize(
    ("mode", "ending"),
    [
        (ms.PYNATIVE_MODE, lambda x, _: x),
        (ms.GRAPH_MODE, lambda x, masks: (x, masks)),
        (ms.GRAPH_MODE, lambda x, masks: x * masks),
        (ms.GRAPH_MODE, lambda x, masks: x * masks.shape[0]),
        (ms.GRAPH_MODE, lambda x, masks: [ops.assign(x, masks), x][1]),
    ],
)
def test_otherwise_joining_nothing_is_an_error_at_its_line(mode, ending):
    ms.set_context(mode=mode)
    line = JoinsNothing.construct.__code__.co_firstlineno + 1
    with pytest.raises(ValueError, match=f"test_detection.py:{line}: Concat needs"):
        JoinsNothing(ending)(Tensor([1.0]))
