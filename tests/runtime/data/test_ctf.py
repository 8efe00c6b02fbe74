"""The CNTK text format, and minibatches drawn from files of many chunks."""

import gc
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradloom.compiler.errors import DataError
from gradloom.runtime.data import timeline
from gradloom.runtime.data.minibatches import Minibatches
from gradloom.runtime.data.readers import ctf
from gradloom.runtime.data.readers.ctf_text import Field
from gradloom.runtime.data.readers.numerals import read_numbers
from gradloom.runtime.data.records import Joined
from gradloom.runtime.data.timeline import MinibatchRequest, Rules

FIELDS = {"x": Field("x", 2), "y": Field("xy", 3, is_sparse=True)}
CLEAN = "0 |x 1 2.5 |xy 0:1\n0 |x -3 4e1\n1 |xy 2:0.5 1:2 |x 5\n"


@pytest.fixture
def write(tmp_path):
    def write(content, fields=FIELDS, name="dàta set.ctf"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return ctf.CtfFile(tmp_path / name, fields)

    return write


@pytest.fixture(params=[7, 64, ctf.CHUNK_BYTES])
def any_chunks(request, monkeypatch):
    monkeypatch.setattr(ctf, "CHUNK_BYTES", request.param)


@pytest.fixture
def counting(write, monkeypatch):
    monkeypatch.setattr(ctf, "CHUNK_BYTES", 40)
    return write("".join(f"|n {n}\n" for n in range(300)), {"n": Field("n", 1)})


def everything(records):
    return Minibatches(records, Rules(most_sweeps=1), 2).take(MinibatchRequest(10**6)).streams


def numbers(source, *request, name="n"):
    streams = source.take(MinibatchRequest(*request)).streams
    return streams[name].values.ravel().astype(int).tolist() if streams else []


def parsed(word):
    text = np.frombuffer(f" {word} ".encode(), np.uint8)
    return read_numbers(text, np.array([1]), np.array([len(text) - 1]))[0]


@given(st.floats(-1e30, 1e30), st.sampled_from(["%r", "%f", "%.18e", "%+g", "%E", "%d", "%.0f."]))
def test_numbers_read_as_python_reads_them(value, form):
    assert parsed(form % value) == pytest.approx(float(form % value), rel=1e-14, abs=1e-290)


@pytest.mark.parametrize(
    "word", ["-", ".", "e5", "1e", "1e1.5", "1.2.3", "1-2", "--1", "1,5", "nan", "0x1", "9" * 300]
)
def test_other_words_are_not_numbers(word):
    assert np.isnan(parsed(word))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\n\ufeff"),
        CLEAN.rstrip(),
        "\n \n" + CLEAN.replace("\n", "\n\n\t\n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" |", "|"),
        "|# déjà vu\n" + CLEAN.replace("\n", " |other a:b |# 1 2\n"),
        CLEAN.replace("\n0 ", "\n  "),
    ],
)
def test_every_way_of_saving_gives_the_same(write, any_chunks, text):
    streams = everything(write(text))
    assert streams["x"].values.tolist() == [[1, 2.5], [-3, 40], [5, 0]]
    assert streams["y"].values.toarray().tolist() == [[1, 0, 0], [0, 2, 0.5]]
    assert streams["x"].lengths.tolist() == [2, 1] and streams["y"].lengths.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("|x 1 2 3 |xy 0:1", r"at most 2 values in \|x, not 3"),
        ("|x 1 1,5 |xy 0:1", r"a finite number in \|x, not '1,5'"),
        ("|x 1 1e99 |xy 0:1", "a finite number"),
        ("|x 0:1 |xy 0:1", "a finite number .* is the stream sparse"),
        ("|x 1 2 |xy 3:1", "index:value .* from 0 to 2, not '3:1'"),
        ("|x 1 2 |xy 1", "index:value"),
        ("|x 1 2 |xy 1:", "a finite number"),
        ("|x 1 2", r"a field \|xy"),
        ("|x 1 |x 2 |xy 0:1", r"\|x only once"),
        ("1 2 3", r"'\|name values'.* not '1 2 3'"),
        ("first |x 1 2 |xy 0:1", r"'\|name values'"),
    ],
)
def test_a_bad_row_is_named(write, any_chunks, line, expected):
    good = "|x 1 2 |xy 0:1\r\n"
    with pytest.raises(DataError, match=f"dàta set.ctf, line 8: expected {expected}"):
        everything(write(good * 6 + "\r\n" + line + "\r\n" + good))


