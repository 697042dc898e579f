"""`tunemerge prune`."""

import os
from argparse import Namespace
from functools import partial
from typing import NamedTuple

from tunemerge.cli.messages import scan_logic, tell
from tunemerge.cli.staging import Draft, Output
from tunemerge.formats.size_lists import read_sizes
from tunemerge.gemm.size import Size
from tunemerge.logic import tree
from tunemerge.merging.prune import prune, remove_sizes, trim
from tunemerge.util.errors import Faults
from tunemerge.util.parallel import run_each
from tunemerge.util.wording import counted


class _Done(NamedTuple):
    solutions: int  # removed
    rows: int
    sizes_found: set[Size]


def run(args: Namespace) -> None:
    faults = Faults()
    sizes: list[Size] = []
    with faults.collect():
        sizes = read_sizes(args.remove_sizes) if args.remove_sizes else []
    with Output(args.output, args.logic, may_be_file=os.path.isfile(args.logic)) as output:
        logic_files = scan_logic(args.logic, faults)
        work = partial(_prune_one, output.draft(), args.trim, frozenset(sizes))
        results = list(run_each(work, logic_files, sum(file.size for file in logic_files), "pruning", faults))
        faults.raise_any()
        output.commit(logic_files, overwrite=args.overwrite)
    for file, done in results:
        if done.solutions or done.rows:
            print(f"{file.path}: {counted(done.solutions, 'solution')} and {counted(done.rows, 'row')} removed")
    found: set[Size] = set().union(*(done.sizes_found for _, done in results))
    tell("note", (f"no file has the size {list(size)}" for size in dict.fromkeys(sizes) if size not in found))
    totals = sum(done.solutions for _, done in results), sum(done.rows for _, done in results)
    print(f"{counted(len(results), 'file')}: {counted(totals[0], 'solution')} and {counted(totals[1], 'row')} removed")


def _prune_one(draft: Draft, is_trimmed: bool, sizes: frozenset[Size], file: tree.LogicFile) -> _Done:
    logic = old = file.load()
    if sizes:
        logic = remove_sizes(logic, sizes)
    logic = prune(trim(logic) if is_trimmed else logic)
    draft.save(file.path, logic)
    found = {row.size[: old.header.size_length] for row in old.rows} & sizes if sizes else set()
    return _Done(len(old.solutions) - len(logic.solutions), len(old.rows) - len(logic.rows), found)
