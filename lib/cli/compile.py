"""`tunemerge compile`."""

from argparse import Namespace
from pathlib import Path

from tunemerge import tree
from tunemerge.cache import COMMAND_CACHE_BYTES, Cache
from tunemerge.cli.output import staged, tell
from tunemerge.config import plain_architecture
from tunemerge.errors import Faults, InputError
from tunemerge.library import reader
from tunemerge.library.build import Compiler
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.wording import counted

_SIZES_SHOWN = 5


def run(args: Namespace) -> None:
    if bool(args.fit) != bool(args.fit_logic):
        args.usage_error("--fit and --fit-logic go together")
    cache, faults = Cache.for_commands(), Faults()
    logic_files = tree.scan_some(args.logic, faults, cache)
    if not logic_files:
        faults.raise_any()
    names = sorted({plain_architecture(name) for word in args.architecture for name in word.split("_")})
    compiler = Compiler.for_tree(
        logic_files,
        cache,
        target=args.target,
        layout=args.layout,
        architectures=None if "all" in names else names,
        compress=args.compress,
        custom_kernels=CustomKernels.find(args.custom_kernels, args.logic),
    )
    try:
        (_fit if args.fit else _compile)(args, logic_files, compiler, faults)
    finally:
        cache.trim(COMMAND_CACHE_BYTES)


def _compile(args: Namespace, logic_files: list[tree.LogicFile], compiler: Compiler, faults: Faults) -> None:
    chosen, notes = compiler.choose(logic_files)
    with staged(args.output) as draft:
        outputs = compiler.compile(chosen, draft, faults)
    for output in outputs:  # the runtime would prefer a stale compressed file to a new plain one
        Path(args.output, reader.stem(output.path) + (".dat" if compiler.compress else ".dat.zlib")).unlink(
            missing_ok=True
        )
    tell("note", filter(None, [*notes, compiler.target.caveat]))
    print(
        f"{counted(len(outputs), 'file')} for {compiler.target_name} written to {args.output}, "
        f"from {counted(len(chosen), 'logic file')}"
    )


def _fit(args: Namespace, logic_files: list[tree.LogicFile], compiler: Compiler, faults: Faults) -> None:
    from tunemerge.fit.fit import fit

    built_from = tree.scan_some(args.fit_logic, faults, compiler.cache)
    faults.raise_any()
    if Path(args.output).resolve().is_relative_to(Path(args.fit).resolve()):
        raise InputError(
            f"{args.output}: lies in the installed library, which is never written to. Choose another folder."
        )
    with staged(args.output) as draft:
        results, digests = fit(args.fit, built_from, logic_files, compiler, draft)
    for each in results:
        waiting = f"{counted(len(each.kernels_waiting), 'kernel')} waiting for a rebuild"
        print(f"{each.path}: {counted(len(each.live), 'size')} live, {len(each.held)} held; {waiting}")
        for label, sizes in (("live", each.live), ("held", each.held)):
            if sizes:
                more = len(sizes) - _SIZES_SHOWN
                print(f"  {label}:", *map(list, sizes[:_SIZES_SHOWN]), *[f"and {more} more"] * (more > 0))
    live, held = sum(len(each.live) for each in results), sum(len(each.held) for each in results)
    print(
        f"{counted(len(digests), 'file')} written to {args.output}: "
        f"{counted(live, 'size')} live now, {held} waiting for a rebuild"
    )
