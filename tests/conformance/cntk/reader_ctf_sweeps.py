"""Where a MinibatchSource ends minibatches and sweeps, how it stops, partitions and resumes."""
# reference: cntk-2.7

from cntk.io import (
    FULL_DATA_SWEEP,
    INFINITELY_REPEAT,
    CTFDeserializer,
    MinibatchSource,
    StreamDef,
    StreamDefs,
)
from probe import record, record_error

for count in (10, 12):
    with open("%d.ctf" % count, "w") as file:
        file.writelines("|n %d\n" % n for n in range(count))


def numbers(count=10, randomize=False, **options):
    return MinibatchSource(
        CTFDeserializer("%d.ctf" % count, StreamDefs(n=StreamDef("n", 1))),
        randomize=randomize,
        **options,
    )


def take(source, size, **partition):
    batch = source.next_minibatch(size, **partition)
    if not batch:
        return [], False
    value = batch[source.streams.n]
    return [int(n) for n in value.asarray().ravel()], value.end_of_sweep


def describe(source, sizes, **partition):
    """One string for each minibatch: its samples, then "end" if it ends a sweep."""
    batches = [take(source, size, **partition) for size in sizes]
    return [" ".join([str(n) for n in samples] + ["end"] * end) for samples, end in batches]


record("endless", describe(numbers(), [4] * 6))
record("uneven", describe(numbers(max_samples=INFINITELY_REPEAT), [3, 7, 1, 25, 2]))
record("one_sweep", describe(numbers(max_sweeps=1), [4] * 5))
record("two_sweeps", describe(numbers(max_sweeps=2), [4] * 7))
record("full_data_sweep", describe(numbers(max_samples=FULL_DATA_SWEEP), [4] * 5))
record("max_samples_7", describe(numbers(max_samples=7), [4] * 4))
record("max_samples_15", describe(numbers(max_samples=15), [4] * 6))
record_error("both_limits", lambda: numbers(max_samples=5, max_sweeps=1))
record_error("size_zero", lambda: numbers().next_minibatch(0))

# Each partition reads its own share of the request, and never less than one sample.
for parts, sizes in [(2, [4, 3, 5, 1, 6, 4, 6, 6]), (3, [4, 2, 1, 5, 7, 4, 9, 9])]:
    for index in range(parts):
        partition = dict(num_data_partitions=parts, partition_index=index)
        record(
            "part_%d_of_%d/uneven" % (index, parts),
            describe(numbers(12, max_sweeps=2), sizes, **partition),
        )
        record(
            "part_%d_of_%d/steady" % (index, parts),
            describe(numbers(max_sweeps=2), [6] * 5, **partition),
        )
        record(
            "part_%d_of_%d/max_samples" % (index, parts),
            describe(numbers(max_samples=7), [6] * 3, **partition),
        )

source = numbers()
take(source, 7)
state = source.get_checkpoint_state()
record("after_checkpoint", describe(source, [2, 4]))
source.restore_from_checkpoint(state)
record("rewound", describe(source, [2, 4]))
other = numbers()
other.current_position = state
record("moved_to_another_source", describe(other, [2, 4]))

# The shuffled order itself is free, but each sweep is a new permutation, repeatable from the seed.
source = numbers(randomize=True)
sweeps = [take(source, 10)[0] for _ in range(3)]
record("shuffled/contents", [sorted(sweep) for sweep in sweeps])
record("shuffled/sweeps_differ", len({tuple(sweep) for sweep in sweeps + [range(10)]}))
record("shuffled/repeatable", take(numbers(randomize=True), 10)[0] == sweeps[0])
record(
    "shuffled/seed_matters", take(numbers(randomize=True, randomization_seed=5), 10)[0] != sweeps[0]
)
shares = [
    take(numbers(randomize=True, max_sweeps=1), 20, num_data_partitions=2, partition_index=i)[0]
    for i in (0, 1)
]
record("shuffled/partitions_cover_the_sweep", sorted(shares[0] + shares[1]))