def test_files_that_cannot_be_read(write, monkeypatch):
    with pytest.raises(DataError, match="UTF-16"):
        write(CLEAN.encode("utf-16"))
    with pytest.raises(DataError, match="is empty"):
        write("\n|# nothing\n")
    opened = write(CLEAN)
    write(CLEAN[:-9])
    with pytest.raises(DataError, match="has changed"):
        everything(opened)
    monkeypatch.setattr(ctf, "MOST_SEQUENCE_BYTES", 1 << 20)
    with pytest.raises(DataError, match="line 1: expected a sequence of less than 1 MiB"):
        write("|x" + " 1" * (1 << 20))


def test_rows_before_a_distant_fault_are_served(write, monkeypatch):
    monkeypatch.setattr(ctf, "CHUNK_BYTES", 8)
    text = "".join(f"{n} |n 1\n|n 2\n" for n in range(15)) + "15 |n x\n"
    source = Minibatches(write(text, {"n": Field("n", 1)}), Rules(), 1)
    assert [numbers(source, 2) for _ in range(8)] == [[1, 2]] * 8
    with pytest.raises(DataError, match="line 31"):
        numbers(source, 99)


def test_a_source_that_failed_leaves_no_thread(write):
    before = set(threading.enumerate())
    with pytest.raises(DataError):
        everything(write("|x 1 a |xy 0:1"))
    started = set(threading.enumerate()) - before
    for _ in range(50):
        gc.collect()
        if not (started := {thread for thread in started if thread.is_alive()}):
            break
    assert not started


def test_a_sweep_is_divided_into_windows_once(counting, monkeypatch):
    divide, sweeps = timeline._divided, []
    monkeypatch.setattr(timeline, "_divided", lambda *x: sweeps.append(x[1].seed) or divide(*x))
    assert len(numbers(Minibatches(counting, Rules(window=2, most_sweeps=2), 1), 999)) == 600
    assert sweeps == [0, 1]


@pytest.mark.parametrize("window", [None, 3, 1000])
def test_ranks_share_each_sweep_evenly(counting, window):
    shares = []
    for rank in range(3):
        source = Minibatches(counting, Rules(window=window, most_sweeps=2), rank + 1)
        shares.append(
            [n for size in [7, 7, 7, 1, 30, 30, 500] for n in numbers(source, size, 3, rank)]
        )
    order = np.array(shares).T.reshape(2, 300)
    assert (np.sort(order) == np.arange(300)).all()
    assert (order[0] == order[1]).all() == (window is None)


def test_any_rank_resumes_from_the_first_ranks_cursor(counting):
    ranks = [Minibatches(counting, Rules(window=3), 1) for _ in range(2)]
    for rank, source in enumerate(ranks):
        numbers(source, 5)
        numbers(source, 101, 2, rank)
    resumed = Minibatches(counting, Rules(window=3), 1)
    resumed.seek(ranks[0].shared_cursor())
    assert numbers(resumed, 80, 2, 1) == numbers(ranks[1], 80, 2, 1)


@pytest.mark.parametrize("step", [1, -1])
def test_files_are_joined_by_id(write, monkeypatch, step):
    monkeypatch.setattr(ctf, "CHUNK_BYTES", 50)
    left = write("".join(f"{n} |a {n}\n" for n in range(90)), {"a": Field("a", 1)}, "a")
    rows = [f"{n} |b {-n} |# padding\n" for n in range(10, 120)]
    joined = Joined([left, write("".join(rows[::step]), {"b": Field("b", 1)}, "b")])
    streams = (
        Minibatches(joined, Rules(window=2, most_sweeps=1), 2).take(MinibatchRequest(999)).streams
    )
    assert sorted(streams["a"].values.ravel()) == list(range(10, 90)) and joined.unmatched == 10
    assert (streams["a"].values == -streams["b"].values).all()


def test_memory_does_not_follow_the_size_of_the_file(write, monkeypatch):
    monkeypatch.setattr(ctf, "CHUNK_BYTES", 1 << 15)
    peaks = []
    for rows in (2_000, 20_000):
        file = write(("|n" + " 12" * 100 + "\n") * rows, {"n": Field("n", 100)})
        tracemalloc.start()
        source, seen = Minibatches(file, Rules(window=4, most_sweeps=1), 1), 0
        while streams := source.take(MinibatchRequest(100)).streams:
            seen += len(streams["n"].values)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert seen == rows
    assert peaks[1] < 1.5 * peaks[0]
