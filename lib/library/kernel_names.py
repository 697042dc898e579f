"""The pieces of a solution's name, for names whose parameters are not known."""

import re
import sys
from functools import cache

_TOKEN_START = re.compile(r"_(?=\d?[A-Z])")
_TOKEN_KEY = re.compile(r"\d?[A-Z]+(?:\d[A-Z]+)?")


def tokens_of(name: str) -> list[str]:
    return list(map(sys.intern, _TOKEN_START.split(name)))


@cache
def key_of(token: str) -> str:
    """A token's key, such as PGR for PGR2. A token whose value is letters, such as KLA, is its own key."""
    match = _TOKEN_KEY.match(token)
    return match[0] if match else token
