"""Wide & Deep on generated clicks: FTRL for the wide part, and LazyAdam for the deep one."""

import argparse

import mindspore as ms
import mindspore.dataset as ds
from clicks import FIELDS, clicks
from mindspore import Model, Tensor, context, nn
from mindspore.communication import get_group_size, get_rank, init
from mindspore.train.callback import LossMonitor


class WideAndDeep(nn.Cell):
    def __init__(self, vocabulary, width):
        super().__init__()
        self.wide = nn.EmbeddingLookup(vocabulary, 1, "zeros")
        self.embedding = nn.EmbeddingLookup(vocabulary, width)
        self.deep = nn.SequentialCell(
            nn.Flatten(),
            nn.Dense(FIELDS * width, 64, "he_normal", activation="relu"),
            nn.Dense(64, 32, "he_normal", activation="relu"),
            nn.Dense(32, 1, "he_normal"),
        )

    def construct(self, ids):
        return self.wide(ids).sum(1) + self.deep(self.embedding(ids))


class Step(nn.Cell):
    """One backward pass feeds both optimizers."""

    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.loss = nn.WithLossCell(net, nn.BCEWithLogitsLoss())
        deep = net.embedding.trainable_params() + net.deep.trainable_params()
        self.ftrl = nn.FTRL(net.wide.trainable_params(), 1e-4, learning_rate=0.05, l1=1e-6)
        self.adam = nn.LazyAdam(deep, learning_rate=2e-3)
        self.weights = ms.ParameterTuple([*self.ftrl.parameters, *self.adam.parameters])
        self.reducer = nn.DistributedGradReducer(self.weights, mean=True)

    def construct(self, ids, clicked):
        loss, grads = ms.value_and_grad(self.loss, None, self.weights)(ids, clicked)
        grads = self.reducer(grads)
        self.ftrl(grads[:1])
        self.adam(grads[1:])
        return loss


def area_under_curve(scores, clicked):
    """The chance that a click is ranked above a non-click."""
    places = scores.ravel().argsort().argsort()[clicked.ravel() > 0]
    hits, misses = len(places), clicked.size - len(places)
    return (places.sum() - hits * (hits - 1) / 2) / (hits * misses)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vocabulary", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=8)
    parser.add_argument("--samples", type=int, default=200_000)
    parser.add_argument("--batch-size", type=int, default=512, help="over all ranks")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--save", metavar="CKPT")
    args = parser.parse_args()

    init()
    rank, ranks = get_rank(), get_group_size()
    context.set_auto_parallel_context(parallel_mode="data_parallel", device_num=ranks)
    ms.set_seed(0)
    net = WideAndDeep(args.vocabulary, args.width)
    # On several ranks, each holds a stripe of these tables and of their optimizers' state.
    net.wide.set_param_ps()
    net.embedding.set_param_ps()

    columns = clicks(args.samples, args.vocabulary, seed=1)
    data = ds.NumpySlicesDataset(
        columns, ["ids", "clicked"], shuffle=False, num_shards=ranks, shard_id=rank
    ).batch(args.batch_size // ranks, drop_remainder=True)
    Model(Step(net)).train(args.epochs, data, [LossMonitor()] if rank == 0 else [])

    if rank == 0:
        if args.save:
            ms.save_checkpoint(net, args.save)
        ids, clicked = clicks(10_000, args.vocabulary, seed=2)
        print(f"test AUC {area_under_curve(net(Tensor(ids)).asnumpy(), clicked):.4f}")


if __name__ == "__main__":
    main()
