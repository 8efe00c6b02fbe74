"""The check that scripts put on the constructors of their own containers of transforms."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.dataset import arguments

__getattr__ = refuse_others(__name__)


def check_random_transform_ops(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a method that takes a list of transforms, and perhaps a probability."""

    @wraps(method)
    def checked(self: Any, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(method).bind(self, *args, **kwargs)
        given.apply_defaults()
        _, transforms, *others = given.arguments.values()
        if not isinstance(transforms, list):
            raise bad_type(f"transforms must be a list, not {transforms!r}")
        if not arguments.callables("transforms", transforms):
            raise bad_value("transforms must not be empty")
        if len(others) == 1:
            arguments.probability(others[0])
        return method(self, *args, **kwargs)

    return checked
