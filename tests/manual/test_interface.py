"""What has been promised is still there, and is listed.

Running this file adds to `released.txt`, which may only grow: to lose a name breaks programs.
"""

import inspect
import pkgutil
import re
from pathlib import Path

from support.manual import DOCS, NAMES, sections_of

from gradloom.runtime import Program
from gradloom.runtime.system import settings

RELEASED = Path(__file__).with_name("released.txt")
PAGE = (DOCS / "reference" / "interface.md").read_text()


def signatures(name, function):
    parameters = [x for x in inspect.signature(function).parameters if x != "self"]
    return [name, *(f"{name} {place} {x}" for place, x in enumerate(parameters))]


def present():
    """Python's names with their arguments, variables, flags, and the frontends' names."""
    for name in re.findall(r"`(gradloom\.[\w.]+)", PAGE):
        item = pkgutil.resolve_name(name)
        yield from signatures(name, item) if inspect.isfunction(item) else [name]
    for name in (x for x in vars(Program) if x[0] != "_"):
        yield from signatures(f"Program.{name}", getattr(Program, name))
    yield from re.findall(r"`(GRADLOOM_\w+)`", PAGE)
    # Other tests hold these pages to the parsers and to the frontends.
    commands = (DOCS / "reference" / "commands.md").read_text()
    for heading, section in sections_of(commands, "##").items():
        command = heading.strip("`")
        cells = " ".join(re.findall(r"(?m)^\| (.*?) \| ", section))
        yield from (f"{command} {flag}" for flag in re.findall(r"`(--?[a-z][-a-z0-9]*)", cells))
    for frontend, lists in sections_of(NAMES.read_text(), "##").items():
        for title, names in sections_of(lists, "###").items():
            yield from (f"{frontend.lower()} {title}: {x}" for x in re.findall(r"`(.*?)`", names))


def grouped():
    """One line for each prefix, so that the file stays short."""
    lines = {}
    for entry in present():
        prefix, _, last = entry.rpartition(" ")
        lines.setdefault(prefix, {})[last] = None
    return lines


def test_nothing_that_was_released_is_gone():
    now = grouped()
    # A Parameter is a Tensor, so it keeps a name that moves to the Tensor's list.
    now["mindspore Parameter, besides:"] |= now["mindspore Tensor:"]
    for line in RELEASED.read_text().splitlines():
        prefix, _, names = line.partition(" = ")
        assert set(names.split()) - set(now.get(prefix.strip("."), ())) == set(), prefix


def test_the_variables_are_those_that_are_read():
    read = {variable.name for variable in settings.VARIABLES.values()}
    assert set(re.findall(r"`(GRADLOOM_\w+)`", PAGE)) == read


if __name__ == "__main__":
    test_nothing_that_was_released_is_gone()
    RELEASED.write_text("".join(f"{x or '.'} = {' '.join(y)}\n" for x, y in grouped().items()))
