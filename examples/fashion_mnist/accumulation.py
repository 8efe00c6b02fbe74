"""Train LeNet on small batches, updating it once for every few of them."""

import images
import mindspore as ms
from lenet import LeNet, accuracy
from mindspore import Parameter, Tensor, nn, ops
from mindspore.train import LossMonitor, Model


class AccumulatingStep(nn.Cell):
    """Adds up the gradients of `period` batches, then applies their mean."""

    def __init__(self, network, optimizer, period):
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.period = network, optimizer, period
        self.totals = optimizer.parameters.clone(prefix="total", init="zeros")
        self.seen = Parameter(Tensor(0, ms.int32), name="seen", requires_grad=False)
        self.loss_and_gradients = ms.value_and_grad(network, None, optimizer.parameters)

    def construct(self, batch, labels):
        loss, gradients = self.loss_and_gradients(batch, labels)
        for total, gradient in zip(self.totals, gradients, strict=True):
            ops.assign_add(total, gradient / self.period)
        ops.assign_add(self.seen, 1)
        if self.seen % self.period == 0:
            self.optimizer(self.totals)
            for total in self.totals:
                ops.assign(total, ops.zeros_like(total))
        return loss


def main():
    parser = images.argument_parser(__doc__, epochs=8, batch_size=8)
    parser.add_argument("--period", type=int, default=4, help="batches for each update")
    args = parser.parse_args()
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(args.seed)
    train_set = images.load(args.data, "train", args.batch_size)

    network = LeNet()
    optimizer = nn.Adam(network.trainable_params(), 1e-3)
    step = AccumulatingStep(nn.WithLossCell(network, nn.CrossEntropyLoss()), optimizer, args.period)
    monitor = LossMonitor(train_set.get_dataset_size())
    Model(step).train(args.epochs, train_set, [monitor], dataset_sink_mode=True)
    print(f"test accuracy {accuracy(network, images.load(args.data, 't10k', 250)):.4f}")


if __name__ == "__main__":
    main()
