"""Trains a bidirectional LSTM tagger on one-hot words from a CTF file, and reports its speed.

    gradloom run benchmarks/tagger.py
    benchmarks/reference cntk-2.7 benchmarks/tagger.py

Both get the same text and weights, so their losses agree. The time includes reading.
"""

import argparse
import os
import resource
import tempfile
import time

import cntk as C
import numpy as np
from cntk.io import CTFDeserializer, MinibatchSource, StreamDef, StreamDefs
from cntk.layers import LSTM, Dense, Embedding, Recurrence

TAGS, SHORTEST, LONGEST = 50, 5, 40


def write_text(path, vocabulary, count):
    """Words follow Zipf's law, and a tag depends on its word and on the one before."""
    random = np.random.RandomState(0)
    words = (vocabulary ** random.rand(count)).astype(int) - 1
    tags = (words + np.roll(words, 1) % 2) % TAGS
    lengths = random.randint(SHORTEST, LONGEST + 1, count // SHORTEST)
    sentences = np.repeat(np.arange(len(lengths)), lengths)
    with open(path, "w") as file:
        file.writelines(map("{} |word {}:1 |tag {}:1\n".format, sentences, words, tags))


def tagger(words, args):
    random = np.random.RandomState(1)
    embedded = Embedding(args.embedding)(words)
    layers = [Recurrence(LSTM(args.hidden), go_backwards=way)(embedded) for way in (False, True)]
    scores = Dense(TAGS)(C.splice(*layers))
    for parameter in scores.parameters:
        values = np.empty(parameter.shape, np.float32)
        for rows in np.array_split(values, 100):
            rows[...] = random.uniform(-0.1, 0.1, rows.shape)
        parameter.value = values
    return scores


def train(path, args):
    """The seconds, words and loss of each step."""
    words = C.sequence.input_variable(args.vocabulary, is_sparse=True)
    tags = C.sequence.input_variable(TAGS, is_sparse=True)
    scores = tagger(words, args)
    criterion = C.cross_entropy_with_softmax(scores, tags), C.classification_error(scores, tags)
    rate, momentum = C.learning_parameter_schedule(1.0), C.momentum_schedule(0.9)
    trainer = C.Trainer(scores, criterion, C.momentum_sgd(scores.parameters, rate, momentum))
    streams = StreamDefs(
        word=StreamDef("word", args.vocabulary, is_sparse=True),
        tag=StreamDef("tag", TAGS, is_sparse=True),
    )
    source = MinibatchSource(CTFDeserializer(path, streams), randomize=False)
    inputs = {words: source.streams.word, tags: source.streams.tag}
    for _ in range(args.steps):
        start = time.perf_counter()
        trainer.train_minibatch(source.next_minibatch(args.minibatch, input_map=inputs))
        loss = trainer.previous_minibatch_loss_average
        yield time.perf_counter() - start, trainer.previous_minibatch_sample_count, loss


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--vocabulary", type=int, default=100000)
    parser.add_argument("--embedding", type=int, default=128)
    parser.add_argument("--hidden", type=int, default=128, help="in each direction")
    parser.add_argument("--minibatch", type=int, default=700, help="in words")
    parser.add_argument("--steps", type=int, default=500)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "text.ctf")
        write_text(path, args.vocabulary, 200000)
        seconds, words, losses = np.array(list(train(path, args))).T
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{words[1:].sum() / seconds[1:].sum():.0f} words/s after a first step of "
        f"{seconds[0]:.1f} s, median step {np.median(seconds) * 1e3:.1f} ms, peak {peak:.0f} MB, "
        f"losses {losses[0]:.4f} {losses[9]:.4f} {losses[-1]:.4f}"
    )


if __name__ == "__main__":
    main()
