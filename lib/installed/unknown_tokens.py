"""The tokens in installed kernels' names that a target, or another build, does not spell."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from tunemerge.compiler.names import spell
from tunemerge.gemm.datatypes import Dialect
from tunemerge.library.kernel_names import key_of, parameter_of, shared_tokens, tokens_of
from tunemerge.logic.defaults import solution_defaults
from tunemerge.targets.base import Target
from tunemerge.targets.registry import targets_of

LEFT_TO_THE_BUILD = (-1, "Auto")  # as a default
_ANY = ""


class Reading(NamedTuple):
    """What such tokens say of a solution."""

    settled: list[str]  # the solution's parameters that they spell, with its own values
    doubtful: list[str]  # the tokens that may stand for another kernel


class UnknownTokens:
    def __init__(self, symbols: Collection[str], target: Target) -> None:
        self._symbols, self._target = symbols, target
        self.split = cache(self._split)

    def _split(self, symbol: str, stem: str) -> tuple[str, list[str]]:
        """The name as the target would spell it, and the other tokens after its stem."""
        start, *tokens = tokens_of(symbol.removeprefix(stem))
        unknown = [token for token in tokens if not _is_spelt_by(self._target, token)]
        return stem + "_".join([start, *(token for token in tokens if token not in unknown)]), unknown

    @cached_property
    def _shared(self) -> set[str]:
        return shared_tokens(self._symbols)

    def read(self, tokens: Sequence[str], values: Mapping[str, Any]) -> Reading | None:
        """None if they show another kernel than that of a solution with these values.

        A token spells the parameter that has its abbreviation. Without one, it is harmless only if it does not vary.
        """
        by_abbreviation = defaultdict(list)
        for key, value in values.items():
            if value is not None and key[:1].isupper():
                by_abbreviation[self._target.abbreviate(key)].append(key)
        reading = Reading([], [])
        for token in tokens:
            own = _spellings(token, by_abbreviation, values)
            if own and token not in own.values():
                return None
            if len(set(own.values())) > 1 or not (own or token in self._shared):
                reading.doubtful.append(token)
            reading.settled.extend(own)
        return reading


def _spellings(token: str, by_abbreviation: Mapping[str, list[str]], values: Mapping[str, Any]) -> dict[str, str]:
    """The parameters that a token could be of, each with the token that it would give."""
    return {
        key: abbreviation + spell(values[key])
        for abbreviation, keys in by_abbreviation.items()
        for key in keys
        if _could_be_of(token, abbreviation, values[key])
    }


def _could_be_of(token: str, abbreviation: str, value: Any) -> bool:
    if not (abbreviation and token.startswith(abbreviation)):
        return False
    # No mark shows where a value in letters starts.
    return token.isalpha() if isinstance(value, str) else key_of(token) == key_of(abbreviation)


@cache
def _is_spelt_by(target: Target, token: str) -> bool:
    # MACInstruction has no abbreviation. A parameter without a default may have letters or numbers.
    return parameter_of(token) == "MAC" or any(
        _could_be_of(token, target.abbreviate(column.key), value)
        for column in target.name_columns
        for value in (0, target.solution_defaults.get(column.key, ""))
    )


def is_default(token: str, dialect: Dialect) -> bool:
    return token in _default_tokens(dialect).get(parameter_of(token), ())


def may_go_unspelt(token: str, dialect: Dialect) -> bool:
    """Whether a build that does not spell a token's parameter can be taken to have it: as a default, or as off."""
    if defaults := _default_tokens(dialect).get(parameter_of(token)):
        return token in defaults or _ANY in defaults
    return token.isalpha() or token == f"{key_of(token)}0"


@cache
def _default_tokens(dialect: Dialect) -> dict[str, set[str]]:
    """By key. Where the build derives the parameter, it has the token for off and `_ANY` too."""
    tokens: dict[str, set[str]] = defaultdict(set)
    for key, value in solution_defaults(dialect).items():
        abbreviation = targets_of(dialect)[-1].abbreviate(key)
        token = abbreviation + spell(value)
        if value in LEFT_TO_THE_BUILD:
            tokens[parameter_of(abbreviation)] |= {token, f"{abbreviation}0", _ANY}
        else:
            tokens[parameter_of(token)].add(token)
    return dict(tokens)
