import gzip
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.readers.cifar import read_cifar
from gradloom.runtime.data.readers.idx import read_idx, read_mnist
from gradloom.runtime.data.readers.image_folder import ImageFolder

PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)


def idx(array, code=8):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


packings = pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])


@packings
@pytest.mark.parametrize(("code", "dtype"), [(8, "u1"), (0x0B, ">i2"), (0x0D, ">f4")])
def test_idx_values(tmp_path, pack, code, dtype):
    (tmp_path / "data").write_bytes(pack(idx(PIXELS.astype(dtype), code)))
    np.testing.assert_array_equal(read_idx(tmp_path / "data"), PIXELS)


@packings
def test_idx_cut_anywhere_names_the_file(tmp_path, pack):
    whole = pack(idx(PIXELS))
    for length in range(len(whole)):
        (tmp_path / "cut-file").write_bytes(whole[:length])
        with pytest.raises(DataError, match="cut-file"):
            read_idx(tmp_path / "cut-file")


@packings
@pytest.mark.parametrize(("count", "problem"), [(2**32 - 1, "cut short"), (1, "has more")])
def test_idx_header_must_agree_with_the_content(tmp_path, pack, count, problem):
    (tmp_path / "data").write_bytes(pack(struct.pack(">4I", 2051, count, 3, 4) + bytes(24)))
    with pytest.raises(DataError, match=problem):
        read_idx(tmp_path / "data")


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(st.integers(0, 19), st.integers(0, 255), min_size=1), st.booleans())
def test_idx_with_a_damaged_header_reads_whole_or_is_refused(tmp_path_factory, damage, packed):
    content = bytearray(gzip.compress(idx(PIXELS)) if packed else idx(PIXELS))
    for position, value in damage.items():
        content[position] = value
    path = tmp_path_factory.getbasetemp() / "damaged-idx"
    path.write_bytes(content)
    try:
        assert read_idx(path).nbytes >= PIXELS.nbytes
    except DataError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("name", ["-idx{}-ubyte", ".idx{}-ubyte", "-idx{}-ubyte.gz"])
def test_mnist_under_its_usual_names(tmp_path, name):
    pack = gzip.compress if name.endswith("gz") else bytes
    (tmp_path / f"train-images{name.format(3)}").write_bytes(pack(idx(PIXELS)))
    (tmp_path / f"train-labels{name.format(1)}").write_bytes(pack(idx(np.uint8([7, 9]))))
    image, label = read_mnist(tmp_path, ["t10k", "train"]).row(1)
    np.testing.assert_array_equal(image, PIXELS[1, ..., None], strict=True)
    np.testing.assert_array_equal(label, np.uint32(9), strict=True)


def test_mnist_says_what_is_missing(tmp_path):
    with pytest.raises(DataError, match="no file named train-images"):
        read_mnist(tmp_path, ["train"])
    (tmp_path / "train-images-idx3-ubyte").write_bytes(idx(PIXELS))
    with pytest.raises(DataError, match="no train-labels"):
        read_mnist(tmp_path, ["train"])
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(np.uint8([1, 2, 3])))
    with pytest.raises(DataError, match=r"2 images, but .* 3 labels"):
        read_mnist(tmp_path, ["train"])


def test_cifar_planes_become_channels(tmp_path):
    planes = np.random.default_rng(0).integers(256, size=(3, 32, 32), dtype=np.uint8)
    (tmp_path / "train.bin").write_bytes(bytes([19, 99]) + planes.tobytes())
    image, coarse, fine = read_cifar(tmp_path, ["*.bin"], [20, 100]).take(np.array([0]))
    np.testing.assert_array_equal(image[0], planes.transpose(1, 2, 0))
    assert (coarse, fine, image.flags.c_contiguous) == (19, 99, True)


@pytest.mark.parametrize(
    ("content", "problem"),
    [(b"", "cut short"), (bytes(5000), "cut short"), (b"\x0a" * 3073, "label 10")],
    ids=["empty", "cut", "label"],
)
def test_damaged_cifar_names_the_file(tmp_path, content, problem):
    (tmp_path / "data_batch_1.bin").write_bytes(content)
    with pytest.raises(DataError, match=f"data_batch_1.bin.*{problem}"):
        read_cifar(tmp_path, ["*.bin"], [10])


def test_image_folder_takes_images_and_passes_over_the_rest(tmp_path):
    images = ["b/1.PNG", "b/no extension", "été/x y.Jpeg"]
    for name in [*images, "b/.hidden.png", ".cache/1.png", "__MACOSX/1.png", "top.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (2, 2)).save(tmp_path / name, "PNG")
    (tmp_path / "b/Thumbs.db").write_text("stray")
    (tmp_path / "b/nested.png").mkdir()
    folder = ImageFolder(tmp_path)
    assert folder.classes == {"b": 0, "été": 1}
    assert [folder.row(i)[0].path for i in range(len(folder))] == [
        str(tmp_path / n) for n in images
    ]
    assert ImageFolder(tmp_path, extensions=[".JPEG"]).labels.tolist() == [1]
    with pytest.raises(DataError, match="subfolder for each class"):
        ImageFolder(tmp_path / "b")
