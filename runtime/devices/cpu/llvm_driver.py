"""From LLVM IR to object code.

LLVM runs under one lock in a process, so many modules are shared among worker processes. They run
this file as a script, which is why it imports nothing from Gradloom. A `loky` pool takes about
twice the processor time to start.
"""

import base64
import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue
from typing import Any, NamedTuple

from llvmlite import binding as llvm

_MODULES_PER_WORKER = 6
"""Fewer do not repay the start of a process."""
Module = tuple[str, str]
"""A name, and LLVM IR."""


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
    modules: Iterable[Module],
    processor: Processor,
    cores: int,
    deliver: Callable[[str, bytes], None],
    is_wanted: Callable[[str], bool] = lambda name: True,
) -> None:
    """Delivers each as it is done. Workers start on the first while this thread makes the rest.

    `is_wanted` is asked when a process is free for the module.
    """
    waiting, dropped, workers = SimpleQueue[Module | None](), list[Module](), 0

    def take() -> Module | None:
        while (module := waiting.get()) and not is_wanted(module[0]):
            pass
        if module is None:
            waiting.put(None)
        return module

    with _prompt_switching(), ThreadPoolExecutor(cores) as threads:
        try:
            for module in modules:
                waiting.put(module)
                if workers < min(cores - 1, waiting.qsize() // _MODULES_PER_WORKER):
                    threads.submit(_delegate, take, processor, deliver, dropped)
                    workers += 1
            waiting.put(None)
            for name, text in iter(take, None):
                deliver(name, object_code(text, processor))
        finally:
            # After an error or an interrupt, this lets the workers end.
            is_wanted = lambda name: False  # noqa: E731
            waiting.put(None)
    for name, text in dropped:
        deliver(name, object_code(text, processor))


@contextmanager
def _prompt_switching() -> Iterator[None]:
    """A worker idles while the thread that feeds it waits for the interpreter's lock."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, 2e-4))
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _delegate(
    take: Callable[[], Module | None],
    processor: Processor,
    deliver: Callable[[str, bytes], None],
    dropped: list[Module],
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
