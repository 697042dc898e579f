"""Finding a solution's kernel in an installed library file, by the kernel's name and by its record."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, cached_property
from itertools import islice, takewhile
from typing import Any, NamedTuple

import msgspec

from tunemerge.compiler.names import split_names
from tunemerge.compiler.unit import SOLUTION_ERRORS, describe_fault, problem_of
from tunemerge.gemm.problem import Problem
from tunemerge.installed.records import (
    CONDITIONS,
    SETTINGS,
    Record,
    differences,
    unknown_settings_in_use,
    with_the_change,
)
from tunemerge.installed.routes import is_switched_off
from tunemerge.installed.unknown_tokens import LEFT_TO_THE_BUILD, UnknownTokens
from tunemerge.library.kernel_names import tokens_of
from tunemerge.library.reader import Library
from tunemerge.logic.defaults import solution_defaults
from tunemerge.logic.headers import header_as_tuned
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Header, Logic, Solution
from tunemerge.targets.base import Target
from tunemerge.targets.choices import FOLLOWING_FROM_OTHERS, may_be_a_choice
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.tensilelite.naming import LAUNCH_SETTINGS
from tunemerge.util.packing import pack
from tunemerge.util.wording import listed

# The record or the start of the name gives these, or the header decides them.
_IN_THE_RECORD = frozenset(
    "CustomKernelName DepthU Fp16AltImpl Fp16AltImplRound GlobalSplitU ISA Kernel KernelLanguage LdcEqualsLdd "
    "MagicDivAlg MatrixInstruction PackBatchDims PackSummationDims PersistentKernel PersistentKernelAlongBatch "
    "PreloadKernelArguments StaggerU StaggerUStride StreamK StreamKAtomic ThreadTile WorkGroup WorkGroupMapping "
    "ActivationFused GlobalReadVectorWidthA GlobalReadVectorWidthB InternalSupportParams".split()
)
# Names that have the first of these give the others under new names, or as a piece of their stem.
_RENAMED = ("PersistentXCCMapping", "StreamKXCCMapping", "StreamKWorkStealing", "UseCustomMainLoopSchedule")
# The parameters that follow from one that earlier names spell in their place.
_SUCCESSORS = {
    "StreamK": ("TileProcessingStrategy", "WorkAssignment"),
    "StreamKXCCMapping": ("PersistentXCCMapping",),
    "StreamKWorkStealing": ("WorkQueueStealing",),
}
_PARAMETERS_NAMED = 3
BuiltAs = Callable[[int], Kernel]  # the solution that an installed index was built from


class Name(NamedTuple):
    stem: str
    tokens: dict[str, str]  # by parameter, in order. A custom kernel has none.

    def spelling(self, keys: Collection[str]) -> str:
        """The name that a build gives if it spells these parameters."""
        return self.stem + "".join(token for key, token in self.tokens.items() if key in keys)

    def keys_spelt_in(self, name: str) -> list[str] | None:
        """The parameters that an installed name spells, if it spells each as this name does."""
        text, at, keys = name + "_", len(self.stem), []
        for key, token in self.tokens.items():
            if text.startswith(token + "_", at):
                at += len(token)
                keys.append(key)
            elif "@" in key:  # such a token is absent only where the kernel is another, as without a split
                return None
        return keys if at == len(name) and name.startswith(self.stem) else None


class WrittenSolution(NamedTuple):
    kernel: Kernel
    values: Mapping[str, Any]  # the parameters, as the build derives them
    fields: dict[str, Any]  # of the record
    name: Name
    symbol: Name  # of the kernel in its code object
    input_bytes: float


def launch_keys(target: Target) -> frozenset[str]:
    """The parameters that are passed at launch. Tensile builds them into the kernel."""
    return LAUNCH_SETTINGS if target.dialect == "tensilelite" else frozenset()


class RecordWriter:
    def __init__(self, target: Target, custom_kernels: CustomKernels) -> None:
        self._target, self._custom_kernels = target, custom_kernels
        self._problems: dict[Header, Problem] = {}

    def write(self, kernel: Kernel) -> WrittenSolution:
        """A solution as a build writes it. Raises one of `SOLUTION_ERRORS` if it does not compile."""
        target = self._target
        header = header_as_tuned(Logic(header=kernel.header, solutions=(kernel.solution,)))
        if header not in self._problems:
            self._problems[header] = problem_of(header, target, header.schedule)
        problem = self._problems[header]
        translation = target.translate(kernel.solution.params, header, problem, self._custom_kernels)
        parts, _ = split_names([translation], target)
        in_name, in_symbol = {}, {}
        for column, tokens in zip(target.name_columns, parts.tokens, strict=False):
            token = tokens if isinstance(tokens, str) else tokens[0]
            if token and column.in_name and not translation.whole_names[0]:
                in_name[column.key] = token
            if token and column.in_kernel_name and not translation.whole_names[-1]:
                in_symbol[column.key] = token
        return WrittenSolution(
            kernel,
            translation.state,
            msgspec.msgpack.decode(pack(translation.fields)),
            Name(translation.stems[0], in_name),
            Name(translation.stems[-1], in_symbol),
            problem.input_bytes,
        )


# The parameters of a solution that leave no trace in an installed library. Two kernels that differ only in such a
# parameter have one name and one record. So without the install's logic, a solution can be told to be an installed
# one only if all of them are at their default.
def invisible_choices(written: WrittenSolution, spelt: Collection[str], target: Target) -> dict[str, Any]:
    """The parameters that are off their default, and that neither the record nor a name with these keys shows."""
    if not written.symbol.tokens:  # a custom kernel's name stands for its whole source
        return {}
    defaults, choices = solution_defaults(target.dialect), {}
    for key in _invisible_keys(target, tuple(spelt)):
        value, default = written.values.get(key), defaults.get(key)
        is_off = not value and default in ("Auto", None)
        if value not in (default, None) and not is_off:  # a target writes None for what does not apply
            choices[key] = value
    for key, value in written.kernel.identity:
        is_unseen = _is_from_a_later_release(key, target) and key not in spelt
        if is_unseen and (value or defaults.get(key, -1) not in LEFT_TO_THE_BUILD):
            choices[key] = value
    return choices


@cache
def _parameters(target: Target) -> frozenset[str]:
    return frozenset(target.solution_defaults).union(column.key.partition("@")[0] for column in target.name_columns)


@cache
def _invisible_keys(target: Target, spelt: tuple[str, ...]) -> list[str]:
    in_symbols = {column.key for column in target.name_columns if column.in_kernel_name}
    # Of two parameters with one abbreviation, a name that spells just one could mean either.
    left_out = {target.abbreviate(key) for key in in_symbols.difference(spelt) if "@" not in key}
    visible = {key.partition("@")[0] for key in spelt if target.abbreviate(key) not in left_out}
    visible |= launch_keys(target) | target.known_asserts | _IN_THE_RECORD
    visible.update(successor for key in spelt for successor in _SUCCESSORS.get(key, ()))
    if _RENAMED[0] in in_symbols:
        visible.update(_RENAMED[1:])
    return sorted(_parameters(target) - visible - FOLLOWING_FROM_OTHERS)


@cache
def _is_from_a_later_release(key: str, target: Target) -> bool:
    """Whether a key may be a choice that the target's release knows nothing of."""
    if key in _parameters(target) | target.known_asserts | _IN_THE_RECORD:
        return False
    return may_be_a_choice(key, target.dialect)


