"""Saving checkpoints during training."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.train._resume import sidecar_of
from gradloom.frontends.mindspore.train.callback._callback import Callback, RunContext
from gradloom.frontends.mindspore.train.callback._monitors import _step_in_epoch
from gradloom.frontends.mindspore.train.serialization import _flag_and_format, save_checkpoint
from gradloom.runtime.comm.parts import from_rank


class CheckpointConfig:
    """Steps take precedence over seconds, and a count of files over minutes."""

    def __init__(
        self,
        save_checkpoint_steps: int | None = 1,
        save_checkpoint_seconds: int | None = 0,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_per_n_minutes: int | None = 0,
        integrated_save: bool = True,
        async_save: bool = False,
        saved_network: Cell | None = None,
        append_info: list[Any] | None = None,
        enc_key: bytes | None = None,
        enc_mode: str = "AES-GCM",
        exception_save: bool = False,
        crc_check: bool = False,
        remove_redundancy: bool = False,
        format: str = "ckpt",
    ) -> None:
        checks.only_default("CheckpointConfig", enc_key=(enc_key, None))
        self.crc_check, self.format = _flag_and_format("crc_check", crc_check, format)
        steps = checks.whole("save_checkpoint_steps", save_checkpoint_steps or 0, 0)
        seconds = checks.whole("save_checkpoint_seconds", save_checkpoint_seconds or 0, 0)
        count = checks.whole("keep_checkpoint_max", keep_checkpoint_max or 0, 0)
        minutes = checks.whole(
            "keep_checkpoint_per_n_minutes", keep_checkpoint_per_n_minutes or 0, 0
        )
        if not (steps or seconds or count or minutes):
            raise bad_value("a CheckpointConfig needs a setting that is not zero")
        self.save_checkpoint_steps, self.save_checkpoint_seconds = steps, 0 if steps else seconds
        self.keep_checkpoint_max = count or int(not minutes)
        self.keep_checkpoint_per_n_minutes = 0 if count else minutes
        self.integrated_save, self.async_save = integrated_save, async_save
        self.saved_network, self.exception_save = saved_network, exception_save
        self.append_dict: dict[str, Any] = {}
        self._counters = [item for item in append_info or () if not isinstance(item, dict)]
        for item in append_info or ():
            counter = isinstance(item, str) and checks.choice("append_info", item, _COUNTERS)
            self.append_dict.update({counter: 0} if counter else item)


_COUNTERS = {"epoch_num": "cur_epoch_num", "step_num": "cur_step_num"}


class ModelCheckpoint(Callback):
    def __init__(
        self,
        prefix: str | Callable[[Any], str] = "CKP",
        directory: Any = None,
        config: CheckpointConfig | None = None,
    ) -> None:
        if not isinstance(prefix, str) or "/" in prefix:
            raise bad_value(f"'prefix' must be a string without '/', not {prefix!r}")
        if not isinstance(config, CheckpointConfig | None):
            raise bad_type(f"'config' must be a CheckpointConfig, not {type(config).__name__}")
        self._config = config or CheckpointConfig()
        # Resolved now, because scripts change directory later.
        self._directory = Path(os.path.abspath(directory or "."))
        self._directory.mkdir(parents=True, exist_ok=True)
        self._prefix = _unused_prefix(prefix, self._directory)
        self._written: list[tuple[Path, float]] = []
        self._saved_step, self._saved_time = 0, time.time()
        self._args: Any = None

    @property
    def latest_ckpt_file_name(self) -> str:
        return str(self._written[-1][0]) if self._written else ""

    def on_train_begin(self, run_context: RunContext) -> None:
        self._saved_step, self._args = 0, run_context.original_args()
        self.begin(run_context)

    def step_end(self, run_context: RunContext) -> None:
        args, config = run_context.original_args(), self._config
        by_steps = 0 < config.save_checkpoint_steps <= args.cur_step_num - self._saved_step
        if by_steps or self._is_time(args):
            self._save(args)

    def _is_time(self, args: Any) -> bool:
        """Ranks save sharded parameters together, so then rank 0's clock decides."""
        if not (seconds := self._config.save_checkpoint_seconds):
            return False
        is_due = np.array(time.time() - self._saved_time > seconds)
        is_sharded = any(x._state.cut for x in args.train_network.get_parameters())
        return bool(from_rank(0, is_due) if is_sharded else is_due)

    def end(self, run_context: RunContext) -> None:
        if run_context.original_args().cur_step_num != self._saved_step:
            self._save(run_context.original_args())

    def _ignore(self, run_context: RunContext) -> None:
        pass

    on_eval_step_end = on_eval_end = _ignore

    def __exit__(self, *error: object) -> None:
        if error[0] and self._config.exception_save and self._args:
            self._write(self._args, "_breakpoint")

    def _write(self, args: Any, suffix: str = "") -> Path:
        config = self._config
        name = f"{self._prefix}-{args.cur_epoch_num}_{_step_in_epoch(args)}{suffix}"
        path = self._directory / f"{name}.{config.format}"
        counts = {counter: args[_COUNTERS[counter]] for counter in config._counters}
        network = args.train_network if config.saved_network is None else config.saved_network
        extra = config.append_dict | counts
        form: dict[str, Any] = {"crc_check": config.crc_check, "format": config.format}
        save_checkpoint(network, path, config.integrated_save, append_dict=extra, **form)
        return path

    def _save(self, args: Any) -> None:
        """Older files go only once the new one is complete, and only those of this callback."""
        path, now, config = self._write(args), time.time(), self._config
        self._saved_step, self._saved_time = args.cur_step_num, now
        earlier = [entry for entry in self._written if entry[0] != path]
        if config.keep_checkpoint_max:
            stale = earlier[: max(len(earlier) + 1 - config.keep_checkpoint_max, 0)]
        else:
            period = 60 * config.keep_checkpoint_per_n_minutes
            stale = (
                earlier[-1:]
                if len(earlier) > 1 and earlier[-1][1] - earlier[-2][1] < period
                else []
            )
        for old, _ in stale:
            old.unlink(missing_ok=True)
            sidecar_of(old).unlink(missing_ok=True)
        self._written = [entry for entry in earlier if entry not in stale] + [(path, now)]


def _unused_prefix(prefix: str, directory: Path) -> str:
    """`prefix_1`, `prefix_2` and so on if earlier runs have left files."""
    ending = r"(?:_breakpoint)?\.(?:ckpt|safetensors)"
    pattern = re.compile(rf"{re.escape(prefix)}(?:_(\d+))?-\d+_\d+{ending}")
    runs = [int(found[1] or 0) for found in map(pattern.fullmatch, os.listdir(directory)) if found]
    return f"{prefix}_{max(runs) + 1}" if runs else prefix


publish(globals())
