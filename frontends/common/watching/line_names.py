"""The names that each line of some code loads and stores."""

import dis
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType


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


@lru_cache(maxsize=2048)
def lines_of(code: CodeType) -> dict[int | None, LineNames]:
    """Python tells a tracer which lines run, but not what they touch, so this asks `dis`."""
    lines: dict[int | None, LineNames] = defaultdict(LineNames)
    for step in dis.get_instructions(code):
        line = lines[step.positions.lineno if step.positions else None]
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
