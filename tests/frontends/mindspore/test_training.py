"""Optimizers, loss scale, Model and callbacks."""

import re

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore import Model, Parameter, Tensor, context, nn, ops
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P
from mindspore.train import callback

X = np.random.RandomState(0).randn(12, 4).astype(np.float32)
LABELS = X[:, :3].argmax(1).astype(np.int32)
LOSS = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")


def batches():
    return ds.NumpySlicesDataset((X, LABELS), ["x", "y"], shuffle=False).batch(4)


def network():
    ms.set_seed(0)
    return nn.SequentialCell(
        nn.Dense(4, 6, "he_normal"), nn.BatchNorm1d(6), nn.Dense(6, 6, "he_normal")
    )


def values(cell):
    return np.concatenate([x.asnumpy().ravel() for x in cell.trainable_params()])


def weight(*numbers, name="w"):
    return Parameter(np.array(numbers, np.float32), name)


def test_groups_given_as_generators_are_trained():
    net = network()
    head = {id(x) for x in net[2].get_parameters()}
    groups = [
        {"params": filter(lambda x: id(x) not in head, net.get_parameters()), "lr": 0.01},
        {"params": net[2].get_parameters(), "lr": 0.1},
    ]
    before = [x.asnumpy() for x in net.trainable_params()]
    optimizer = nn.Adam(groups, learning_rate=0.1, weight_decay=5e-4)
    nn.TrainOneStepCell(nn.WithLossCell(net, LOSS), optimizer).set_train()(
        Tensor(X), Tensor(LABELS)
    )
    moved = [
        abs(x.asnumpy() - old).max() for x, old in zip(net.trainable_params(), before, strict=True)
    ]
    np.testing.assert_allclose([moved[0], moved[-1]], [0.01, 0.1], rtol=1e-3)


def test_rmsprop_with_groups_order_schedule_and_loss_scale():
    w, b = weight(1.0), weight(2.0, name="bias")
    groups = [{"params": [b]}, {"params": [w], "weight_decay": 0.5}, {"order_params": [w, b]}]
    optimizer = nn.RMSProp(
        groups,
        Tensor([0.1, 0.2]),
        decay=0.5,
        weight_decay=0.25,
        momentum=0.9,
        epsilon=1.0,
        loss_scale=8,
    )
    optimizer((Tensor([8.0]), Tensor([16.0])))
    grads = np.array([1 + 0.5 * 1, 2 + 0.25 * 2])
    expected = [1, 2] - 0.1 * grads / np.sqrt(0.5 + 0.5 * grads**2 + 1)
    np.testing.assert_allclose([w.item(), b.item()], expected, rtol=1e-6)


def test_rate_and_momentum_are_data(compilations):
    w = weight(0.0)
    optimizer = nn.Momentum([w], 1.0, 0.0)
    optimizer((ops.ones(1),))
    optimizer.learning_rate.set_data(Tensor(2.0))
    optimizer((ops.ones(1),))
    optimizer.learning_rate, optimizer.momentum = 4.0, 0.5
    optimizer((ops.ones(1),))
    assert (w.item(), compilations()) == (-1 - 2 - 6, 1)


def test_lamb_moves_by_the_rate_times_the_weights_norm():
    w = weight(3.0, 4.0)
    nn.Lamb([w], 0.1)((Tensor([1.0, -2.0]),))
    np.testing.assert_allclose(w.asnumpy(), [3 - 0.5 / 2**0.5, 4 + 0.5 / 2**0.5], rtol=1e-5)


def test_lars_scales_filters_and_leaves_biases():
    w, b = weight(3.0, 4.0), weight(1.0, name="bias")
    nn.LARS(nn.SGD([w, b], 1.0), coefficient=0.1)((Tensor([0.0, 2.0]), Tensor([0.5])))
    np.testing.assert_allclose([*w.asnumpy(), b.item()], [3, 3.5, 0.5], rtol=1e-5)


def test_ftrl_zeroes_what_its_l1_penalty_outweighs():
    w = weight(0.0, 0.0, 0.0)
    nn.FTRL([w], initial_accum=0.0, learning_rate=1.0, l1=1.0)((Tensor([0.5, 2.0, -4.0]),))
    np.testing.assert_allclose(w.asnumpy(), [0, -0.5, 0.75])


