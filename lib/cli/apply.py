"""`tunemerge apply`."""

import os
import shlex
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tunemerge.analysis.review import Review
from tunemerge.cli.apply_inputs import Inputs, read_inputs
from tunemerge.cli.messages import tell
from tunemerge.cli.partials import merge_settings
from tunemerge.cli.staging import Output
from tunemerge.compiler.installed import installed_target
from tunemerge.fit.fitting import Fitting
from tunemerge.fit.hardware import with_their_hardware
from tunemerge.fit.homes import Homes
from tunemerge.fit.indices import Indices
from tunemerge.fit.install import Install
from tunemerge.gemm.hardware import FALLBACK
from tunemerge.library import file_names
from tunemerge.merging.corrections import Noise
from tunemerge.merging.reuse import notes_on_reuse
from tunemerge.merging.runs import notes_on_gaps
from tunemerge.release.applied import RECORD, REPORTS, AppliedFolder, install_files, link_the_rest, stamps
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.tuning.apply import Applied, Applier, tunings_of
from tunemerge.tuning.apply_named import NamedApplier
from tunemerge.tuning.carry import Unplaced, calls_to_tune_again, carried_over, has_overrides
from tunemerge.tuning.named import Named, Resolver, StatedGpu
from tunemerge.tuning.served import with_true_service
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.wording import counted, listed

_FILES_NAMED = 3
_TUNE_AGAIN = "tune-again.csv"
_VARIABLES = {"tensile": "ROCBLAS_TENSILE_LIBPATH", "tensilelite": "HIPBLASLT_TENSILE_LIBPATH"}


def run(args: Namespace) -> None:
    settings = merge_settings(args)
    tell("note", settings.without_effect())
    install = _open_install(args)
    target, installed = installed_target(args.library), install_files(args.library)
    if target is None:
        raise InputError(f"{args.library}: holds no solutions. Give the folder of a whole build.")
    homes, before, faults = Homes(install, target), stamps(installed), Faults()
    notes: list[str] = []
    inputs = read_inputs(args, [name for name in homes.architectures if name != FALLBACK], target, notes)
    partials = with_their_hardware(inputs.partials, homes, target, faults, notes)
    faults.raise_any()
    notes += _idle_options(args, inputs)
    indices = Indices(install)
    named, unplaced = _resolve(args, inputs, indices, target, notes)
    if not (partials or named or unplaced):
        raise InputError(*notes, f"No result names a solution of {args.library}. Nothing was written.")
    with Output(args.output, args.library) as output:
        _own_files(args)  # so that a refusal comes before the work
        folder = output.draft().folder
        custom_kernels = CustomKernels.find(args.custom_kernels, args.results[0])
        fitting = Fitting(install, target, custom_kernels, folder)
        results = Applier(homes, target, custom_kernels, settings).apply(tunings_of(partials, target), fitting, faults)
        faults.raise_any()
        results += NamedApplier(fitting, target, is_carried=bool(args.old_library)).apply(named, unplaced)
        results = with_true_service(results, fitting, homes, target)
        link_the_rest(installed, folder)
        if not fitting.has_code_objects:
            notes.append(f"{args.library} has no code objects, so OUTPUT has none and no kernel was looked up in one.")
        notes += notes_on_gaps(gap for each in results for gap in each.gaps)
        entries = (entry for each in results for entry in each.change.entries)
        notes += notes_on_reuse([settings], [entry.given_up for entry in entries if entry.given_up is not None])
        if unplaced:
            files.write_atomically(folder / REPORTS / _TUNE_AGAIN, calls_to_tune_again(unplaced).encode())
            notes.insert(0, f"To tune again: {counted(len(unplaced), 'size')}, listed in {REPORTS}/{_TUNE_AGAIN}.")
        headline = _write_reports(results, notes, folder / REPORTS)
        reports = {f"{REPORTS}/{path.name}": files.file_digest(path) for path in sorted((folder / REPORTS).iterdir())}
        AppliedFolder(
            library=os.path.abspath(args.library),
            target=target.name,
            partials=inputs.digests,
            installed=before,
            written=fitting.digests | reports,
        ).save(folder)
        stale = [path for name, path in _own_files(args).items() if name not in installed and name not in reports]
        output.commit(overwrite=True, remove=stale)
    _print(results, headline, args.output, target)


