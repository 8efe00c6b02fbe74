"""The CNTK binary format: dense and sparse sequences, chunks, renaming and pairing with text."""
# reference: cntk-2.7

from cntk.io import CBFDeserializer, CTFDeserializer, MinibatchSource, StreamDef, StreamDefs
from probe import data, record, record_error
from reader_tools import cbf, minibatches, write

dense = [data(n, length, 3) for n, length in enumerate([3, 1, 4, 2, 2])]
sparse = [data(n, length, 7).clip(0.3, None) for n, length in enumerate([1, 3, 2, 2, 5])]
sparse = [steps * (steps > 0.4) for steps in sparse]
write("ragged.cbf", cbf([("x", False, dense), ("y", True, sparse)]))
write("flat.cbf", cbf([("x", False, list(data(9, 7, 1, 2)))], per_chunk=3))
write("n.ctf", "".join("%d |n %d\n" % (n, n) for n in (4, 0, 2)))


def show(name, files, sizes, **partition):
    source = MinibatchSource(files, randomize=False, max_sweeps=2)
    for key, value in minibatches(name, source, sizes, **partition):
        record(key, value)


show("ragged", CBFDeserializer("ragged.cbf"), [6, 6, 1, 11, 99, 1])
show("flat", CBFDeserializer("flat.cbf"), [4, 4, 99])
show("a rank", CBFDeserializer("flat.cbf"), [4, 4], num_data_partitions=2, partition_index=1)
renamed = StreamDefs(labels=StreamDef("y", 7, is_sparse=True, defines_mb_size=True))
show("renamed", CBFDeserializer("ragged.cbf", renamed), [6])
text = CTFDeserializer("n.ctf", StreamDefs(n=StreamDef("n", 1)))
show("with text", [CBFDeserializer("flat.cbf"), text], [3])
record_error("text", lambda: MinibatchSource(CBFDeserializer("n.ctf")))