def is_record_of(written: WrittenSolution, record: Record) -> bool:
    return not differences(written.fields, record)


def launch_settings(record: Record, like: WrittenSolution, target: Target) -> dict[str, Any]:
    """The parameters that a record passes to its kernel at launch. `like` has the same kernel."""
    mapping = record["sizeMapping"]
    fields = {key: key[0].lower() + key[1:] for key in launch_keys(target)}
    settings = {key: mapping[field] for key, field in fields.items() if field in mapping}
    if settings:  # the record has the stride only as a number of iterations
        shift = mapping["staggerStrideShift"]
        settings["StaggerUStride"] = int(mapping["depthU"] * like.input_bytes) << shift
        settings["_staggerStrideShift"] = shift
    return settings


def grafted(twin: Record, as_twin: WrittenSolution, written: WrittenSolution, spelt: Collection[str]) -> Record:
    """A record for a solution that has the twin's kernel, whose name spells the keys `spelt`.

    `as_twin` is the solution with the twin's launch settings. Whatever the target writes differently for the two
    changes, so a launch setting reaches each field and predicate that holds it. The rest stays as the build left it.
    """
    record = dict(twin)
    for key in twin.keys() & written.fields.keys():
        before, after = as_twin.fields[key], written.fields[key]
        if key in SETTINGS:
            changed = [name for name in twin[key] if before.get(name) != after.get(name)]
            record[key] = twin[key] | {name: after[name] for name in changed}
        elif key in CONDITIONS and before != after:
            record[key] = with_the_change(twin[key], before, after)
        elif before != after or key == "hardwarePredicate":
            record[key] = after
    only_in_the_name = written.name.tokens.keys() - written.symbol.tokens.keys()
    record["name"] = written.name.spelling({*spelt, *only_in_the_name})
    if "libraryLogicIndex" in record:
        record["libraryLogicIndex"] = written.kernel.solution.params.get("SolutionIndex", -1)
    return record


