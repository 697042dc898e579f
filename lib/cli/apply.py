"""`tunemerge apply`."""

import csv
import io
import os
import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from tunemerge.cli.apply_inputs import ApplyInputs, joined_records, libraries_of_results, read_inputs, record_of
from tunemerge.cli.defaults import library_meant
from tunemerge.cli.gpu import defaults_for, notes_on_program, notes_on_variables, stated_program
from tunemerge.cli.messages import tell
from tunemerge.cli.partials import merge_settings, options_for_partials
from tunemerge.cli.staging import Output
from tunemerge.compiler.installed_target import known_target, required_target
from tunemerge.gemm.hardware import plain_architecture
from tunemerge.gemm.kind import Kind
from tunemerge.gemm.shape import LARGEST_SIDE
from tunemerge.installed.indices import Indices
from tunemerge.installed.install import Install
from tunemerge.installed.parts import PartFinder, with_their_hardware
from tunemerge.library.symbols import has_code_objects
from tunemerge.measurements.noise import Noise
from tunemerge.merge import Context
from tunemerge.merging.reuse import notes_on_reuse
from tunemerge.merging.runs import notes_on_gaps
from tunemerge.planning.record import PlanRecord
from tunemerge.release import applied
from tunemerge.release.applied import RECORD, REPORTS, AppliedFolder
from tunemerge.review.records import Review
from tunemerge.review.verdict import Verdict
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.tuned import record
from tunemerge.tuned.bans import ban_lines
from tunemerge.tuned.index_results import Resolver, SearchedLibrary, SearchResult, StatedGpu
from tunemerge.tuned.partials import Applied, tunings_of
from tunemerge.tuned.placing import Obstacle, Placer, whole_size
from tunemerge.tuned.record import EARLIER_BUILD, Line
from tunemerge.tuned.result_files import Provenance
from tunemerge.tuned.service import with_true_service
from tunemerge.tuned.update import Finished, RecordUpdate
from tunemerge.util import files
from tunemerge.util.cache import Cache
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted, listed

_SOURCES_NAMED = 3
_TUNE_AGAIN = "tune-again.csv"
_VARIABLES = {"tensile": "ROCBLAS_TENSILE_LIBPATH", "tensilelite": "HIPBLASLT_TENSILE_LIBPATH"}


class Summary(NamedTuple):
    """What `apply` prints."""

    tables: list[str]
    verdict: list[str]
    use: list[str]


def run(args: Namespace) -> None:
    if args.output is None:  # there are no RESULTS
        args.output = args.results.pop()
    args.library = library_meant(args.library, lambda libraries: libraries_of_results(args, libraries))
    tell("note", merge_settings(args).without_effect())
    summary = apply_results(args)
    print(*summary.tables, *summary.verdict, *summary.use, sep="\n")


def apply_results(args: Namespace) -> Summary:
    install = Install(applied.install_of(args.library), Cache.for_commands())
    _require_apart(install, args.output)
    with Output(args.output) as output:
        output.take_over()  # the record is read, changed and written, so a second run must wait
        return _ApplyCommand(args, install, output).apply()


def _require_apart(install: Install, output: str) -> None:
    if files.is_inside(output, install.folder):
        raise InputError(f"{output}: lies in the installed library, which is never written to. Choose another folder.")
    holds_links_to_it = cache(lambda folder: files.is_inside(Path(output, folder), install.folder))
    real_output = os.path.join(os.path.realpath(output), "")
    for name, location in applied.install_files(install.folder).items():
        if os.path.realpath(location).startswith(real_output) or holds_links_to_it(os.path.dirname(name)):
            raise InputError(
                f"{output}: holds {location} of the install, or a link to its folder. Choose another OUTPUT."
            )


