"""A workload's coverage as a table, as CSV and as a page. It needs no pandas, so that the command starts fast."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from tunemerge.gemm.size import spell_size
from tunemerge.runtime.coverage import Covered, Match, mean_fill, total_of
from tunemerge.util.wording import as_cell, counted

_CSV_COLUMNS = "m n batch k transposes types calls share match index name features row tile fill ran agrees reason"
NUMBER_COLUMNS = ("m", "n", "batch", "k", "calls", "share", "fill", "index")
_MOST_ON_A_PAGE = 2000
_MEANINGS = {
    Match.EXACT: "from their own row",
    Match.NEAR: "from a neighbour's row",
    Match.PREDICTED: "untuned, from Prediction logic",
    Match.ARBITRARY: "untuned, from hipBLASLt's search of all solutions",
    Match.GEMV: "from rocBLAS's gemv kernels",
    Match.NONE: "with no kernel",
    Match.UNKNOWN: "not known",
}


def write_csv(lines: Sequence[Covered], stream: TextIO) -> None:
    table = csv.writer(stream, lineterminator="\n")
    table.writerow(_CSV_COLUMNS.split())
    for line in lines:
        call, choice, fill = line.call, line.choice, line.fill
        table.writerow(
            [
                *call.size,
                *(line.transposes, as_cell(line.types), line.calls, f"{line.share:.6g}", line.match),
                *(choice.index, as_cell(choice.name), as_cell(call.features), spell_size(choice.row)),
                *(spell_size(line.tile), fill and f"{fill:.4g}", " ".join(map(str, sorted(line.ran)))),
                *({True: "yes", False: "no", None: ""}[line.agrees], as_cell(line.reason)),
            ]
        )


def totals(lines: Sequence[Covered]) -> list[str]:
    whole = total_of(lines)
    told = [f"{counted(whole.calls, 'call')}, {whole.distinct:,} distinct"]
    for match, meaning in _MEANINGS.items():
        if own := [line for line in lines if line.match == match]:
            told.append(f"{match}: {_amount(own)}, {meaning}")
    if fill := mean_fill((line.share, line.fill) for line in lines):
        told.append(f"tiles are {fill:.1%} full, weighted by work")
    if compared := [line for line in lines if line.agrees is not None]:
        agreeing = sum(bool(line.agrees) for line in compared)
        told.append(f"the log says what ran for {counted(len(compared), 'distinct call')}; we agree on {agreeing:,}")
    return told


def remarks(lines: Sequence[Covered]) -> Iterator[str]:
    """Why calls have no answer, or another than the log's."""
    by_reason = defaultdict(list)
    for line in lines:
        if line.reason and line.match in (Match.NONE, Match.UNKNOWN):  # the totals explain the others
            by_reason[line.reason].append(line)
    for reason, own in by_reason.items():
        yield f"{_amount(own)}: {reason}"
    if differing := [line for line in lines if line.agrees is False]:
        yield (
            f"{_amount(differing)}: another solution ran. The log may be of another build or CU count, or the "
            "program may have limited the workspace (give --workspace) or chosen the solution itself."
        )


def _amount(lines: Sequence[Covered]) -> str:
    total = total_of(lines)
    return f"{total.share:.1%} of the work ({counted(total.calls, 'call')}, {total.distinct:,} distinct)"


def _cells(line: Covered) -> dict[str, str]:
    ran = "same" if line.agrees else " ".join(map(str, sorted(line.ran)))
    return dict(zip(("m", "n", "batch", "k"), map(str, line.call.size), strict=True)) | {
        "transposes": line.transposes,
        "types": line.types,
        "features": line.call.features,
        "calls": f"{line.calls:,}",
        "share": f"{line.share:.1%}",
        "match": line.match,
        "row": spell_size(line.choice.row) if line.match == Match.NEAR else "",
        "tile": spell_size(line.tile),
        "fill": f"{line.fill:.0%}" if line.fill else "",
        "index": "" if line.choice.index is None else str(line.choice.index),
        "ran": ran,
    }


def _columns(rows: Sequence[dict[str, str]]) -> list[str]:
    """The columns that have anything in them."""
    return [name for name in rows[0] if any(row[name] for row in rows)] if rows else []


def as_table(lines: Sequence[Covered]) -> tuple[list[str], list[list[str]]]:
    """The columns and the rows, for the terminal."""
    rows = list(map(_cells, lines))
    columns = _columns(rows)
    return columns, [[row[name] for name in columns] for row in rows]


def as_page(lines: Sequence[Covered], subject: str, notes: Sequence[str]) -> str:
    import jinja2

    rows = [_cells(line) | {"name": line.choice.name or line.reason} for line in lines[:_MOST_ON_A_PAGE]]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("coverage.html.jinja").render(
        subject=subject,
        shares={match: total_of(line for line in lines if line.match == match).share for match in Match},
        totals=totals(lines),
        notes=notes,
        columns=_columns(rows),
        number_columns=NUMBER_COLUMNS,
        rows=rows,
        more=len(lines) - len(rows),
    )
