"""Model: the loops that train, evaluate and predict."""

from typing import Any

from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.frontends.mindspore._core import checks, release, run_context
from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore._core.run_context import ParallelMode as ParallelMode
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.metrics import Loss, get_metrics
from gradloom.frontends.mindspore.nn.wrap.cell_wrapper import WithEvalCell, WithLossCell
from gradloom.frontends.mindspore.nn.wrap.loss_scale import TrainOneStepWithLossScaleCell
from gradloom.frontends.mindspore.parallel._broadcast import broadcast_if_asked
from gradloom.frontends.mindspore.train import _resume, amp
from gradloom.frontends.mindspore.train.callback._callback import (
    _CallbackManager,
    _InternalCallbackParam,
)
from gradloom.frontends.mindspore.train.dataset_helper import DatasetHelper, _check_sinking

_AMP_OPTIONS = ("loss_scale_manager", "keep_batchnorm_fp32", "cast_model_type", "boost_config_dict")


class _Fed(Cell):
    """Under sinking, callbacks find the training network inside the cell that would feed it."""

    def __init__(self, network: Cell) -> None:
        super().__init__(auto_prefix=False)
        self.network = network

    def __getattr__(self, name: str) -> Any:
        network = self._cells["network"]
        return network if name == "network" else getattr(network, name)

    def construct(self, *inputs: Any) -> Any:
        return self.network(*inputs)


