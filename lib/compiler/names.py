"""Solution and kernel names, which spell every parameter that varies anywhere in the build."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache, partial
from itertools import repeat
from operator import itemgetter
from typing import Any

from msgspec import Struct

from tunemerge.logic.identity import canonical
from tunemerge.targets.base import Target, Translation, capitals

# Parameter -> its one value, or None if it has several.
Variation = dict[str, str | None]


class NameParts(Struct, array_like=True):
    """The names of one file's solutions, in pieces from which any build's names can be joined."""

    stems: list[tuple[str, ...]]
    whole: list[tuple[bool, ...]]
    tokens: list[str | list[str]]  # for each of the target's columns: one token for all solutions, or one each


def split_names(translations: Sequence[Translation], target: Target) -> tuple[NameParts, Variation]:
    keys = [column.key for column in target.name_columns]
    values_of = itemgetter(*keys)
    generated = [None if all(each.whole_names) else values_of(each.state) for each in translations]
    stand_in = next(filter(None, generated), None)  # a custom kernel must not make a parameter vary
    tokens: list[str | list[str]] = []
    variation: Variation = {}
    columns = zip(*(values or stand_in for values in generated), strict=True) if stand_in else ()
    for key, column in zip(keys, columns, strict=False):
        describe = partial(_describe, key, target.abbreviate(key))
        distinct = column[:1] if column.count(column[0]) == len(column) else set(column)
        described = {value: describe(value) for value in distinct}
        variation[key] = described[column[0]][1] if len(distinct) == 1 else None
        if isinstance(column[0], dict) and max(map(len, distinct)) > 1:  # equal maps are spelt each in its own order
            tokens.append([f"_{target.abbreviate(key)}{_spell(value)}" for value in column])
        elif len(distinct) == 1:
            tokens.append(described[column[0]][0])
        else:
            tokens.append(list(map({value: token for value, (token, _) in described.items()}.__getitem__, column)))
    return NameParts(
        [each.stems for each in translations], [each.whole_names for each in translations], tokens
    ), variation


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
    result = []
    for which in range(len(target.name_keys)):
        stems = [each[which] for each in parts.stems]
        pieces: list[Iterable[str]] = [stems]
        constant = ""
        for column, tokens in zip(target.name_columns, parts.tokens, strict=False):
            if (column.in_kernel_name if which else column.in_name) and (column.always or column.key in varying):
                if isinstance(tokens, str):
                    constant += tokens
                else:
                    pieces += [repeat(constant), tokens] if constant else [tokens]
                    constant = ""
        names = map("".join, zip(*pieces, repeat(constant), strict=False))
        result.append(
            [stem if whole[which] else name for stem, whole, name in zip(stems, parts.whole, names, strict=True)]
        )
    return result


@lru_cache(maxsize=20_000)
def _describe(key: str, abbreviation: str, value: Any) -> tuple[str, str]:
    """A value's token in a name, and a spelling by which to compare it."""
    if value is None:
        return "", ""
    text = "{}{}{:x}".format(*value) if key == "ISA" else _spell(value)
    return f"_{abbreviation}{text}", repr(canonical(value))


def _spell(value: Any) -> str:
    if isinstance(value, str):
        return capitals(value)
    if isinstance(value, tuple):
        return "_".join(map(_spell, value))
    if isinstance(value, dict):
        return "_".join(f"{key}{item}" for key, item in value.items())
    whole = int(value)
    hundredths = round(value * 100) - whole * 100
    return (f"n{-whole}" if whole < 0 else str(whole)) + (f"p{hundredths:02}" if hundredths > 0 else "")
