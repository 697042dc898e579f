"""The pieces of a solution's name, for names whose parameters are not known."""

import re
import sys
from collections.abc import Iterable
from functools import cache

_TOKEN_START = re.compile(r"_(?=\d?[A-Z])")
_TOKEN_KEY = re.compile(r"\d?[A-Z]+(?:\d[A-Z]+)?")

# The parameters whose values are letters: those that are spelt by the value alone, and the starts of the others.
_BARE_WORDS = {"FMA": "MAC", "MAD": "MAC", "MAC": "MAC", "SE": "SN", "SN": "SN"}
_BEFORE_A_WORD = ("ET", "GSUA", "KL", "MMF", "MXLI", "MXSF", "TPS", "WA", "WGMT")


def tokens_of(name: str) -> list[str]:
    return list(map(sys.intern, _TOKEN_START.split(name)))


@cache
def key_of(token: str) -> str:
    """A token's key, such as PGR for PGR2. A token whose value is letters, such as KLA, is its own key."""
    match = _TOKEN_KEY.match(token)
    return match[0] if match else token


@cache
def parameter_of(token: str) -> str:
    """A key that is equal for all values of one parameter, also where they are letters."""
    starts = (start for start in _BEFORE_A_WORD if token.isalpha() and token.startswith(start))
    return _BARE_WORDS.get(token) or next(starts, key_of(token))


def is_custom(name: str) -> bool:
    """Whether a name is that of a hand-written kernel, which spells no parameters by rule."""
    return name.startswith("Custom") or "_MT" not in name


def shared_tokens(names: Iterable[str]) -> set[str]:
    """The tokens that every generated kernel among these has."""
    generated = (tokens_of(name) for name in set(names) if not is_custom(name))
    shared = set(next(generated, ()))
    for tokens in generated:
        shared.intersection_update(tokens)
    return shared
