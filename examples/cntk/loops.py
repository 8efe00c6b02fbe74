"""The training and test loops that the examples share."""


def train(trainer, reader, inputs, epochs, epoch_size, minibatch_size):
    """`inputs` gives each stream's input variable by the stream's name."""
    input_map = {variable: reader.streams[name] for name, variable in inputs.items()}
    first = next(iter(input_map))
    for _ in range(epochs):
        seen = 0
        while seen < epoch_size:
            batch = reader.next_minibatch(min(minibatch_size, epoch_size - seen), input_map)
            trainer.train_minibatch(batch)
            seen += batch[first].num_samples
        trainer.summarize_training_progress()


def test_error(trainer, reader, inputs, minibatch_size=100):
    input_map = {variable: reader.streams[name] for name, variable in inputs.items()}
    first = next(iter(input_map))
    errors, seen = 0.0, 0
    while True:
        batch = reader.next_minibatch(minibatch_size, input_map)
        if not batch:
            return errors / seen
        errors += trainer.test_minibatch(batch) * batch[first].num_samples
        seen += batch[first].num_samples
