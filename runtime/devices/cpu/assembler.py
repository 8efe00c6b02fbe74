"""From LLVM IR to object code.

LLVM runs under one lock in a process, so many modules are shared among worker processes. They run
this file as a script, which is why it imports nothing from Gradloom.
"""

import base64
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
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
    # The loader may place code and constants anywhere, and position-independent code allows it.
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


def assemble(text: str, processor: Processor) -> bytes:
    code: bytes = target_machine(processor).emit_object(optimized(text, processor))
    return code


def assemble_all(texts: Sequence[str], processor: Processor, cores: int) -> list[bytes]:
    """This process takes part, and also does whatever a worker fails to."""
    done: dict[str, bytes] = {}
    waiting: SimpleQueue[str] = SimpleQueue()
    for text in sorted(texts, key=len, reverse=True):
        waiting.put(text)
    workers = min(cores, len(texts) // _MODULES_PER_WORKER) - 1
    with ThreadPoolExecutor(max(workers, 1)) as threads:
        for _ in range(workers):
            threads.submit(_delegate, waiting, done, processor)
        try:
            for text in _drain(waiting):
                done[text] = assemble(text, processor)
        finally:
            # After an error or an interrupt, this lets the workers end.
            list(_drain(waiting))
    return [done.get(text) or assemble(text, processor) for text in texts]


def _drain(waiting: SimpleQueue[str]) -> Iterator[str]:
    with suppress(Empty):
        while True:
            yield waiting.get_nowait()


def _delegate(waiting: SimpleQueue[str], done: dict[str, bytes], processor: Processor) -> None:
    command = [sys.executable, "-P", __file__, *processor]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with suppress(OSError, ValueError), subprocess.Popen(command, text=True, **pipes) as worker:  # type: ignore[call-overload]
        for text in _drain(waiting):
            print(json.dumps(text), file=worker.stdin, flush=True)
            done[text] = base64.b64decode(json.loads(worker.stdout.readline()))


def _serve(processor: Processor) -> None:
    for line in sys.stdin:
        code = assemble(json.loads(line), processor)
        print(json.dumps(base64.b64encode(code).decode()), flush=True)


if __name__ == "__main__":
    _serve(Processor(*sys.argv[1:]))
