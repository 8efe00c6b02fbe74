"""HTK features and master label files: context, byte orders, frames, pieces and CTC labels."""
# reference: cntk-2.7

import os

from cntk import io
from cntk.io import MinibatchSource, StreamDef, StreamDefs
from probe import data, record, record_error
from reader_tools import binary_mlf, htk, minibatches, text_mlf, write

SPANS = [(0, 3), (4, 4), (5, 10), (11, 13)]
RUNS = [[(2, 1), (0, 3)], [(1, 1)], [(3, 2), (3, 1), (1, 3)], [(0, 3)]]
os.mkdir("set")
FRAMES = data(0, 14, 3)
write("set/big.htk", htk(FRAMES))
write("set/little.htk", htk(FRAMES, "<", kind=6 | 0o100))
write("set/packed.htk", htk(FRAMES, kind=7, compressed=True))
for kind in ("big", "little", "packed"):
    lines = ["a/u%d.mfc=.../%s.htk[%d,%d]\n" % (n, kind, *span) for n, span in enumerate(SPANS)]
    write("set/%s.scp" % kind, "".join(lines))
for path, names in [("numbered.scp", [0, 1, 2, 3]), ("twice.scp", [0, 1, 0, 3])]:
    write(path, "".join("%d=set/big.htk[%d,%d]\n" % (n, *span) for n, span in zip(names, SPANS)))
write("one.scp", "".join("a/u%d.x=set/big.htk[%d,%d]\n" % (n, n, n) for n in (3, 2, 1, 0)))
write("states", "s3\ns2\n\ns1\ns0\n")
NAMED = [("a/u%d" % n, runs) for n, runs in enumerate(RUNS)]
write("all.mlf", text_mlf(NAMED[::-1]))
write("frames.mlf", text_mlf([("*/" + name, runs) for name, runs in NAMED], tick=1))
write("first.mlf", text_mlf(NAMED[:1]))
write("last.mlf", text_mlf(NAMED[2:]))
write("gap.mlf", text_mlf(NAMED).replace(b"100000 400000", b"200000 400000"))
write("2.bin", binary_mlf(NAMED))
write("1.bin", binary_mlf([(n, runs) for n, runs in enumerate(RUNS)], version=1))
write("words.ctf", "3 |w 1:1\n3 |w 0:1\n0 |w 2:1\n2 |w 1:2\n")


def features(scp="set/big.scp", shape=3, name="x", **options):
    return io.HTKFeatureDeserializer(
        StreamDefs(**{name: StreamDef(shape=shape, scp=scp, **options)})
    )


def labels(mlf="all.mlf", shape=4, **options):
    return io.HTKMLFDeserializer("states", StreamDefs(y=StreamDef(shape=shape, mlf=mlf)), **options)


def binary_labels(mlf):
    return io.HTKMLFBinaryDeserializer(StreamDefs(y=StreamDef(shape=4, mlf=mlf)))


def show(name, files, sizes=(99,), partition=None, **options):
    source = MinibatchSource(files, randomize=False, max_sweeps=1, **options)
    for key, value in minibatches(name, source, sizes, **(partition or {})):
        record(key, value)


show("utterances", [features(context=(2, 1)), labels()], (5, 5, 9, 9))
show("frames", [features(context=(1, 1)), labels()], (5, 5, 5, 5), frame_mode=True)
second = dict(num_data_partitions=2, partition_index=1)
show("frames of a rank", [features(), labels()], (6, 6, 6), second, frame_mode=True)
show("little-endian", features("set/little.scp"))
show("compressed", features("set/packed.scp"))
show("context by shape", features(shape=15))
show("frame numbers", [features(), labels("frames.mlf")])
show("two files", [features(), labels(["first.mlf", "last.mlf"])])
show("boundaries", [features(), labels(phoneBoundaries=True)])
show("binary 2", [features(), binary_labels("2.bin")])
show("binary 1", [features("numbered.scp"), binary_labels("1.bin")])
show("repeated name", features("twice.scp"))
show("skipped gap", [features(), labels("gap.mlf")], max_errors=1)
for by_frame in (False, True):
    speaker = features("one.scp", name="s", broadcast=True)
    show("broadcast %s" % by_frame, [features(), speaker], frame_mode=by_frame)
words = io.CTFDeserializer("words.ctf", StreamDefs(w=StreamDef("w", 3, is_sparse=True)))
show("with text", [features("numbered.scp"), words])

source = MinibatchSource([features(), labels()], randomize=False, truncation_length=3)
for number in range(3):
    pieces = source.next_minibatch(6)[source.streams.x]
    record("pieces %d" % number, [pieces.num_samples, pieces.num_sequences])

for name, files in [
    ("wrong shape", lambda: features(shape=6)),
    ("too few classes", lambda: [features(), labels(shape=3)]),
    ("gap", lambda: [features(), labels("gap.mlf")]),
    ("no common name", lambda: [features("numbered.scp"), labels()]),
    ("a field", lambda: features(field="x")),
    ("no script", lambda: features(scp=None)),
]:
    record_error(name, lambda: MinibatchSource(files(), randomize=False).next_minibatch(99))
