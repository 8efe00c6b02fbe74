"""Speech, binary and Base64 files as they are saved, cut and mistaken, and a script's chunks."""

import base64
import codecs
from io import BytesIO

import numpy as np
import pytest
from conformance.cntk.reader_tools import binary_mlf, cbf, htk, text_mlf, write
from PIL import Image

from gradloom.compiler.errors import DataError
from gradloom.frontends.cntk import io
from gradloom.frontends.cntk.io import MinibatchSource, StreamDef

FRAMES = np.arange(10.0).reshape(5, 2)
UTTERANCES = [("u0", [(1, 1), (0, 2)]), ("u1", [(2, 2)])]
SEQUENCES = [(FRAMES[:3].tolist(), [1, 0, 0]), (FRAMES[3:].tolist(), [2, 2])]


def base64_line(number):
    file = BytesIO()
    Image.new("RGB", (1, 1), (number, 5, 9)).save(file, "PNG")
    return b"%d\t%d\t%s\n" % (number, 2 - number, base64.b64encode(file.getvalue()))


FILES = {
    "a.htk": htk(FRAMES),
    "a.scp": b"u0.mfc=a.htk[0,2]\nu1.mfc=a.htk[3,4]\n",
    "a.mlf": text_mlf(UTTERANCES),
    "a.bin": binary_mlf(UTTERANCES),
    "a.list": b"s0\ns1\ns2\n",
    "a.cbf": cbf(
        [
            ("x", False, [FRAMES[:3], FRAMES[3:]]),
            ("y", True, [np.eye(3)[[1, 0, 0]], np.eye(3)[[2, 2]]]),
        ]
    ),
    "a.tsv": base64_line(0) + base64_line(1),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        write(name, content)


def deserializers(name):
    """Those that read the file."""
    if name == "a.cbf":
        return io.CBFDeserializer(name)
    if name == "a.tsv":
        streams = {"x": StreamDef("image"), "y": StreamDef("label", 3)}
        return io.Base64ImageDeserializer(name, streams)
    features = io.HTKFeatureDeserializer({"x": StreamDef(shape=2, scp="a.scp")})
    if name == "a.bin":
        return [features, io.HTKMLFBinaryDeserializer({"y": StreamDef(shape=3, mlf=name)})]
    return [features, io.HTKMLFDeserializer("a.list", {"y": StreamDef(shape=3, mlf="a.mlf")})]


def sweep(files, **options):
    source, found = MinibatchSource(files, **{"randomize": False, "max_sweeps": 1} | options), []
    while batch := source.next_minibatch(1):
        x, y = (batch[source[name]].asarray()[0] for name in "xy")
        found.append((x.tolist(), y.argmax(-1).tolist()))
    return found


def expected(name):
    images = [([[[[9]], [[5]], [[n]]]], [2 - n]) for n in range(2)]
    return images if name == "a.tsv" else SEQUENCES


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_is_refused_by_name_unless_it_ends_between_sequences(name):
    whole, counts = expected(name), set()
    assert sweep(deserializers(name)) == whole
    for size in range(len(FILES[name])):
        write(name, FILES[name][:size])
        try:
            found = sweep(deserializers(name), multithreaded_deserializer=False)
        except DataError as error:
            assert name in str(error)
        else:
            # Cut before its only range, a script is one that lists a whole file.
            if FILES[name][:size] != b"u0.mfc=a.htk":
                assert found == whole[: len(found)]
            counts.add(len(found))
    assert counts == {"a.htk": set(), "a.cbf": set(), "a.bin": {1}, "a.list": {2}}.get(name, {1, 2})


@pytest.mark.parametrize("name", ["a.scp", "a.mlf", "a.list", "a.tsv"])
def test_text_as_editors_save_it(name):
    text = FILES[name]
    forms = [text.replace(b"\n", end) for end in (b"\r\n", b"\r", b" \t\n", b"\n\n")]
    forms += [codecs.BOM_UTF8 + text, text.rstrip(), b"\n" + text]
    forms += [text.replace(b"\t", b" ") if name == "a.tsv" else text.decode().encode("utf-16")]
    for content in forms:
        write(name, content)
        assert sweep(deserializers(name)) == expected(name)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("a.scp", b"[3,4]", b"[3,5]", "line 2: cannot read a.htk: it has 5 frames"),
        ("a.scp", b"a.htk[3", b"b.htk[3", "line 2: there is no file 'b.htk'"),
        ("a.scp", b"[3,4]\n", b"", "line 2: the file seems cut short"),
        ("a.scp", b"u", b"v", "no utterance in common.*'v0'.*'u0'"),
        ("a.mlf", b"s2", b"s7", "line 7: the state 's7' is not in a.list"),
        ("a.mlf", b"100000 300000", b"200000 300000", "line 4: .* starts at frame 1, not 2"),
        ("a.mlf", b"#!MLF!#", b"", "not a master label file"),
        ("a.list", b"s2", b"s0", "line 3: the state 's0' is listed twice"),
        ("a.tsv", b"0\t2", b"0\t3", "line 1: expected a label from 0 to 2"),
        ("a.tsv", b"0\t2", b"0\t", "line 1: expected a label, a tab and an image"),
        ("a.tsv", base64_line(0), b"0\t2\t\n", "line 1: expected a label, a tab and an image"),
        ("a.tsv", b"1\tiV", b"1\t?V", "line 2: .* not Base64"),
        ("a.cbf", b"nib_ktnc\x01\0\0\0\x03", b"nib_ktnc\x02\0\0\0\x03", "version 2"),
    ],
)
def test_a_mistake_is_named(name, old, new, message):
    write(name, FILES[name].replace(old, new))
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        sweep(deserializers(name))