def test_lazy_adam_leaves_rows_that_were_not_looked_up():
    table = nn.EmbeddingLookup(3, 2, "ones")
    step = nn.TrainOneStepCell(table, nn.LazyAdam(table.trainable_params(), 0.1))
    step(Tensor([0])), step(Tensor([1]))
    rows = table.embedding_table.asnumpy()[:, 0]
    assert rows[0] == pytest.approx(0.9) and rows[1] < 1 and rows[2] == 1


@pytest.mark.parametrize("counts_steps", [False, True])
def test_a_scripts_own_optimizer_follows_its_schedule(counts_steps):
    class Descent(nn.Optimizer):
        def construct(self, gradients):
            gradients, rate = self.scale_grad(self.decay_weight(gradients)), self.get_lr()
            if counts_steps:
                self.assignadd(self.global_step, self.global_step_increase_tensor)
            return self.hyper_map(
                lambda w, g: F.assign_sub(w, rate * g), self.parameters, gradients
            )

    w = weight(1.0)
    optimizer = Descent([0.5, 0.25, 9.0], [w], weight_decay=1.0, loss_scale=2.0)
    optimizer((Tensor([2.0]),)), optimizer((Tensor([2.0]),))
    assert w.item() == -0.25


def test_dynamic_loss_scale_skips_overflows_and_grows(device, compilations):
    net = nn.Dense(1, 1, "ones", has_bias=False)
    optimizer = nn.Momentum(net.trainable_params(), [0.1] * 9, 0.0)
    update = nn.DynamicLossScaleUpdateCell(4.0, 2, 2)
    step = nn.TrainOneStepWithLossScaleCell(net, optimizer, update)
    outcomes = [step(Tensor([[x]], ms.float32))[1:] for x in (1, 1, 1e38, 1, 1, 1)]
    assert [bool(overflow) for overflow, _ in outcomes] == [False, False, True, False, False, False]
    assert [float(scale) for _, scale in outcomes] == [4, 4, 8, 4, 4, 8]
    assert net.weight.item() == pytest.approx(0.5)
    assert (optimizer.global_step.item(), compilations()) == (5, 1)


class AscendStyleStep(nn.TrainOneStepCell):
    def construct(self, x):
        loss, status = self.network(x), P.NPUAllocFloatStatus()()
        P.NPUClearFloatStatus()(status)
        grads = self.grad(self.network, self.weights)(x, P.Fill()(loss.dtype, loss.shape, 4.0))
        P.NPUGetFloatStatus()(status)
        overflow = P.ReduceSum()(status) >= 1
        succeeded = False if overflow else self.optimizer(self.grad_reducer(grads))
        return F.depend(overflow, succeeded)


def test_a_hand_written_overflow_check_skips_the_update(device):
    net = nn.Dense(1, 1, "ones", has_bias=False)
    step = AscendStyleStep(net, nn.SGD(net.trainable_params(), 0.125))
    assert [bool(step(Tensor([[x]], ms.float32))) for x in (1, 1e38, 1)] == [False, True, False]
    assert net.weight.item() == 0


@pytest.mark.parametrize(
    "options",
    [
        {"amp_level": "O2", "keep_batchnorm_fp32": False},
        {"amp_level": "O3", "loss_scale_manager": ms.FixedLossScaleManager(1024)},
    ],
)
def test_mixed_precision_is_float32_with_one_notice(options, capsys):
    nets = network(), network()
    for net, extra in zip(nets, ({}, options), strict=True):
        Model(net, LOSS, nn.Momentum(net.trainable_params(), 0.1, 0.9), **extra).train(2, batches())
    np.testing.assert_allclose(values(nets[1]), values(nets[0]), atol=1e-6)
    assert nets[0].to_float(ms.float16)(Tensor(X, ms.float16)).dtype == ms.float32
    assert capsys.readouterr().err.count("computed in float32") == 1


