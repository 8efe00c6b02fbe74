"""The metrics of rankings, segmentations, language and several labels, over two batches."""
# reference: mindspore-2.10
# options: --mindspore 2

import numpy as np
from mindspore import Tensor, nn, train

from probe import data, record


def run(metric, *batches):
    metric.clear()
    for batch in batches:
        metric.update(*batch)
    return metric.eval()


def classes(seed, count, *shape):
    return np.random.RandomState(seed).randint(0, count, shape)


scored = [(abs(data(n, 8, 3)).round(1), np.roll([0, 1, 1, 2, 0, 2, 2, 1], n)) for n in (1, 2)]
masks = [(classes(n, 2, 4, 3, 5), classes(n + 2, 2, 4, 3, 5)) for n in (1, 2)]

for mode in ("no_norm", "target", "prediction", "all"):
    record("matrix_" + mode, run(train.ConfusionMatrix(3, mode), *scored))
record(
    "matrix_binary", run(train.ConfusionMatrix(2, threshold=0.8), (data(3, 9), classes(3, 2, 9)))
)
for rate in "tpr tnr ppv npv fnr fpr fdr for pt ts acc ba f1 mcc fm bm mk".split():
    record(rate, run(train.ConfusionMatrixMetric(True, rate), *masks))
for decrease in ("mean", "sum"):
    metric = train.ConfusionMatrixMetric(False, "false omission rate", True, decrease)
    record("by_sample_" + decrease, run(metric, *masks, (masks[0][0][:2] * 0 + 1, masks[0][1][:2])))
for name in ("precision", "recall"):
    record(
        name,
        run(train.get_metric_fn(name, "multilabel"), *((a[..., 0], b[..., 0]) for a, b in masks)),
    )
record("dice", run(train.Dice(), *masks))

for number, curve in enumerate(
    zip(*run(train.ROC(3), scored[0], (data(3, 3, 3), np.array([2, 0, 1]))))
):
    record("roc_%d" % number, curve)
    record("auc_%d" % number, train.auc(*curve[:2]))
record("roc_binary", run(train.ROC(pos_label=2), (scored[0][0][:, 0], scored[0][1])))
record("auc_reordered", train.auc(data(4, 5), data(5, 5), reorder=True))

record("perplexity", run(train.Perplexity(ignore_label=1), *scored))
texts = [([list("abcabd"), list("ba")], [[list("abcabcx"), list("cabd")], [list("bad")]])] * 2
for order, smooth in [(1, False), (3, True), (4, False)]:
    record("bleu_%d" % order, run(train.BleuScore(order, smooth), *texts))

blobs = np.zeros((2, 9, 10), int)
blobs[0, 1:6, 2:8], blobs[1, 3:9, 1:5], blobs[1, 0, 9] = 2, 2, 2
lines = np.zeros((2, 3, 9), int)
lines[0, 1, :7], lines[1, 1, 3:5] = 2, 2
for name, maps in [("blobs", blobs), ("lines", lines), ("noise", classes(6, 3, 2, 4, 5, 6))]:
    metrics = [
        train.HausdorffDistance(percentile=80.0, directed=True),
        train.HausdorffDistance(crop=False),
    ]
    for norm in ("euclidean", "chessboard", "taxicab"):
        metrics.append(train.HausdorffDistance(norm, 60.0))
        metrics += [train.MeanSurfaceDistance(symmetric, norm) for symmetric in (False, True)]
        metrics.append(train.RootMeanSquareDistance(True, norm))
    record(name, [run(metric, (maps[0], maps[1], 2)) for metric in metrics])

record("cosine", run(train.CosineSimilarity(), (data(7, 3, 4),)))
record("dot", run(train.CosineSimilarity("dot", "mean", False), (data(7, 3, 4),)))
net = nn.SequentialCell(nn.Flatten(), nn.Dense(20, 3, Tensor(data(8, 3, 20)), Tensor(data(9, 3))))
image = net, data(10, 1, 4, 5), np.array(2)
record("occlusion", run(train.OcclusionSensitivity(0.5, 1, 7), image))
record("occlusion_box", run(train.OcclusionSensitivity(b_box=[1, 2, -1, 3]), image))
