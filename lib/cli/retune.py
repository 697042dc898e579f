"""`tunemerge retune`."""

import os
from argparse import Namespace
from pathlib import Path

from tunemerge.cli.messages import tell
from tunemerge.cli.staging import Output
from tunemerge.formats.tables import read_table
from tunemerge.logic import tree
from tunemerge.merging.ledger import Outcome
from tunemerge.merging.runs import RETUNE_SUFFIX
from tunemerge.planning.retune import (
    Backlog,
    LedgerRow,
    read_backlog,
    read_contested,
    read_flagged,
    read_global_parameters,
    read_ledger,
    retune_configs,
)
from tunemerge.release.manifest import BACKLOG, CONTESTED, Manifest
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.unused import Unused
from tunemerge.util.wording import counted


def run(args: Namespace) -> None:
    preferred = read_global_parameters(args.global_parameters) if args.global_parameters else {}
    rows = read_ledger(args.ledger or os.path.join(args.release, "reports", "sizes.csv"))
    contested = read_contested(Path(args.release, CONTESTED))
    logic_folder = os.path.join(args.release, "logic")
    has_logic = os.path.isdir(logic_folder)  # a night that a gate stopped leaves only its reports
    has_chosen = args.slower or args.unproven or args.flagged or args.outcome
    backlog = _backlog(args.release, args.history, contested)
    contested, earlier = backlog.contested, backlog.rows
    flagged = []
    if args.flagged or not (has_chosen or args.ledger):
        flagged += read_flagged(Path(args.release, "reports", "selection.csv"))
    if args.flagged or not has_chosen:
        flagged += backlog.flagged
    flagged = _with_kernels(flagged, args.release)
    if has_chosen:
        rows = _chosen(rows, args.outcome, slower=args.slower, unproven=args.unproven)
        earlier = _chosen(earlier, args.outcome, slower=args.slower, unproven=args.unproven)
    elif not args.ledger:
        has_old_kernels = bool(contested or args.base)
        if not has_logic and any(row.outcome == Outcome.DERIVED for row in rows):
            tell("note", [f"Derived rows are left out, since {args.release} has no logic with their kernels."])
        outcomes: list[str] = [Outcome.DERIVED, Outcome.UNDECIDED] if has_logic else [Outcome.UNDECIDED]
        rows = _chosen(rows, outcomes, slower=True, unproven=has_old_kernels)
    tonights = {(row.file, row.size, row.kernels) for row in rows}
    rows += [row for row in earlier if (row.file, row.size, row.kernels) not in tonights]
    what = counted(len(rows), "row") + (f" and {counted(len(flagged), 'flagged size')}" if flagged else "")
    rows += flagged
    faults, overruled = Faults(), set()
    logic = tree.list_yaml(logic_folder) if has_logic else {}
    merged = tree.scan_files({row.file: logic[row.file] for row in rows if row.file in logic}, faults)
    others = [file for folder in args.base for file in tree.scan(folder, faults)]
    with Output(args.output) as output:
        for path, config, keys in retune_configs(rows, merged, contested, others, preferred, faults):
            overruled.update(keys)
            output.draft().write(f"{os.path.splitext(path)[0]}{RETUNE_SUFFIX}.yaml", config.encode())
        faults.raise_any()
        output.commit(overwrite=args.overwrite)
    tell("note", Unused.RUN_NEEDS_OTHER.notes({f"{args.global_parameters}: {key}": True for key in sorted(overruled)}))
    print(f"{counted(len({row.file for row in rows}), 'config')} for {what} written to {args.output}")
    if rows:
        print("Run each into a folder of its own name: `Tensile x_retune.yaml x_retune`. Then merge those folders.")


def _backlog(release: str, history: str | None, contested: dict[str, str]) -> Backlog:
    """Without a history it is empty, and a note says what that leaves out."""
    path = Path(release, BACKLOG)
    if history:
        if not (path.exists() and Manifest.load(release).settings.get("history")):
            raise InputError(f"{release}: keeps no backlog. Run a night with `history`, or leave out --history.")
        return read_backlog(path, history, contested)
    if path.exists() and (count := len(read_table(path, ["file"]))):
        tell("note", [f"Left out: {counted(count, 'open row')} of earlier nights. To take them, give --history."])
    return Backlog([], [], contested)


def _with_kernels(flagged: list[LedgerRow], release: str) -> list[LedgerRow]:
    flagged = list(dict.fromkeys(flagged))
    if lacking := sum(not row.kernels for row in flagged):
        what = f"Left out: {counted(lacking, 'flagged size')}, for which {release} keeps no two kernels to compare."
        tell("note", [f"{what} selection.csv or backlog.csv lists them. Tune them anew."])
    return [row for row in flagged if row.kernels]


def _chosen(rows: list[LedgerRow], outcomes: list[str], *, slower: bool, unproven: bool) -> list[LedgerRow]:
    return [
        row for row in rows if row.outcome in outcomes or (slower and row.is_slower) or (unproven and row.is_unproven)
    ]
