from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.instructions import (
    Expr,
    For,
    Launch,
    Operand,
    Result,
    When,
    print_launch,
)
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.ir import DType


def start():
    k = LoopBuilder(Launch("test", 1), 8)
    source = Memory.at(k, Operand(0), DType.F32, constant=True)
    return k, source, Memory.at(k, Result(0), DType.F32)


def ops_in(body):
    return [statement.op for statement in body if isinstance(statement, Expr)]


def only(kind, body):
    (statement,) = [statement for statement in body if isinstance(statement, kind)]
    return statement


def test_an_invariant_load_leaves_the_inner_loop_and_is_shared():
    k, source, target = start()
    for row in k.range(0, 4):
        for column in k.range(0, 4):
            target.store(row * 4 + column, source.load(row) * source.load(row))
    outer = only(For, k.launch.body)
    assert ops_in(outer.body).count("load") == 1
    assert "load" not in ops_in(only(For, outer.body).body)


def test_a_load_stays_under_its_branch_and_written_memory_is_read_again():
    k, source, target = start()
    for _ in k.when((k.task - 1,)):
        target.store(k.task, source.load(k.task - 1) + target.load(k.task) + target.load(k.task))
    assert "load" not in ops_in(k.launch.body)
    assert ops_in(only(When, k.launch.body).body).count("load") == 3


def test_only_the_last_vector_is_masked():
    k, source, target = start()
    for column in k.vectors(19):
        target.store(column, source.load(column))
    stores = [line for line in print_launch(k.launch).splitlines() if "store(" in line]
    assert [line.count(",") for line in stores] == [1, 2]
    assert not k.has_scattered_lanes
