"""Reads the table of samples, and spells each sample in every way that the rows have.

docs/internals/api.md describes the table. To record the calls that have no record yet:

    python tests/support/samples/sample_table.py [--again] FAMILY...
"""

import ast
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import gradloom.frontends.mindspore  # noqa: F401
from gradloom.frontends.mindspore._api.overloads import overload_of
from gradloom.frontends.mindspore._api.spellings import SPELLINGS

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[1] / "frontends" / "mindspore" / "samples"
MAKERS = {"normal", "uniform", "integers", "mask", "complex_normal", "positive_definite", "tensor"}
FAMILIES = sorted(path.stem for path in (DATA / "table").glob("*.txt"))


class Sample(NamedTuple):
    family: str
    line: int
    name: str
    arguments: dict
    """Source text, by the meaning's parameter or by a spelling's own."""
    options: dict

    def option(self, name, default=None):
        return ast.literal_eval(self.options[name]) if name in self.options else default

    def is_named_by(self, option, call):
        return call.partition("(")[0] in self.option(option, "").split()

    @property
    def wants_gradients(self):
        return self.option("_gradient", True) and not self.option("_random")


def placed(expression, name):
    """Each tensor is told its place, so that it is the same in every spelling."""
    calls = [x for x in ast.walk(expression) if isinstance(x, ast.Call)]
    for number, call in enumerate(x for x in calls if getattr(x.func, "id", "") in MAKERS):
        call.args.insert(0, ast.Constant(f"{name}{number or ''}"))
    return ast.unparse(expression)


@cache
def samples_of(family):
    found = []
    for statement in ast.parse((DATA / "table" / f"{family}.txt").read_text()).body:
        given = {x.arg: placed(x.value, x.arg) for x in statement.value.keywords}
        options = {name: given.pop(name) for name in list(given) if name[0] == "_"}
        name = ast.unparse(statement.value.func)
        found.append(Sample(family, statement.lineno, name, given, options))
    return found


@cache
def spellings_by_meaning():
    found = defaultdict(list)
    for names in SPELLINGS.values():
        for spelling in (x for row in names.values() for x in row):
            found[spelling.meaning].append(spelling)
    return found


def argument_list(signature, given):
    """By position up to the first gap."""
    texts, by_position = [], True
    for name, parameter in signature.parameters.items():
        by_position &= name in given and parameter.kind is not parameter.KEYWORD_ONLY
        if name in given:
            star = "*" if parameter.kind is parameter.VAR_POSITIONAL else ""
            texts.append(f"{star}{given[name]}" if by_position else f"{name}={given[name]}")
    return f"({', '.join(texts)})"


def spelled(sample, spelling):
    """None unless the spelling takes all of the sample's arguments, and needs no others."""
    overload, given, used = overload_of(spelling), {}, set()
    for name, parameter in overload.signature.parameters.items():
        key = overload.targets.get(name, name)
        key = name if key not in sample.arguments and name not in overload.taken else key
        if key in sample.arguments:
            given[name] = sample.arguments[key]
            used.add(key)
        elif parameter.default is parameter.empty and parameter.kind not in (2, 4):
            return None
    if used != sample.arguments.keys():
        return None
    made = argument_list(overload.settings, given) if spelling.is_class else ""
    return f"{overload}{made}{argument_list(overload.operands, given)}"


@cache
def _calls(family, line):
    sample = next(x for x in samples_of(family) if x.line == line)
    namespace, _, name = sample.name.rpartition(".")
    meanings = dict.fromkeys(spelling.meaning for spelling in SPELLINGS[namespace][name])
    found = defaultdict(list)
    for spelling in (x for meaning in meanings for x in spellings_by_meaning()[meaning]):
        call = spelling.tag != "1" and spelled(sample, spelling)
        is_wanted = call and ("_only" not in sample.options or sample.is_named_by("_only", call))
        if is_wanted and not sample.is_named_by("_except", call):
            found[call].append(spelling)
    return dict(found)


def calls_of(sample):
    """The text of each call, with the spellings that it was made from."""
    return _calls(sample.family, sample.line)


@cache
def records_of(family):
    """By a call's text. Calls with equal results share a line of the file."""
    path = DATA / "records" / f"{family}.jsonl"
    entries = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return {call: entry for entry in entries for call in entry.pop("calls")}


def asked(peer, calls):
    name = {"mindspore": "mindspore-2.10", "torch": "torch"}[peer]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "calls.json"), Path(folder, "results.jsonl")
        source.write_text(json.dumps(list(calls.items())))
        target.touch()
        command = [HERE.parents[2] / "benchmarks" / "reference", name, HERE / "sample_calls.py"]
        quiet = {"GLOG_v": "4", "OMP_NUM_THREADS": "1", "PYTHONPATH": ""}
        if calls:
            subprocess.run(
                [*command, peer, source, target], cwd=folder, env=os.environ | quiet, check=True
            )
        entries = map(json.loads, target.read_text().splitlines())
        return {entry.pop("call"): entry | {"by": peer} for entry in entries}


def record(family, again):
    wanted = {
        call: sample.wants_gradients
        for sample in samples_of(family)
        for call in calls_of(sample)
        if "_expect" not in sample.options
    }
    found = {} if again else {x: y for x, y in records_of(family).items() if x in wanted}
    new = {call: wanted[call] for call in wanted if call not in found}
    answers = {call: {"error": "the process ended"} for call in new} | asked("mindspore", new)
    failed = {call: new[call] for call in new if "values" not in answers[call]}
    stand_ins = asked(
        "torch", {x: y for x, y in failed.items() if x.startswith(("mint", "Tensor"))}
    )
    for call in new:
        entry = next((x for x in (answers[call], stand_ins.get(call, {})) if "values" in x), {})
        found[call] = {key: item for key, item in entry.items() if key != "error"}
        if not entry:
            print(f"no record of {call}: {answers[call]['error']}")
    groups = defaultdict(list)
    for call in wanted:
        groups[json.dumps(found[call])].append(call)
    lines = (
        json.dumps({"calls": calls, **json.loads(x)}, separators=",:")
        for x, calls in groups.items()
    )
    (DATA / "records" / f"{family}.jsonl").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    for name in (x for x in sys.argv[1:] if x != "--again"):
        record(name, "--again" in sys.argv)
