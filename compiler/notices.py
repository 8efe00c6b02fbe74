"""Things that a user should hear once."""

import sys

_given: set[str] = set()


def notice(message: str) -> None:
    if message not in _given:
        _given.add(message)
        print(f"gradloom: {message}", file=sys.stderr)