class Model:
    def __init__(
        self,
        network: Cell,
        loss_fn: Any = None,
        optimizer: Any = None,
        metrics: Any = None,
        eval_network: Cell | None = None,
        eval_indexes: list[int] | None = None,
        amp_level: str = "O0",
        boost_level: str = "O0",
        **kwargs: Any,
    ) -> None:
        if not isinstance(network, Cell):
            raise bad_type(f"'network' must be a Cell, not {type(network).__name__}")
        if unknown := [name for name in kwargs if name not in _AMP_OPTIONS]:
            raise unsupported(f"Model with the argument '{unknown[0]}'")
        self._network, self._loss_fn, self._optimizer = network, loss_fn, optimizer
        self._loss_scale_manager = kwargs.get("loss_scale_manager")
        if optimizer is not None:
            self._train_network = amp.build_train_network(
                network, optimizer, loss_fn, amp_level, boost_level, **kwargs
            )
        else:
            amp.auto_mixed_precision(network, amp_level)
            self._train_network = network if loss_fn is None else WithLossCell(network, loss_fn)
        self._metric_fns = get_metrics(metrics) or {}
        self._eval_network, self._eval_indexes = eval_network, eval_indexes
        if eval_indexes is not None and len(eval_indexes) != 3:
            raise bad_value("'eval_indexes' must give the places of the loss, prediction and label")
        if self._metric_fns and eval_network is None:
            if loss_fn is None:
                raise bad_value("metrics need either 'loss_fn' or 'eval_network'")
            self._eval_network, self._eval_indexes = WithEvalCell(network, loss_fn), [0, 1, 2]

    @property
    def train_network(self) -> Cell:
        return self._train_network

    @property
    def eval_network(self) -> Cell | None:
        return self._eval_network

    @property
    def predict_network(self) -> Cell:
        return self._network

    def _arguments(self, mode: str, sinks: bool, **more: Any) -> _InternalCallbackParam:
        return _InternalCallbackParam(
            mode=mode,
            network=self._network,
            train_network=self._train_network,
            eval_network=self._eval_network,
            loss_fn=self._loss_fn,
            optimizer=self._optimizer,
            parallel_mode=run_context.get_auto_parallel_context("parallel_mode"),
            device_number=run_context.get_auto_parallel_context("device_num"),
            dataset_sink_mode=sinks,
            cur_step_num=0,
            net_outputs=None,
            **more,
        )

    def train(
        self,
        epoch: int,
        train_dataset: Any,
        callbacks: Any = None,
        dataset_sink_mode: Any = ...,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """Sinking is the default in MindSpore 1.0 and not in 2.x."""
        if dataset_sink_mode is ...:
            dataset_sink_mode = not release.is_2("dataset_sink_mode")
        self._train(epoch, train_dataset, callbacks, dataset_sink_mode, sink_size, initial_epoch)

    def fit(
        self,
        epoch: int,
        train_dataset: Any,
        valid_dataset: Any = None,
        valid_frequency: int | list[int] = 1,
        callbacks: Any = None,
        dataset_sink_mode: bool = False,
        valid_dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        due: Any = valid_frequency
        if not isinstance(due, list):
            due = range(0, checks.whole("epoch", epoch) + 1, checks.whole("valid_frequency", due))
        if valid_dataset is not None:
            self._require_metrics()
        validation = (valid_dataset, due) if valid_dataset is not None else (None, ())
        self._train(
            epoch, train_dataset, callbacks, dataset_sink_mode, sink_size, initial_epoch, validation
        )

    def _train(
        self,
        epochs: int,
        dataset: Any,
        callbacks: Any,
        sink_mode: bool,
        sink_size: int,
        done: int,
        validation: tuple[Any, Any] = (None, ()),
    ) -> None:
        _check_sinking(sink_mode, sink_size)
        if checks.whole("epoch", epochs) <= checks.whole("initial_epoch", done, 0):
            raise bad_value(f"'initial_epoch', {done}, must be below 'epoch', {epochs}")
        helper = DatasetHelper(dataset, sink_mode and run_context._can_sink(), sink_size)
        if not helper.sink_size():
            raise bad_value("the dataset has no batches; is it smaller than one batch?")
        args = self._arguments(
            "train",
            helper._sinks,
            train_dataset=dataset,
            epoch_num=epochs,
            batch_num=helper.sink_size(),
        )
        args.cur_epoch_num = done
        args.train_network = _Fed(self._train_network) if helper._sinks else self._train_network
        with _CallbackManager(callbacks, args, helper.release) as run:
            self._train_network.set_train()
            run.tell("train", "begin")
            resumed = _resume.own_point(self._train_network)
            broadcast_if_asked(self._train_network.get_parameters(), again=True, resumed=resumed)
            # Only now, because a callback may have loaded a checkpoint.
            position = _resume.starting_position(self._train_network, done, args.batch_num)
            helper._epochs.skip(position.batches)
            args.cur_step_num = position.step
            for args.cur_epoch_num in range(done + 1, epochs + 1):
                run.tell("train", "epoch_begin")
                self._train_epoch(helper, run, position)
                if args.cur_epoch_num in validation[1]:
                    self._validate(validation[0], run)
                run.tell("train", "epoch_end")
                if run.context.get_stop_requested():
                    break
            run.tell("train", "end")

    def _train_epoch(
        self, helper: DatasetHelper, run: _CallbackManager, position: _resume.Position
    ) -> None:
        args, network = run.context.original_args(), self._train_network
        for batch in helper:
            args.train_dataset_element = batch
            args.cur_step_num += 0 if helper._sinks else 1
            run.tell("train", "step_begin")
            # A callback may have evaluated the network in the meantime.
            if not (network.training and self._network.training):
                network.set_train()
            steps = args.batch_num - position.step if helper._sinks else 1
            if helper._sinks:
                args.net_outputs = helper._run(network, steps)
                args.cur_step_num += steps
            else:
                args.net_outputs = network(*self._checked(batch))
                if self._loss_scale_manager and isinstance(network, TrainOneStepWithLossScaleCell):
                    self._loss_scale_manager.update_loss_scale(bool(args.net_outputs[1]))
            position.batches, position.epoch = position.batches + steps, args.cur_epoch_num
            position.step = (position.step + steps) % args.batch_num
            run.tell("train", "step_end")
            if run.context.get_stop_requested():
                return
        if not helper._sinks:
            args.train_dataset.reset()

    def _checked(self, batch: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if self._loss_fn is not None and len(batch) != 2:
            raise bad_value(f"with 'loss_fn' a dataset needs 2 columns, but this has {len(batch)}")
        return batch

    def _validate(self, dataset: Any, run: _CallbackManager) -> None:
        args = run.context.original_args()
        kept = {name: args[name] for name in ("cur_step_num", "batch_num", "net_outputs")}
        args.update(valid_dataset=dataset, cur_step_num=0, batch_num=dataset.get_dataset_size())
        self._evaluate(dataset, run)
        args.update(kept, eval_results=args.metrics)

    def _require_metrics(self) -> None:
        if not self._metric_fns:
            raise bad_value("a Model needs 'metrics' to be evaluated")

    def eval(
        self, valid_dataset: Any, callbacks: Any = None, dataset_sink_mode: bool = True
    ) -> dict[str, Any]:
        """Metrics and callbacks see every batch, so sinking makes no difference."""
        checks.flag("dataset_sink_mode", dataset_sink_mode)
        self._require_metrics()
        batches = DatasetHelper(valid_dataset, False).sink_size()
        args = self._arguments(
            "eval",
            False,
            valid_dataset=valid_dataset,
            batch_num=batches,
            cur_epoch_num=1,
            epoch_num=1,
        )
        with _CallbackManager(callbacks, args) as run:
            return self._evaluate(valid_dataset, run)

    def _evaluate(self, dataset: Any, run: _CallbackManager) -> dict[str, Any]:
        assert self._eval_network is not None
        args, helper = run.context.original_args(), DatasetHelper(dataset, False)
        self._eval_network.set_train(False)
        for metric in self._metric_fns.values():
            metric.clear()
        run.tell("eval", "begin")
        run.tell("eval", "epoch_begin")
        try:
            for batch in helper:
                args.cur_step_num += 1
                run.tell("eval", "step_begin")
                args.net_outputs = self._eval_network(*batch)
                run.tell("eval", "step_end")
                self._update_metrics(args.net_outputs)
        finally:
            helper.release()
        dataset.reset()
        run.tell("eval", "epoch_end")
        args.metrics = results = {name: metric.eval() for name, metric in self._metric_fns.items()}
        run.tell("eval", "end")
        return results

    def _update_metrics(self, outputs: Any) -> None:
        outputs = outputs if isinstance(outputs, tuple | list) else (outputs,)
        places = self._eval_indexes
        if places and max(places) >= len(outputs):
            raise bad_value(f"'eval_indexes' is {places}, but there are {len(outputs)} outputs")
        for metric in self._metric_fns.values():
            chosen = places and (places[:1] if isinstance(metric, Loss) else places[1:])
            metric.update(*([outputs[n] for n in chosen] if chosen else outputs))

    def predict(self, *predict_data: Any) -> Any:
        return self._network.set_train(False)(*predict_data)

    def build(
        self,
        train_dataset: Any = None,
        valid_dataset: Any = None,
        sink_size: int = -1,
        epoch: int = 1,
    ) -> None:
        """Compiling ahead changes no result, so each graph is left to its first step."""
        _check_sinking(True, sink_size)

    init = build


__getattr__ = refuse_others(__name__)
