"""A sequence-to-sequence model with attention, in CNTK. It learns to write digits backwards."""

import argparse

import cntk as C
import numpy as np
from cntk.layers import GRU, AttentionModel, Delay, Dense, Embedding, Recurrence, UnfoldFrom
from cntk.layers.typing import SequenceOver, Tensor

SYMBOLS = "0123456789."
END = SYMBOLS.index(".")
START = C.constant(np.eye(len(SYMBOLS), dtype=np.float32)[END])
Source, Target = (SequenceOver[C.Axis(name)][Tensor[len(SYMBOLS)]] for name in ("source", "target"))


def translator(width):
    """From the symbols written so far, and the source, to scores for each next symbol."""
    both_ways = Recurrence(GRU(width)), Recurrence(GRU(width), go_backwards=True)
    encode = C.layers.Sequential([Embedding(width), both_ways, C.splice])
    embed, attend, cell = Embedding(width), AttentionModel(width), GRU(width)
    project = Dense(len(SYMBOLS))

    @C.Function
    def decode(history, source):
        memory = encode(source)

        @C.Function
        def step(state, symbol):
            return cell(state, C.splice(symbol, attend(memory, state)))

        return project(Recurrence(step)(embed(history)))

    return decode


def greedy(decode):
    """Reads back its own best symbol, until that is the end."""

    @C.Function
    def write(source: Source):
        unfold = UnfoldFrom(
            lambda history: C.hardmax(decode(history, source)),
            until_predicate=lambda symbol: symbol[END],
            length_increase=2,
        )
        return unfold(initial_state=START, dynamic_axes_like=source)

    return write


def examples(random, count, longest):
    numbers = [random.randint(END, size=n).tolist() for n in random.randint(2, longest + 1, count)]
    return numbers, [[*digits[::-1], END] for digits in numbers]


def one_hot(sequences):
    return C.Value.one_hot(sequences, len(SYMBOLS))


def text(symbols):
    return "".join(SYMBOLS[n] for n in symbols)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--longest", type=int, default=10)
    parser.add_argument("--width", type=int, default=48)
    args = parser.parse_args()

    source, target = C.input_variable(**Source), C.input_variable(**Target)
    decode = translator(args.width)
    z = decode(Delay(initial_state=START)(target), source)
    criteria = C.cross_entropy_with_softmax(z, target), C.classification_error(z, target)
    rates = C.learning_parameter_schedule_per_sample([0.005] * 3 + [0.001], 50 * args.steps)
    learner = C.adam(z.parameters, rates, C.momentum_schedule(0.9))
    trainer = C.Trainer(z, criteria, learner, C.logging.ProgressPrinter(freq=args.steps // 5))

    # Each minibatch has its own lengths. One compiled step serves them all.
    random = np.random.RandomState(0)
    for _ in range(args.steps):
        numbers, answers = examples(random, 32, args.longest)
        trainer.train_minibatch({source: one_hot(numbers), target: one_hot(answers)})

    numbers, answers = examples(random, 200, args.longest)
    written = [steps.argmax(-1).tolist() for steps in greedy(decode)(one_hot(numbers))]
    for number, answer in zip(numbers[:3], written, strict=False):
        print(text(number), "->", text(answer))
    print(f"right answers {np.mean([a == b for a, b in zip(written, answers, strict=True)]):.1%}")


if __name__ == "__main__":
    main()
