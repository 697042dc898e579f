"""Notes on the settings that had no effect on a night."""

from collections.abc import Iterator, Sequence

from tunemerge.compiler.build import Compiler
from tunemerge.gemm.hardware import plain_architecture
from tunemerge.merging.holds import Hold
from tunemerge.merging.reuse import notes_on_reuse
from tunemerge.merging.runs import notes_on_gaps
from tunemerge.night.plan import Night
from tunemerge.night.state import Item
from tunemerge.util.unused import Unused

_STILL_SHIPS = "A row that the base already has still ships; to take its kernel out, use `ban`."


def notes_on_unused_settings(night: Night, compiler: Compiler | None) -> Iterator[str]:
    config = night.config
    policies = [source.policy for source in config.sources]
    for settings in config.variants():
        yield from settings.merge.without_effect(policies)
    for number, source in enumerate(config.sources, 1):
        is_unused = source.on_conflict != "stop" and not source.since
        yield from Unused.NEEDS_OTHER.notes({f"Source {number}: on_conflict": is_unused}, "its `since`")
    overrides = {f"overrides.{name}": not config.includes(plain_architecture(name)) for name in config.overrides}
    yield from Unused.LEFT_OUT.notes(overrides)
    if config.compile.fit:
        form = {
            "compile.layout": config.compile.layout != "lazy",
            "compile.compress": config.compile.compress is not None,
        }
        yield from Unused.FITTED.notes(form)
    if compiler and compiler.target.dialect == "tensile":
        yield from Unused.SETTINGS_IN_LOGIC.notes({"compile.custom_kernels": night.custom_kernels.digest})


def notes_on_unused_holds(night: Night, items: Sequence[Item]) -> Iterator[str]:
    used = {number for item in items for number in item.holds_used}
    for number, hold in enumerate(night.config.hold):
        if number not in used:
            yield f"Hold {number + 1} ({_spell(hold)}) matches nothing: no incoming row fits it. {_STILL_SHIPS}"


def notes_on_benchmark_data(night: Night, items: Sequence[Item]) -> Iterator[str]:
    yield from notes_on_gaps(gap for item in items for gap in item.gaps)
    losses = (entry.given_up for item in items for entry in item.entries if entry.given_up is not None)
    yield from notes_on_reuse([each.merge for each in night.config.variants()], losses)


def _spell(hold: Hold) -> str:
    given = {"size": hold.size and list(hold.size), "source": hold.source, "file": hold.file}
    given |= {"architecture": hold.architecture, "reason": " ".join(hold.reason.split())}
    return ", ".join(f"{key} {value}" for key, value in given.items() if value)
