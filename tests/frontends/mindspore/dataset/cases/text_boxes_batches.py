"""Text transforms, transforms with boxes, the rarer image transforms, and uneven batches."""
# reference: mindspore-2.10

import os
import tempfile

import mindspore as ms
import mindspore.dataset as ds
import mindspore.dataset.text as T
import mindspore.dataset.vision as V
import numpy as np
from mindspore.dataset.vision import py_transforms_util as pillow
from PIL import Image
from probe import record, record_error


def record_all(name, result, **tolerances):
    for at, column in enumerate(result if isinstance(result, (tuple, list)) else [result]):
        record(f"{name}/{at}", column, **tolerances)


def record_vocab(name, vocab):
    record(name, [f"{word}={at}" for word, at in sorted(vocab.vocab().items())])


words = ["[UNK]", "a", "##b", "un", "##aff", "##able", "中", "[CLS]", ",", "cafe"]
vocab = T.Vocab.from_list(words)
counted = ds.NumpySlicesDataset({"t": [list("bac"), list("cbc"), list("zyc")]}, shuffle=False)
record_vocab("specials_last", T.Vocab.from_list(["x", "y"], ["<p>", "<u>"], False))
record_vocab("counted", T.Vocab.from_dataset(counted))
record_vocab("counted_within", T.Vocab.from_dataset(counted, ["t"], (1, 2), 2, ["<p>"]))
with tempfile.TemporaryDirectory() as folder:
    path = os.path.join(folder, "words.txt")
    with open(path, "w", encoding="utf-8") as file:
        file.write("a,1\nb,2\n \n\u2028\nc d\n\n")
    record_vocab("lines", T.Vocab.from_file(path))
    record_vocab("file_cut", T.Vocab.from_file(path, ",", 2, ["<p>"]))
record("ids", vocab.tokens_to_ids(["a", "q"]))
record("one_id", vocab.tokens_to_ids(["a"]))
record("tokens", vocab.ids_to_tokens([1, 99]))
record_error("twice", lambda: T.Vocab.from_list(["a"], ["a"]))
record_error("unknown", lambda: T.Lookup(vocab)("q"))

sentences = [
    "",
    " ",
    "Café, Unaffable中q [CLS]",
    " ab\u3000中文\t[unused12]a\x01b$x\ny—z「あい」[foo] ",
    "ﬁ  \uff21\uff0cStraße €5 ©x\u200bq İ e\u0301 한글 ½ it's 3.14_😀",
]
on_sentences = {
    "spaces": T.WhitespaceTokenizer(True),
    "characters": T.UnicodeCharTokenizer(True),
    "regex": T.RegexTokenizer(r"\s+|[\p{P}\p{Han}]", r"\p{Han}|,", True),
    "basic": T.BasicTokenizer(with_offsets=True),
    "basic_lower": T.BasicTokenizer(True, with_offsets=True),
    "basic_plain": T.BasicTokenizer(False, True, T.NormalizeForm.NFKC, False, True),
    "bert": T.BertTokenizer(vocab, lower_case=True, with_offsets=True),
    "bert_cased": T.BertTokenizer(vocab, unknown_token=""),
    "fold": T.CaseFold(),
    "decompose": T.NormalizeUTF8(T.NormalizeForm.NFKD),
    "replace": T.RegexReplace(r"(\p{Lu})(?<rest>\P{Z})", r"${rest}\$$1"),
    "replace_one": T.RegexReplace(r"\x{20}", "_", False),
}
for name, transform in on_sentences.items():
    for number, sentence in enumerate(sentences):
        record_all(f"{name}/{number}", transform(sentence))

tokens = np.array(["unaffable", "ab", "qq", "中"])
on_tokens = {
    "pieces": T.WordpieceTokenizer(vocab, with_offsets=True),
    "short_pieces": T.WordpieceTokenizer(vocab, max_bytes_per_token=4, with_offsets=True),
    "lookup": T.Lookup(vocab, "[UNK]", ms.int64),
    "grams": T.Ngram([3, 1, 9], ("_", 1), ("!", 3), "-"),
    "window": T.SlidingWindow(3),
    "truncate": T.Truncate(2),
    "add": T.AddToken("<end of text>", False),
}
for name, transform in on_tokens.items():
    record_all(name, transform(tokens))
