"""From ops to an ordered list of kernels, for a device that generates them."""
