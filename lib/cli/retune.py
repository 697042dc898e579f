"""`tunemerge retune`."""

import os
from argparse import Namespace

from tunemerge.cli.staging import Output
from tunemerge.logic import tree
from tunemerge.merging.ledger import Outcome
from tunemerge.tuning.retune import read_ledger, retune_configs
from tunemerge.util.errors import Faults
from tunemerge.util.wording import counted


def run(args: Namespace) -> None:
    rows = read_ledger(args.ledger or os.path.join(args.release, "reports", "sizes.csv"))
    is_chosen = args.slower or args.outcome
    if is_chosen or not args.ledger:
        slower, outcomes = (args.slower, args.outcome) if is_chosen else (True, [Outcome.DERIVED])
        rows = [row for row in rows if row.outcome in outcomes or (slower and row.is_slower)]
    faults = Faults()
    logic = tree.list_yaml(os.path.join(args.release, "logic"))
    merged = tree.scan_files({row.file: logic[row.file] for row in rows if row.file in logic}, faults)
    others = [file for folder in args.base for file in tree.scan(folder, faults)]
    with Output(args.output) as output:
        for path, config in retune_configs(rows, merged, others, faults):
            output.draft().write(f"{os.path.splitext(path)[0]}_retune.yaml", config.encode())
        faults.raise_any()
        output.commit(overwrite=args.overwrite)
    print(f"{counted(len(merged), 'config')} for {counted(len(rows), 'row')} written to {args.output}")