record("python", T.PythonTokenizer(str.split)(np.array("a b")))
record("numbers", T.ToNumber(ms.int8)(["1", " -2", "3.7"]))
record_error("number_too_large", lambda: T.ToNumber(ms.int8)(["300"]))
for first, second in (4, 4), (1, 7), (7, 1), (2, 2):
    pair = T.TruncateSequencePair(5)(np.arange(first), np.arange(second))
    record_all(f"pair/{first}_{second}", pair)

image = np.random.RandomState(0).randint(20, 230, (10, 21, 3)).astype(np.uint8)
boxes = np.float32([[0, 0, 5, 5, 1], [1, 2, 2, 3, 2], [12.5, 1, 6, 3, 3], [2, 0, 17, 10, 4]])
with_boxes = {
    "mirror": V.RandomHorizontalFlipWithBBox(1.0),
    "flip": V.RandomVerticalFlipWithBBox(1.0),
    "resize": V.ResizeWithBBox(7),
    "crop_of_all": V.RandomCropWithBBox((16, 25), (1, 2, 3, 4)),
    "central_area": V.RandomResizedCropWithBBox((15, 20), (4, 4), (1, 1)),
    "inside": V.BoundingBoxAugment(V.Invert(), 1.0),
}
for name, transform in with_boxes.items():
    record_all("boxes/" + name, transform(image, boxes.copy()))
record("boxes/any_method", V.RandomResizeWithBBox((5, 9))(image, boxes.copy())[1])
record_error("boxes/outside", lambda: V.ResizeWithBBox(7)(image, boxes + 1))

on_images = {
    "pad_centred": V.PadToSize((13, 26), fill_value=7),
    "pad_placed": V.PadToSize((13, 26), (1, 4)),
    "patches": V.SlicePatches(3, 2, fill_value=5),
    "whole_patches": V.SlicePatches(3, 2, V.SliceMode.DROP),
    "erase": V.Erase(1, 2, 3, 4, (5, 6, 7)),
    "whiten": V.LinearTransformation(np.tri(630), np.full(630, 3.0)),
}
for name, transform in on_images.items():
    record_all(name, transform(image))
for name, mode in V.ConvertMode.__members__.items():
    channels = {"GRAY": 0, "BGRA": [0, 1, 2, 1], "RGBA": [0, 1, 2, 1]}.get(name[6:].split("2")[0])
    converted = V.ConvertColor(mode)(image if channels is None else image[..., channels].copy())
    record(name, converted.astype(np.float32), atol=1 if name.endswith("GRAY") else 0)
np.random.seed(0)
for mix in V.MixUp(3, 1.0), V.MixUp(3, 1.0, False):
    for step in range(3):
        batch = image[step : step + 3, None] / 255
        record_all(f"mix/{mix.is_single}/{step}", mix(batch, np.eye(3, k=step)))
picture = Image.fromarray(image)
record("pillow/rotate", pillow.rotate(picture, 20, V.Inter.NEAREST, False, None, 0))
record("pillow/crop", pillow.crop(picture, 1, 2, 3, 4))
record("pillow/contrast", pillow.adjust_contrast(picture, 1.4))


def uneven():
    return ds.GeneratorDataset(
        lambda: ((np.arange(n), n) for n in (1, 5, 2, 7, 3, 4, 9)), ["x", "n"]
    )


def entries():
    for n in range(3):
        yield {"array": np.array([n, 1]), "number": n / 2, "word": "x", "list": [1, n]}, n


buckets = ["x"], [3, 10], [2, 2, 3]
pipelines = {
    "pad_all": uneven().padded_batch(2, pad_info={}),
    "pad_or_cut": uneven().padded_batch(2, True, pad_info={"x": ([3], -1)}),
    "buckets": uneven().bucket_batch_by_length(*buckets),
    "boundaries": uneven().bucket_batch_by_length(*buckets, None, {"x": ([None], -1)}, True, True),
    "measured": uneven().bucket_batch_by_length(["n"], [4], [3, 2], lambda n: int(n) % 7),
}
for name, pipeline in pipelines.items():
    record(name + "/size", pipeline.get_dataset_size())
    for number, row in enumerate(pipeline.create_tuple_iterator(num_epochs=1, output_numpy=True)):
        record_all(f"{name}/{number}", row)
dicts = ds.GeneratorDataset(entries, ["d", "n"]).map(lambda d: {**d, "more": d["array"] * 2}, "d")
record("dicts/shape", dicts.output_shapes()[0])
for key, value in next(iter(dicts.batch(2)))[0].items():
    record("dicts/" + key, value)
    record("dicts/is_tensor/" + key, isinstance(value, ms.Tensor))
