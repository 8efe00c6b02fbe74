"""What the recorded cases leave out of `cntk.io`: old spellings, random transforms and errors."""

import colorsys
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from gradloom.compiler.errors import GradloomError
from gradloom.frontends import cntk as C
from gradloom.frontends.cntk import io
from gradloom.frontends.cntk.io import (
    CTFDeserializer,
    ImageDeserializer,
    MinibatchSource,
    MinibatchSourceFromData,
    StreamDef,
    StreamDefs,
    minibatch_source,
)
from gradloom.frontends.cntk.io import transforms as xforms
from gradloom.runtime.system.job import Job

PIXELS = np.random.default_rng(0).integers(60, 160, (20, 20, 3), np.uint8)
PLANES = PIXELS[..., ::-1].transpose(2, 0, 1)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("a.png")
    Path("map.txt").write_text("a.png\t1\n")
    Path("n.ctf").write_text("".join(f"|n {n}\n" for n in range(10)))


def image_source(*transforms, **options):
    streams = StreamDefs(x=StreamDef("image", transforms=transforms), y=StreamDef("label", 2))
    return MinibatchSource(ImageDeserializer("map.txt", streams), **options)


def counting(*args, **options):
    return MinibatchSource(
        CTFDeserializer("n.ctf", StreamDefs(n=StreamDef("n", 1))), *args, **options
    )


def take(source, size, name="x"):
    batch = source.next_minibatch(size)
    return batch[source[name]].asarray()[:, 0] if batch else np.zeros(0)


def numbers(source, size):
    return take(source, size, "n").ravel().tolist()


def test_older_arguments_of_a_source():
    assert numbers(counting(False, epoch_size=3), 9) == [0, 1, 2]
    assert sorted(numbers(counting(epoch_size=io.FULL_DATA_SWEEP), 99)) == list(range(10))
    assert len(numbers(counting(max_samples=sys.maxsize, randomization_window=5), 25)) == 25
    assert counting(epoch_size=io.INFINITE_SAMPLES, max_sweeps=io.INFINITELY_REPEAT).is_infinite()


def test_frame_mode_refuses_sequences():
    options = {"frame_mode": True, "randomize": False, "trace_level": C.logging.TraceLevel.Error}
    assert numbers(counting(**options), 2) == [0, 1]
    Path("n.ctf").write_text("0 |n 1\n0 |n 2\n")
    with pytest.raises(GradloomError, match="frame_mode needs sequences of one step"):
        numbers(counting(**options), 2)


def test_an_old_source_shares_itself_out_after_its_warm_start(monkeypatch):
    monkeypatch.setattr(minibatch_source, "current_job", lambda: Job(size=2, rank=1))
    source = counting(randomize=False, distributed_after=4)
    assert [numbers(source, 4) for _ in range(3)] == [[0, 1, 2, 3], [5, 7], [9, 1]]


def test_older_spellings_of_the_transforms():
    old = ImageDeserializer.crop(crop_type="Random", ratio="0.5:0.9", jitter_type="uniRatio")
    assert old == xforms.crop("randomside", side_ratio=(0.5, 0.9), jitter_type="uniratio")
    source = image_source(old, ImageDeserializer.scale(6, 4, 1, "cubic"))
    assert take(source, 2).shape == (2, 1, 4, 6)


def test_augmentation_depends_on_the_position_alone():
    steps = xforms.crop("randomside", side_ratio=0.5), xforms.color(0.2, 0.2, 0.2)
    whole = take(image_source(*steps, multithreaded_deserializer=False), 60)
    assert len(np.unique(whole, axis=0)) == 60
    source, resumed = image_source(*steps), image_source(*steps)
    pieces = [take(source, size) for size in (10, 10, 3)]
    resumed.restore_from_checkpoint(source.get_checkpoint_state())
    assert np.array_equal(np.concatenate([*pieces, take(resumed, 37)]), whole)


def test_area_and_aspect_ratios():
    source = image_source(xforms.crop("randomarea", area_ratio=0.25, aspect_ratio=0.25))
    assert {take(source, 1).shape[2:] for _ in range(30)} == {(5, 20), (20, 5)}
    for jitter, sides in (("none", {10}), ("uniratio", {10, 11, 12})):
        source = image_source(xforms.crop("randomside", side_ratio=(0.5, 0.6), jitter_type=jitter))
        assert {take(source, 1).shape[2] for _ in range(60)} == sides


def test_ten_views():
    source = image_source(xforms.crop("multiview10", crop_size=8), randomize=False, max_sweeps=1)
    corners = [(0, 0), (0, 12), (12, 0), (12, 12), (6, 6)]
    views = np.array([PLANES[:, top : top + 8, left : left + 8] for top, left in corners])
    assert np.array_equal(take(source, 99), np.concatenate([views, views[..., ::-1]]))


