from collections import OrderedDict

import pytest

from gradloom.frontends.common.tracing.dict_versions import _HAS_STAMPS, DictVersions


class Thing:
    def __init__(self):
        self.value = 0


def set_value(thing, value):
    thing.value = value


def test_every_kind_of_change_is_seen_even_once_the_interpreter_has_specialized_it():
    thing, plain, ordered = Thing(), {"a": 0}, OrderedDict(a=0)
    versions = DictVersions([vars(thing), plain, ordered])
    changes = [
        lambda n: set_value(thing, n),
        lambda n: object.__setattr__(thing, "other", n),
        lambda n: delattr(thing, "other"),
        lambda n: plain.update(a=n),
        lambda n: ordered.__setitem__(n, n),
        lambda n: ordered.pop(n),
    ]
    for number in range(1, 200):
        for change in changes:
            before = versions.read()
            change(number)
            assert versions.read() != before


@pytest.mark.parametrize("dicts", [[], [{"a": 1}, {}]])
def test_no_change_is_vouched_for_only_where_there_are_stamps(dicts):
    versions = DictVersions(dicts)
    assert (versions.read() == versions.read()) == _HAS_STAMPS
