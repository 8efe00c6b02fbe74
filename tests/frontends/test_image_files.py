"""Both frontends read images of every mode, from folders as people keep them."""

import numpy as np
import pytest
from PIL import Image

from gradloom.frontends.cntk.io import ImageDeserializer, MinibatchSource, StreamDef
from gradloom.frontends.mindspore.dataset import ImageFolderDataset

GREY, COLOR = (77, 77, 77), (10, 20, 30)
SIXTEEN_BITS = np.full((2, 3), 0x4D80, np.uint16)
IMAGES = {
    "a grey.JPG": (Image.new("L", (3, 2), 77), GREY),
    "b grey and alpha.Png": (Image.new("LA", (3, 2), (77, 9)), GREY),
    "c palette.GIF": (Image.new("P", (3, 2), COLOR), COLOR),
    "d transparent palette.PNG": (Image.new("RGBA", (3, 2), (*COLOR, 40)).quantize(), COLOR),
    "e alphà.PNG": (Image.new("RGBA", (3, 2), (*COLOR, 40)), COLOR),
    "f cmyk.JPEG": (Image.new("CMYK", (3, 2), (255, 0, 255, 0)), (0, 255, 0)),
    "g deep.PNG": (Image.fromarray(SIXTEEN_BITS), GREY),
    "h deep.TIF": (Image.fromarray(SIXTEEN_BITS.astype(">u2")), GREY),
    "i deep.PGM": (Image.fromarray(SIXTEEN_BITS), GREY),
}
EXPECTED = [[[list(color)] * 3] * 2 for _, color in IMAGES.values()]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "été").mkdir()
    for name, (image, _) in IMAGES.items():
        image.save(tmp_path / "été" / name)
    for stray in (".DS_Store", "._a grey.JPG", "Thumbs.db", "notes.txt"):
        (tmp_path / "été" / stray).write_text("P3 is not an image, though it starts as one")
    return tmp_path


def test_an_image_folder(folder):
    rows = ImageFolderDataset(folder, decode=True, shuffle=False)
    assert [x.tolist() for x, _ in rows.create_tuple_iterator(output_numpy=True)] == EXPECTED


def test_a_map_file(folder):
    (folder / "map.txt").write_bytes("".join(f"...\\été\\{x} 0\r\n" for x in IMAGES).encode())
    images = ImageDeserializer(folder / "map.txt", {"x": StreamDef("image")})
    (batch,) = MinibatchSource(images, randomize=False).next_minibatch(len(IMAGES)).values()
    planes = batch.asarray().reshape(len(IMAGES), 3, 2, 3)
    assert planes[:, ::-1].transpose(0, 2, 3, 1).tolist() == EXPECTED
