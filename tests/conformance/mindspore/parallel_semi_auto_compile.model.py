"""Expected values for parallel_semi_auto_compile.py."""

import math

from probe import data, record

DEVICES = 8


def fits(strategy, operands):
    """Each operand is a string of axis letters; one letter is cut the same way wherever it occurs."""
    sizes, cuts = {"m": 16, "k": 12, "n": 8}, {}
    if [len(cut) for cut in strategy] != [len(axes) for axes in operands]:
        return False
    for axis, parts in zip("".join(operands), sum(strategy, ())):
        if cuts.setdefault(axis, parts) != parts or sizes[axis] % parts:
            return False
    return DEVICES % math.prod(cuts.values()) == 0


by_batch = ((8, 1), (8, 1))
for label, matmul, mul in [
    ("data_parallel", ((8, 1), (1, 1)), by_batch),
    ("every_dimension", ((2, 2), (2, 2)), ((4, 2), (4, 2))),
    ("fewer_shards_than_devices", ((2, 1), (1, 1)), by_batch),
    ("more_shards_than_devices", ((4, 2), (2, 2)), by_batch),
    ("does_not_divide", ((1, 8), (8, 1)), by_batch),
    ("not_a_power_of_two", ((1, 3), (3, 1)), by_batch),
    ("contraction_differs", ((2, 2), (4, 1)), by_batch),
    ("operands_differ", ((8, 1), (1, 1)), ((8, 1), (4, 2))),
    ("wrong_rank", ((8, 1, 1), (1, 1)), by_batch),
    ("operand_missing", ((8, 1),), by_batch),
]:
    record(
        label,
        "no error" if fits(matmul, ["mk", "kn"]) and fits(mul, ["mn", "mn"]) else "RuntimeError",
    )
record("weight_untouched", data(0, 12, 8))