def test_accumulated_gradients_equal_those_of_the_whole_batch():
    add, clear = C.MultitypeFuncGraph("add"), C.MultitypeFuncGraph("clear")
    add.register("Tensor", "Tensor")(lambda total, grad: P.AssignAdd()(total, grad / 3))
    clear.register("Tensor")(lambda total: F.assign(total, F.zeros_like(total)))
    whole, parts = nn.Dense(4, 3, "ones"), nn.Dense(4, 3, "ones")
    nn.TrainOneStepCell(nn.WithLossCell(whole, LOSS), nn.SGD(whole.trainable_params()))(X, LABELS)

    optimizer = nn.SGD(parts.trainable_params())
    totals = optimizer.parameters.clone(prefix="total", init="zeros")
    gradients = nn.WithGradCell(parts, LOSS)
    for batch in ms.DatasetHelper(batches(), dataset_sink_mode=False, epoch_num=1):
        C.HyperMap()(F.partial(add), totals, gradients(*batch))
    optimizer(totals)
    C.HyperMap()(clear, totals)
    np.testing.assert_allclose(values(parts), values(whole), atol=1e-6)
    assert not totals[0].asnumpy().any()


def test_an_overload_is_chosen_by_the_kinds_of_its_arguments():
    describe = C.MultitypeFuncGraph("describe")
    describe.register("Tensor")(lambda x: "tensor")
    describe.register("Number")(lambda x: "number")
    assert C.HyperMap()(describe, (1, [ops.ones(1), 2.0])) == ("number", ["tensor", "number"])
    with pytest.raises(TypeError, match=r"describe has no function registered for \(str\)"):
        describe("text")
    with pytest.raises(ValueError, match="one length"):
        C.HyperMap()(max, (1, 2), (1,))


def test_a_cell_may_be_built_inside_a_mapped_function():
    clip = C.MultitypeFuncGraph("clip")

    @clip.register("Number", "Tensor")
    def clip_one(limit, grad):
        return nn.ClipByNorm()(grad, F.cast(F.tuple_to_array((limit,)), F.dtype(grad)))

    clip_all = ms.jit(lambda grads: ops.HyperMap()(ops.partial(clip, 1.0), grads))
    long, short = clip_all((Tensor([3.0, 4.0], ms.float32), Tensor([0.5], ms.float32)))
    np.testing.assert_allclose([*long.asnumpy(), short.item()], [0.6, 0.8, 0.5])


def test_data_parallel_in_a_lone_process_equals_training_alone():
    from mindspore.communication import get_group_size, init
    from mindspore.parallel._utils import _get_device_num, _get_gradients_mean, _get_parallel_mode

    alone, parallel = network(), network()
    Model(alone, LOSS, nn.SGD(alone.trainable_params())).train(1, batches())
    init()
    context.set_auto_parallel_context(device_num=8, parallel_mode=ms.ParallelMode.DATA_PARALLEL)
    context.set_auto_parallel_context(
        device_num=get_group_size(), mirror_mean=True, parameter_broadcast=True
    )
    Model(parallel, LOSS, nn.SGD(parallel.trainable_params())).train(1, batches())
    assert (_get_device_num(), _get_parallel_mode(), _get_gradients_mean()) == (
        1,
        "data_parallel",
        True,
    )
    np.testing.assert_array_equal(values(parallel), values(alone))


def test_monitors_metrics_and_checkpoints_in_a_sunk_run(tmp_path, capsys):
    net = network()
    metrics = {
        "Loss": nn.Loss(),
        "Top1": nn.Top1CategoricalAccuracy(),
        "Top5": nn.Top5CategoricalAccuracy(),
    }
    model = Model(net, LOSS, nn.Momentum(net.trainable_params(), Tensor([0.1] * 60), 0.9), metrics)
    saver = callback.ModelCheckpoint(
        "net-rank0", tmp_path, callback.CheckpointConfig(3, keep_checkpoint_max=2)
    )
    model.train(20, batches(), [callback.LossMonitor(3), callback.TimeMonitor(3), saver])
    printed = capsys.readouterr().out
    assert re.findall(r"epoch: (\d+) step: 3, loss is", printed) == [str(n) for n in range(1, 21)]
    assert printed.count("per step time") == 20
    assert sorted(x.name for x in tmp_path.iterdir()) == [
        f"net-rank0-{epoch}_3.{suffix}" for epoch in (19, 20) for suffix in ("ckpt", "resume")
    ]
    results = model.eval(batches())
    assert results["Top1"] > 0.8 and results["Top5"] == 1 and results["Loss"] < np.log(6) / 2


