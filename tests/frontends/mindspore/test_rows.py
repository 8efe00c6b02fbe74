"""Every row fits its meaning, has the original's signature, and takes what was released.

benchmarks/record_signatures.py writes the originals' signatures. `released.txt` holds those of
Gradloom's releases from before it had rows.
"""

import importlib
import inspect
from collections import defaultdict
from pathlib import Path

import pytest

from gradloom.frontends.mindspore import Tensor
from gradloom.frontends.mindspore._api import overloads
from gradloom.frontends.mindspore._api.dispatch import Dispatcher
from gradloom.frontends.mindspore._api.forwarding import forwarder
from gradloom.frontends.mindspore._api.overloads import overload_of
from gradloom.frontends.mindspore._api.spellings import SPELLINGS

UNKNOWN = ("(...)", "(*args)")
each_namespace = pytest.mark.parametrize("namespace", SPELLINGS)


def recorded(*releases):
    """By namespace and name, the parameter lists of each overload."""
    found = defaultdict(list)
    for release in releases:
        for line in (Path(__file__).with_name("signatures") / f"{release}.txt").open():
            namespace, _, text = line.strip().partition(" ")
            name, _, rest = text.partition("(")
            if rest:
                found[namespace, name].append(f"({rest}".replace(")(", ")\n(").split("\n"))
    return found


ORIGINAL, RELEASED = recorded("1.0", "2.10"), recorded("released")


def public(namespace, name):
    is_method = namespace == "Tensor"
    return getattr(Tensor if is_method else importlib.import_module(f"mindspore.{namespace}"), name)


def are_equal(signature, text):
    if text in UNKNOWN:
        return True
    ours = [p for p in signature.parameters.values() if p.name != "self"]
    theirs = overloads._signature(text).parameters.values()
    return len(ours) == len(theirs) and all(
        (a.name, a.kind) == (b.name, b.kind)
        and (b.default is ... or repr(a.default) == repr(b.default))
        for a, b in zip(ours, theirs, strict=True)
    )


def has_form(spelling, texts):
    overload = overload_of(spelling)
    parts = [overload.settings, overload.operands] if spelling.is_class else [overload.operands]
    return len(parts) == len(texts) and all(map(are_equal, parts, texts))


@each_namespace
def test_every_row_fits_its_meaning(namespace):
    for name, row in SPELLINGS[namespace].items():
        assert public(namespace, name).__name__ == name
        for spelling in row:
            assert callable(forwarder(overload_of(spelling)))
            assert spelling.tag in ("", "1", "2", "also"), name
            assert spelling.is_class == row[0].is_class, name


@each_namespace
def test_rows_have_each_signature_of_the_originals(namespace):
    lacking = [
        f"{name}{''.join(texts)}"
        for name, row in SPELLINGS[namespace].items()
        for texts in ORIGINAL.get((namespace, name), ())
        if len(texts) == 1 + row[0].is_class  # `identity` is recorded both as a class and not.
        if texts[0] not in UNKNOWN and not any(has_form(spelling, texts) for spelling in row)
    ]
    assert not lacking, "\n".join(lacking)


@each_namespace
def test_any_other_signature_is_marked(namespace):
    unmarked = [
        f"{name}{spelling.text}"
        for name, row in SPELLINGS[namespace].items()
        for spelling in row
        if spelling.tag != "also" and (namespace, name) in ORIGINAL
        if not any(
            texts[0] in UNKNOWN or has_form(spelling, texts) for texts in ORIGINAL[namespace, name]
        )
    ]
    assert not unmarked, "\n".join(unmarked)


def calls_of(signature):
    """(number of positional arguments, keywords) for the least call and for each parameter."""
    named = [p for p in signature.parameters.values() if p.kind not in (2, 4)]
    needed = [p.name for p in named if p.default is p.empty]
    for place, p in enumerate(named):
        later = [name for name in needed if name not in [x.name for x in named[: place + 1]]]
        before = sum(x.default is x.empty and x.kind <= 1 for x in named[:place])
        if p.kind is not p.POSITIONAL_ONLY:
            yield before, (p.name, *later)
        if p.kind is not p.KEYWORD_ONLY:
            yield place + 1, tuple(later)


def takes(namespace, name, count, keywords):
    args, kwargs = [None] * (count + (namespace == "Tensor")), dict.fromkeys(keywords)
    try:
        if row := SPELLINGS[namespace].get(name):
            part = "settings" if row[0].is_class else "signature"
            Dispatcher(row, lambda overload: getattr(overload, part))._find(args, kwargs)
        else:
            inspect.signature(public(namespace, name)).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


@pytest.mark.parametrize("namespace", ["ops", "numpy", "nn", "Tensor"])
def test_released_calls_still_bind(namespace, monkeypatch):
    monkeypatch.setattr(overloads, "_admits", lambda guard, given: True)
    refused = [
        f"{name}{text}: {count} by position, {', '.join(keywords) or 'none'} by name"
        for (home, name), [[text]] in RELEASED.items()
        if home == namespace
        for count, keywords in calls_of(overloads._signature(text))
        if not takes(namespace, name, count, keywords)
    ]
    assert not refused, "\n".join(refused)


@each_namespace
def test_no_overload_hides_another(namespace):
    for name, row in SPELLINGS[namespace].items():
        forms = [(x.tag, str(overload_of(x).settings), str(overload_of(x).operands)) for x in row]
        assert len(set(forms)) == len(forms), name
