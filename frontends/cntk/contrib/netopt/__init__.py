"""cntk.contrib.netopt: copies of a model with low-rank or binary layers."""

native_convolve_function_registered = False
"""Scripts ask this before they call for CNTK's Halide library."""
