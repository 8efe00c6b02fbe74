"""The names that each line of some code loads and stores."""

import dis
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType

BY_NAME = ("getattr", "hasattr", "setattr", "delattr")


@dataclass
class Names:
    loaded: set[str] = field(default_factory=set)
    stored: set[str] = field(default_factory=set)


@dataclass
class LineNames:
    globals: Names = field(default_factory=Names)
    attributes: Names = field(default_factory=Names)
    variables: Names = field(default_factory=Names)
    """Locals, and those of enclosing functions."""
    imports: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    probed: set[str] = field(default_factory=set)
    """Attributes that it spells out for `getattr` or `hasattr`, and that may be missing."""
    reflected: set[str | None] = field(default_factory=set)
    """Variables whose attributes it finds by computed names. None is for any other object."""


@lru_cache(maxsize=2048)
def lines_of(code: CodeType) -> dict[int | None, LineNames]:
    """Python tells a tracer which lines run, but not what they touch, so this asks `dis`."""
    lines: dict[int | None, LineNames] = defaultdict(LineNames)
    steps = list(dis.get_instructions(code))
    for number, step in enumerate(steps):
        line = lines[step.positions.lineno if step.positions else None]
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in BY_NAME:
            _note_access_by_name(step.argval, _arguments(steps[number + 1 :]), line)
        if step.opname == "IMPORT_NAME":
            line.imports.add(step.argval)
        elif step.opname == "MATCH_CLASS" or _names_an_attribute(step):
            line.attributes.loaded.add("__getattribute__")
        elif step.opcode in dis.hasconst:
            line.strings.update([step.argval] if isinstance(step.argval, str) else ())
        elif names := _kind_of_name(step, line):
            # Late Pythons join two accesses to locals in one instruction.
            given = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            if step.opname.startswith(("STORE", "DELETE")):
                names.stored.update(given)
            if not step.opname.startswith("STORE") or "LOAD" in step.opname:
                names.loaded.update(given)
    return lines


def _note_access_by_name(function: str, given: dict[int, dis.Instruction], line: LineNames) -> None:
    owner, name = given.get(1), given.get(2)
    if name and name.opname == "LOAD_CONST" and isinstance(name.argval, str):
        is_read = function != "setattr"
        line.probed.update([name.argval] * is_read)
        line.attributes.stored.update([name.argval] * (function in ("setattr", "delattr")))
    elif owner and owner.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
        # Of two joined accesses, the first.
        line.reflected.add(owner.argval[0] if isinstance(owner.argval, tuple) else owner.argval)
    else:
        line.reflected.add(None)


def _arguments(steps: list[dis.Instruction]) -> dict[int, dis.Instruction]:
    """The last instruction of each argument of the call that these begin, counted from 1."""
    found, depth = dict[int, dis.Instruction](), 0
    for step in steps:
        if step.opcode in dis.hasjrel or step.opname in ("CALL_FUNCTION_EX", "SWAP", "COPY"):
            break
        before, depth = depth, depth + dis.stack_effect(step.opcode, step.arg)
        if depth <= 0:
            return found
        found |= dict.fromkeys(range(min(before + 1, depth), depth + 1), step)
    return {}


def _names_an_attribute(step: dis.Instruction) -> bool:
    """As the template in `"{0.rate}".format(options)` does."""
    is_text = step.opcode in dis.hasconst and isinstance(step.argval, str)
    return is_text and re.search(r"\{\w*\.[^\W\d]", step.argval) is not None


def _kind_of_name(step: dis.Instruction, line: LineNames) -> Names | None:
    if step.opcode in dis.haslocal or step.opcode in dis.hasfree:
        return line.variables
    if step.opcode not in dis.hasname:
        return None
    return line.globals if step.opname.endswith(("GLOBAL", "GLOBALS", "NAME")) else line.attributes
