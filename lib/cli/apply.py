"""`tunemerge apply`."""

import os
import shlex
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tunemerge.analysis.review import Review
from tunemerge.cli.messages import tell
from tunemerge.cli.partials import read_partials, source_settings
from tunemerge.cli.staging import Output
from tunemerge.compiler.installed import installed_target
from tunemerge.fit.hardware import with_their_hardware
from tunemerge.fit.homes import Homes
from tunemerge.fit.install import Install
from tunemerge.gemm.hardware import FALLBACK, plain_architecture
from tunemerge.library import file_names
from tunemerge.merging.evidence import MergeSettings
from tunemerge.merging.reuse import notes_on_reuse
from tunemerge.merging.runs import notes_on_gaps
from tunemerge.merging.source import Incoming
from tunemerge.night.sources import find_partials
from tunemerge.release.applied import RECORD, REPORTS, AppliedFolder, install_files, link_the_rest, stamps
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.tuning.apply import Applied, Applier, tunings_of
from tunemerge.tuning.served import with_true_service
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.wording import counted, listed

_FILES_NAMED = 3
_VARIABLES = {"tensile": "ROCBLAS_TENSILE_LIBPATH", "tensilelite": "HIPBLASLT_TENSILE_LIBPATH"}


def run(args: Namespace) -> None:
    settings = MergeSettings(
        policy="forced" if args.force_merge else "winner",
        min_gain=args.min_gain,
        unproven=args.unproven,
        reuse_within=args.reuse_within,
    )
    tell("note", settings.without_effect())
    install = _open_install(args)
    target, installed = installed_target(args.library), install_files(args.library)
    if target is None:
        raise InputError(f"{args.library}: holds no solutions. Give the folder of a whole build.")
    homes, before, faults = Homes(install, target), stamps(installed), Faults()
    notes: list[str] = []
    partials = with_their_hardware(_partials(args, homes, target, notes), homes, target, faults, notes)
    faults.raise_any()
    with Output(args.output, args.library) as output:
        _own_files(args)  # so that a refusal comes before the work
        folder = output.draft().folder
        applier = Applier(install, homes, target, CustomKernels.find(args.custom_kernels, args.results[0]), settings)
        results, fitting = applier.apply(tunings_of(partials, target), folder, faults)
        faults.raise_any()
        link_the_rest(installed, folder)
        results = with_true_service(results, folder, target)
        if not fitting.has_code_objects:
            notes.append(f"{args.library} has no code objects, so OUTPUT has none and no kernel was looked up in one.")
        notes += notes_on_gaps(gap for each in results for gap in each.gaps)
        entries = (entry for each in results for entry in each.change.entries)
        notes += notes_on_reuse([settings], [entry.given_up for entry in entries if entry.given_up is not None])
        headline = _write_reports(results, notes, folder / REPORTS)
        reports = {f"{REPORTS}/{path.name}": files.file_digest(path) for path in sorted((folder / REPORTS).iterdir())}
        AppliedFolder(
            library=os.path.abspath(args.library),
            target=target.name,
            partials={partial.file.path: partial.file.digest for partial in partials},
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


def _partials(args: Namespace, homes: Homes, target: Target, notes: list[str]) -> list[Incoming]:
    """Those for the chosen architectures. Raises if any is bad input, or none is for this library."""
    faults = Faults()
    left_out = {os.path.realpath(args.library), os.path.realpath(args.output)}
    sources = find_partials(args.results, faults, lambda folder: os.path.realpath(folder) in left_out)
    partials = read_partials(args.results, sources, source_settings(args), faults, faults)
    for partial in partials:
        if partial.file.header.dialect != target.dialect:
            faults.messages.append(
                f"{partial.file.location}: is {partial.file.header.dialect} logic, and {args.library} is a "
                f"{target.dialect} library. Give the folder of its own library: rocBLAS for tensile, and hipBLASLt "
                "for tensilelite."
            )
    faults.raise_any()
    served = [name for name in homes.architectures if name != FALLBACK]
    wanted = [plain_architecture(name) for name in args.architecture or served]
    if unknown := sorted(set(wanted) - set(served)):
        raise InputError(f"{args.library}: has no library for {', '.join(unknown)}. It serves {', '.join(served)}.")
    chosen = [each for each in partials if each.file.header.architecture in (*wanted, FALLBACK)]
    others = sorted({each.file.header.architecture for each in partials} - {*wanted, FALLBACK})
    if others and not chosen:
        raise InputError(
            f"The results are for {', '.join(others)}, and this run for {', '.join(wanted)}. "
            "Give results and a library for the same GPU."
        )
    if not chosen:
        raise InputError(f"{listed(args.results, _FILES_NAMED)}: holds no results to apply. Check the path.")
    if others:
        why = "--architecture leaves out" if args.architecture else "the library does not serve"
        notes.append(
            f"Passed over {counted(len(partials) - len(chosen), 'partial')} for {', '.join(others)}, which {why}."
        )
    return chosen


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
    )
    return write_reports(review, folder)


def _print(results: Sequence[Applied], headline: list[str], output: str, target: Target) -> None:
    for each in results:
        print(f"{each.tuning.path}: {counted(len(each.fitted.live), 'size')} live, {len(each.fitted.held)} held")
    print(*headline, sep="\n")
    print(f"Report: {Path(output, REPORTS, 'report.html')}")
    print(f"To use it with {target.releases} ({target.name}):")
    for folder in sorted({os.path.dirname(name) for each in results for name in each.homes} or {""}):
        print(f"  export {_VARIABLES[target.dialect]}={shlex.quote(os.path.abspath(os.path.join(output, folder)))}")
    print(f"After a ROCm update, apply again. `tunemerge verify {shlex.quote(output)}` tells when that is due.")
