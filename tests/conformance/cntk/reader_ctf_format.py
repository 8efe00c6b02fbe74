"""The CNTK text format: dense and sparse streams, aliases, comments, sequences and malformed lines."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from cntk.io import CTFDeserializer, MinibatchSource, StreamDef, StreamDefs
from probe import record, record_error


def source_for(text, streams, **options):
    source_for.count += 1
    path = "input%d.ctf" % source_for.count
    with open(path, "w", newline="") as file:
        file.write(text)
    return MinibatchSource(CTFDeserializer(path, streams), randomize=False, max_sweeps=1, **options)


source_for.count = 0


def record_minibatches(name, source, size, streams):
    counts = []
    while True:
        batch = source.next_minibatch(size)
        if not batch:
            break
        for key in sorted(streams):
            value = batch[source.streams[key]]
            variable = C.sequence.input_variable(streams[key].dim, is_sparse=streams[key].is_sparse)
            sequences = [
                s.toarray() if hasattr(s, "toarray") else s for s in value.as_sequences(variable)
            ]
            record("%s/%d/%s" % (name, len(counts) // len(streams), key), np.concatenate(sequences))
            counts.append(
                [
                    value.num_sequences,
                    value.num_samples,
                    value.end_of_sweep,
                    value.is_sparse,
                    *value.shape,
                ]
            )
    record(name + "/counts", counts)


flat = StreamDefs(
    features=StreamDef(field="f", shape=3), labels=StreamDef(field="lab", shape=5, is_sparse=True)
)
FLAT = (
    "|f 1 2 3 |lab 0:1\n"
    "|lab 4:0.5 2:-2 |f -1.5 2e-1 +3E2\n"
    "|# a remark |f 4\t5   6 |unread 9 9 |lab 1:1 |# another\r\n"
    "|f 0.25 7. 0 |lab 3:1\n"
)
source = source_for(FLAT, flat)
record("stream_names", sorted(info.m_name for info in source.stream_infos()))
record("lookup", [source["labels"].m_name, source.stream_info("features").m_name])
record_error("lookup_by_alias", lambda: source.stream_info("f"))
record_minibatches("flat", source, 3, flat)

# A leading number groups lines into a sequence; the streams of one sequence may differ in length.
SEQUENCES = (
    "7 |w 0:1 |t 1 0\n7 |w 1:1\n7 |w 2:1\n"
    "3 |w 3:1 |t 0 1\n"
    "12 |w 1:1 |t 1 1\n|w 0:1\n"
    "13 |w 2:1 |t 2 2\n13 |w 2:1\n13 |w 3:1\n13 |w 0:1\n13 |w 1:1\n"
    "14 |w 3:1 |t 3 3\n"
)
sequences = StreamDefs(words=StreamDef("w", 4, is_sparse=True), tag=StreamDef("t", 2))
record_minibatches("sequences", source_for(SEQUENCES, sequences), 4, sequences)
by_tag = StreamDefs(
    words=StreamDef("w", 4, is_sparse=True), tag=StreamDef("t", 2, defines_mb_size=True)
)
record_minibatches("defines_mb_size", source_for(SEQUENCES, by_tag), 4, by_tag)

# A flat stream fills an input of any shape with the same number of elements, in row-major order.
source = source_for("|r 0 1 2 3 4 5\n|r 6 7 8 9 10 11\n", StreamDefs(rois=StreamDef("r", 6)))
rois = C.input_variable((3, 2))
record("reshaped", (rois * 1).eval(source.next_minibatch(2, input_map={rois: source.streams.rois})))

# Two files are read side by side.
for path, text in [
    ("left.ctf", "|a 1 2\n|a 3 4\n|a 5 6\n"),
    ("right.ctf", "|b 10\n|b 20\n|b 30\n"),
]:
    with open(path, "w") as file:
        file.write(text)
left, right = StreamDefs(a=StreamDef("a", 2)), StreamDefs(b=StreamDef("b", 1))
source = MinibatchSource(
    [CTFDeserializer("left.ctf", left), CTFDeserializer("right.ctf", right)],
    randomize=False,
    max_sweeps=1,
)
record_minibatches("two_files", source, 2, dict(left, **right))

record_minibatches("short_dense_row", source_for("|f 1 2 |lab 0:1\n", flat), 1, flat)
for name, text in [
    ("long_dense_row", "|f 1 2 3 4 |lab 0:1\n"),
    ("index_too_large", "|f 1 2 3 |lab 5:1\n"),
    ("not_a_number", "|f 1 x 3 |lab 0:1\n"),
    ("stream_absent", "|f 1 2 3\n"),
    ("empty_file", ""),
]:
    record_error(name, lambda: source_for(text, flat).next_minibatch(1))
record_error(
    "missing_file", lambda: MinibatchSource(CTFDeserializer("absent.ctf", flat)).next_minibatch(1)
)
