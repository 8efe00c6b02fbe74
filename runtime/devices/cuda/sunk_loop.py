"""The loop that `sink-dataset` makes. The host counts its steps, so it can run ahead of the GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gradloom.compiler import ops
from gradloom.compiler.ir import TensorType
from gradloom.compiler.plan.steps import Loop, Run, Step
from gradloom.runtime.devices.cuda.flags import Flags
from gradloom.runtime.devices.cuda.residents import Residents
from gradloom.runtime.devices.cuda.stretch import Action, HostOfRun
from gradloom.runtime.state.device_array import on_host
from gradloom.runtime.system import profile

STEPS_BETWEEN_LOOKS = 32


def counted_test(step: Step) -> Run | None:
    """The last step of such a loop's test."""
    last = step.test[-1] if isinstance(step, Loop) and step.test else None
    if isinstance(last, Run) and isinstance(last.node.op, ops.QueueHas) and last.node.op.counted:
        return last
    return None


@contextmanager
def waiting_for_data(residents: Residents) -> Iterator[None]:
    with profile.activity("waiting for data"), residents.released():
        yield


@dataclass
class SunkLoop:
    batch: tuple[TensorType, ...]
    body: Action
    test: Action
    """Sends the flag, which is false before the last step only if a check has failed."""
    flag: Flags
    residents: Residents

    def __call__(self, run: HostOfRun) -> None:
        for done in range(int(on_host(run.inputs)[0])):
            if done and done % STEPS_BETWEEN_LOOKS == 0:
                # It is the flag of the look before, so the GPU has many steps left to do.
                if done > STEPS_BETWEEN_LOOKS and not self.flag.wait()[0]:
                    break
                self.test(run)
            with waiting_for_data(self.residents):
                if run.queue.next_types() != self.batch:
                    break
            self.body(run)
