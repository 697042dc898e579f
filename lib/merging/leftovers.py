"""Notes on settings that new kernels bring along from other hardware, or from an older generator."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tunemerge.logic.model import Logic, Solution
from tunemerge.logic.table import Table
from tunemerge.logic.tree import LogicFile
from tunemerge.merging.neighbours import Surroundings
from tunemerge.targets.base import SUPPORT
from tunemerge.util.errors import InputError
from tunemerge.util.wording import counted, listed

# tensile_config_generator.py of TensileLite sets the first to the GPU's count. Its -1 is any GPU's count, and 0 is off.
_CU_COUNTS = ("WorkGroupMappingXCCGroup", "CUCount")
_VALUES_NAMED = 3


def notes_on_leftovers(path: str, base: Table, merged: Table, surroundings: Surroundings) -> list[str]:
    """What the base has too is not noted, since it would be on every night. A merge puts new kernels last."""
    if base.logic is None or merged.logic is None:  # an installed table takes no new kernel
        return []
    old = base.logic.solutions
    new = merged.logic.solutions[len(old) :]
    notes = (*_on_cu_counts(old, new, base.header.cu_count), *_on_pins(old, new, surroundings))
    return [f"{path}: {note}" for note in notes]


def _on_cu_counts(old: Sequence[Solution], new: Sequence[Solution], count: int | None) -> Iterator[str]:
    def others(solutions: Sequence[Solution]) -> Counter[str]:
        stated = ((key, each.params.get(key)) for each in solutions for key in _CU_COUNTS)
        return Counter(f"{key}: {value}" for key, value in stated if type(value) is int and 0 < value != count)

    if count and (found := others(new)):
        known = others(old)
        if spelled := [f"{each} in {counted(found[each], 'kernel')}" for each in sorted(found.keys() - known.keys())]:
            yield (
                f"is for {count} CUs, and its new kernels hold another count: {listed(spelled, _VALUES_NAMED)}. "
                f"If they were tuned on another GPU, set that to {count}, or tune them again."
            )


def _on_pins(old: Sequence[Solution], new: Sequence[Solution], surroundings: Surroundings) -> Iterator[str]:
    stale_pins = surroundings.target.stale_pins
    for key, count in Counter(key for each in new for key in stale_pins(each.params)).items():
        # The target may be a guess. The base tells whether its release has dropped the pin.
        examples = [each.params for each in old or _of_a_neighbour(surroundings) if SUPPORT in each.params]
        if examples and not any(map(stale_pins, examples)):
            yield (
                f"gets {counted(count, 'kernel')} with an old {key}, which the base leaves to the generator. "
                f"To take it out, run `tunemerge check --fix --target {surroundings.target_name}` on the partials."
            )


def _of_a_neighbour(surroundings: Surroundings) -> Sequence[Solution]:
    """The solutions that stand for the base of a new file."""
    file = next(iter(surroundings.files), None)
    try:
        logic: Logic | None = (
            file.load(surroundings.cache) if isinstance(file, LogicFile) else file.logic if file else None
        )
    except InputError:  # which is reported where the file is needed
        return ()
    return logic.solutions if logic else ()