def test_brightness_shifts_and_contrast_scales():
    shifts = take(image_source(xforms.color(brightness_radius=0.2)), 50) - PLANES
    assert np.ptp(shifts, axis=(1, 2, 3)).max() < 1e-3
    assert 0.15 < np.abs(shifts).max() / PLANES.mean() <= 0.2
    gains = take(image_source(xforms.color(contrast_radius=0.3)), 50) / PLANES
    assert np.ptp(gains, axis=(1, 2, 3)).max() < 1e-5 and 0.2 < np.abs(gains - 1).max() <= 0.3


def test_saturation_keeps_hue_and_value():
    pixels = take(image_source(xforms.color(saturation_radius=0.4)), 50)[:, ::-1, 0, 0]
    ratios = np.array([colorsys.rgb_to_hsv(*pixel) for pixel in pixels.tolist()])
    ratios /= colorsys.rgb_to_hsv(*PIXELS[0, 0].tolist())
    np.testing.assert_allclose(ratios[:, ::2], 1, rtol=1e-4)
    assert 0.3 < np.abs(ratios[:, 1] - 1).max() <= 0.4


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK", "I;16"])
def test_any_kind_of_image(mode):
    wide = Image.fromarray(np.full((4, 4), 102 * 257, np.uint16))
    (wide if mode == "I;16" else Image.new("L", (4, 4), 102).convert(mode)).save("a.TIFF")
    Path("map.txt").write_text("a.TIFF\t0\n")
    assert np.array_equal(take(image_source(), 1), np.full((1, 3, 4, 4), 102))


def test_images_and_text_are_shuffled_together():
    for n in range(10):
        Image.new("L", (2, 2), n).save(f"{n}.png")
    Path("map.txt").write_text("".join(f"{n}\t{n}.png\t0\n" for n in reversed(range(10))))
    files = [
        ImageDeserializer("map.txt", StreamDefs(x=StreamDef("image"))),
        CTFDeserializer("n.ctf", StreamDefs(n=StreamDef("n", 1))),
    ]
    source = MinibatchSource(files)
    batch = source.next_minibatch(20, {"x": source.streams.x, "n": source.streams.n})
    order = batch["n"].asarray().ravel().tolist()
    assert batch["x"].asarray()[:, 0, 0, 0, 0].tolist() == order and order[:10] != order[10:]


def test_a_fault_in_an_image_names_its_line():
    Path("mean.xml").write_text(
        "<a><Channel>1</Channel><Row>1</Row><Col>1</Col><MeanImg><data>1</data></MeanImg></a>"
    )
    with pytest.raises(RuntimeError, match=r"line 1: a.png: .*mean.xml are \(1, 1, 1\)"):
        take(image_source(xforms.mean("mean.xml")), 1)
    Image.new("L", (2, 2)).save("small.png")
    for name, problem in (("n.ctf", "cannot decode"), ("small.png", "scale the images")):
        Path("map.txt").write_text(f"a.png\t1\n{name}\t0\n")
        source = image_source(randomize=False)
        with pytest.raises(RuntimeError, match=f"map.txt, line 2: .*{problem}"):
            take(source, 2)


def test_sequences_from_memory():
    sequences = [np.full((length, 2), length, np.float32) for length in (2, 1, 5, 1)]
    source = MinibatchSourceFromData({"x": sequences}, max_samples=io.FULL_DATA_SWEEP)
    batches = [source.next_minibatch(4)[source["x"]] for _ in range(3)]
    assert [(b.num_samples, b.end_of_sweep) for b in batches] == [(3, False), (5, False), (1, True)]
    assert batches[0].mask.tolist() == [[2, 1], [2, 0]]
    assert np.array_equal(batches[1].as_sequences()[0], sequences[2])
    assert source.next_minibatch(4) == {}


def test_a_user_source_with_shared_ids_a_wrong_shape_and_no_batch_axis():
    class Detection(io.UserMinibatchSource):
        def __init__(self):
            self.boxes = io.StreamInformation("boxes", 1, "dense", np.float32, (2, 3))
            self.dims = io.StreamInformation("dims", 1, "dense", np.float32, (4,))
            super().__init__()

        def stream_infos(self):
            return [self.boxes, self.dims]

        def next_minibatch(self, num_samples, number_of_workers=1, worker_rank=0, device=None):
            arrays = {self.boxes: np.ones((2, 3), "f"), self.dims: np.arange(6, dtype="f")}
            return {s: io.MinibatchData(C.Value(batch=a), 1, 1, False) for s, a in arrays.items()}

    source, boxes, dims = Detection(), C.input_variable((2, 3)), C.input_variable(6)
    batch = source.next_minibatch(1)
    feed = {boxes: batch[source.streams.boxes], dims: batch[source["dims"]]}
    assert (C.reduce_sum(boxes) + C.reduce_sum(dims)).eval(feed).tolist() == [21]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: counting(truncation_length=5, frame_mode=True), "truncation_length"),
        (lambda: counting(max_errors=-5), "max_errors"),
        (lambda: counting().next_minibatch(4, None, None, 2, 2), "partition 2"),
        (lambda: counting().restore_from_checkpoint({}), "get_checkpoint_state"),
        (lambda: CTFDeserializer("n.ctf", StreamDefs(n=StreamDef("n", 1, scp="a"))), "scp"),
        (lambda: io.LatticeDeserializer, "LatticeDeserializer"),
        (lambda: xforms.crop("corner"), "crop_type='corner'"),
        (lambda: xforms.crop(side_ratio=(0.9, 0.5)), "side_ratio"),
        (lambda: xforms.scale(4, 4, 2), "channels=2"),
        (lambda: CTFDeserializer("n.ctf", StreamDefs(n=StreamDef("n"))), "needs a shape"),
        (lambda: image_source(np.fliplr), "cntk.io.transforms"),
    ],
)
def test_a_refusal_names_the_argument_and_the_line(call, named):
    with pytest.raises(GradloomError, match=rf"test_readers.py:\d+.*{named}"):
        call()


