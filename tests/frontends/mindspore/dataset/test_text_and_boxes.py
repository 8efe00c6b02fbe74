"""What the recorded case cannot show: files as people save them, refusals, and random choices."""

import numpy as np
import pytest

import gradloom.frontends.mindspore.dataset as ds
from gradloom.compiler.errors import UnsupportedError
from gradloom.frontends.mindspore.dataset import text, vision
from gradloom.frontends.mindspore.dataset.transforms.validators import check_random_transform_ops
from gradloom.frontends.mindspore.dataset.vision.learned_policies import POLICIES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_vocabulary_as_editors_save_it(tmp_path, encoding, newline):
    (path := tmp_path / "v.txt").write_bytes(newline.join(["[UNK]", "中", "##s"]).encode(encoding))
    assert text.Vocab.from_file(path).vocab() == {"[UNK]": 0, "中": 1, "##s": 2}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\nb\na\n", "v.txt, line 3: line 1 already has 'a'"),
        ("a\n中".encode()[:-1], "v.txt .* cut within a character"),
        (b"\n", "v.txt has no words"),
    ],
)
def test_a_bad_vocabulary(tmp_path, data, message):
    (path := tmp_path / "v.txt").write_bytes(data)
    with pytest.raises(RuntimeError, match=message):
        text.Vocab.from_file(path)


def test_spaces_after_every_word_get_a_notice(tmp_path, capsys):
    (path := tmp_path / "v.txt").write_text("a \nb \n")
    assert text.Vocab.from_file(path).vocab() == {"a ": 0, "b ": 1}
    assert "v.txt ends in a space" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [str, bytes])
def test_from_sentences_to_padded_ids(kind):
    rows = ds.NumpySlicesDataset({"t": np.array(["b a b", "c"], kind)}, shuffle=False)
    tokens = rows.map(text.WhitespaceTokenizer())
    assert tokens.output_types()[0].kind == np.dtype(kind).kind
    vocab = tokens.build_vocab(["t"], (None, None), 2, ["<pad>", "<unk>"], True)
    (ids,) = next(iter(tokens.map(text.Lookup(vocab, "<unk>")).padded_batch(2, pad_info={})))
    assert ids.asnumpy().tolist() == [[2, 3, 2], [1, 0, 0]]


def test_lower_case_keeps_every_marker_and_repeats_nothing():
    found = text.BasicTokenizer(lower_case=True)("[CLS] Ab [SEP] Cd [SEP]")
    assert found.tolist() == ["[CLS]", "ab", "[SEP]", "cd", "[SEP]"]


@pytest.mark.parametrize("pattern", [r"\p{Greek}", "[[:alpha:]]", r"[\w&&\d]"])
def test_patterns_that_python_would_misread_are_refused(pattern):
    with pytest.raises(UnsupportedError, match=r"test_text_and_boxes\.py"):
        text.RegexTokenizer(pattern)


@pytest.mark.parametrize(
    "transform",
    [
        vision.RandomCropWithBBox(24, (3, 1), pad_if_needed=True),
        vision.RandomResizedCropWithBBox(30, (0.5, 1), interpolation=vision.Inter.NEAREST),
        vision.RandomHorizontalFlipWithBBox(),
        vision.RandomVerticalFlipWithBBox(),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_a_box_stays_on_its_object(transform):
    ds.config.set_seed(2)
    image = np.zeros((20, 30, 3), np.uint8)
    image[4:12, 9:20] = 255
    columns = {"image": [image] * 12, "boxes": np.float32([[[9, 4, 11, 8, 5]]] * 12)}
    rows = ds.NumpySlicesDataset(columns).map(transform, ["image", "boxes"])
    seen = set()
    for changed, ((left, top, width, height, label),) in rows.create_tuple_iterator(None, 1, True):
        down, across = np.nonzero(changed[..., 0])
        edges = across.min(), down.min(), across.max() + 1, down.max() + 1
        assert edges == pytest.approx((left, top, left + width, top + height), abs=1)
        assert label == 5
        seen.add(edges)
    assert len(seen) > 1


@pytest.mark.parametrize("policy", vision.AutoAugmentPolicy)
def test_auto_augment_applies_both_steps_of_each_pair(policy, monkeypatch):
    image = np.random.default_rng(0).integers(20, 200, (12, 16, 3), np.uint8)
    assert [len(pair) for pair in POLICIES[policy]] == [2] * 25
    for pair in POLICIES[policy].copy():
        monkeypatch.setitem(POLICIES, policy, [[step._replace(chance=1) for step in pair]])
        changed = vision.AutoAugment(policy)(image)
        assert changed.shape == image.shape
        assert changed.any()
        assert (changed != image).any()


def test_lighting_has_the_spread_that_mindspore_gives():
    ds.config.set_seed(0)
    lit = [vision.RandomLighting(1.0)(np.full((1, 1, 3), 128, np.uint8)) for _ in range(300)]
    assert np.std(lit, 0).ravel() == pytest.approx([31.7, 32.2, 32.5], rel=0.12)


def test_the_check_of_a_users_container():
    class Group:
        @check_random_transform_ops
        def __init__(self, transforms, prob=0.5):
            self.transforms = transforms

    assert Group(prob=1, transforms=[abs]).transforms == [abs]
    with pytest.raises(TypeError, match="callable"):
        Group([3])
    with pytest.raises(ValueError, match="prob"):
        Group([abs], 2)
