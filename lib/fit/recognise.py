"""Finding a solution's kernel in an installed library file, by the kernel's name and by its record."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import islice, takewhile
from typing import Any, NamedTuple

from tunemerge.compiler.unit import SOLUTION_ERRORS, describe_fault
from tunemerge.fit.records import Record, grafted, is_record_of, launch_settings
from tunemerge.fit.unspelt import unspelt_choices
from tunemerge.fit.written import Name, Writer, Written
from tunemerge.library.reader import Library
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Solution
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.wording import listed

_PARAMETERS_NAMED = 3


class Installed(NamedTuple):
    """The library has this very solution."""

    solution_index: int


class Twinned(NamedTuple):
    """The library has its kernel, with other launch settings or for other hardware."""

    record: Record  # a new one, whose index is still the twin's


class Waiting(NamedTuple):
    """It needs a rebuild."""

    reason: str


Recognition = Installed | Twinned | Waiting
BuiltAs = Callable[[int], Kernel]  # the solution that an installed index was built from
_NOT_INSTALLED = Waiting("its kernel is not installed")


class Recogniser:
    def __init__(
        self, library: Library, target: Target, custom_kernels: CustomKernels, built_as: BuiltAs | None = None
    ) -> None:
        """Without `built_as`, what an installed name does not spell is taken to be at its default."""
        self._library, self._target, self._built_as = library, target, built_as
        self._writer = Writer(target, custom_kernels)
        self._record = cache(library.solution)
        self._words = cache(lambda symbol: frozenset(symbol.split("_")))
        self._known: dict[object, Recognition] = {}

    def recognise(self, kernel: Kernel) -> Recognition:
        key = (kernel.identity, kernel.header)
        if key not in self._known:
            try:
                found = self._search(self._writer.write(kernel))
                if isinstance(found, Waiting):
                    others = (self._search(self._writer.write(each)) for each in _with_the_same_code(kernel))
                    found = next((each for each in others if not isinstance(each, Waiting)), found)
                self._known[key] = found
            except SOLUTION_ERRORS as error:
                self._known[key] = Waiting(f"its solution {describe_fault(error)}")
        return self._known[key]

    def _search(self, written: Written) -> Recognition:
        result: Recognition = _NOT_INSTALLED
        namesakes = []
        for index, spelt in self._namesakes(written.symbol):
            if unseen := self._unseen_differences(written, spelt, index):
                result = _in_doubt(unseen)
                continue
            record = self._record(index)
            if record["hardwarePredicate"] == written.fields["hardwarePredicate"] and is_record_of(written, record):
                return Installed(index)
            namesakes.append((record, spelt))
        for record, spelt in namesakes:
            as_twin = self._launched_like(record, written)
            if is_record_of(as_twin, record):
                return Twinned(grafted(record, as_twin, written, spelt))
        return Waiting("the installed kernel of its name has other conditions") if namesakes else result

    @cached_property
    def _indices_by_symbol(self) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for index, symbol in sorted(self._library.kernel_names.items()):
            indices[symbol].append(index)
        return indices

    @cached_property
    def _symbols(self) -> list[str]:
        return sorted(self._indices_by_symbol)

    def _namesakes(self, ours: Name) -> Iterator[tuple[int, list[str]]]:
        """The records whose kernel's name could be ours, each with the keys that it spells."""
        from_the_stem = islice(self._symbols, bisect_left(self._symbols, ours.stem), None)
        our_words = frozenset(ours.spelling(ours.tokens).split("_"))
        for symbol in takewhile(lambda symbol: symbol.startswith(ours.stem), from_the_stem):
            # The first test follows from the second, and is far quicker.
            if self._words(symbol) <= our_words and (spelt := ours.keys_spelt_in(symbol)) is not None:
                yield from ((index, spelt) for index in self._indices_by_symbol[symbol])

    def _unseen_differences(self, written: Written, spelt: list[str], index: int) -> dict[str, Any]:
        ours, theirs = unspelt_choices(written, spelt, self._target), {}
        if self._built_as:
            theirs = unspelt_choices(self._writer.write(self._built_as(index)), spelt, self._target)
        differing = [
            key for key in sorted(ours | theirs) if (key in ours, ours.get(key)) != (key in theirs, theirs.get(key))
        ]
        return {key: written.values.get(key) for key in differing}

    def _launched_like(self, record: Record, written: Written) -> Written:
        """Our solution with the record's launch settings. If it then has that record, it has that kernel."""
        settings = launch_settings(record, written, self._target)
        if not settings:
            return written
        kernel = written.kernel
        return self._writer.write(Kernel(Solution({**kernel.solution.params, **settings}), kernel.header))


def _with_the_same_code(kernel: Kernel) -> Iterator[Kernel]:
    """Other spellings of a kernel. One that Tensile has timed again comes back in another than it was shipped in.

    NoReject only lets a run take a kernel. Of MACInstruction, Tensile's `defineMACInstructionMacros` and MAC_F32.py
    ask only whether it is FMA. A config cannot say MAC, as older logic does.
    """
    params = kernel.solution.params
    if kernel.header.dialect != "tensile":
        return
    own = params.get("MACInstruction", "FMA")
    for word in ("MAD", "MAC") if own in ("MAD", "MAC") else (own,):
        if word != own or params.get("NoReject"):
            yield Kernel(Solution({**params, "MACInstruction": word, "NoReject": False}), kernel.header)


def _in_doubt(unseen: dict[str, Any]) -> Waiting:
    values = listed([f"{key} {value}" for key, value in unseen.items()], _PARAMETERS_NAMED)
    return Waiting(f"it has {values}, which the installed kernel of its name is not known to have")
