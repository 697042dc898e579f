"""The solutions of a large file, which stay text until their values are needed.

Tuning replaces solutions in place and adds others at the end, so most runs of neighbours keep their text from one
version of a file to the next. What is worked out from such a batch is cached by the hash of its text.
"""

from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, groupby, takewhile
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.logic.model import Solution, SolutionText
from tunemerge.logic.text.layout import Block, Document
from tunemerge.logic.text.pieces import find_entry, parse_solutions
from tunemerge.util import files
from tunemerge.util.cache import Cache, Key
from tunemerge.util.frozen import FrozenMap, LazyMap

T = TypeVar("T")
BATCH_LENGTH = 64


class _FactKey(Key, frozen=True):
    batch: str
    fact: str  # says what is worked out, with all that it depends on besides the text


class _Batch:
    def __init__(self, texts: list[str], indent: int, defaults: FrozenMap, digest: str, cache: Cache) -> None:
        self.texts, self.indent, self.defaults = texts, indent, defaults
        self.digest, self._cache = digest, cache
        self.facts_of_each: dict[str, list[Any]] = {}

    @cached_property
    def solutions(self) -> list[Solution]:
        parsed = parse_solutions(self.texts, self.indent, self.defaults)
        return [
            Solution(params, SolutionText(params, self.defaults, text, self.indent))
            for params, text in zip(parsed, self.texts, strict=True)
        ]

    def recall(self, fact: str, kind: type[T], compute: Callable[[Sequence[Solution]], T]) -> T:
        return self._cache.memo(_FactKey(self.digest, fact), kind, lambda: compute(self.solutions))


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


class _OutlineKey(Key, frozen=True):
    digest: str


class _Outline(Struct):
    """Where a file's solutions lie in its bytes."""

    spans: list[tuple[int, int]]
    headings: list[str]
    batches: list[str]  # their digests


class LargeFile:
    """The solutions of one file. A file that the cache has seen is not even searched for them."""

    def __init__(self, data: bytes, digest: str, cache: Cache) -> None:
        self._data, self._cache, self._key = data, cache, _OutlineKey(digest)
        self._outline = cache.get(self._key, _Outline)
        self._batches: list[_Batch] = []

    def to_parse(self) -> bytes:
        """The file, with only its first solution if the others are known."""
        spans = self._outline.spans if self._outline else None
        return self._data[: spans[0][1]] + self._data[spans[-1][1] :] if spans else self._data

    def solutions(self, block: Block, defaults: FrozenMap) -> tuple[list[str], list[Unparsed]]:
        """The headings and the parameters of all, given their block in `to_parse`. Raises as `parse_solutions` does."""
        if outline := self._outline:
            headings = outline.headings
            for digest, spans in zip(outline.batches, _in_batches(outline.spans), strict=True):
                self._add(digest, (self._data[start:end].decode() for start, end in spans), block.indent, defaults)
        else:
            headings, all_texts = block.headed_items()
            for texts in _in_batches(all_texts):
                digest = files.digest(block.separator.join([repr(defaults), *texts]).encode())
                self._add(digest, texts, block.indent, defaults).recall("parses", int, len)
        return headings, [Unparsed(batch, number) for batch in self._batches for number in range(len(batch.texts))]

    def _add(self, digest: str, texts: Iterable[str], indent: int, defaults: FrozenMap) -> _Batch:
        if (batch := _IN_MEMORY.get((self._cache, digest))) is None:
            batch = _IN_MEMORY[self._cache, digest] = _Batch(list(texts), indent, defaults, digest, self._cache)
        self._batches.append(batch)
        return batch

    def remember(self, document: Document, place: Any) -> None:
        """Caches the outline of a file that has proved sound, if its text is its very bytes."""
        pieces = document.sections.get(place, "")
        if self._outline or isinstance(pieces, str) or document.exact or document.margin:
            return
        before = [*takewhile(lambda section: section is not pieces, document.sections.values()), pieces[0]]
        start = len(replace(document, epilogue="").encode(before))
        ends = list(
            accumulate((len(each if each.isascii() else each.encode()) for each in pieces[1:-1]), initial=start)
        )
        headings = ["", *(between.rpartition("\n")[0] for between in pieces[2:-1:2])]
        spans = list(zip(ends[::2], ends[1::2], strict=True))
        self._cache.put(self._key, _Outline(spans, headings, [batch.digest for batch in self._batches]))


def _in_batches(items: list[T]) -> list[list[T]]:
    return [items[start : start + BATCH_LENGTH] for start in range(0, len(items), BATCH_LENGTH)]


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
