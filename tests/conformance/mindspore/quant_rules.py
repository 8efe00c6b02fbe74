"""MindSpore's quantization rules in float64 PyTorch, shared by the quant_*.model.py files.

This is not a case. Every discontinuity asserts that its input keeps a distance from the jump,
so that float32 arithmetic cannot land on the other side.
"""

import torch
import torch.nn.functional as F

import probe

ROUNDING_MARGIN = 1e-3  # in quantisation steps
KINK_MARGIN = 1e-4


def data(seed, *shape, scale=1.0):
    return torch.from_numpy(probe.data(seed, *shape, scale=scale)).double()


def record(name, value, **tolerance):
    probe.record(name, value.detach().float().numpy(), **tolerance)


def keep_clear(distance, margin):
    """Exact hits are decided by the rule itself; near misses would be decided by rounding noise."""
    assert not ((distance != 0) & (distance.abs() < margin)).any(), (
        "too close to a boundary: change the seed"
    )


def round_half_up(value):
    keep_clear(value - value.floor() - 0.5, ROUNDING_MARGIN)
    return (value + 0.5).floor()


def grid(x, low, high, bits, symmetric, narrow):
    """Return x measured in steps from zero, the step, and the lowest and highest level."""
    steps = 2**bits - 1 - narrow
    if symmetric:
        high = torch.maximum(-low, high)
        low = -high
    width = high - low
    empty = width == 0
    divisor = torch.where(empty, 1.0, width)
    below_zero = round_half_up(-low / divisor * steps).clamp(0, steps)
    return (
        x / divisor * steps,
        width / steps,
        -below_zero,
        torch.where(empty, 0.0, steps - below_zero),
    )


def fake_quant(x, low, high, bits=8, symmetric=False, narrow=False, per_channel=False):
    values = x.detach()
    position, step, first, last = grid(values, low, high, bits, symmetric, narrow)
    rounded = round_half_up(position.clamp(first, last)) * step
    # The backward pass builds its own grid, and is told less than the forward pass was.
    told = symmetric and per_channel
    position, _, first, last = grid(values, low, high, bits, told, told)
    keep_clear(torch.where(first == 0, 1.0, position - first), ROUNDING_MARGIN)
    keep_clear(position - last, ROUNDING_MARGIN)
    return rounded + (x - values) * ((position >= first) & (position <= last))


class Quantiser:
    """A range that follows the data while training, and the fake quantisation that uses it."""

    def __init__(self, low=-6.0, high=6.0, decay=None, delay=0, **options):
        self.low, self.high = torch.tensor([low]).double(), torch.tensor([high]).double()
        self.decay, self.delay, self.options, self.calls = decay, delay, options, 0

    def __call__(self, x, training):
        if training:
            rows = x.detach().reshape(len(x) if self.options.get("per_channel") else 1, -1)
            share = self.decay or 1.0  # the GPU gives the large share to the new batch
            self.low = (
                self.low + share * (rows.amin(1) - self.low) if self.decay else rows.amin(1)
            ).clamp(max=0)
            self.high = (
                self.high + share * (rows.amax(1) - self.high) if self.decay else rows.amax(1)
            ).clamp(min=0)
            self.calls += 1
            if self.calls <= self.delay:
                return x
        shape = (-1,) + (1,) * (x.dim() - 1)
        return fake_quant(x, self.low.view(shape), self.high.view(shape), **self.options)

    def range(self):
        return torch.stack([self.low, self.high])


def relu(x, top=None):
    keep_clear(x.detach(), KINK_MARGIN)
    if top:
        keep_clear(x.detach() - top, KINK_MARGIN)
    return x.clamp(0, top)


class ConvBn:
    """A convolution and its batch norm, filled from five consecutive seeds. `keep` weighs old statistics."""

    def __init__(
        self,
        seed,
        inputs,
        outputs,
        kernel,
        quantiser,
        keep,
        freeze=None,
        fold=True,
        groups=1,
        stride=1,
    ):
        self.weight = data(
            seed, outputs, inputs // groups, kernel, kernel, scale=0.5
        ).requires_grad_()
        self.gamma = (1 + data(seed + 1, outputs, scale=0.2)).requires_grad_()
        self.beta = data(seed + 2, outputs, scale=0.3).requires_grad_()
        self.mean = data(seed + 3, outputs, scale=0.3)
        self.variance = 0.5 + data(seed + 4, outputs).abs()
        self.quantiser, self.keep, self.freeze, self.fold, self.step = (
            quantiser,
            keep,
            freeze,
            fold,
            0,
        )
        self.conv = lambda x, weight: F.conv2d(
            x, weight, stride=stride, padding=kernel // 2, groups=groups
        )

    def __call__(self, x, training):
        mean, deviation = self.mean, (self.variance + 1e-5).sqrt()
        if self.fold:
            folded = self.quantiser(
                self.weight * (self.gamma / deviation).view(-1, 1, 1, 1), training
            )
            observed = self.conv(x, self.weight)
            scaled = self.conv(x, folded) * deviation.view(-1, 1, 1)
        else:
            observed = self.conv(x, self.quantiser(self.weight, training))
            scaled = observed * self.gamma.view(-1, 1, 1)
        if training and (self.freeze is None or self.step < self.freeze):
            mean = observed.mean((0, 2, 3))
            deviation = (observed.var((0, 2, 3), correction=0) + 1e-5).sqrt()
            self.mean = torch.lerp(mean.detach(), self.mean, self.keep)
            self.variance = torch.lerp(observed.detach().var((0, 2, 3)), self.variance, self.keep)
        self.step += training
        return (scaled - (self.gamma * mean).view(-1, 1, 1)) / deviation.view(
            -1, 1, 1
        ) + self.beta.view(-1, 1, 1)

    def state(self):
        return {
            "weight": self.weight,
            "gamma": self.gamma,
            "beta": self.beta,
            "moving_mean": self.mean,
            "moving_variance": self.variance,
        }


def momentum(decayed, others, rate, weight_decay=0.0):
    """MindSpore's Momentum(0.9), which spares gamma and beta from weight decay."""
    groups = [{"params": decayed, "weight_decay": weight_decay}, {"params": others}]
    return torch.optim.SGD(groups, rate, momentum=0.9)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()
