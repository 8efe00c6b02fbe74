"""Trains and saves. Then, with everything made anew, goes on from a checkpoint."""

import cntk as C
import numpy as np
from cntk.io import CTFDeserializer, MinibatchSource, StreamDef, StreamDefs
from cntk.train import distributed

rank = distributed.Communicator.rank()
random = np.random.default_rng(0)
with open(f"rows{rank}.ctf", "w") as file:
    for row in random.normal(size=(50, 4)):
        print("|x", *row, "|y", *np.eye(2)[int(row[0] > 0)], file=file)

WAYS = {
    "plain": distributed.data_parallel_distributed_learner,
    "one_bit": lambda local: WAYS["plain"](local, num_quantization_bits=1),
    "block": lambda local: distributed.block_momentum_distributed_learner(local, block_size=32),
}


def train(way, name, samples, noise_seed=1):
    C.cntk_py.set_fixed_random_seed(noise_seed)
    x, y = C.input_variable(4), C.input_variable(2)
    dense = (C.layers.Dense(n, init=C.glorot_uniform(seed=n)) for n in (6, 2))
    z = C.layers.Sequential([next(dense), C.tanh, C.layers.Dropout(0.3, seed=1), next(dense)])(x)
    rate = C.learning_parameter_schedule([0.1, 0.05], epoch_size=100)
    local = C.momentum_sgd(z.parameters, rate, 0.9, gaussian_noise_injection_std_dev=0.01)
    trainer = C.Trainer(z, C.cross_entropy_with_softmax(z, y), [WAYS[way](local)])
    streams = StreamDefs(x=StreamDef("x", 4), y=StreamDef("y", 2))
    source = MinibatchSource(CTFDeserializer(f"rows{rank}.ctf", streams))
    C.training_session(
        trainer,
        source,
        8,
        {x: source.streams.x, y: source.streams.y},
        max_samples=samples,
        checkpoint_config=C.CheckpointConfig(f"{way}/{name}", 64),
    ).train()
    return [parameter.value.tobytes() for parameter in z.parameters]


for way in WAYS:
    whole, early = train(way, "whole", 192), train(way, "parts", 64)
    assert early != whole == train(way, "parts", 192, noise_seed=2), way
print("resumed exactly")
distributed.Communicator.finalize()
