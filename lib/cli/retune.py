"""`tunemerge retune`."""

import os
from argparse import Namespace
from pathlib import Path

from tunemerge.cli.staging import Output
from tunemerge.logic import tree
from tunemerge.merging.ledger import Outcome
from tunemerge.merging.runs import RETUNE_SUFFIX
from tunemerge.release.manifest import CONTESTED
from tunemerge.tuning.retune import LedgerRow, read_contested, read_ledger, retune_configs
from tunemerge.util.errors import Faults
from tunemerge.util.wording import counted


def run(args: Namespace) -> None:
    rows = read_ledger(args.ledger or os.path.join(args.release, "reports", "sizes.csv"))
    contested = read_contested(Path(args.release, CONTESTED))
    if args.slower or args.unproven or args.outcome:
        rows = _chosen(rows, args.outcome, slower=args.slower, unproven=args.unproven)
    elif not args.ledger:
        has_old_kernels = bool(contested or args.base)
        rows = _chosen(rows, [Outcome.DERIVED, Outcome.UNDECIDED], slower=True, unproven=has_old_kernels)
    faults = Faults()
    logic = tree.list_yaml(os.path.join(args.release, "logic"))
    merged = tree.scan_files({row.file: logic[row.file] for row in rows if row.file in logic}, faults)
    others = [file for folder in args.base for file in tree.scan(folder, faults)]
    with Output(args.output) as output:
        for path, config in retune_configs(rows, merged, contested, others, faults):
            output.draft().write(f"{os.path.splitext(path)[0]}{RETUNE_SUFFIX}.yaml", config.encode())
        faults.raise_any()
        output.commit(overwrite=args.overwrite)
    print(
        f"{counted(len({row.file for row in rows}), 'config')} for {counted(len(rows), 'row')} written to {args.output}"
    )
    if rows:
        print("Run each into a folder of its own name: `Tensile x_retune.yaml x_retune`. Then merge those folders.")


def _chosen(rows: list[LedgerRow], outcomes: list[str], *, slower: bool, unproven: bool) -> list[LedgerRow]:
    return [
        row for row in rows if row.outcome in outcomes or (slower and row.is_slower) or (unproven and row.is_unproven)
    ]
