"""The memory plan, judged by running it on real bytes that remember whose they are."""

import numpy as np
import pytest
from support.compare import assert_same, interpret, random_arguments
from support.random_graphs import random_case

from gradloom.compiler.ir.parser import parse_graph
from gradloom.compiler.ir.types import ALIGNMENT
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.compiler.plan.steps import Branch, Move, Repeat, Run, flatten
from gradloom.compiler.reference.interpreter import Interpreter
from gradloom.runtime.system import memory


class Machine:
    """Runs a plan's steps with the interpreter, and fails if a live buffer is written over."""

    def __init__(self, plan):
        self.plan = plan
        self.arena = np.zeros(plan.arena_bytes, np.uint8)
        self.owners = np.zeros(plan.arena_bytes, np.int64)
        self.outside = dict(plan.constants)
        self.interpreter = Interpreter()

    def span(self, buffer):
        assert buffer.offset % ALIGNMENT == 0
        assert buffer.offset + buffer.type.nbytes <= self.plan.arena_bytes
        return slice(buffer.offset, buffer.offset + buffer.type.nbytes)

    def read(self, buffer):
        if buffer.offset is None:
            return self.outside[buffer]
        assert (self.owners[self.span(buffer)] == id(buffer)).all(), "read after it was lost"
        return np.array(memory.view(self.arena, buffer.type, buffer.layout, buffer.offset))

    def write(self, buffer, array):
        assert buffer not in self.plan.constants
        if buffer.offset is None:
            self.outside[buffer] = np.array(array)
        else:
            self.owners[self.span(buffer)] = id(buffer)
            memory.view(self.arena, buffer.type, buffer.layout, buffer.offset)[...] = array

    def call(self, inputs, outputs, function):
        results = function([self.read(buffer) for buffer in inputs])
        for buffer, array in zip(outputs, results, strict=True):
            self.write(buffer, array)
        # A kernel reads as it writes, so its operands must outlast its results' birth.
        for buffer in (*inputs, *outputs):
            self.read(buffer)

    def execute(self, steps):
        for step in steps:
            if isinstance(step, Run):
                assert len(set(step.outputs)) == len(step.outputs)
                self.call(step.inputs, step.outputs, self.meaning(step.node))
            elif isinstance(step, Move):
                self.call([step.source], [step.target], list)
            elif isinstance(step, Branch):
                self.execute(step.then if self.read(step.flag) else step.otherwise)
            elif isinstance(step, Repeat):
                self.repeat(step)
            else:
                self.execute(step.test)
                while self.read(step.flag):
                    self.execute([*step.body, *step.test])

    def repeat(self, step):
        for whole in step.stacks.values():
            self.write(whole, np.zeros(whole.type.shape))
        for turn in range(step.count)[:: -1 if step.reverse else 1]:
            for part, whole in step.sequences.items():
                self.write(part, self.read(whole).reshape(step.count, *part.type.shape)[turn])
            self.execute(step.body)
            for part, whole in step.stacks.items():
                stack = self.read(whole)
                stack[turn] = self.read(part)
                self.write(whole, stack)

    def meaning(self, node):
        return lambda arrays: self.interpreter.run_node(node, arrays)

    def run(self, graph, arguments):
        values = dict(zip(graph.params, arguments, strict=True))
        buffers = [*self.plan.inputs, *self.plan.state]
        for buffer, param in zip(buffers, [*graph.inputs, *graph.state_params], strict=True):
            self.write(buffer, values[param])
        self.execute([*self.plan.preparation, *self.plan.steps])
        return [self.read(buffer) for buffer in (*self.plan.results, *self.plan.state)]


def checked_plan(graph, arguments):
    lowered = run_passes(graph, [*graph_passes(), *LOWERING])
    plan = plan_memory(lowered)
    assert_same(Machine(plan).run(lowered, arguments), interpret(graph, arguments), lowered)
    return plan


def plan_of(text):
    graph = parse_graph(text)
    return checked_plan(graph, random_arguments(graph))


def moves(plan):
    return [step for step in flatten(plan.steps) if isinstance(step, Move)]


@pytest.mark.parametrize("seed", range(200, 250))
def test_live_buffers_never_overlap(seed):
    checked_plan(*random_case(seed))


