"""Checkpoints from before containers named their late members as MindSpore does."""

import copy
import runpy
from pathlib import Path

import mindspore as ms
import pytest
from mindspore import load_checkpoint, load_param_into_net, nn, save_checkpoint

FILES = Path(__file__).parent / "files" / "former_names"
SCRIPT = runpy.run_path(FILES / "networks.py")
NETWORKS, Stacks, trainer = SCRIPT["NETWORKS"], SCRIPT["Stacks"], SCRIPT["trainer"]
every_network = pytest.mark.parametrize("name", NETWORKS)


def values(net):
    return [x.asnumpy().ravel()[0].item() for x in net.get_parameters()]


def counting(net):
    return list(range(1, len(values(net)) + 1))


def numbered(net):
    for number, parameter in enumerate(net.get_parameters(), 1):
        parameter.set_data(number)
    return net


def quantizers(net):
    return [x for _, x in net.cells_and_names() if isinstance(x, nn.FakeQuantWithMinMax)]


def calls(net):
    return [int(x._calls.read()) for x in quantizers(net)]


@every_network
@pytest.mark.parametrize("strict", [False, True])
def test_training_goes_on_from_an_old_checkpoint(name, strict):
    step = trainer(NETWORKS[name]())
    load_checkpoint(FILES / f"{name}.ckpt", step, strict)
    assert values(step) == counting(step)
    assert set(calls(step)) == {3}
    assert "_resumed" in vars(step.optimizer)


@every_network
@pytest.mark.parametrize("prefix", ["", "network."])
def test_weights_load_from_an_old_dict(name, prefix, release_2):
    net, stored = copy.deepcopy(NETWORKS[name]()), load_checkpoint(FILES / f"{name}.ckpt")
    missing, _ = load_param_into_net(net, {prefix + key: x for key, x in stored.items()})
    assert (missing, values(net)) == ([], counting(net))


def test_one_container_takes_its_own_part():
    whole, net = Stacks("encoder", "decoder"), Stacks("encoder", "decoder")
    load_checkpoint(FILES / "two_lists.ckpt", whole)
    load_checkpoint(FILES / "two_lists.ckpt", net.decoder)
    assert values(net.decoder) == values(whole.decoder)


def test_a_part_of_an_old_checkpoint_leaves_the_rest_alone():
    net = Stacks("encoder", "decoder")
    before = values(net.encoder)
    load_checkpoint(FILES / "two_lists.ckpt", net, specify_prefix="decoder")
    assert (values(net.encoder), values(net.decoder)) == (before, list(range(9, 17)))


@every_network
def test_new_checkpoints_keep_everything_apart(name, tmp_path):
    saved, step = numbered(trainer(NETWORKS[name]())), trainer(NETWORKS[name]())
    for count, quantizer in enumerate(quantizers(saved), 1):
        quantizer._calls.write(quantizer._calls.read() + count)
    save_checkpoint(saved, tmp_path / "new.ckpt")
    load_checkpoint(tmp_path / "new.ckpt", step)
    assert (values(step), calls(step)) == (counting(step), calls(saved))


def test_colliding_names_are_saved_by_place(tmp_path):
    net = Stacks("encoder", "decoder")
    save_checkpoint(net, tmp_path / "new.ckpt")
    assert list(load_checkpoint(tmp_path / "new.ckpt")) == list(net.state_dict())


def test_a_key_that_could_mean_either_container_is_given_to_neither(release_2):
    net = Stacks("encoder", "decoder")
    before = values(net)
    stored = numbered(Stacks("layers")).layers.parameters_dict()
    assert load_param_into_net(net, stored)[1] == list(stored)
    assert values(net) == before


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.CellList([nn.Dense(1, 1), nn.Dense(1, 1)], auto_prefix=False),
        NETWORKS["two_lists"],
    ],
)
def test_numbered_keys_go_back_to_their_own_parameters(make, tmp_path):
    entries = [{"name": x.name, "data": x} for x in numbered(make()).get_parameters()]
    save_checkpoint(entries, tmp_path / "new.ckpt")
    load_checkpoint(tmp_path / "new.ckpt", net := make())
    assert values(net) == counting(net)


def test_a_clone_without_a_key_of_its_own_shares_its_originals():
    net = nn.Dense(1, 1, has_bias=False)
    net.average = net.weight.clone()
    load_param_into_net(net, {"weight": ms.Parameter(ms.Tensor([[7.0]]))})
    assert values(net) == [7, 7]
