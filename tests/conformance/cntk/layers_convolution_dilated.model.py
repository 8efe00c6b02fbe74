"""Dilated convolution in PyTorch: at stride 1, padding keeps the size and centres the kernel."""

import torch

from probe import data, record

for i, (dilation, stride, pad) in enumerate(
    [((2, 2), 1, False), ((2, 2), 2, False), ((2, 3), 1, True)]
):
    x = torch.tensor(data(1, 2, 2, 9, 8), requires_grad=True)
    w = torch.tensor(data(2, 3, 2, 3, 3, scale=0.3), requires_grad=True)
    y = torch.nn.functional.conv2d(
        x, w, stride=stride, padding=dilation if pad else 0, dilation=dilation
    )
    y.backward(torch.tensor(data(99, *y.shape)))
    record("case %d" % i, y.detach().numpy(), atol=5e-5)
    for j, v in enumerate([x, w]):
        record("case %d/grad%d" % (i, j), v.grad.numpy(), rtol=1e-3, atol=2e-4)
