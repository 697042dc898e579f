"""A workload's coverage as a page. It holds every call, by columns, and `coverage.js` draws those that are in sight."""

from collections.abc import Hashable, Iterable, Sequence

from tunemerge.gemm.shape import SIDES, Shape
from tunemerge.gemm.size import spell_size
from tunemerge.report import coverage
from tunemerge.report.templates import environment
from tunemerge.runtime.coverage import Covered, Match, total_of


def as_page(
    lines: Sequence[Covered], shapes: Sequence[Shape[Covered]], subject: str, notes: Sequence[str], command: str
) -> str:
    """`command` is the next one to run, if any."""
    matches = {match: total_of(line for line in lines if line.match == match) for match in Match}
    installed = {line.gain.match for line in lines if line.gain}
    template = environment().get_template("coverage.html.jinja")
    return template.render(
        subject=subject,
        shares={match: total.share for match, total in matches.items() if total.distinct},
        legend=[match for match in Match if matches[match].distinct or match in installed],
        tuned=sum(total.share for match, total in matches.items() if match.is_tuned),
        totals=coverage.totals(lines),
        origin_of_time=coverage.origin_of_time(lines),
        gain=coverage.gain(lines),
        notes=notes,
        command=command,
        data=_data(shapes),
    )


def _data(shapes: Sequence[Shape[Covered]]) -> dict[str, object]:
    """The calls of one shape follow each other, in the order of their sizes."""
    lines = [line for shape in shapes for line in shape.members]
    gains = [line.gain for line in lines if line.gain]
    return {
        "tunedMatches": [match for match in Match if match.is_tuned],
        "freeSides": [shape.free_side for shape in shapes],
        "shape": [number for number, shape in enumerate(shapes) for _ in shape.members],
        **{name: [line.call.size[side] for line in lines] for side, name in enumerate(SIDES)},
        "calls": [line.calls for line in lines],
        "share": [float(f"{line.share:.5g}") for line in lines],
        "fill": [round(100 * (line.fill or 0)) for line in lines],
        "speedup": [round(gain.speedup, 4) for gain in gains],
        "problem": _coded(line.problem for line in lines),
        "isTimed": _coded(line.is_timed for line in lines),
        "match": _coded(line.match for line in lines),
        "row": _coded(spell_size(line.choice.row) if line.match == Match.NEAR else "" for line in lines),
        "kernel": _coded((line.choice.index, line.tile) for line in lines),
        "name": _coded(line.choice.name or line.reason for line in lines),
        "ran": _coded(tuple(sorted(line.ran)) for line in lines),
        "rival": _coded(
            line.rival and (line.rival.index, line.rival.tile, round(line.rival.lead, 1)) for line in lines
        ),
        "basis": _coded(gain.basis for gain in gains),
        "installMatch": _coded(gain.match for gain in gains),
        "installKernel": _coded((gain.index, gain.tile) for gain in gains),
    }


def _coded(values: Iterable[Hashable]) -> dict[str, list[object]]:
    """A column whose values repeat, as the distinct ones and each call's position among them."""
    positions: dict[object, int] = {}
    codes: list[object] = [positions.setdefault(value, len(positions)) for value in values]
    return {"values": list(positions), "codes": codes}
