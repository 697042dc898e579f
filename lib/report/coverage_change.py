"""A workload's coverage before and after a change, as a sentence and as tables."""

from collections.abc import Sequence

import pandas as pd

from tunemerge.gemm.size import spell_size
from tunemerge.runtime.coverage import mean_fill
from tunemerge.runtime.coverage_records import CallChange, GpuCoverage, Match, Service
from tunemerge.util.wording import counted

_GPUS_NAMED = 2
_NOT_IN_LOGIC = (Match.RANGE, Match.GEMV)  # only a tuned folder has the first, and only an install the second
_NO_GPU = "Coverage: no logic is for the workload's calls. Calls that state no types count only for changed logic."


def coverage_sentence(coverage: Sequence[GpuCoverage] | None) -> list[str]:
    """One sentence, or none where there is no workload."""
    if coverage is None:
        return []
    if not coverage:
        return [_NO_GPU]
    parts = list(map(_on_one_gpu, _changed_first(coverage)[:_GPUS_NAMED]))
    if more := len(coverage) - len(parts):
        parts.append(f"the report's table has {counted(more, 'more GPU')}")
    return [f"Coverage of the workload by rows of its own: {'; '.join(parts)}."]


def _on_one_gpu(coverage: GpuCoverage) -> str:
    if coverage.unknown:
        return f"on {coverage.gpu} it is not known, since {coverage.unknown}"
    calls, work = (_shares(coverage.calls, Match.EXACT, weight) for weight in ("calls", "work"))
    return f"on {coverage.gpu}, {calls} of the calls and {work} of the work"


def coverage_totals(coverage: Sequence[GpuCoverage]) -> pd.DataFrame:
    """One row for each GPU."""
    return pd.DataFrame(list(map(_totals, _changed_first(coverage))))


def _totals(coverage: GpuCoverage) -> dict[str, object]:
    lines = coverage.calls
    before = mean_fill((line.work, line.before.fill) for line in lines)
    after = mean_fill((line.work, line.after.fill) for line in lines)
    return {
        "gpu": f"{coverage.gpu}: not known, since {coverage.unknown}" if coverage.unknown else coverage.gpu,
        "calls": sum(line.calls for line in lines),
        **{f"{match}_calls": _shares(lines, match, "calls") for match in Match if match not in _NOT_IN_LOGIC},
        "exact_work": _shares(lines, Match.EXACT, "work"),
        "tile_fill": _change(_percent(before), _percent(after)),
        "calls_with_another_kernel": sum(line.calls for line in lines if line.has_other_kernel),
    }


def coverage_calls(coverage: Sequence[GpuCoverage]) -> pd.DataFrame:
    """One row for each distinct call on each GPU. Those that changed come first, and then those with the most work."""
    rows = []
    for each in _changed_first(coverage):
        work = sum(line.work for line in each.calls) or 1
        rows += [(each.gpu, line, line.work / work) for line in each.calls]
    rows.sort(key=lambda row: (not _is_changed(row[1]), -row[2]))
    return pd.DataFrame([_row(*row) for row in rows])


def _row(gpu: str, line: CallChange, share: float) -> dict[str, object]:
    before, after = _spell(line.before), _spell(line.after)
    return {
        "gpu": gpu,
        **dict(zip(("m", "n", "batch", "k"), line.size, strict=True)),
        "problem": line.problem,
        "calls": line.calls,
        "share_of_work": _percent(share),
        "another_kernel": line.has_other_kernel,
        **{name: _change(before[name], after[name]) for name in before},
    }


def _spell(service: Service) -> dict[str, str]:
    row, tile = spell_size(service.row), spell_size(service.tile)
    return {"match": service.match, "row": row, "tile": tile, "fill": _percent(service.fill)}


def _is_changed(line: CallChange) -> bool:
    return line.has_other_kernel or line.before.match != line.after.match


def _changed_first(coverage: Sequence[GpuCoverage]) -> list[GpuCoverage]:
    return sorted(coverage, key=lambda each: (-sum(line.calls for line in each.calls if _is_changed(line)), each.gpu))


def _shares(lines: Sequence[CallChange], match: Match, weight: str) -> str:
    whole = sum(getattr(line, weight) for line in lines)
    if not whole:
        return ""
    before = sum(getattr(line, weight) for line in lines if line.before.match == match)
    after = sum(getattr(line, weight) for line in lines if line.after.match == match)
    return _change(_percent(before / whole), _percent(after / whole))


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def _change(before: str, after: str) -> str:
    return after if before == after else f"{after or 'none'} (was {before or 'none'})"
