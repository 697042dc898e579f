"""Compiling a tree: translate each file, plan the whole, then write each library file."""

import hashlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tunemerge.compiler import writer
from tunemerge.compiler.clashes import require_no_clash
from tunemerge.compiler.names import varying_keys
from tunemerge.compiler.outputs import PlannedFile, choose_files, plan_outputs
from tunemerge.compiler.read_back import verify
from tunemerge.compiler.unit import Summary, Unit, empty_table_note, translate
from tunemerge.gemm.hardware import FALLBACK
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import Layout, Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.evidence import weigh_evidence
from tunemerge.targets.registry import target_named
from tunemerge.util.cache import Cache, Key
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each


class _UnitKey(Key, frozen=True):
    digest: str
    cu_count: int | None  # a file whose architecture is in quotes is built without it
    target: str
    custom_kernels: str


class _SummaryKey(_UnitKey, frozen=True):
    pass


class OutputKey(Key, frozen=True):
    """Equal keys give equal bytes."""

    path: str
    role: str
    members: list[tuple[str, list[int], str]]  # the digest, the indices and the part of each
    varying: list[str]
    target: str
    custom_kernels: str


class Compiler(Struct, frozen=True):
    """The settings of one build. It is small, so that every process and job can have a copy."""

    target_name: str
    layout: Layout
    architectures: tuple[str, ...] | None
    compress: bool
    custom_kernels: CustomKernels
    cache: Cache
    question: str | None = None  # why the user must name the target before a library is written
    warning: str | None = None  # that the target was chosen on weak evidence

    @classmethod
    def for_tree(
        cls,
        tree: Sequence[LogicFile],
        cache: Cache,
        *,
        target: str = "auto",
        layout: Layout = "lazy",
        architectures: Sequence[str] | None = None,
        compress: bool | None = None,
        custom_kernels: CustomKernels | None = None,
        checkout_version: str | None = None,
    ) -> "Compiler":
        headers = {file.location: file.header for file in tree}
        chosen, question, warning = weigh_evidence(target, headers, checkout_version)
        if compress and not chosen.compressed:
            raise InputError(f"The runtime of {chosen.name} cannot read compressed files. Leave compression off.")
        present = {name for file in tree for name in (file.header.architecture, file.header.revision)}
        known = present | set(chosen.fallback_architectures if FALLBACK in present else ())
        for name in architectures or ():
            if name not in known:
                raise InputError(
                    f"There is no logic for the architecture {name}. Use some of {', '.join(sorted(present))}."
                )
        is_compressed = chosen.compressed if compress is None else compress
        wanted = tuple(architectures) if architectures else None
        return cls(
            chosen.name, layout, wanted, is_compressed, custom_kernels or CustomKernels(), cache, question, warning
        )

    @property
    def target(self) -> Target:
        return target_named(self.target_name)

    @property
    def library_for(self) -> str:
        return f"{self.target.releases} ({self.target_name})"

    @property
    def notes(self) -> list[str]:
        """What the user of a newly compiled library must know."""
        return [note for note in (self.warning, self.target.caveat) if note]

    def require_sure_target(self) -> None:
        if self.question:
            raise InputError(self.question)

    def choose(self, tree: Sequence[LogicFile]) -> tuple[list[LogicFile], list[str]]:
        return choose_files(tree, self.target, self.layout, self.architectures)

    def _key(self, sort: type[_UnitKey], file: LogicFile) -> Key:
        return sort(file.digest, file.header.cu_count, self.target_name, self.custom_kernels.digest)

    def _translate(self, file: LogicFile) -> tuple[Unit, Summary]:
        logic = replace(file.load(self.cache), header=file.header)
        unit, summary = translate(logic, self.target, self.custom_kernels)
        self.cache.put(self._key(_UnitKey, file), unit)
        self.cache.put(self._key(_SummaryKey, file), summary)
        return unit, summary

    def summary(self, file: LogicFile) -> Summary:
        return self.cache.get(self._key(_SummaryKey, file), Summary) or self._translate(file)[1]

    def unit(self, file: LogicFile) -> Unit:
        return self.cache.get(self._key(_UnitKey, file), Unit) or self._translate(file)[0]

    def plan(self, chosen: Sequence[LogicFile], summaries: Mapping[str, Summary]) -> list[PlannedFile]:
        return plan_outputs(chosen, summaries, self.target, self.layout, self.architectures, self.compress)

    def output_key(self, output: PlannedFile, varying: Collection[str]) -> OutputKey:
        members = [(member.file.digest, member.indices, member.part) for member in output.members]
        return OutputKey(
            output.path, output.role, members, sorted(varying), self.target_name, self.custom_kernels.digest
        )

    def write(
        self, folder: str | Path, varying: Collection[str], planned_paths: Collection[str], output: PlannedFile
    ) -> str:
        """Writes one file and reads it back. Returns its digest."""
        unit_of = self._remembering_units() if output.role == "part" else self.unit
        pieces = writer.encode(output, self.target, frozenset(varying), unit_of)
        path = os.path.join(folder, output.path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        digest = hashlib.sha256()
        with open(path, "wb") as stream:
            for piece in writer.compress(pieces) if self.compress else pieces:
                digest.update(piece)
                stream.write(piece)
        verify(path, output, planned_paths, unit_of)
        return digest.hexdigest()

    def _remembering_units(self) -> Callable[[LogicFile], Unit]:
        units: dict[str, Unit] = {}

        def unit_of(file: LogicFile) -> Unit:
            if file.path not in units:
                units[file.path] = self.unit(file)
            return units[file.path]

        return unit_of

    def summarise(self, chosen: Sequence[LogicFile], faults: Faults) -> dict[str, Summary]:
        weight = sum(file.size for file in chosen if not self.cache.has(self._key(_SummaryKey, file)))
        return {file.path: summary for file, summary in run_each(self.summary, chosen, weight, "translating", faults)}

    def compile(
        self, chosen: Sequence[LogicFile], folder: str | Path, faults: Faults, notes: list[str] | None = None
    ) -> list[PlannedFile]:
        """The whole build, on all cores. Raises if `faults` holds or gains any. What is left out goes to `notes`."""
        self.require_sure_target()
        with faults.collect():
            require_no_clash(chosen, self.target)
        summaries = self.summarise(chosen, faults)
        faults.raise_any()
        if notes is not None:
            notes += [empty_table_note(path) for path, summary in summaries.items() if summary.is_empty]
        outputs = self.plan(chosen, summaries)
        varying = varying_keys(summary.variation for summary in summaries.values())
        planned_paths = frozenset(output.path for output in outputs)
        write = partial(self.write, folder, varying, planned_paths)
        weight = sum(output.weight for output in outputs) // 4  # writing is quicker than translating
        list(run_each(write, outputs, weight, "writing", faults))
        faults.raise_any()
        return outputs