def _open_install(args: Namespace) -> Install:
    if os.path.isfile(args.library):
        raise InputError(f"{args.library}: is a file. Give the installed library's folder as LIBRARY.")
    if files.is_inside(args.output, args.library):
        raise InputError(
            f"{args.output}: lies in the installed library, which is never written to. Choose another folder."
        )
    if (earlier := AppliedFolder.load(args.library)) and (stale := earlier.staleness(args.library)):
        raise InputError(*stale)
    return Install(args.library)


def _resolve(
    args: Namespace, inputs: Inputs, indices: Indices, target: Target, notes: list[str]
) -> tuple[list[Named], list[Unplaced]]:
    """The results by index, with the library's own solutions."""
    if not inputs.by_index:
        return [], []
    gpu = StatedGpu(inputs.architectures, args.cu_count if isinstance(args.cu_count, int) else None)
    resolver = Resolver(Indices(Install(args.old_library)) if args.old_library else indices, target.dialect, gpu)
    named = resolver.resolve(inputs.by_index)
    notes += resolver.notes
    as_named = [] if args.old_library else [each for each in named if not has_overrides(each)]
    carried, unplaced = carried_over([each for each in named if args.old_library or has_overrides(each)], indices)
    return as_named + carried, unplaced


def _idle_options(args: Namespace, inputs: Inputs) -> list[str]:
    if not inputs.by_index and args.old_library:
        return ["--from has no effect, since no result names a solution by its index."]
    for_partials = {
        "--force_merge": args.force_merge,
        "--min-gain": args.min_gain,
        "--reuse-within": args.reuse_within,
        "--unproven": args.unproven == "keep",
        "--kind": args.kind,
        "--efficiency-scale": args.efficiency_scale,
        "--apu": args.apu is not None,
        "--chip-ids": args.chip_ids,
        "--custom-kernels": args.custom_kernels,
    }
    idle = [option for option, is_given in for_partials.items() if is_given and not inputs.partials]
    return [f"{option} has no effect on results that name a solution by its index." for option in idle]


def _own_files(args: Namespace) -> dict[str, Path]:
    """What an earlier `apply` left in OUTPUT. Raises if it holds anything else that could be lost or loaded."""
    if not os.path.isdir(args.output):
        return {}
    found = {
        name: Path(entry.path) for name, entry in files.walk(args.output, lambda entry: files.is_hidden(entry.name))
    }
    earlier = AppliedFolder.load(args.output)
    foreign = earlier.altered(args.output) if earlier else sorted(found)
    if foreign and not args.overwrite:
        raise InputError(
            f"{args.output}: holds {listed(foreign, _FILES_NAMED)}, which `apply` did not write. Nothing was written. "
            "Check that OUTPUT was not left out. Choose a new folder, or give --overwrite to replace a library there."
        )
    ours = {*earlier.installed, *earlier.written} if earlier else set()
    return {name: path for name, path in found.items() if name != RECORD and (name in ours or _is_loaded(name))}


def _is_loaded(name: str) -> bool:
    return file_names.is_library_file(name) or file_names.is_code_object(name)


def _write_reports(results: Sequence[Applied], notes: list[str], folder: Path) -> list[str]:
    from tunemerge.report.write import write_reports  # pandas is slow to import, and bad input does without

    review = Review(
        title="Tuning applied to an installed library",
        is_release=False,
        changes=[each.change for each in results],
        notes=[*notes, *(note for each in results for note in each.notes)],
        fitted=[each.fitted for each in results],
        noise=Noise.joined([each.noise for each in results]),
    )
    return write_reports(review, folder)


def _print(results: Sequence[Applied], headline: list[str], output: str, target: Target) -> None:
    for each in results:
        print(f"{each.change.path}: {counted(len(each.fitted.live), 'size')} live, {len(each.fitted.held)} held")
    print(*headline, sep="\n")
    print(f"Report: {Path(output, REPORTS, 'report.html')}")
    print(f"To use it with {target.releases} ({target.name}):")
    for folder in sorted({os.path.dirname(name) for each in results for name in each.homes} or {""}):
        print(f"  export {_VARIABLES[target.dialect]}={shlex.quote(os.path.abspath(os.path.join(output, folder)))}")
    print(f"After a ROCm update, apply again. `tunemerge verify {shlex.quote(output)}` tells when that is due.")
