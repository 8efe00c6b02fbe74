"""Train LeNet on Fashion-MNIST with a hand-written loop, in the style of MindSpore 2."""

import images
import mindspore as ms
from mindspore import nn


class LeNet(nn.Cell):
    def __init__(self, classes=10):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 6, 5, pad_mode="same", weight_init="he_uniform")
        self.conv2 = nn.Conv2d(6, 16, 5, pad_mode="valid", weight_init="he_uniform")
        self.fc1 = nn.Dense(16 * 5 * 5, 120, weight_init="he_uniform", activation="relu")
        self.fc2 = nn.Dense(120, 84, weight_init="he_uniform", activation="relu")
        self.fc3 = nn.Dense(84, classes)
        self.relu = nn.ReLU()
        self.pool = nn.MaxPool2d(kernel_size=2, stride=2)

    def construct(self, x):
        x = self.pool(self.relu(self.conv1(x)))
        x = self.pool(self.relu(self.conv2(x)))
        return self.fc3(self.fc2(self.fc1(x.flatten(start_dim=1))))


def accuracy(network, dataset):
    network.set_train(False)
    metric = nn.Accuracy()
    for batch, labels in dataset.create_tuple_iterator(num_epochs=1):
        metric.update(network(batch), labels)
    return metric.eval()


def main():
    args = images.argument_parser(__doc__, epochs=8, batch_size=32).parse_args()
    ms.set_seed(args.seed)
    train_set = images.load(args.data, "train", args.batch_size)
    network, loss_fn = LeNet(), nn.CrossEntropyLoss()
    optimizer = nn.Adam(network.trainable_params(), 1e-3)

    def forward(batch, labels):
        return loss_fn(network(batch), labels)

    loss_and_gradients = ms.value_and_grad(forward, None, optimizer.parameters)

    @ms.jit
    def step(batch, labels):
        loss, gradients = loss_and_gradients(batch, labels)
        optimizer(gradients)
        return loss

    network.set_train()
    batches = train_set.create_tuple_iterator(num_epochs=args.epochs)
    for epoch in range(1, args.epochs + 1):
        losses = [float(step(batch, labels)) for batch, labels in batches]
        print(f"epoch {epoch} loss {sum(losses) / len(losses):.4f}")
    print(f"test accuracy {accuracy(network, images.load(args.data, 't10k', 250)):.4f}")


if __name__ == "__main__":
    main()
