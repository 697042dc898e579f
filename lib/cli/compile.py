"""`tunemerge compile`."""

from argparse import Namespace
from collections.abc import Collection, Sequence

from tunemerge.cli.messages import scan_logic, tell, tell_unknown
from tunemerge.cli.staging import Output
from tunemerge.compiler.build import Compiler
from tunemerge.compiler.clashes import require_no_clash
from tunemerge.compiler.installed_target import name_for_fitting
from tunemerge.compiler.outputs import consequence_of_leaving_out
from tunemerge.gemm.hardware import architectures_in, plain_architecture
from tunemerge.gemm.size import Size
from tunemerge.library import file_names
from tunemerge.logic import tree
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.evidence import checkout_version
from tunemerge.util import files
from tunemerge.util.cache import COMMAND_CACHE_BYTES, Cache
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted, listed

_SIZES_SHOWN = 5
_FILES_SHOWN = 3


def run(args: Namespace) -> None:
    if bool(args.fit) != bool(args.fit_logic):
        args.usage_error("--fit and --fit-logic go together")
    if args.fit:
        tell("note", Unused.FITTED.notes({"--layout": args.layout != "lazy", "--compress": args.compress is not None}))
    cache, faults = Cache.for_commands(), Faults()
    unknown: tree.UnknownKinds = {}
    logic_files = scan_logic(args.logic, faults, cache, unknown=unknown)
    if not logic_files:
        faults.raise_any()
    names = sorted({plain_architecture(name) for word in args.architecture or ["all"] for name in word.split("_")})
    compiler = Compiler.for_tree(
        logic_files,
        cache,
        target=name_for_fitting(args.target, args.fit),
        layout=args.layout,
        architectures=None if "all" in names else names,
        compress=args.compress,
        custom_kernels=CustomKernels.find(args.custom_kernels, args.logic),
        checkout_version=checkout_version(args.logic),
    )
    try:
        if args.fit:
            _fit(args, logic_files, compiler, faults)
        else:
            _compile(args, logic_files, compiler, faults)
    finally:
        cache.trim(COMMAND_CACHE_BYTES)
    tell_unknown(unknown, consequence_of_leaving_out(is_fitted=bool(args.fit)))


def _compile(args: Namespace, logic_files: list[tree.LogicFile], compiler: Compiler, faults: Faults) -> None:
    chosen, notes = compiler.choose(logic_files)
    with Output(args.output) as output:
        outputs = compiler.compile(chosen, output.draft().folder, faults, notes)
        _commit_library(output, {each.path for each in outputs}, args.overwrite)
    tell("note", [*notes, *compiler.notes])
    print(
        f"{counted(len(outputs), 'file')} for {compiler.target_name} written to {args.output}, "
        f"from {counted(len(chosen), 'logic file')}. The library is for {compiler.target.releases}."
    )


def _commit_library(output: Output, names: Collection[str], overwrite: bool) -> None:
    """Puts the new files in place, and removes an earlier build's, since the runtime loads what it finds by name."""
    built_for = {architecture for name in names for architecture in architectures_in(name)}
    folders = {output.path, *((output.path / name).parent for name in names), *output.path.glob(file_names.FOLDER_GLOB)}
    found = sorted(path for folder in folders for path in folder.glob(file_names.FILE_GLOB))
    stale, foreign, kept = [], [], []
    for path in found:
        name = str(path.relative_to(output.path))
        named_for = set(architectures_in(name))
        if name in names or not file_names.is_library_file(name):
            continue
        if output.is_ours(path):
            stale.append(path)
        elif built_for and named_for and built_for.isdisjoint(named_for):
            kept.append(path)
        else:
            foreign.append(path)
    if foreign and not overwrite:
        raise InputError(
            f"{listed(foreign, _FILES_SHOWN)}: left from another build, and the runtime could load it in place of "
            "this one. Nothing was written. Choose an empty folder, or give --overwrite to remove such files."
        )
    output.commit(overwrite=True, remove=stale + foreign)
    if stale or foreign:
        tell("note", [f"removed {counted(len(stale + foreign), 'file')} of an earlier build from {output.path}"])
    if kept:
        tell("note", [f"{output.path} also holds {counted(len(kept), 'file')} of a build for other architectures"])


def _fit(args: Namespace, logic_files: list[tree.LogicFile], compiler: Compiler, faults: Faults) -> None:
    from tunemerge.installed.fit import fit
    from tunemerge.library.symbols import has_code_objects

    require_no_clash(compiler.choose(logic_files)[0], compiler.target)
    built_from = tree.scan_some(args.fit_logic, faults, compiler.cache, unknown={})  # such a file's tables stay
    faults.raise_any()
    if files.is_inside(args.output, args.fit):
        raise InputError(
            f"{args.output}: lies in the installed library, which is never written to. Choose another folder."
        )
    with Output(args.output, args.fit) as output:
        results, digests = fit(args.fit, built_from, logic_files, compiler, output.draft().folder)
        _commit_library(output, digests, args.overwrite)
    if not results:
        tell("note", [f"No logic for this library differs between {args.logic} and {args.fit_logic}."])
    elif not has_code_objects(args.fit):
        tell("note", [f"{args.fit} has no code objects, so no kernel was looked up in one."])
    for each in results:
        kernels = f"{counted(len(set(each.kernels_waiting)), 'kernel')} to build"
        print(f"{each.path}: {counted(len(each.live), 'size')} live, {len(each.waiting)} waiting; {kernels}")
        _print_sizes("live", each.live)
        _print_sizes("waiting", each.waiting)
    live, waiting = sum(len(each.live) for each in results), sum(len(each.waiting) for each in results)
    print(
        f"{counted(len(digests), 'file')} written to {args.output}: "
        f"{counted(live, 'size')} live now, {waiting} waiting for a rebuild. The library is for {compiler.library_for}."
    )


def _print_sizes(label: str, sizes: Sequence[Size]) -> None:
    words = [str(list(size)) for size in sizes[:_SIZES_SHOWN]]
    if len(sizes) > _SIZES_SHOWN:
        words.append(f"and {len(sizes) - _SIZES_SHOWN} more")
    if words:
        print(f"  {label}:", *words)