def test_shuffled_frames_keep_their_labels():
    found = sweep(deserializers("a.mlf"), frame_mode=True, randomize=True)
    frames = [([x], [y]) for steps, labels in SEQUENCES for x, y in zip(steps, labels, strict=True)]
    assert sorted(found) == frames != found


def test_frames_without_labels_name_both_files():
    write("a.scp", "u1.mfc=a.htk[0,4]\n")
    with pytest.raises(DataError, match=r"a\.mlf: .*'u1' has 2 frames, but 5 in a\.scp"):
        sweep(deserializers("a.mlf"), frame_mode=True)


def test_a_binary_file_that_is_written_anew_is_noticed():
    source = MinibatchSource(deserializers("a.cbf"))
    write("a.cbf", b"")
    with pytest.raises(DataError, match=r"a\.cbf has changed"):
        source.next_minibatch(1)


class Refilled(io.UserDeserializer):
    """It fills one array again for each chunk."""

    def __init__(self):
        super().__init__()
        self.asked, self.rows = [], np.zeros((3, 1), np.float32)

    def stream_infos(self):
        return [io.StreamInformation("x", 0, "dense", np.float32, (1,))]

    def num_chunks(self):
        return 20

    def get_chunk(self, chunk_id):
        self.asked.append(chunk_id)
        self.rows[:, 0] = 3 * chunk_id + np.arange(3)
        return {"x": self.rows}


def take(source, size):
    return source.next_minibatch(size)[source["x"]].asarray().ravel().tolist()


def test_a_script_s_chunks_are_read_when_needed_and_copied():
    file = Refilled()
    source = MinibatchSource(file, randomization_window_in_chunks=2, max_sweeps=1)
    assert not file.asked
    first = take(source, 2)
    assert len(set(file.asked)) <= 4
    assert sorted(first + take(source, 99)) == list(range(60))


def test_a_source_of_a_script_s_chunks_resumes():
    source, resumed = (
        MinibatchSource(Refilled(), randomization_window_in_chunks=4) for _ in range(2)
    )
    take(source, 85)
    resumed.restore_from_checkpoint(source.get_checkpoint_state())
    assert take(resumed, 50) == take(source, 50)
