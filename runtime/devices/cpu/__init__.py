"""The device that runs generated machine code on a pool of threads."""
