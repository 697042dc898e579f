"""A workload's coverage as tables and as CSV. It needs no pandas, so that the command starts fast."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from tunemerge.gemm.shape import SIDES, Shape, shape_name, shapes_of
from tunemerge.gemm.size import spell_size
from tunemerge.runtime.coverage import Covered, Match, mean_fill, total_of
from tunemerge.runtime.coverage_records import Basis
from tunemerge.runtime.time_model import MUCH_SLOWER
from tunemerge.util.wording import as_cell, counted

Table = tuple[list[str], list[list[str]]]  # the columns and the rows

_SHAPES_SPEEDUP = "speed-up (est.)"
_CSV_COLUMNS = (
    "m n batch k transposes types calls share match index name features row tile fill ran agrees reason "
    "seconds seconds_are rival_index rival_tile rival_lead install_index install_tile speedup speedup_is"
)
NUMBER_COLUMNS = (*SIDES, *"sizes calls time tuned fill index ill-suited lead measured".split(), _SHAPES_SPEEDUP)
_MEANINGS = {
    Match.EXACT: "tuned, from their own row",
    Match.RANGE: "tuned, from a range",
    Match.NEAR: "untuned, from a neighbour's row",
    Match.PREDICTED: "untuned, from Prediction logic",
    Match.ARBITRARY: "untuned, from hipBLASLt's search of all solutions",
    Match.GEMV: "from rocBLAS's gemv kernels",
    Match.NONE: "with no kernel",
    Match.UNKNOWN: "not known",
}
_BASES = {
    Basis.MEASURED: "timed beside the install's kernel",
    Basis.ESTIMATED: "not compared, and counted with the figures of the range or search that holds them",
    Basis.UNTIMED: "not compared, and counted as no gain, since the record has no figures for their new kernel",
    Basis.UNCHANGED: "with the install's kernel",
}


def by_shape(lines: Iterable[Covered]) -> list[Shape[Covered]]:
    """The shapes, with the most time first."""
    shapes = shapes_of(lines, lambda line: (line.problem, line.call.size))
    return sorted(shapes, key=lambda shape: -_share(shape.members))


def write_csv(lines: Sequence[Covered], stream: TextIO) -> None:
    table = csv.writer(stream, lineterminator="\n")
    table.writerow(_CSV_COLUMNS.split())
    for line in lines:
        call, choice, fill, rival, gain = line.call, line.choice, line.fill, line.rival, line.gain
        table.writerow(
            [
                *call.size,
                *(line.transposes, as_cell(line.types), line.calls, f"{line.share:.6g}", line.match),
                *(choice.index, as_cell(choice.name), as_cell(call.features), spell_size(choice.row)),
                *(spell_size(line.tile), fill and f"{fill:.4g}", " ".join(map(str, sorted(line.ran)))),
                *({True: "yes", False: "no", None: ""}[line.agrees], as_cell(line.reason)),
                *(f"{line.seconds:.4g}", "measured" if line.is_timed else "estimated"),
                *((rival.index, spell_size(rival.tile), f"{rival.lead:.3g}") if rival else [""] * 3),
                *((gain.index, spell_size(gain.tile), f"{gain.speedup:.4g}", gain.basis) if gain else [""] * 4),
            ]
        )


def totals(lines: Sequence[Covered]) -> list[str]:
    whole = total_of(lines)
    told = [f"{counted(whole.calls, 'call')}, {whole.distinct:,} distinct"]
    for match, meaning in _MEANINGS.items():
        if own := [line for line in lines if line.match == match]:
            told.append(f"{match}: {_amount(own)}, {meaning}")
    if fill := mean_fill((line.share, line.fill) for line in lines):
        told.append(f"tiles are {fill:.1%} full, weighted by time")
    if own := [line for line in lines if line.rival]:
        told.append(f"ill-suited: {_amount(own)}, where another kernel is estimated {MUCH_SLOWER}x as fast or more")
    if compared := [line for line in lines if line.agrees is not None]:
        agreeing = sum(bool(line.agrees) for line in compared)
        told.append(f"the log says what ran for {counted(len(compared), 'distinct call')}; we agree on {agreeing:,}")
    return told


def origin_of_time(lines: Sequence[Covered]) -> str:
    """A sentence on how much of the time is measured."""
    time = "Time, which is that with the install," if _has_gains(lines) else "Time"
    timed = [line for line in lines if line.is_timed]
    if not timed:
        return f"{time} is estimated by a model, since the workload has no timings."
    if len(timed) == len(lines):
        return f"{time} is as measured in the workload's profile."
    return f"{time} is as measured in the workload's profile for {_amount(timed)}, and estimated for the rest."


def gain(lines: Sequence[Covered]) -> list[str]:
    """The gain of the whole workload, and what it rests on. There is none but in a tuned folder."""
    if not _has_gains(lines):
        return []
    groups = {basis: own for basis in _BASES if (own := _resting_on(basis, lines))}
    speedup = _speedup(lines)
    change = f"{abs(1 - 1 / speedup):.1%} {'less' if speedup >= 1 else 'more'} time"
    measured = _share(groups.get(Basis.MEASURED, []))
    return [
        f"Estimated gain against the install, for the workload's GEMMs: {speedup:.2f}x, or {change}. "
        f"It is measured for {measured:.1%} of the time.",
        *(f"{basis}: {_speedup(own):.2f}x on {_amount(own)}, {_BASES[basis]}" for basis, own in groups.items()),
    ]


def remarks(lines: Sequence[Covered]) -> Iterator[str]:
    """Why calls have no answer, or another than the log's."""
    by_reason = defaultdict(list)
    for line in lines:
        if line.reason and line.match in (Match.NONE, Match.UNKNOWN):  # the totals explain the others
            by_reason[line.reason].append(line)
    for reason, own in by_reason.items():
        yield f"{_amount(own)}: {reason}"
    # A log from before the tuning names the install's kernel.
    if differing := [line for line in lines if line.agrees is False and not _ran_the_installs(line)]:
        yield (
            f"{_amount(differing)}: another solution ran. The log may be of another build or CU count, or the "
            "program may have limited the workspace (give --workspace) or chosen the solution itself."
        )


