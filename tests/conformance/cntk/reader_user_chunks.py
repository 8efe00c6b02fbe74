"""UserDeserializer's forms of a chunk, and which sequences a minibatch of two streams holds."""
# reference: cntk-2.7

import numpy as np
from cntk import io
from probe import data, record
from reader_tools import minibatches, write
from scipy.sparse import csr_matrix


class Chunks(io.UserDeserializer):
    def __init__(self, chunks, **shapes):
        super().__init__()
        self.chunks, self.shapes = chunks, shapes

    def stream_infos(self):
        return [
            io.StreamInformation(name, n, "sparse" if name == "y" else "dense", np.float32, shape)
            for n, (name, shape) in enumerate(sorted(self.shapes.items()))
        ]

    def num_chunks(self):
        return len(self.chunks)

    def get_chunk(self, chunk_id):
        return self.chunks[chunk_id]


def show(name, file, sizes):
    source = io.MinibatchSource([file], randomize=False, max_sweeps=1)
    for key, value in minibatches(name, source, sizes):
        record(key, value)


def rows(seed, count):
    return csr_matrix(data(seed, count, 5).clip(0, None))


samples = [dict(x=data(n, count, 2, 3), y=rows(n, count)) for n, count in enumerate([3, 1, 4])]
show("samples", Chunks(samples, x=(2, 3), y=(5,)), [5, 5, 5])
show("list of samples", Chunks([dict(x=list(data(0, 4, 3)))], x=(3,)), [3, 3])
sequences = [
    dict(x=[data(n, n, 3) for n in lengths], y=[rows(n, 5 - n) for n in lengths])
    for lengths in ([1, 4], [2], [3, 3, 1])
]
show("sequences", Chunks(sequences, x=(3,), y=(5,)), [8, 2, 99])

lengths = np.random.RandomState(0).randint(1, 6, (12, 2))
lines = [
    "%d %s %s\n" % (s, "|a %d" % s if t < a else "", "|b %d" % t if t < b else "")
    for s, (a, b) in enumerate(lengths)
    for t in range(max(a, b))
]
write("two.ctf", "".join(lines))
streams = io.StreamDefs(a=io.StreamDef("a", 1), b=io.StreamDef("b", 1))
show("two streams", io.CTFDeserializer("two.ctf", streams), [9, 4, 12, 7, 99])
