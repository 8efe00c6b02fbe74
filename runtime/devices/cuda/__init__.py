"""The device for NVIDIA GPUs. Only `driver`, `cublas` and `nvrtc` touch their libraries."""
