"""Solution and kernel names, which spell every parameter that varies anywhere in the build."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain, repeat, zip_longest
from operator import itemgetter
from typing import Any

from msgspec import Struct

from tunemerge.logic.kernels import canonical
from tunemerge.targets.base import NameColumn, Target, Translation, capitals

# Parameter -> its one value, or None if it has several.
Variation = dict[str, str | None]


class NameParts(Struct, array_like=True):
    """The names of one file's solutions, in pieces from which any build's names can be joined."""

    stems: list[tuple[str, ...]]
    whole: list[tuple[bool, ...]]
    tokens: list[str | list[str]]  # for each of the target's columns: one token for all solutions, or one each


def split_names(translations: Sequence[Translation], target: Target) -> tuple[NameParts, Variation]:
    keys = [column.key for column in target.name_columns]
    tokens: list[str | list[str]] = []
    variation: Variation = {}
    for key, values in zip(keys, _values_by_key(translations, keys), strict=False):
        own_tokens, variation[key] = _tokens(key, target.abbreviate(key), values)
        tokens.append(own_tokens)
    stems, whole = [each.stems for each in translations], [each.whole_names for each in translations]
    return NameParts(stems, whole, tokens), variation


def joined_parts(parts: Sequence[NameParts]) -> NameParts:
    """The names of several runs of solutions as those of one."""
    if len(parts) == 1:
        return parts[0]
    tokens: list[str | list[str]] = []
    for column in zip_longest(*(part.tokens for part in parts), fillvalue=""):  # custom kernels alone have no tokens
        if isinstance(column[0], str) and column.count(column[0]) == len(column):
            tokens.append(column[0])
        else:
            runs = (
                repeat(own, len(part.stems)) if isinstance(own, str) else own
                for own, part in zip(column, parts, strict=True)
            )
            tokens.append(list(chain.from_iterable(runs)))
    stems = [each for part in parts for each in part.stems]
    return NameParts(stems, [each for part in parts for each in part.whole], tokens)


def _values_by_key(translations: Sequence[Translation], keys: Sequence[str]) -> Iterable[tuple[Any, ...]]:
    """For each key, every solution's value. A custom kernel must not make a parameter vary, so it borrows values."""
    values_of = itemgetter(*keys)
    by_solution = [None if all(each.whole_names) else values_of(each.state) for each in translations]
    borrowed = next(filter(None, by_solution), None)
    if borrowed is None:
        return ()
    return zip(*(values or borrowed for values in by_solution), strict=True)


def _tokens(key: str, abbreviation: str, values: tuple[Any, ...]) -> tuple[str | list[str], str | None]:
    """One parameter's entries in `NameParts.tokens` and in a `Variation`."""
    first = values[0]
    distinct = [first] if values.count(first) == len(values) else set(values)  # counting is quicker than hashing
    first_token, spelling = _describe(key, abbreviation, first)
    only_value = spelling if len(distinct) == 1 else None
    if isinstance(first, dict) and max(map(len, distinct)) > 1:  # equal maps are spelt each in its own order
        return [f"_{abbreviation}{spell(value)}" for value in values], only_value
    if len(distinct) == 1:
        return first_token, only_value
    token_of = {value: _describe(key, abbreviation, value)[0] for value in distinct}
    return list(map(token_of.__getitem__, values)), only_value


def condense(variations: Iterable[Variation]) -> Variation:
    """The variation of several files together."""
    seen: set[tuple[str, str | None]] = set()
    for variation in variations:
        seen.update(variation.items())
    any_value = dict(seen)
    return any_value | {key: None for key, value in seen if value != any_value[key]}


def varying_keys(variations: Iterable[Variation]) -> list[str]:
    return sorted(key for key, value in condense(variations).items() if value is None)


def join_names(parts: NameParts, target: Target, varying: Collection[str]) -> list[list[str]]:
    """For each of the target's name keys, every solution's name."""
    return [_join(parts, which, target.name_columns, varying) for which in range(len(target.name_keys))]


def _join(parts: NameParts, which: int, columns: Sequence[NameColumn], varying: Collection[str]) -> list[str]:
    """`which` is 0 for the solutions' names, and 1 for their kernels'."""
    stems = [each[which] for each in parts.stems]
    pieces: list[Iterable[str]] = [stems]
    shared = ""  # a run of tokens that all solutions have, joined once
    for column, tokens in zip(columns, parts.tokens, strict=False):
        is_in_this_name = column.in_kernel_name if which else column.in_name
        if not (is_in_this_name and (column.always or column.key in varying)):
            continue
        if isinstance(tokens, str):
            shared += tokens
            continue
        if shared:
            pieces.append(repeat(shared))
            shared = ""
        pieces.append(tokens)
    names = map("".join, zip(*pieces, repeat(shared), strict=False))
    return [stem if whole[which] else name for stem, whole, name in zip(stems, parts.whole, names, strict=True)]


@lru_cache(maxsize=20_000)
def _describe(key: str, abbreviation: str, value: Any) -> tuple[str, str]:
    """A value's token in a name, and a spelling by which to compare it."""
    if value is None:
        return "", ""
    text = "{}{}{:x}".format(*value) if key == "ISA" else spell(value)
    return f"_{abbreviation}{text}", repr(canonical(value))


def spell(value: Any) -> str:
    if isinstance(value, str):
        return capitals(value)
    if isinstance(value, tuple):
        return "_".join(map(spell, value))
    if isinstance(value, dict):
        return "_".join(f"{key}{item}" for key, item in value.items())
    whole = int(value)
    hundredths = round(value * 100) - whole * 100
    text = f"n{-whole}" if whole < 0 else str(whole)
    return f"{text}p{hundredths:02}" if hundredths > 0 else text
