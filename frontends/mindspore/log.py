"""The logger that scripts share with the framework."""

import logging
from collections.abc import Callable
from typing import Any

_logger = logging.getLogger("mindspore")
debug, info, warning = _logger.debug, _logger.info, _logger.warning
error, critical = _logger.error, _logger.critical


def get_level() -> str:
    """From "0" for debugging to "4" for critical messages only."""
    return str(_logger.getEffectiveLevel() // 10 - 1)


def _LogActionOnce(logger: Any, key: str, no_warning: bool = False) -> Callable[..., Any]:
    """A decorator that quietens the advice of MindSpore's own layers, which these do not give."""
    return lambda function: function
