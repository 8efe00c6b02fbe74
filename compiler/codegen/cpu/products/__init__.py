"""What the kernels for convolutions and matrix products share: tiles, blocks and staging."""
