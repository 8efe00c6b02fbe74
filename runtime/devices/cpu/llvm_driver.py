"""From LLVM IR to object code.

LLVM runs under one lock in a process, so many modules are shared among worker processes. They run
this file as a script, which is why it imports nothing from Gradloom. A `loky` pool takes about
twice the processor time to start.
"""

import base64
import json
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding as llvm

_MODULES_PER_WORKER = 6
"""Fewer do not repay the start of a process."""


class Processor(NamedTuple):
    triple: str
    features: str


@cache
def target_machine(processor: Processor) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(processor.triple)
    # The linker may place an object anywhere, but keeps its code and constants together.
    return target.create_target_machine(
        features=processor.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


def optimized(text: str, processor: Processor) -> Any:
    """The generators have already hoisted, unrolled and vectorized, so little is left to do."""
    machine = target_machine(processor)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, builder)
    return module


def object_code(text: str, processor: Processor) -> bytes:
    code: bytes = target_machine(processor).emit_object(optimized(text, processor))
    return code


def compile_modules(
    modules: Iterator[tuple[str, str]],
    count: int,
    processor: Processor,
    cores: int,
    deliver: Callable[[str, bytes], None],
) -> None:
    """Delivers each (name, text) as it is done. One is taken only when a process is free for it."""
    lock, dropped = threading.Lock(), list[tuple[str, str]]()

    def take() -> tuple[str, str] | None:
        with lock:
            return next(modules, None)

    workers = min(cores, count // _MODULES_PER_WORKER) - 1
    with ThreadPoolExecutor(max(workers, 1)) as threads:
        for _ in range(workers):
            threads.submit(_delegate, take, processor, deliver, dropped)
        try:
            while module := take():
                deliver(module[0], object_code(module[1], processor))
        finally:
            # After an error or an interrupt, this lets the workers end.
            modules = iter(())
    for name, text in dropped:
        deliver(name, object_code(text, processor))


def _delegate(
    take: Callable[[], tuple[str, str] | None],
    processor: Processor,
    deliver: Callable[[str, bytes], None],
    dropped: list[tuple[str, str]],
) -> None:
    command, pipe = [sys.executable, "-P", __file__, *processor], subprocess.PIPE
    module = None
    try:
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        ) as worker:
            assert worker.stdout
            while module := take():
                print(json.dumps(module[1]), file=worker.stdin, flush=True)
                deliver(module[0], base64.b64decode(json.loads(worker.stdout.readline())))
    except (OSError, ValueError):
        dropped += filter(None, [module])


def _serve(processor: Processor) -> None:
    for line in sys.stdin:
        code = object_code(json.loads(line), processor)
        print(json.dumps(base64.b64encode(code).decode()), flush=True)


if __name__ == "__main__":
    _serve(Processor(*sys.argv[1:]))
