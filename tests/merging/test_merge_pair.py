"""Merging the files of a pair, where any of them may be bad."""

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, cube, labels, put, table, toy, tuned
from tunemerge.api import InputError, MergeSettings, dumps, load, loads, merge
from tunemerge.logic.tree import scan
from tunemerge.merge import Context, FileContext, merge_rivals
from tunemerge.merging.holds import HeldRows
from tunemerge.merging.pairing import Pair
from tunemerge.merging.source import Incoming, SourceSettings
from tunemerge.util.errors import Faults
from tunemerge.util.frozen import freeze

WINNER = MergeSettings()
BASE = toy([(1, "old", 5.0)])
DANGLING = dumps(toy([(1, "bad", 9.0)])).replace(b"[0, 9.0]", b"[7, 9.0]")


@pytest.fixture
def saved(tmp_path):
    """Saves a base, or none, and its partials as 1.yaml, 2.yaml and so on. Each is logic or bytes."""

    def file(content, name):
        if isinstance(content, bytes):
            (tmp_path / name).write_bytes(content)
        else:
            put(content, tmp_path / name)
        return scan(tmp_path / name, Faults())[0]

    def make(base, *partials, **settings):
        source = SourceSettings(**settings)
        incoming = [Incoming.of(file(each, f"{number}.yaml"), source) for number, each in enumerate(partials, 1)]
        return Pair("base.yaml", base and file(base, "base.yaml"), incoming)

    return make


def merge_pair(pair, settings, held=None):
    (merged,) = merge_rivals([pair], Context(settings=settings, files={pair.path: FileContext(held=held or {})}))
    return merged, merged.is_touched


def test_the_ledger_names_each_partial_by_its_path_in_its_source(saved):
    merged, is_touched = merge_pair(saved(BASE, toy([(1, "a", 6.0)]), toy([(2, "b", 7.0)])), WINNER)
    assert table(merged.logic) == [(1, "a", 6.0), (2, "b", 7.0)]
    assert [entry.source for entry in merged.ledger] == ["1.yaml", "2.yaml"]
    assert (merged.skipped, is_touched) == ({}, True)


def test_the_merges_and_the_sources_settings_apply(saved):
    pair = saved(BASE, toy([(1, "new", 400.0)], header=replace(CLASSIC, kind="GridBased")), kind="Euclidean")
    assert table(merge_pair(pair, MergeSettings(policy="forced"))[0].logic) == [(1, "new", 400.0)]
    pair = saved(BASE, toy([(1, "new", 600.0)]), efficiency_scale=0.01)
    assert table(merge_pair(pair, WINNER)[0].logic) == [(1, "new", 6.0)]


def test_bad_partials_are_skipped_with_their_faults_and_the_rest_are_merged(saved):
    merged, _ = merge_pair(saved(BASE, DANGLING, toy([(1, "gflops", 900.0)]), toy([(1, "good", 6.0)])), WINNER)
    assert table(merged.logic) == [(1, "good", 6.0)]
    assert list(merged.skipped) == ["1.yaml", "2.yaml"]
    assert "points at solution 7" in merged.skipped["1.yaml"][0]
    assert "units differ" in merged.skipped["2.yaml"][0]


def with_width(width, side):
    kernels = [made.kernel(CLASSIC, DepthU=32), made.kernel(CLASSIC, GlobalReadVectorWidth=width, StaggerU=side)]
    return made.logic(CLASSIC, kernels, [(cube(side), 1, 50)])


@pytest.mark.parametrize("base", [tuned(256), None], ids=["file", "new file"])
def test_a_partial_that_cannot_be_compiled_is_refused_under_its_own_name(saved, base):
    merged, _ = merge_pair(saved(base, with_width(-1, 512), with_width(2, 1024)), WINNER)
    assert [entry.source for entry in merged.ledger] == ["2.yaml"]
    assert "1.yaml: solution 1 has no global read width" in merged.skipped["1.yaml"][0]


def test_a_base_that_is_older_than_the_compiler_takes_partials_like_itself(saved):
    merged, _ = merge_pair(saved(with_width(-1, 256), with_width(-1, 512)), WINNER)
    assert [(entry.outcome, entry.served) for entry in merged.ledger] == [("added", "unknown")]
    assert "it is not known whether the runtime picks" in merged.notes[0]


def test_a_bad_base_is_an_error_that_names_the_bad_partials_too(saved, tmp_path):
    with pytest.raises(InputError) as caught:
        merge_pair(saved(DANGLING, DANGLING, BASE), WINNER)
    named = [fault.partition(":")[0] for fault in caught.value.faults]
    assert named == [str(tmp_path / "base.yaml"), str(tmp_path / "1.yaml")]


