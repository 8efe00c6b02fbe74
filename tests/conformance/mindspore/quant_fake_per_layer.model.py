"""Expected values for quant_fake_per_layer.py."""

import torch

from quant_rules import Quantiser, data, record

SEED = 0


def evaluate(label, x, low, high, **options):
    x = x.clone().requires_grad_()
    y = Quantiser(low, high, **options)(x, training=False)
    y.backward(data(SEED + 1, *x.shape))
    record(label + "/y", y)
    record(label + "/dx", x.grad)


x = data(SEED, 4, 10, scale=1.5)
evaluate("eight_bits", x, -1.2, 2.3)
evaluate("seven_bits", x, -1.2, 2.3, bits=7)
evaluate("four_bits", x, -1.2, 2.3, bits=4)
evaluate("narrow", x, -1.2, 2.3, bits=4, narrow=True)
evaluate("above_zero", x, 0.5, 2.0, bits=4)
evaluate("symmetric", x, -1.875, 1.875, bits=4, symmetric=True)

# By hand: the zero point 2.5 rounds up to 3, so the grid runs from -0.75 to 3.0, and ties go up.
record("ties/y", torch.tensor([[-0.75, -0.75, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 3.0, 3.0]]))
record("ties/dx", data(SEED + 1, 1, 10) * torch.tensor([0, 1, 1, 1, 1, 1, 1, 1, 1, 0]))

for label, options in [
    ("latest", {}),
    ("average", {"decay": 0.9}),
    ("delayed", {"decay": 0.999, "delay": 2}),
]:
    quantiser = Quantiser(bits=4, **options)
    for step, shift in enumerate([0.0, 1.0, 8.0, -0.5]):
        record(f"{label}/y{step}", quantiser(data(SEED + 2 + step, 3, 6) + shift, training=True))
        record(f"{label}/range{step}", quantiser.range())
    record(label + "/evaluated", quantiser(x, training=False))
    record(label + "/range_afterwards", quantiser.range())

record("evaluation_ignores_delay", Quantiser(-1.2, 2.3, delay=100)(x, training=False))
