"""A workload's layers as PyTorch modules."""

import torch
import torch.nn.functional as F
from torch import nn

import workloads as w

ACTIVATIONS = {"relu": lambda: nn.ReLU(True), "relu6": lambda: nn.ReLU6(True), None: nn.Identity}


class FakeQuant(nn.Module):
    """Eight-bit rounding over a moving range, with a straight-through gradient."""

    def __init__(self, low):
        super().__init__()
        self.register_buffer("low", torch.tensor(low))
        self.register_buffer("high", torch.tensor(6.0))

    def forward(self, x):
        with torch.no_grad():
            self.low.lerp_(x.amin(), 0.999).clamp_(max=0)
            self.high.lerp_(x.amax(), 0.999).clamp_(min=0)
            scale = (self.high - self.low) / 255
            low = (self.low / scale).round() * scale
        if not torch.compiler.is_compiling():
            return torch.fake_quantize_per_tensor_affine(
                x, scale, (-low / scale).round().int(), 0, 255
            )
        x = x.clamp(low, low + 255 * scale)
        return x + ((x / scale).round() * scale - x).detach()


def quantize_channels(weight):
    with torch.no_grad():
        scale = weight.abs().amax(dim=tuple(range(1, weight.dim())), keepdim=True) / 127.5
        error = (weight / scale).round().clamp(-128, 127) * scale - weight
    return weight + error


class FoldedConv(nn.Module):
    """Batch-norm folding for quantization-aware training: one convolution gives the
    batch statistics and a second one applies the folded, quantized weight."""

    def __init__(self, conv):
        super().__init__()
        self.conv, self.norm = conv, nn.BatchNorm2d(conv.out_channels)

    def forward(self, x):
        conv, norm = self.conv, self.norm
        variance, mean = torch.var_mean(conv(x), dim=(0, 2, 3), unbiased=False)
        std, running_std = (variance + norm.eps).sqrt(), (norm.running_var + norm.eps).sqrt()
        with torch.no_grad():
            norm.running_mean.lerp_(mean, 0.9)
            norm.running_var.lerp_(variance, 0.9)
        weight = quantize_channels(conv.weight * (norm.weight / running_std).view(-1, 1, 1, 1))
        y = F.conv2d(x, weight, None, conv.stride, conv.padding, groups=conv.groups)
        shift = norm.bias - norm.weight * mean / std
        return torch.addcmul(shift.view(-1, 1, 1), y, (running_std / std).view(-1, 1, 1))


class QuantizedDense(nn.Linear):
    def forward(self, x):
        return F.linear(x, quantize_channels(self.weight), self.bias)


class Residual(nn.Module):
    def __init__(self, layer, quantized):
        super().__init__()
        self.body, self.shortcut = build(layer.body, quantized), build(layer.shortcut, quantized)

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


def modules(layer, quantized):
    if isinstance(layer, w.MaxPool):
        return [nn.MaxPool2d(layer.size)]
    if isinstance(layer, w.GlobalPool):
        return [nn.AdaptiveAvgPool2d(1)]
    if isinstance(layer, w.Residual):
        parts = [Residual(layer, quantized)]
    elif isinstance(layer, w.Dense):
        dense = (QuantizedDense if quantized else nn.Linear)(*layer.weight.shape[::-1])
        dense.weight.data = torch.tensor(layer.weight)
        nn.init.zeros_(dense.bias)
        parts = [nn.Flatten(), dense]
    else:
        cout, cin, kernel, _ = layer.weight.shape
        conv = nn.Conv2d(
            cin * layer.groups, cout, kernel, layer.stride, kernel // 2, 1, layer.groups, False
        )
        conv.weight.data = torch.tensor(layer.weight)
        parts = (
            [FoldedConv(conv)]
            if quantized
            else [conv, nn.BatchNorm2d(cout)]
            if layer.norm
            else [conv]
        )
    parts.append(ACTIVATIONS[layer.act]())
    return [*parts, FakeQuant(0.0 if layer.act else -6.0)] if quantized else parts


def build(layers, quantized):
    return nn.Sequential(*[module for layer in layers for module in modules(layer, quantized)])
