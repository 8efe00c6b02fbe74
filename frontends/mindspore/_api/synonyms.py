"""Words that MindSpore's signatures use for one thing. A meaning takes the first of a line."""

_GROUPS = """
    axis dim axes dims dimension
    keep_dims keepdim keepdims
    dtype output_type out_type dst_type
    shape size sizes
    indices index input_indices
    epsilon eps
    kernel_size ksize kernel_sizes ksizes
    stride strides
    padding pad pads paddings
    dilation dilations rates
    groups group
    shifts shift
    grad gradient
    lr learning_rate
    labels target
    seed Seed0
    seed2 Seed1
"""

_FIRST = {word: line.split()[0] for line in _GROUPS.splitlines() for word in line.split()}

HINTS = frozenset({"device", "use_locking", "non_blocking"})
"""Parameters that cannot change a result, in any function."""


def usual_word(name: str) -> str:
    return _FIRST.get(name, name)