@pytest.mark.parametrize(
    ("partial", "held", "reasons", "is_touched"),
    [
        (toy([(1, "new", 4.0)]), HeldRows(), ["slower"], True),
        (toy([(1, "new", 6.0)]), HeldRows("throttled"), ["held back: throttled"], False),
        (toy([(1, "new", 6.0)]), HeldRows(sizes={cube(1): "noisy"}), ["held back: noisy"], False),
        (toy(), HeldRows(), [], False),
        (DANGLING, HeldRows(), [], False),
    ],
    ids=["loses", "held", "size held", "empty", "bad"],
)
def test_a_file_that_keeps_its_rows_is_touched_only_if_one_competed(saved, partial, held, reasons, is_touched):
    merged, touched = merge_pair(saved(BASE, partial), WINNER, {"1.yaml": held})
    assert dumps(merged.logic) == dumps(BASE)
    assert ([entry.reason for entry in merged.ledger], touched) == (reasons, is_touched)


def test_a_new_solution_touches_a_file_without_a_table(saved):
    old, new = (toy([], {label: {}}, replace(LITE, kind="FreeSize")) for label in ("old", "new"))
    merged, is_touched = merge_pair(saved(old, new), WINNER)
    assert (labels(merged.logic), is_touched) == (["old", "new"], True)


def test_a_new_file_is_the_same_in_any_order_of_its_partials(saved):
    header = replace(LITE, format="dict")
    partials = [
        toy([(1, "a", 5.0)], header=header, defaults=freeze({"StaggerU": 4})),
        toy([(2, "b", 5.0)], header=header, defaults=freeze({"StaggerU": 8})),
        toy([(3, "c", 5.0)], header=replace(header, schedule="zeta"), defaults=freeze({"StaggerU": 16})),
    ]
    forwards, backwards = (merge_pair(saved(None, *each), WINNER)[0].logic for each in (partials, partials[::-1]))
    assert dumps(forwards) == dumps(backwards)
    assert (forwards.path, forwards.defaults) == ("base.yaml", {"StaggerU": 4})
    assert [each.params["StaggerU"] for each in loads(dumps(forwards)).solutions] == [4, 8, 16]


def test_a_new_file_whose_partials_are_all_bad_stays_empty(saved):
    merged, is_touched = merge_pair(saved(None, DANGLING), WINNER)
    assert (merged.logic.header, merged.logic.solutions, is_touched) == (BASE.header, (), False)


def test_solutions_with_one_text_keep_the_meaning_that_their_own_file_gives_them(saved):
    header = replace(LITE, format="dict")
    partials = [toy([(side, "k", 5.0)], header=header, defaults=freeze({"StaggerU": side})) for side in (4, 8)]
    merged, _ = merge_pair(saved(toy(header=header), *partials), WINNER)
    assert [each.params["StaggerU"] for each in merged.logic.solutions] == [4, 8]


def test_partials_that_share_solutions_merge_as_they_do_through_the_api(saved):
    pair = saved(BASE, toy([(1, "a", 6.0), (2, "b", 6.0)]), toy([(3, "a", 6.0), (2, "c", 7.0)]))
    expected = merge(BASE, *(load(each.file.location) for each in pair.partials))
    assert dumps(merge_pair(pair, WINNER)[0].logic) == dumps(expected.logic)


def test_solutions_in_flow_style_are_not_taken_for_one_another(saved):
    text = dumps(toy([(1, "a", 6.0), (2, "b", 6.0)]))
    start, end = text.index(b"- - Label"), text.index(b"- [2, 3, 0, 1]")
    flow = text[:start] + b"- [{SolutionIndex: 0, Label: a}, {SolutionIndex: 1, Label: b}]\n" + text[end:]
    assert table(merge_pair(saved(BASE, flow), WINNER)[0].logic) == [(1, "a", 6.0), (2, "b", 6.0)]


def test_a_new_file_does_not_copy_an_architecture_that_was_saved_as_one_string(saved):
    mapping = b"{Architecture: gfx942, CUCount: 80}"
    text = dumps(toy([(1, "a", 5.0)])).replace(b"- gfx942\n", b"- '" + mapping + b"'\n")
    assert loads(text).header.quoted_architecture
    header = loads(dumps(merge_pair(saved(None, text), WINNER)[0].logic)).header
    assert (header.architecture, header.cu_count, header.quoted_architecture) == ("gfx942", 80, None)
