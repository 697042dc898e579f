"""Naming an installed solution without its index, and finding it again in any build."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import dropwhile
from typing import Any

import msgspec
from msgspec import Struct

from tunemerge.formats.cells import whole_number
from tunemerge.gemm.datatypes import Types, type_named
from tunemerge.installed.indices import Indices, Located, Place
from tunemerge.installed.records import GENERATED, Record, is_of_the_release, without_generated
from tunemerge.installed.routes import conditions_of, is_switched_off
from tunemerge.installed.unknown_tokens import is_default, may_go_unspelt
from tunemerge.library import reader
from tunemerge.library.kernel_names import is_custom, key_of, parameter_of, shared_tokens, tokens_of
from tunemerge.util import files
from tunemerge.util.packing import pack

NEW_INDEX = -1  # of a grafted record, until it is added to a file
_TOLD_BY_THE_TYPES = ("TypesEqual", "HighPrecisionAccumulate", "StridedBatched", "operation")
_COPY = "copy"  # among the settings: which of a part's equal solutions is meant, if not the first
_OF_ONE_BUILD = ("index", "libraryLogicIndex")
_CONDITIONS = ("hardwarePredicate", "problemPredicate", "taskPredicate")
# Of a size mapping: what tells solutions of one kernel apart. The rest may differ among releases for one solution.
_AT_LAUNCH = ("globalSplitU", "staggerU", "staggerStrideShift", "workGroupMapping")
_Tokens = dict[str, list[str]]  # by key


class Graft(Struct, frozen=True, omit_defaults=True):
    """How to make a record for launch settings that the install lacks, from a twin that has the same kernel."""

    twin: str  # a digest of its conditions. Only where those are the same do the changes below hold
    settings: dict[str, Any] = {}  # of the size mapping
    dropped: list[int] = []  # positions among those of its conditions on the problem that the digest covers
    added: list[dict[str, Any]] = []
    fields: dict[str, Any] = {}  # any other that differs

    @classmethod
    def between(cls, twin: Record, record: Record) -> "Graft":
        theirs, ours = _own_conditions(twin), _own_conditions(record)
        return cls(
            _conditions_digest(twin, theirs),
            _differing(record["sizeMapping"], twin["sizeMapping"]),
            [at for at, condition in enumerate(theirs) if condition not in ours],
            [condition for condition in ours if condition not in theirs],
            _differing(record, twin, "sizeMapping", "problemPredicate", *_OF_ONE_BUILD),
        )

    def onto(self, twin: Record) -> Record | None:
        every = twin["problemPredicate"]["value"]  # which the digest of an earlier tunemerge covers
        covered = [each for each in (_own_conditions(twin), every) if _conditions_digest(twin, each) == self.twin]
        if not covered:
            return None
        dropped = [each for at, each in enumerate(covered[0]) if at in self.dropped]
        conditions = [each for each in every if each not in dropped]
        return {
            **twin,
            **self.fields,
            "index": NEW_INDEX,
            "sizeMapping": twin["sizeMapping"] | self.settings,
            "problemPredicate": twin["problemPredicate"] | {"value": [*conditions, *self.added]},
        }


class KernelName(Struct, frozen=True):
    """A solution in words. A tool's output gives only the name, which may then be the solution's or its kernel's."""

    name: str
    settings: str = ""  # the record's size mapping
    hardware: str = ""  # what its part asks of the GPU, besides the architecture
    problem: str = ""  # what its problem type has, besides the types and transposes
    graft: str = ""  # as JSON

    def launched_with(self, **settings: int) -> "KernelName":
        words = _words(_parse(self.settings) | {key: value for key, value in settings.items() if value})
        return msgspec.structs.replace(self, settings=words)