def test_the_betas_way_to_read_a_text_file():
    streams = [C.StreamConfiguration("n", 1), io.StreamConfiguration("m", 1, stream_alias="n")]
    source = C.text_format_minibatch_source("n.ctf", streams, 12, randomize=False)
    assert numbers(source, 7) == list(range(7))
    assert take(source, 99, "m").ravel().tolist() == [7, 8, 9, 0, 1]


def test_a_stream_s_settings_are_entries():
    stream = StreamDef(shape=3, scp="a.scp", context=(1, 2))
    assert (stream["dim"], stream["context"], stream.get("broadcast", 7)) == (3, (1, 2), 7)
    assert "scp" in stream and "mlf" not in stream and "transforms" not in stream
    assert list(StreamDefs(x=stream).updated_with(y=stream)) == ["x", "y"]


def test_what_counts_as_a_tensor():
    assert all(map(io._is_tensor, [np.ones(2), [0.5], [[1], [2]]]))
    assert not any(map(io._is_tensor, [3, [{0: 1}], [np.ones(2)], [["a"]]]))


def test_a_text_file_that_ends_within_a_dense_row_is_mentioned(capsys):
    for name, text in [("short.ctf", "|x 1 2 3\n|x 4\n"), ("cut.ctf", "|x 1 2 3\n|x 4")]:
        Path(name).write_text(text)
        source = MinibatchSource(CTFDeserializer(name, {"x": StreamDef("x", 3)}), randomize=False)
        assert take(source, 2).tolist() == [[1, 2, 3], [4, 0, 0]]
        assert (name in capsys.readouterr().err) == (name == "cut.ctf")


def test_a_crop_without_a_size_keeps_an_oblong_image_whole():
    Image.fromarray(PIXELS[:4, :12]).save("a.png")
    assert np.array_equal(take(image_source(xforms.crop("center")), 1)[0], PLANES[:, :4, :12])
    square = take(image_source(xforms.crop("center", side_ratio=1.0)), 1)[0]
    assert np.array_equal(square, PLANES[:, :4, 4:8])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(PIXELS[:8]).save("a.jpg", exif=exif)
    Path("map.txt").write_text("a.jpg\t0\n")
    with Image.open("a.jpg") as photo:
        upright = np.asarray(ImageOps.exif_transpose(photo))
    assert np.array_equal(take(image_source(), 1)[0], upright[..., ::-1].transpose(2, 0, 1))


def test_a_cut_jpeg_is_read_as_far_as_it_goes(capsys):
    Image.fromarray(np.tile(PIXELS, (4, 1, 1))).save("a.jpg")
    Path("map.txt").write_text("a.jpg\t0\n")
    whole, content = take(image_source(), 1), Path("a.jpg").read_bytes()
    for lost, rows in [(2, 64), (200, 15)]:
        Path("a.jpg").write_bytes(content[:-lost])
        cut = take(image_source(), 1)
        assert cut.shape == whole.shape and np.array_equal(cut[:, :, :rows], whole[:, :, :rows])
    assert "map.txt, line 1: a.jpg: the JPEG is cut short" in capsys.readouterr().err
    Path("a.jpg").write_bytes(content[:100])
    with pytest.raises(GradloomError, match=r"a\.jpg: cannot decode"):
        take(image_source(), 1)


def test_the_grayscale_switch():
    Image.fromarray(np.uint8([[10, 20], [30, 40]])).save("a.png")
    file = ImageDeserializer("map.txt", StreamDefs(x=StreamDef("image")))
    file["grayscale"] = True
    assert take(MinibatchSource(file), 1).tolist() == [[[[10, 20], [30, 40]]]]
    with pytest.raises(GradloomError, match="setting 'greyscale'"):
        file["greyscale"] = True


def test_max_errors_skips_that_many_bad_images(capsys):
    Path("map.txt").write_text("a.png\t1\ngone.png\t0\na.png\t1\nn.ctf\t0\n")
    options = {"randomize": False, "max_sweeps": 1}
    assert len(take(image_source(max_errors=2, **options), 9)) == 2
    assert "skipped: map.txt, line 2" in capsys.readouterr().err
    with pytest.raises(GradloomError, match=r"map\.txt, line 4"):
        take(image_source(max_errors=1, **options), 9)