def test_the_machine_notices_an_overlap():
    graph = parse_graph("""graph @main(%a: f32[4,4], %b: f32[4,4]) {
      %c = matmul(%a, %b) : f32[4,4]
      return %c
    }""")
    plan = plan_memory(graph)
    plan.results[0].offset = plan.inputs[0].offset
    with pytest.raises(AssertionError, match="read after it was lost"):
        Machine(plan).run(graph, random_arguments(graph))


def test_a_chain_of_any_length_needs_two_buffers():
    links = "".join(f"%x{n + 1} = matmul(%x{n}, %w) : f32[64,4]\n" for n in range(10))
    plan = plan_of(f"graph @main(%x0: f32[64,4], state %w: f32[4,4]) {{ {links} return %x10 }}")
    assert plan.arena_bytes == 2 * 64 * 4 * 4


STEP = """graph @step(%x: f32[8,32], state %w: f32[32,32], state %velocity: f32[32,32]) {
  %grad = matmul(%x, %x) {transpose_a = true} : f32[32,32]
  %faster = add(%velocity, %grad) : f32[32,32]
  %new = sub(%w, %faster) : f32[32,32]
  %y = matmul(%x, %w) : f32[8,32]
  return %y, %new -> %w, %faster -> %velocity
}"""


def test_state_is_updated_in_place_outside_the_arena():
    plan = plan_of(STEP)
    assert [buffer.offset for buffer in plan.state] == [None, None]
    assert not moves(plan)


def test_a_sunk_loop_updates_state_in_place_too():
    plan = plan_memory(run_passes(parse_graph(STEP), [*graph_passes(sink=True), *LOWERING]))
    written = {x for step in flatten(plan.steps) if isinstance(step, Run) for x in step.outputs}
    assert written >= set(plan.state)
    assert not [move for move in moves(plan) if {move.source, move.target} & set(plan.state)]


def test_state_that_is_swapped_or_returned_is_saved_first():
    plan = plan_of("""graph @main(state %a: f32[3], state %b: f32[3]) {
      return %a, %b -> %a, %a -> %b
    }""")
    assert plan.results[0] not in plan.state


def test_a_product_does_not_overwrite_its_own_operand():
    plan = plan_of("""graph @main(state %w: f32[4,4], %x: f32[4,4]) {
      %new = matmul(%w, %x) : f32[4,4]
      return %new -> %w
    }""")
    (run,) = [step for step in plan.steps if isinstance(step, Run)]
    assert set(run.outputs).isdisjoint(run.inputs)


def test_loop_variables_that_rotate():
    plan = plan_of("""graph @main(%n: i32[], %a: f32[3], %b: f32[3]) {
      %left, %c, %d = while(%n, %a, %b, %a) {carried = 3} : i32[], f32[3], f32[3]
      with @test(%i: i32[], %p: f32[3], %q: f32[3], %first: f32[3]) {
        %zero = constant() {value = 0} : i32[]
        %more = less(%zero, %i) : bool[]
        return %more
      }
      with @body(%i: i32[], %p: f32[3], %q: f32[3], %first: f32[3]) {
        %one = constant() {value = 1} : i32[]
        %fewer = sub(%i, %one) : i32[]
        %sum = add(%q, %first) : f32[3]
        return %fewer, %sum, %p
      }
      return %c, %d
    }""")
    assert moves(plan)


def test_a_loop_variable_does_not_take_the_place_of_a_fixed_operand():
    plan = plan_of("""graph @main(%go: bool[], %start: f32[3]) {
      %step = exp(%start) : f32[3]
      %stopped, %end = while(%go, %start, %step) {carried = 2} : bool[], f32[3]
      with @test(%done: bool[], %x: f32[3], %dx: f32[3]) {
        %total = reduce_sum(%x) {axes = [0]} : f32[]
        %limit = constant() {value = 20} : f32[]
        %more = less(%total, %limit) : bool[]
        return %more
      }
      with @body(%done: bool[], %x: f32[3], %dx: f32[3]) {
        %next = add(%x, %dx) : f32[3]
        return %done, %next
      }
      return %end
    }""")
    assert plan.results[0] is not plan.steps[0].outputs[0]
