"""The residual networks of He et al. for small images."""

import cntk as C
from cntk.layers import BatchNormalization, Convolution, Dense, GlobalAveragePooling


def conv_bn(x, filters, size=3, stride=1, scale=1):
    conv = Convolution(
        (size, size), filters, init=C.he_normal(), pad=True, strides=stride, bias=False
    )
    norm = BatchNormalization(map_rank=1, init_scale=scale, normalization_time_constant=1024)
    return norm(conv(x))


def residual_block(x, filters, stride):
    # Each block starts as the identity, which lets the deep network train at the same rate.
    branch = conv_bn(C.relu(conv_bn(x, filters, stride=stride)), filters, scale=0)
    shortcut = x if stride == 1 else conv_bn(x, filters, size=1, stride=stride)
    return C.relu(branch + shortcut)


def resnet(x, blocks_per_stage, classes):
    """The scores of a network with 6 * blocks_per_stage + 2 layers."""
    x = C.relu(conv_bn(x, 16))
    for filters, stride in ((16, 1), (32, 2), (64, 2)):
        for block in range(blocks_per_stage):
            x = residual_block(x, filters, stride if block == 0 else 1)
    return Dense(classes, init=C.normal(0.01))(GlobalAveragePooling()(x))
