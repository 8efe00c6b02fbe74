"""Sequences and sparse streams from `cntk.io`, and the Values that hold them."""

from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_matrix

from gradloom.compiler.errors import GradloomError
from gradloom.frontends import cntk as C
from gradloom.frontends.cntk import io

HUGE = 2_000_000_000
"""No minibatch of this width fits in memory if it is dense."""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reader(text, streams, **options):
    Path("a.ctf").write_text(text)
    return io.MinibatchSource(io.CTFDeserializer("a.ctf", streams), randomize=False, **options)


def counting(lengths, **options):
    """Step t of sequence s holds 10 s + t."""
    text = "".join(f"{s} |x {10 * s + t}\n" for s, n in enumerate(lengths) for t in range(n))
    return reader(text, io.StreamDefs(x=io.StreamDef("x", 1)), **options)


def pieces(source, size, **partition):
    """Each sequence's steps, after the position of the sequence that it continues, if any."""
    data = source.next_minibatch(size, **partition).get(source.streams.x)
    if data is None:
        return None
    steps = [x.ravel().astype(int).tolist() for x in data.as_sequences()]
    follows = [-1] * len(steps) if data.data._follows is None else data.data._follows.tolist()
    assert data.mask[:, 0].tolist() == [2 if n < 0 else 1 for n in follows]
    return [own if n < 0 else (n, own) for n, own in zip(follows, steps, strict=True)]


def test_a_slot_takes_the_next_sequence_in_the_middle_of_a_minibatch():
    source = counting([5, 2, 7, 1], truncation_length=3, max_sweeps=1)
    assert [pieces(source, 6) for _ in range(4)] == [
        [[0, 1, 2], [10, 11], [20]],
        [(0, [3, 4]), [30], (2, [21, 22, 23])],
        [(2, [24, 25, 26])],
        None,
    ]


def test_no_step_is_lost_when_the_slots_become_fewer():
    source = counting([4, 4], truncation_length=2, max_sweeps=1)
    found = [pieces(source, size) for size in (4, 2, 2, 2)]
    assert found == [[[0, 1], [10, 11]], [(0, [2, 3])], [[12, 13]], None]


def test_partitions_share_out_the_slots():
    sources = [counting([2] * 6, truncation_length=2) for _ in range(2)]
    found = [pieces(x, 6, num_data_partitions=2, partition_index=n) for n, x in enumerate(sources)]
    assert found == [[[0, 1], [40, 41]], [[10, 11]]]


def test_a_restored_source_starts_every_slot():
    source = counting([4, 4], truncation_length=2)
    state = source.get_checkpoint_state()
    first = pieces(source, 4)
    source.restore_from_checkpoint(state)
    assert pieces(source, 4) == first


def test_streams_of_unequal_length_cannot_be_cut():
    streams = io.StreamDefs(x=io.StreamDef("x", 1), y=io.StreamDef("y", 1))
    with pytest.raises(GradloomError, match=r"a.ctf.*equally long"):
        reader("0 |x 1 |y 1\n0 |x 2\n", streams, truncation_length=1).next_minibatch(1)


def test_sparse_streams_stay_sparse():
    text = io.sequence_to_cntk_text_format(0, {"x": [{HUGE - 1: 2, 5: 0.5}, {}, {7: 1}]})
    from_file = reader(text, io.StreamDefs(x=io.StreamDef("x", HUGE, is_sparse=True)))
    expected = csr_matrix(([0.5, 2, 1], [5, HUGE - 1, 7], [0, 2, 2, 3]), (3, HUGE))
    for source in from_file, io.MinibatchSourceFromData({"x": [expected]}):
        (steps,) = source.next_minibatch(3)[source.streams.x].as_sequences()
        assert steps.shape == expected.shape and (steps - expected).nnz == 0


class Chunks(io.UserDeserializer):
    def __init__(self, *lengths):
        super().__init__()
        self.lengths = lengths

    def stream_infos(self):
        return [io.StreamInformation("x", 0, "dense", np.float32, (1,))]

    def num_chunks(self):
        return len(self.lengths)

    def get_chunk(self, chunk_id):
        sizes = enumerate(self.lengths[chunk_id])
        return {"x": [np.full((n, 1), 10 * chunk_id + s, np.float32) for s, n in sizes]}


def test_a_user_deserializer_is_read_in_order_or_shuffled():
    chunks = Chunks([2, 1], [3], [1, 1, 2])
    whole = [[0, 0], [1], [10, 10, 10], [20], [21], [22, 22]]
    ordered = io.MinibatchSource(chunks, randomize=False)
    assert [pieces(ordered, 7), pieces(ordered, 3)] == [whole[:4], whole[4:]]
    shuffled = pieces(io.MinibatchSource([chunks], max_sweeps=1), 99)
    assert shuffled != whole and sorted(shuffled) == whole


def test_a_ragged_sparse_value_is_padded_with_zeros():
    value = C.Value.one_hot([[1, 2, 0, 0], [C.Value.ONE_HOT_SKIP, 1]], (2, 3))
    assert value.shape == (2, 2, 2, 3) and value.mask.tolist() == [[2, 1], [2, 0]]
    assert (value.asarray() @ [1, 2, 3]).tolist() == [[[2, 3], [1, 1]], [[0, 2], [0, 0]]]


def test_sparse_rows_take_the_shape_of_their_variable():
    rows = np.arange(12, dtype=np.float32).reshape(2, 6) % 4
    value = C.Value.create(C.sequence.input_variable((2, 3), is_sparse=True), [csr_matrix(rows)])
    assert value.is_sparse and value.asarray().tolist() == rows.reshape(1, 2, 2, 3).tolist()


@pytest.mark.parametrize("batch", [[[3]], [-1], [[0.5]]])
def test_a_one_hot_index_must_name_a_class(batch):
    with pytest.raises(ValueError, match="whole numbers from 0 to 2"):
        C.Value.one_hot(batch, 3)