class KernelFinder:
    """Names the solutions of an install, and finds them by name."""

    def __init__(self, indices: Indices) -> None:
        self.indices = indices
        self._found: dict[tuple[object, ...], list[Located]] = {}
        self._shared_tokens = cache(self._tokens_shared_at)
        self._places: dict[tuple[object, ...], list[Place]] = {}

    def name_of(self, solution: Located, *, may_graft: bool = True) -> KernelName:
        """Names a solution, which may lie in an edited install or, without `may_graft`, in another build."""
        record, place = solution.record, solution.place
        graft = self._graft_for(solution) if may_graft else None
        settings = without_generated(record["sizeMapping"])
        if may_graft and not graft and (number := self._copies_of(solution).index(solution.solution_index)):
            settings[_COPY] = number
        return KernelName(
            symbol_of(record),
            _words(settings),
            _hardware_words(place),
            _problem_words(solution),
            msgspec.json.encode(graft).decode() if graft else "",
        )

    def _copies_of(self, solution: Located) -> list[int]:
        """The indices of a solution's copies in its part. In rocBLAS they may have other conditions on the size."""
        record, library = solution.record, self.indices.library(solution.place.file_name)
        namesakes = map(library.solution, self.indices.with_name(solution.place, record["name"]))
        return [
            each["index"]
            for each in namesakes
            if is_same_kernel(each, record) and each["problemType"] == record["problemType"]
        ]

    def _graft_for(self, solution: Located) -> Graft | None:
        record, library = solution.record, self.indices.library(solution.place.file_name)
        if solution.solution_index in library.packed:
            return None
        namesakes = (library.solution(index) for index in self.indices.with_name(solution.place, symbol_of(record)))
        return Graft.between(next(each for each in namesakes if each["problemType"] == record["problemType"]), record)

    def find(self, kernel: KernelName, architecture: str, transposes: str, types: Types) -> list[Located]:
        """The solutions that have this very name or, if none has, that agree with all that both builds state."""
        key = (kernel, architecture, transposes, types)
        if key not in self._found:
            places = self._places_for(architecture, transposes, types)
            # The parts that are for the kernel's own hardware come first.
            places = sorted(places, key=lambda place: _hardware_words(place) != kernel.hardware)
            with reader.well_formed(self.indices.install.folder):
                self._found[key] = self._among(places, kernel, exactly=True) or self._among(places, kernel, False)
        return self._found[key]

    def is_surely(self, kernel: KernelName, found: Located) -> bool:
        """Whether no token that only one of the two names has could stand for another kernel."""
        names = found.record["name"], symbol_of(found.record)
        if kernel.name in names or not found.place.offer:
            return True
        if _features(kernel.name) != _features(names[0]):
            return False
        ours, theirs = _parameters(kernel.name), _parameters(names[1])
        only_ours = [token for key, own in ours.items() if key not in _parameters(names[0]) for token in own]
        only_theirs = {token for key, own in theirs.items() if key not in ours for token in own}
        varying = only_theirs - self._shared_tokens(found.place)
        dialect = found.place.offer.dialect
        return all(is_default(token, dialect) for token in varying) and all(
            may_go_unspelt(token, dialect) for token in only_ours
        )

    def may_have(self, kernel: KernelName, architecture: str, transposes: str, types: Types) -> bool:
        """For a solution that is not found: whether one is there that another release may only describe otherwise."""
        settings = {key: value for key, value in _parse(kernel.settings).items() if key.startswith(_AT_LAUNCH)}
        vague = msgspec.structs.replace(kernel, settings=_words(settings), graft="")
        return bool(self.find(KernelName(kernel.name) if kernel.graft else vague, architecture, transposes, types))

    def _tokens_shared_at(self, place: Place) -> set[str]:
        symbols = self.indices.library(place.file_name).kernel_names
        return shared_tokens(symbols[index] for index in self.indices.at(place))

    def _places_for(self, architecture: str, transposes: str, types: Types) -> list[Place]:
        key = (architecture, transposes, types)
        if key not in self._places:
            self._places[key] = [
                place
                for place in self.indices.places
                if place.architecture in (architecture, None)
                and (offer := place.offer)
                and offer.transposes == transposes
                and offer.types.fits(types)
            ]
        return self._places[key]

    def _among(self, places: Sequence[Place], kernel: KernelName, exactly: bool) -> list[Located]:
        found: list[Located] = []
        for place in places:
            if kernel.settings and not set(_route_words(place)) <= set(kernel.problem.split()):
                continue  # which spares reading the part
            library = self.indices.library(place.file_name)
            namesakes = self.indices.with_name(place, kernel.name) if exactly else self._spelt_alike(place, kernel)
            solutions = [Located.at(place, library, index) for index in namesakes]
            copies = [each for each in _with_grafts(solutions, kernel) if _has_settings_of(each, kernel)]
            first = whole_number(_parse(kernel.settings).get(_COPY, "")) or 0
            found += copies[first:] + copies[:first]
        return found

    def _spelt_alike(self, place: Place, kernel: KernelName) -> list[int]:
        """The solutions whose names agree with the kernel's. Builds differ in which parameters they spell."""
        ours, names = _parameters(kernel.name), self.indices.library(place.file_name).names
        tile = ours["MT"][0]
        with_the_tile = (index for index in sorted(self.indices.at(place)) if tile in names[index])
        alike = [index for index in with_the_tile if _agree(ours, _parameters(names[index]))]
        with_the_features = [index for index in alike if _features(names[index]) == _features(kernel.name)]
        return with_the_features or (alike if kernel.settings else [])


def symbol_of(record: Record) -> str:
    return str(record.get("kernelName") or record["name"])


