"""The library that the referee builds in memory, and its shortcuts."""

import example_data as made
from helpers import CLASSIC, cube, tuned
from tunemerge.api import MergeSettings, Partial, merge
from tunemerge.merging.draft import Draft
from tunemerge.merging.guard_library import Runtime
from tunemerge.merging.ledger import Outcome, Reason
from tunemerge.merging.neighbours import Surroundings
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_for


def test_a_picked_row_whose_kernel_cannot_be_compiled_is_not_surely_served():
    kernels = [made.kernel(CLASSIC, DepthU=32), made.kernel(CLASSIC, GlobalReadVectorWidth=-1)]
    merged = merge(tuned(256), made.logic(CLASSIC, kernels, [(cube(512), 0, 50), (cube(1024), 1, 50)]))
    assert [entry.served for entry in merged.ledger] == ["yes", "unknown"]


def test_an_overruled_row_is_a_winner_until_the_next_update():
    draft = Draft(tuned(256), [Partial(tuned(512), "new")], MergeSettings())
    runtime = Runtime([draft], Surroundings(target_for(CLASSIC).name, CustomKernels()))
    (table,), (decision,) = runtime.drafted, draft.decisions
    runtime.update()
    decision.overrule(Outcome.REJECTED, Reason.CANNOT_RUN)
    assert table.winners_of(cube(512)) == table.winners_at((512, 512, 512)) == [decision]
    runtime.update()
    assert not table.winners_of(cube(512))
    assert not table.winners_at((512, 512, 512))