class SameSolution(NamedTuple):
    """A solution that the library has as it is."""

    solution_index: int


class Twinned(NamedTuple):
    """A solution whose kernel the library has, with other launch settings or for other hardware."""

    record: Record  # a new one, whose index is still the twin's


class Waiting(NamedTuple):
    """A solution that needs a rebuild."""

    reason: str


Recognition = SameSolution | Twinned | Waiting
_NOT_INSTALLED = Waiting("its kernel is not installed")


class Recogniser:
    """Finds solutions in one installed file.

    Without `built_as`, what an installed name does not spell is taken to be at its default.
    """

    def __init__(
        self, library: Library, target: Target, custom_kernels: CustomKernels, built_as: BuiltAs | None = None
    ) -> None:
        self._library, self._target, self._built_as = library, target, built_as
        self._writer = RecordWriter(target, custom_kernels)
        self._record = cache(library.solution)
        self._words = cache(lambda symbol: frozenset(symbol.split("_")))
        self._unknown_tokens = UnknownTokens(library.kernel_names.values(), target)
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

    def _search(self, written: WrittenSolution) -> Recognition:
        namesakes, doubt = self._namesakes(written)
        # Of records that differ only in settings that the target lacks, the plainest comes first.
        namesakes.sort(key=lambda each: unknown_settings_in_use(written.fields, each[0]))
        for record, _ in namesakes:
            is_for_its_hardware = record["hardwarePredicate"] == written.fields["hardwarePredicate"]
            if is_for_its_hardware and is_record_of(written, record):
                return SameSolution(record["index"])
        for record, spelt in namesakes:
            as_twin = self._launched_like(record, written)
            if not (differing := differences(as_twin.fields, record)):
                return Twinned(grafted(record, as_twin, written, spelt))
            doubt = Waiting(
                f"the installed kernel of its name has other conditions ({listed(differing, _PARAMETERS_NAMED)}), "
                "as it may in an unknown release"
            )
        if not doubt and self._is_spelt_otherwise(written):
            return _of_an_unknown_release("names a kernel with all its parameters in another way")
        return doubt or _NOT_INSTALLED

    def _namesakes(self, written: WrittenSolution) -> tuple[list[tuple[Record, list[str]]], Waiting | None]:
        """The records with its kernel, each with the keys that its name spells. Also why one more may have it."""
        found, doubt = [], None
        for symbol, spelt, unknown in self._spelt_alike(written.symbol):
            if unknown:
                if not (reading := self._unknown_tokens.read(unknown, _unspelt_values(written, self._target))):
                    continue
                if reading.doubtful:
                    tokens = listed(reading.doubtful, _PARAMETERS_NAMED)
                    doubt = _of_an_unknown_release(f"tells such kernels apart by {tokens}, which the solution lacks")
                    continue
                spelt += reading.settled
            for index in self._indices_by_symbol[symbol]:
                if unseen := self._unseen_differences(written, spelt, index):
                    doubt = _in_doubt(unseen)
                elif _has_the_unknown_features(self._record(index), written):
                    found.append((self._record(index), spelt))
        return found, doubt

    def _spelt_alike(self, ours: Name) -> Iterator[tuple[str, list[str], list[str]]]:
        """The symbols that could be ours, each with the keys that it spells and with its unknown tokens."""
        from_the_stem = islice(self._symbols, bisect_left(self._symbols, ours.stem), None)
        our_words = frozenset(ours.spelling(ours.tokens).split("_"))
        for symbol in takewhile(lambda symbol: symbol.startswith(ours.stem), from_the_stem):
            known, unknown = self._unknown_tokens.split(symbol, ours.stem) if ours.tokens else (symbol, [])
            # The first test follows from the second, and is far quicker.
            if self._words(known) <= our_words and (spelt := ours.keys_spelt_in(known)) is not None:
                yield symbol, spelt, unknown

    def _is_spelt_otherwise(self, written: WrittenSolution) -> bool:
        """Whether a kernel has its record and all its tokens, though its name starts or runs in another way."""
        ours = written.symbol
        tokens = set(tokens_of(ours.spelling(ours.tokens).partition("_MT")[2]))
        readable = {symbol for symbol, _, _ in self._spelt_alike(ours)}
        return any(
            is_record_of(written, self._record(index))
            for symbol in self._symbols_by_tile.get(_tile_in(ours.stem), ())
            if ours.tokens and symbol not in readable and tokens <= set(tokens_of(symbol.partition("_MT")[2]))
            for index in self._indices_by_symbol[symbol]
        )

    @cached_property
    def _symbols_by_tile(self) -> dict[str, list[str]]:
        symbols = defaultdict(list)
        for symbol in self._symbols:
            symbols[_tile_in(symbol)].append(symbol)
        return symbols

    @cached_property
    def _indices_by_symbol(self) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for index, symbol in sorted(self._library.kernel_names.items()):
            indices[symbol].append(index)
        return indices

    @cached_property
    def _symbols(self) -> list[str]:
        return sorted(self._indices_by_symbol)

    def _unseen_differences(self, written: WrittenSolution, spelt: list[str], index: int) -> dict[str, Any]:
        ours, theirs = invisible_choices(written, spelt, self._target), {}
        if self._built_as:
            theirs = invisible_choices(self._writer.write(self._built_as(index)), spelt, self._target)
        differing = [
            key for key in sorted(ours | theirs) if (key in ours, ours.get(key)) != (key in theirs, theirs.get(key))
        ]
        return {key: written.values.get(key) for key in differing}

    def _launched_like(self, record: Record, written: WrittenSolution) -> WrittenSolution:
        """Our solution with the record's launch settings. If it then has that record, it has that kernel."""
        settings = launch_settings(record, written, self._target)
        if not settings:
            return written
        kernel = written.kernel
        return self._writer.write(Kernel(Solution({**kernel.solution.params, **settings}), kernel.header))


def _tile_in(name: str) -> str:
    return name.partition("_MT")[2].partition("_")[0]


def _unspelt_values(written: WrittenSolution, target: Target) -> dict[str, Any]:
    """The parameters that the target's names never spell. Its derivation may overwrite one that it has renamed."""
    values = {**solution_defaults(target.dialect), **written.values, **written.kernel.solution.params}
    spelt = {column.key for column in target.name_columns}
    return {key: value for key, value in values.items() if key not in spelt}


def _has_the_unknown_features(record: Record, written: WrittenSolution) -> bool:
    """Whether a record has each feature that the solution's problem type switches on, and the target passes over."""
    known = written.fields["problemType"]
    theirs = {key.lower(): value for key, value in record["problemType"].items() if key not in known}
    return all(
        value == theirs[key.lower()] or is_switched_off(key, value)
        for key, value in written.kernel.header.problem.items()
        if key.lower() in theirs and isinstance(value, int)
    )


def _of_an_unknown_release(what: str) -> Waiting:
    return Waiting(f"the library's release is unknown, and {what}")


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
