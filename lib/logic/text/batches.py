"""The solutions of a large file, which stay text until their values are needed.

Tuning replaces solutions in place and adds others at the end, so most runs of neighbours keep their text from one
version of a file to the next. What is worked out from such a batch is cached by the hash of its text.
"""

from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from tunemerge.logic.model import Solution, SolutionText
from tunemerge.logic.text.pieces import find_entry, parse_solutions
from tunemerge.util import files
from tunemerge.util.cache import Cache, Key
from tunemerge.util.frozen import FrozenMap, LazyMap

T = TypeVar("T")
LARGE_FILE = 1000  # solutions. With fewer, hashing and storing cost a first run more than they spare the next
BATCH_LENGTH = 64


class _FactKey(Key, frozen=True):
    batch: str
    fact: str  # says what is worked out, with all that it depends on besides the text


class _Batch:
    def __init__(self, texts: list[str], indent: int, defaults: FrozenMap, digest: str, cache: Cache) -> None:
        self.texts, self.indent, self.defaults = texts, indent, defaults
        self._digest, self._cache = digest, cache
        self.facts_of_each: dict[str, list[Any]] = {}

    @cached_property
    def solutions(self) -> list[Solution]:
        parsed = parse_solutions(self.texts, self.indent, self.defaults)
        return [
            Solution(params, SolutionText(params, self.defaults, text, self.indent))
            for params, text in zip(parsed, self.texts, strict=True)
        ]

    def recall(self, fact: str, kind: type[T], compute: Callable[[Sequence[Solution]], T]) -> T:
        return self._cache.memo(_FactKey(self._digest, fact), kind, lambda: compute(self.solutions))


class Unparsed(LazyMap):
    """The parameters of a solution whose text is known to parse. Looking up one key parses only its entry."""

    __slots__ = ("batch", "number")

    def __init__(self, batch: _Batch, number: int) -> None:
        self.batch, self.number = batch, number

    @property
    def text(self) -> str:
        return self.batch.texts[self.number]

    @property
    def _parsed(self) -> Mapping[str, Any]:
        return self.batch.solutions[self.number].params

    def get(self, key: Any, default: Any = None) -> Any:
        if "solutions" in vars(self.batch):
            return self._parsed.get(key, default)
        entry = find_entry(self.text, self.batch.indent, key)
        return entry[1] if entry else self.batch.defaults.get(key, default)

    def __getitem__(self, key: Any) -> Any:
        if (value := self.get(key, ...)) is ...:
            raise KeyError(key)
        return value

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parsed)

    def __len__(self) -> int:
        return len(self._parsed)

    def items(self) -> ItemsView[Any, Any]:
        return self._parsed.items()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Unparsed):
            return self._parsed == other
        is_same_text = self.text == other.text and self.batch.defaults == other.batch.defaults
        return is_same_text or self._parsed == other._parsed


# Two versions of a file share their equal batches, and so the memory of that text and all that is known of it.
_IN_MEMORY: WeakValueDictionary[tuple[Cache, str], _Batch] = WeakValueDictionary()


def unparsed(texts: list[str], indent: int, defaults: FrozenMap, cache: Cache) -> list[Unparsed]:
    """Does as `parse_solutions`, but parses only the batches that the cache has not seen."""
    found = []
    for start in range(0, len(texts), BATCH_LENGTH):
        own = texts[start : start + BATCH_LENGTH]
        digest = files.digest("\0".join([repr((indent, defaults, list(map(len, own)))), *own]).encode())
        batch = _IN_MEMORY.setdefault((cache, digest), _Batch(own, indent, defaults, digest, cache))
        count = batch.recall("parses", int, len)
        found += [Unparsed(batch, number) for number in range(count)]
    return found


def recall(solution: Solution, fact: str, kind: Any, compute: Callable[[Solution], T]) -> T:
    """`compute(solution)`, which is of the type `kind`. For a large file it is cached, with those of its batch."""
    params = solution.params
    if type(params) is not Unparsed:
        return compute(solution)
    known = params.batch.facts_of_each
    if fact not in known:
        known[fact] = params.batch.recall(fact, list[kind], lambda solutions: list(map(compute, solutions)))
    result: T = known[fact][params.number]
    return result


def recall_by_batch(
    solutions: Sequence[Solution], fact: str, kind: type[T], compute: Callable[[Sequence[Solution]], T]
) -> Iterator[T]:
    """`compute` of each run of solutions, in their order. A small file is one run, and is not cached."""
    for batch, run in groupby(solutions, lambda each: each.params.batch if type(each.params) is Unparsed else None):
        own: list[Any] = list(run)
        is_whole = batch and [each.params.number for each in own] == list(range(len(batch.texts)))
        yield batch.recall(fact, kind, compute) if batch and is_whole else compute(own)