class _ApplyCommand:
    def __init__(self, args: Namespace, install: Install, output: Output) -> None:
        self.args, self.install, self.folder, self.scratch = args, install, output.path, output.draft().folder
        self.program = stated_program(args)._replace(rocblas=args.rocm or defaults_for(install.folder))
        self.placer = Placer(install, self.program)
        self.placer.require_tunable()
        self.target = known_target(install.folder)  # only logic needs one
        self.architectures = sorted({plain_architecture(name) for name in args.architecture or ()})
        served = sorted(self.placer.architectures)
        if unknown := sorted(set(self.architectures) - set(served)):
            raise InputError(f"{args.library}: has no library for {', '.join(unknown)}. It serves {', '.join(served)}.")
        self.earlier, self.source = AppliedFolder.load(self.folder), AppliedFolder.load(args.library)
        self.notes: list[str] = []

    @cached_property
    def _parts(self) -> PartFinder:
        return PartFinder(self.install, required_target(self.install.folder))

    def apply(self) -> Summary:
        args, notes, draft = self.args, self.notes, self.scratch / "folder"
        applied.own_files(self.folder, args.overwrite)  # so that a refusal comes before the work
        digests = applied.installed_digests(self.install.folder)
        own = None if args.fresh else record_of(args.output, self.placer, notes)
        inputs = read_inputs(args, self.placer, self.architectures, notes)
        lines = joined_records(self._records(own, inputs), notes)
        searched = self._searched(lines)
        bans = [line for text in args.ban for line in ban_lines(text, searched, self.architectures)]
        lines, _ = record.joined(bans, lines)
        self.placer.ban(line for line in lines if line.entry == record.LineKind.BAN)
        update = RecordUpdate(self.placer, self.target, lines, self.scratch)
        merged = self._add_partials(update, inputs)
        searches = self._add_searches(update, inputs, searched, has_a_record=own is not None or bool(lines))
        update.add_found(inputs.found or [], args.min_gain)
        if args.spread:
            given = [line for own in (*inputs.records.values(), inputs.found or []) for line in own]
            notes += Unused.NOTHING_TO_SPREAD.notes({"--spread": not update.spread(given, args.spread)})
        finished = update.finish(draft, known=set(own) if own and self._is_made_from_its_record() else set())
        tables = [*merged, *finished.tables]
        if merged:
            tables = with_true_service(tables, finished.built.library, self._parts, self.program)
        notes += self._unused_options(inputs, update)
        notes += notes_on_program(stated_program(args), [self.placer.dialect])
        tuned = {(line.architecture, line.types, line.transposes) for line in update.lines}
        offers = filter(None, (place.offer for place in self.placer.indices.places))
        notes += notes_on_variables(own for own in offers if (own.architecture, own.types, own.transposes) in tuned)
        files.write_atomically(draft / RECORD, record.dumps(update.lines))
        exports = self._exports(update.lines)
        verdict, headline = self._write_reports(tables, finished, inputs, exports, draft / REPORTS)
        manifest = AppliedFolder(
            format=applied.FORMAT,
            library=os.path.abspath(self.install.folder),
            target=self.target.name if self.target else "",
            verdict=verdict.word,
            totals=verdict.totals,
            copied=self._copied(),
            read_in=self._read_in(inputs, searches, lines),
            installed=digests,
            written={},
        )
        manifest = applied.complete(draft, manifest)
        if manifest.changed_in_install():
            raise InputError(f"{self.install.folder}: changed while tunemerge ran. Run again once it is written.")
        applied.move_into_place(draft, self.folder, manifest, applied.own_files(self.folder, args.overwrite))
        return self._summary(tables, headline, update.lines, exports)

    def _is_made_from_its_record(self) -> bool:
        """If not, as after an update or an edit by hand, each line is judged against the install again."""
        earlier, path = self.earlier, self.folder / RECORD
        if not earlier or earlier.replacing is not None or earlier.changed_in_install():
            return False
        return not path.exists() or earlier.written.get(RECORD) == files.file_digest(path)

    def _records(self, own: list[Line] | None, inputs: ApplyInputs) -> dict[str, list[Line]]:
        args, records = self.args, {self.args.output: own or []}
        if self.source and not args.fresh and not os.path.samefile(args.library, self.folder):
            records[args.library] = record_of(args.library, self.placer, self.notes) or []
        if args.results and not (inputs.records or inputs.partials or inputs.by_index or inputs.found is not None):
            remedy = "Run the plan's scripts first." if any(map(PlanRecord.load, args.results)) else "Check the path."
            raise InputError(
                *inputs.skipped, f"{listed(args.results, _SOURCES_NAMED)}: holds no results to apply. {remedy}"
            )
        if not (args.results or args.ban or args.fresh or self.source or args.may_start_empty) and own is None:
            raise InputError(f"{args.output}: is no tuned folder. Give RESULTS and then OUTPUT, or give --ban.")
        return records | inputs.records

    def _searched(self, lines: Sequence[Line]) -> SearchedLibrary:
        """The library in which indices are read, and all that tells whether it gave them."""
        args, read_in = self.args, self._remembered(lines)
        if args.old_library:
            old = Install(args.old_library, Cache.for_commands())
            known = {digest: builds for digest, builds in read_in.items() if EARLIER_BUILD not in builds.values()}
            return SearchedLibrary(Placer(old), Provenance(old, args.old_library, lines, known), args.old_library)
        tuned = Install(args.library) if self.source and not self.source.changed_in_install() else None
        provenance = Provenance(self.install, args.library, lines, read_in, tuned)
        return SearchedLibrary(self.placer, provenance, args.library, Indices(tuned) if tuned else None)

    def _remembered(self, lines: Sequence[Line]) -> dict[str, dict[str, str]]:
        """In which build each result file was read. Even `--fresh` does not forget that."""
        read_in: dict[str, dict[str, str]] = {}
        for manifest in filter(None, (self.source, self.earlier)):
            read_in |= manifest.read_in
            if manifest.format == 1:
                is_stale, tuned = manifest.changed_in_install(), sorted({line.architecture for line in lines})
                builds = {each: EARLIER_BUILD if is_stale else self.install.build(each) for each in tuned}
                read_in |= dict.fromkeys(manifest.partials.values(), builds)
        return read_in

    def _read_in(
        self, inputs: ApplyInputs, searches: Sequence[SearchResult], lines: Sequence[Line]
    ) -> dict[str, dict[str, str]]:
        builds: dict[str, dict[str, str]] = {}
        for line in (each.line for each in searches if not each.is_found_by_name):
            builds.setdefault(line.source, {})[line.architecture] = line.build
        new = {files.file_digest(file.location): builds[file.label] for file in inputs.by_index if file.label in builds}
        return dict(sorted((self._remembered(lines) | new).items()))

    def _add_partials(self, update: RecordUpdate, inputs: ApplyInputs) -> list[Applied]:
        if not inputs.partials:
            return []
        args, faults, settings, parts = self.args, Faults(), merge_settings(self.args), self._parts
        partials = with_their_hardware(inputs.partials, parts, parts.target, faults, self.notes)
        faults.raise_any()
        custom_kernels = CustomKernels.find(args.custom_kernels, args.results[0])
        context = Context(settings=settings, target_name=parts.target.name, custom_kernels=custom_kernels)
        tables = update.add_partials(parts, tunings_of(partials, parts.target), context, self.architectures)
        self.notes += notes_on_gaps(gap for each in tables for gap in each.gaps)
        entries = (entry for each in tables for entry in each.change.entries)
        self.notes += notes_on_reuse([settings], [entry.given_up for entry in entries if entry.given_up is not None])
        return tables

    def _add_searches(
        self, update: RecordUpdate, inputs: ApplyInputs, searched: SearchedLibrary, has_a_record: bool
    ) -> list[SearchResult]:
        if not inputs.by_index:
            return []
        args = self.args
        gpu = StatedGpu(self.architectures, args.cu_count if isinstance(args.cu_count, int) else None, args.workspace)
        resolver = Resolver(self.placer, searched, self.placer.dialect, gpu)
        searches = resolver.resolve(inputs.by_index)
        self.notes += resolver.notes
        if not (
            searches
            or inputs.found
            or inputs.partials
            or inputs.records
            or args.ban
            or (has_a_record and resolver.defaults)
        ):
            nothing = f"No result names a solution of {args.library}. Nothing was written."
            raise InputError(*inputs.skipped, *self.notes, nothing)
        update.add_searches(searches, resolver.defaults, args.min_gain)
        return searches

    def _copied(self) -> list[str] | None:
        """A copy stays one, with the architectures that it had."""
        if self.args.copy:
            return self.architectures
        had = self.earlier.copied if self.earlier and not self.args.fresh else None
        return sorted({*had, *self.architectures}) if had else had

    def _unused_options(self, inputs: ApplyInputs, update: RecordUpdate) -> Iterator[str]:
        args = self.args
        yield from notes_on_program(stated_program(args), [self.placer.dialect])
        if not inputs.by_index:
            yield from Unused.NO_INDEX.notes({"--from": args.old_library and not args.ban})
        if not (inputs.by_index or inputs.partials or inputs.found):
            yield from Unused.ONLY_RECORDS.notes(
                {"--workspace": args.workspace is not None, "--cu-count": args.cu_count}
            )
        if not inputs.partials:
            yield from Unused.NO_LOGIC.notes({"--force_merge": args.force_merge} | options_for_partials(args))
            yield from Unused.PRESENT_UNTIMED.notes(
                {"--min-gain": args.min_gain and not (inputs.found or update.has_compared_times)}
            )

    def _write_reports(
        self, tables: Sequence[Applied], finished: Finished, inputs: ApplyInputs, exports: list[str], folder: Path
    ) -> tuple[Verdict, list[str]]:
        from tunemerge.report.write import write_reports  # pandas is slow to import, and bad input does without

        notes = [*self.notes, *(note for each in tables for note in each.notes)]
        if again := finished.to_tune_again:
            files.write_atomically(folder / _TUNE_AGAIN, _as_workload(again).encode())
            notes.insert(0, f"To tune again: {counted(len(again), 'size')}, listed in {REPORTS}/{_TUNE_AGAIN}.")
        if ranges := finished.built.size_counts:
            is_endless = any(LARGEST_SIDE in line.size for line in ranges)
            notes.append(
                f"The folder has {counted(len(ranges), 'range')}. A new one's sizes count as not compared."
                + " A range without an end counts as one size." * is_endless
            )
        unserved = Counter(
            line.architecture for line, why in finished.built.obstacles.items() if why == Obstacle.OTHER_GPU
        )
        for architecture, count in sorted(unserved.items()):
            notes.append(
                f"The record keeps {counted(count, 'line')} for {architecture}, which the library does not serve."
            )
        if not has_code_objects(self.install.folder):
            notes.append(
                f"{self.args.library} has no code objects, so OUTPUT has none and no kernel was looked up in one."
            )
        review = Review(
            title="Tuning applied to an installed library",
            is_release=False,
            changes=[each.change for each in tables],
            skipped=inputs.skipped,
            notes=notes,
            fitted=[each.fitted for each in tables],
            exports=exports,
            tuned_ranges=finished.ranges,
            bans=finished.bans,
            noise=Noise.joined([each.noise for each in tables]),
        )
        return write_reports(review, folder)

    def _exports(self, lines: Sequence[Line]) -> list[str]:
        output, variable = self.args.output, _VARIABLES[self.placer.dialect]
        tuned = {line.architecture for line in lines} & self.placer.architectures
        folders = sorted({os.path.dirname(self.install.root_for(each)) for each in tuned} or {""})
        return [f"export {variable}={shlex.quote(os.path.abspath(os.path.join(output, each)))}" for each in folders]

    def _summary(
        self, tables: Sequence[Applied], headline: list[str], lines: Sequence[Line], exports: list[str]
    ) -> Summary:
        output = self.args.output
        again = shlex.join(["tunemerge", "apply", self.install.folder, output])
        return Summary(
            [
                f"{each.change.path}: {counted(len(each.fitted.live), unit)} live, {len(each.fitted.waiting)} waiting"
                for each in tables
                for unit in ["range" if each.change.kind == Kind.RANGE else "size"]
            ],
            headline,
            [
                f"Report: {Path(output, REPORTS, 'report.html')}",
                f"Record: {Path(output, RECORD)} ({counted(len(lines), 'line')})",
                f"After a ROCm update, run `{again}`. `tunemerge verify {shlex.quote(output)}` tells when that is due.",
                f"To use it with the runtime that {self.install.folder} belongs to:",
                *(f"  {line}" for line in exports),
            ],
        )


def _as_workload(lines: dict[Line, Obstacle]) -> str:
    """A table that `coverage` and `plan` take."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["m", "n", "batch", "k", "transposes", "types", "bias", "why"])
    for line, obstacle in lines.items():
        has_bias = bool(line.call.epilogue and line.call.epilogue.bias)
        writer.writerow([*whole_size(line.size), line.transposes, line.types, str(has_bias).lower(), obstacle])
    return text.getvalue()