def _ran_the_installs(line: Covered) -> bool:
    return line.gain is not None and set(line.ran) <= {line.gain.index, line.choice.index}


def _has_gains(lines: Sequence[Covered]) -> bool:
    return any(line.gain for line in lines)


def _resting_on(basis: Basis, lines: Iterable[Covered]) -> list[Covered]:
    return [line for line in lines if line.gain and line.gain.basis == basis]


def _share(lines: Iterable[Covered]) -> float:
    return sum(line.share for line in lines)


def _speedup(lines: Sequence[Covered]) -> float:
    """The time of all these calls with the install, over that with the tuned folder."""
    after = sum(line.share / line.gain.speedup for line in lines if line.gain)
    return _share(lines) / after if after else 1


def _amount(lines: Sequence[Covered]) -> str:
    total = total_of(lines)
    return f"{total.share:.1%} of the time ({counted(total.calls, 'call')}, {total.distinct:,} distinct)"


def shape_table(shapes: Iterable[Shape[Covered]]) -> Table:
    return _table([_shape_cells(shape) for shape in shapes])


def _shape_cells(shape: Shape[Covered]) -> dict[str, str]:
    side, lines = shape
    first, last, share = lines[0].call.size, lines[-1].call.size, _share(lines)

    def part(own: Iterable[Covered]) -> str:
        return f"{_share(own) / share:.0%}" if share else ""

    by_match = {match: own for match in Match if (own := [line for line in lines if line.match == match])}
    fill, ill_suited = mean_fill((line.share, line.fill) for line in lines), [line for line in lines if line.rival]
    cells = {
        "shape": shape_name(first, side),
        "problem": lines[0].problem,
        "over": "" if side is None else f"{SIDES[side]}={first[side]}..{last[side]}",
        "sizes": f"{len({line.call.size for line in lines}):,}",
        "calls": f"{total_of(lines).calls:,}",
        "time": f"{share:.1%}",
        "tuned": part(line for line in lines if line.match.is_tuned),
        "match": " ".join(sorted(by_match, key=lambda match: -_share(by_match[match]))),
        "fill": f"{fill:.0%}" if fill else "",
        "ill-suited": part(ill_suited) if ill_suited else "",
    }
    if _has_gains(lines):
        cells |= {_SHAPES_SPEEDUP: f"{_speedup(lines):.2f}x", "measured": part(_resting_on(Basis.MEASURED, lines))}
    return cells


def call_table(lines: Iterable[Covered]) -> Table:
    return _table([_call_cells(line) for line in lines])


def _call_cells(line: Covered) -> dict[str, str]:
    rival, gain = line.rival, line.gain
    return dict(zip(SIDES, map(str, line.call.size), strict=True)) | {
        "problem": line.problem,
        "calls": f"{line.calls:,}",
        "time": f"{line.share:.1%}",
        "match": line.match,
        "row": spell_size(line.choice.row) if line.match == Match.NEAR else "",
        "tile": spell_size(line.tile),
        "fill": f"{line.fill:.0%}" if line.fill else "",
        "index": "" if line.choice.index is None else str(line.choice.index),
        "ran": "same" if line.agrees else " ".join(map(str, sorted(line.ran))),
        "rival": f"{spell_size(rival.tile)} ({rival.index})" if rival else "",
        "lead": f"{rival.lead:.1f}x" if rival else "",
        "speed-up": f"{gain.speedup:.2f}x {gain.basis}" if gain and gain.basis != Basis.UNCHANGED else "",
    }


def _table(rows: Sequence[dict[str, str]]) -> Table:
    """Leaves out the columns that have nothing in them."""
    columns = [name for name in rows[0] if any(row[name] for row in rows)] if rows else []
    return columns, [[row[name] for name in columns] for row in rows]