def is_same_kernel(first: Record, second: Record) -> bool:
    """Whether the two launch alike. A build repeats many solutions under other indices."""
    return symbol_of(first) == symbol_of(second) and first["sizeMapping"] == second["sizeMapping"]


def is_for_its_hardware(solution: Located, kernel: KernelName) -> bool:
    return _hardware_words(solution.place) == kernel.hardware


def _differing(ours: Mapping[str, Any], theirs: Mapping[str, Any], *left_out: str) -> dict[str, Any]:
    return {key: value for key, value in ours.items() if key not in left_out and value != theirs.get(key)}


def _own_conditions(record: Record) -> list[dict[str, Any]]:
    return [each for each in record["problemPredicate"]["value"] if not is_of_the_release(each)]


def _conditions_digest(record: Record, on_the_problem: list[dict[str, Any]]) -> str:
    record = record | {"problemPredicate": record["problemPredicate"] | {"value": on_the_problem}}
    return files.digest(pack([record.get(key) for key in _CONDITIONS]))[:12]


def _with_grafts(solutions: list[Located], kernel: KernelName) -> list[Located]:
    if not kernel.graft:
        return solutions
    graft = msgspec.json.decode(kernel.graft, type=Graft)
    grafted = [Located(pack(record), each.place) for each in solutions if (record := graft.onto(each.record))]
    return [*grafted, *solutions]


def _has_settings_of(solution: Located, kernel: KernelName) -> bool:
    if not kernel.settings:
        return True
    ours, theirs = _parse(kernel.settings), solution.record["sizeMapping"]
    agrees = all(value == _word(theirs[key]) for key, value in ours.items() if key in theirs and key not in GENERATED)
    return agrees and _problem_words(solution) == kernel.problem


def _word(value: object) -> str:
    if isinstance(value, list):
        return "x".join(map(_word, value))
    return str(int(value) if isinstance(value, bool) else value)


def _words(values: Mapping[str, object]) -> str:
    return " ".join(f"{key}={_word(value)}" for key, value in values.items())


@lru_cache(maxsize=1024)
def _parse(words: str) -> dict[str, str]:
    return {key: value for key, _, value in (word.partition("=") for word in words.split())}


def _hardware_words(place: Place) -> str:
    conditions = list(conditions_of(place.route[0]))
    words = [f"{tag}={_word(value)}" for tag, value in conditions if tag != "Processor"]
    return " ".join(words) if conditions else "fallback"


def _route_words(place: Place) -> list[str]:
    """The switches that are on along a route, since each release adds others. A condition without a value is one."""
    return [
        tag if value is None or value is True else f"{tag}={value}"
        for turn in place.route[1:]
        for tag, value in conditions_of(turn)
        if tag not in _TOLD_BY_THE_TYPES and not is_switched_off(tag, value) and not type_named(str(value))
    ]


def _problem_words(solution: Located) -> str:
    """A solution's problem type in words. One part may hold several, which only their records tell apart."""
    problem = solution.record["problemType"]
    words = _route_words(solution.place)
    if not problem["stridedBatched"]:
        words.append("PointerBatch")
    if problem.get("useGradient") and problem.get("useBias"):
        words.append(f"BiasSource={_word(problem['biasSrcWhiteList'])}")
    if problem.get("outputAmaxD"):
        words.append("Amax")
    if (offer := solution.place.offer) and not offer.has_usual_compute_inputs:
        words.append(f"ComputeInputs={_word(list(offer.compute_inputs))}")
    return " ".join(sorted(words))


@lru_cache(maxsize=4096)
def _parameters(name: str) -> _Tokens:
    """The tokens of a name, by key.

    The part for the problem is left out, since releases spell it differently. A custom kernel's name counts whole.
    """
    tokens = defaultdict(list)
    for token in dropwhile(lambda token: key_of(token) != "MT", tokens_of(name)):
        tokens[parameter_of(token)].append(token)
    if tokens.get("SU") == ["SU0"]:  # releases spell the stride of no stagger differently
        tokens.pop("SUS", None)
    return dict(tokens) if tokens and not is_custom(name) else {"MT": [name]}


def _agree(first: _Tokens, second: _Tokens) -> bool:
    """Where one name has a key twice and the other once, it cannot be told which is which."""
    return all(
        own == second[key] or (len(own) != len(second[key]) and not set(own).isdisjoint(second[key]))
        for key, own in first.items()
        if key in second
    )


def _features(name: str) -> str:
    """What a name says of its problem after the types, such as BiasHASSAV.

    Releases put the underscores elsewhere, and only some spell GG in a kernel's name.
    """
    features = re.split("_BH?(?:_|$)", name.partition("_MT")[0], maxsplit=1)[-1]
    return "".join(word for word in features.split("_") if word != "GG")
