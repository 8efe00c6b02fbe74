"""The benchmarks' networks on PyTorch, with fused attention and LSTM."""

import torch
import torch.nn.functional as F
import work as w
from torch import nn


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.norm1, self.norm2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        batch, length, _ = x.shape
        q, k, v = (
            self.qkv(self.norm1(x)).reshape(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        )
        x = x + self.mix(
            F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(x.shape)
        )
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


def Text(work):
    blocks = [Block(work.width, work.heads) for _ in range(work.depth)]
    return nn.Sequential(
        nn.Embedding(work.vocabulary, work.width),
        *blocks,
        nn.LayerNorm(work.width),
        nn.Linear(work.width, work.vocabulary),
        nn.Flatten(0, 1),
    )


class Recurrent(nn.Module):
    def __init__(self, work):
        super().__init__()
        self.embed = nn.Embedding(work.vocabulary, work.width)
        self.lstm = nn.LSTM(work.width, work.width, work.depth, batch_first=True)
        self.head = nn.Linear(work.width, 2)

    def forward(self, x):
        return self.head(self.lstm(self.embed(x))[0][:, -1])


def double_conv(cin, cout):
    return nn.Sequential(
        *[
            layer
            for c in (cin, cout)
            for layer in (
                nn.Conv2d(c, cout, 3, padding=1, bias=False),
                nn.GroupNorm(8, cout),
                nn.SiLU(),
            )
        ]
    )


class Segmenter(nn.Module):
    def __init__(self, work):
        super().__init__()
        widths, pairs = work.widths, list(zip(work.widths[:0:-1], work.widths[-2::-1]))
        self.down = nn.ModuleList([double_conv(a, b) for a, b in zip((3, *widths), widths)])
        self.up = nn.ModuleList([nn.ConvTranspose2d(a, b, 2, 2, bias=False) for a, b in pairs])
        self.merge = nn.ModuleList([double_conv(a, b) for a, b in pairs])
        self.head = nn.Conv2d(widths[0], work.classes, 1, bias=False)

    def forward(self, x):
        x, skips = x.contiguous(memory_format=torch.channels_last), []
        for number, down in enumerate(self.down):
            x = down(F.max_pool2d(x, 2) if number else x)
            skips.append(x)
        for number, up in enumerate(self.up):
            x = self.merge[number](torch.cat([up(x), skips[-2 - number]], 1))
        return self.head(x).permute(0, 2, 3, 1).flatten(0, 2)


def Recommender(work):
    widths = (work.fields * work.width, *work.hidden)
    hidden = [layer for a, b in zip(widths, widths[1:]) for layer in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(
        nn.Embedding(work.rows, work.width), nn.Flatten(), *hidden, nn.Linear(widths[-1], 2)
    )


def build(work):
    """With the weights that every system starts from."""
    network = globals()[type(work).__name__](work)
    matrices = [p for p in network.parameters() if p.ndim > 1]
    for parameter, value in zip(matrices, w.weights([tuple(p.shape) for p in matrices])):
        parameter.data = torch.tensor(value)
    for label, parameter in network.named_parameters():
        if "bias" in label:
            nn.init.zeros_(parameter)
    network = network.to(memory_format=torch.channels_last)
    return network
