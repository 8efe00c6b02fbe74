"""Writers of the binary formats that CNTK reads, and a record of what a source yields."""

import struct

import numpy as np


def htk(frames, order=">", kind=9, compressed=False):
    count, width = frames.shape
    if not compressed:
        head = struct.pack(order + "IIHH", count, 100000, 4 * width, kind)
        return head + frames.astype(order + "f4").tobytes()
    low, high = frames.min(0), frames.max(0)
    scales, offsets = 65534 / (high - low), 32767 * (high + low) / (high - low)
    head = struct.pack(order + "IIHH", count + 4, 100000, 2 * width, kind | 0o2000)
    codes = np.round(frames * scales - offsets).astype(order + "i2")
    return head + np.array([scales, offsets]).astype(order + "f4").tobytes() + codes.tobytes()


def text_mlf(utterances, tick=100000):
    """From (name, runs), where a run is (class, frames). Class n is the state `sn`."""
    lines = ["#!MLF!#"]
    for name, runs in utterances:
        lines.append('"%s.lab"' % name)
        start = 0
        for state, frames in runs:
            lines.append("%d %d s%d -1.5" % (start * tick, (start + frames) * tick, state))
            start += frames
        lines.append(".")
    return ("\n".join(lines) + "\n").encode()


def binary_mlf(utterances, version=2):
    data = b"MLF" + struct.pack("<H", version)
    for name, runs in utterances:
        data += struct.pack("<I", int(name)) if version == 1 else counted("H", name)
        data += struct.pack("<IH", sum(frames for _, frames in runs), len(runs))
        data += np.array(runs, "<u2").tobytes()
    return data


def counted(layout, name):
    return struct.pack("<" + layout, len(name)) + name.encode()


def cbf(streams, per_chunk=2, element="<f4"):
    """From (name, is_sparse, sequences), where a sequence is an array with a row for each step."""
    mark = b"cntk_bin"[::-1]
    data, table = mark + struct.pack("<I", 1), []
    for first in range(0, len(streams[0][2]), per_chunk):
        parts = [sequences[first : first + per_chunk] for _, _, sequences in streams]
        lengths = np.max([list(map(len, part)) for part in parts], 0)
        table.append(struct.pack("<qII", len(data), len(lengths), lengths.sum()))
        data += lengths.astype("<u4").tobytes()
        for (_, is_sparse, _), part in zip(streams, parts):
            data += b"".join(cbf_sequence(steps.astype(element), is_sparse) for steps in part)
    header = mark + struct.pack("<II", len(table), len(streams))
    for name, is_sparse, sequences in streams:
        header += struct.pack("<B", is_sparse) + counted("I", name)
        header += struct.pack("<BI", element == "<f8", sequences[0].shape[1])
    return data + header + b"".join(table) + struct.pack("<q", len(data))


def cbf_sequence(steps, is_sparse):
    if not is_sparse:
        return struct.pack("<I", len(steps)) + steps.tobytes()
    used = steps != 0
    places = np.append(used.nonzero()[1], used.sum(1)).astype("<i4")
    return struct.pack("<II", len(steps), used.sum()) + steps[used].tobytes() + places.tobytes()


def write(path, content):
    with open(path, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())


def minibatches(name, source, sizes, **partition):
    """The name and value of all that is to be said of each stream of each minibatch."""
    # CNTK may fail to read on while a minibatch is alive.
    found = [described(source.next_minibatch(size, **partition)) for size in sizes]
    return [("%s %d %s" % (name, n, key), x[key]) for n, x in enumerate(found) for key in x]


def described(batch):
    import cntk as C

    found = {"streams": " ".join(sorted(info.m_name for info in batch))}
    for info, data in batch.items():
        variable = C.sequence.input_variable(data.shape[2:], is_sparse=data.is_sparse)
        steps = [x.toarray() if data.is_sparse else x for x in data.as_sequences(variable)]
        counts = [data.number_of_sequences, data.number_of_samples, data.end_of_sweep]
        found[info.m_name + " counts"] = counts + [data.is_sparse] + list(map(len, steps))
        found[info.m_name + " steps"] = np.concatenate(steps)
    return found
