"""The loop IR, which kernels are written in before a target prints them."""