def test_training_goes_on_after_a_callback_evaluates():
    net, modes = network(), []
    model = Model(net, LOSS, nn.SGD(net.trainable_params()), {"acc"})

    def check(run_context):
        modes.append(net[1].training)
        model.eval(batches())

    model.train(2, batches(), callback.LambdaCallback(on_train_step_end=check), False)
    assert modes == [True] * 6


def test_fit_validates_and_stops_early():
    net, history = network(), callback.History()
    model = Model(net, LOSS, nn.SGD(net.trainable_params(), 0.5), {"accuracy"})
    stopper = callback.EarlyStopping("accuracy", patience=2)
    model.fit(50, batches(), batches(), callbacks=[history, stopper])
    accuracies = history.history["accuracy"]
    assert len(accuracies) == stopper.stopped_epoch < 50
    assert max(accuracies[-2:]) <= accuracies[-3]


def test_callbacks_can_steer_the_rate():
    net = network()
    optimizer = nn.SGD(net.trainable_params(), 1.0)
    halve = callback.LearningRateScheduler(lambda rate, step: rate / 2)
    plateau = callback.ReduceLROnPlateau("loss", factor=0.25, patience=1, min_delta=100)
    Model(net, LOSS, optimizer).train(2, batches(), [halve, plateau], dataset_sink_mode=False)
    assert optimizer.learning_rate.item() == 2**-6 * 0.25


def test_a_model_without_an_optimizer_runs_the_given_step():
    net = network()
    before, step = (
        values(net),
        nn.TrainOneStepCell(nn.WithLossCell(net, LOSS), nn.SGD(net.trainable_params())),
    )
    Model(step, optimizer=None).train(1, batches())
    assert (values(net) != before).any()


def test_gradients_of_the_wrong_shape_name_the_parameter():
    with pytest.raises(ValueError, match=r"'w' is f32\[2\], but its gradient f32\[3\]"):
        nn.SGD([weight(1, 2)])((ops.ones(3),))


@pytest.mark.parametrize(
    ("kind", "width", "is_centered"),
    [(nn.SGD, 16, True), (nn.SGD, 3, False), (nn.AdamWeightDecay, 16, False)],
)
def test_which_gradients_are_centralized(kind, width, is_centered):
    weight = Parameter(np.zeros((2, width), np.float32), "weight")
    kind([{"params": [weight], "grad_centralization": True}])((ops.ones_like(weight),))
    assert weight.asnumpy().any() != is_centered


def test_a_dynamic_scaler_counts_finite_steps_and_stays_finite():
    scaler, seen = ms.amp.DynamicLossScaler(2.0**126, 2, 2), []
    for finite in (True, True, True, True, True, False):
        scaler.adjust(Tensor(finite))
        seen.append((np.log2(scaler.scale_value.item()), scaler.counter.item()))
    assert seen == [(126, 1), (127, 0), (127, 1), (127, 0), (127, 1), (126, 0)]


def test_the_second_overflow_flag_is_a_result():
    @ms.jit
    def flag(x):
        status = ops.NPUClearFloatStatusV2()(ops.zeros(8, ms.int32))
        return ops.NPUGetFloatStatusV2()(F.depend(status, ms.grad(ops.log)(x)))

    assert [flag(Tensor(x, ms.float32)).asnumpy().tolist() for x in (0, 1)] == [[1] * 8, [0] * 8]


def test_a_subclass_of_adam_finds_its_betas_as_tensors():
    optimizer = nn.AdamWeightDecay(network().trainable_params(), beta1=0.5)
    assert ops.sub(1, optimizer.beta1).item() == 0.5
    assert isinstance(optimizer.eps, Tensor)


def test_a_float16_weight_is_updated_in_float32():
    weight = Parameter(np.zeros(2, np.float16), "weight")
    nn.Adam([weight], 0.5)((Tensor([0, 1e-3], ms.float16),))
    assert weight.dtype == ms.float16
    np.testing.assert_allclose(weight.asnumpy(), [0, -0.5], atol=1e-3)


def test_a_schedule_of_no_steps_is_refused():
    with pytest.raises(ValueError, match="'warmup_steps' must be above 0"):
        nn.WarmUpLR(0.1, 0)
