"""cntk.misc, which scripts import whether or not they use it."""

from typing import Any, NoReturn

from gradloom.frontends.common.script.location import unsupported


def convert(*args: Any, **kwargs: Any) -> NoReturn:
    raise unsupported("misc.convert, which replaces nodes by native user functions")
