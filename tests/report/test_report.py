import csv
import random
import re

import msgspec
import pytest
import yaml
from reviews import change, entry

from helpers import NAME, cube, night_here, put, tuned
from tunemerge.merging.holds import Hold
from tunemerge.merging.ledger import Reason
from tunemerge.report.cells import as_setting, hold, short_files, short_sources
from tunemerge.report.flags import flag_causes
from tunemerge.report.frames import Frames
from tunemerge.report.remedies import totals
from tunemerge.report.summary import headline, summary
from tunemerge.report.write import write_reports
from tunemerge.review.diff import installed_swap
from tunemerge.review.records import Answer, Impact, Move, Review

NEW = {"cause": Reason.NEW_SIZE, "served": "yes"}


def test_unmeasured_and_derived_rows_never_count_as_gains(tmp_path):
    entries = [
        *(entry(1, "replaced", 10, 40), entry(2, "replaced", 10, 10 / 4 * 1.21), entry(3, "replaced", 0, 90)),
        *(entry(4, "derived", 1, 90), entry(5, "rejected", 1, 90), entry(6, "replaced", float("inf"), 90)),
    ]
    _, lines = write_reports(Review(changes=[change(entries)]), tmp_path)
    assert "Sizes that got slower: 1" in lines[0]
    assert "2 rows measured against another kernel: +10.00% (geometric mean)" in "\n".join(lines)


def test_two_rows_of_one_size_are_two_rows_and_one_size():
    lines = headline(Frames(Review(changes=[change([entry(1, "replaced", 10, 9), entry(1, "replaced", 20, 9)])])))
    assert "Sizes that got slower: 1." in lines[0] and lines[1].startswith("Rows: 0 added, 2 replaced")


def test_sources_are_compared_where_they_share_a_size(tmp_path):
    entries = [
        entry(1, "added", None, 60, "night/node1/a/x.yaml"),
        entry(1, "rejected", None, 50, "night/node2/b/x.yaml"),
    ]
    write_reports(Review(changes=[change(entries)]), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<td>node2</td>" in page
    assert "lie 20.0% apart" in page


def test_a_corrected_source_is_named_in_every_report(tmp_path):
    sides = range(64, 448, 64)
    put(tuned(*sides, speed=50.0), tmp_path / "base" / NAME)
    put(tuned(*sides, speed=54.0), tmp_path / "night/hot" / NAME)
    assert "corrected by 0.92" in night_here(tmp_path)
    for name in ("summary.md", "report.html"):
        assert "+8.0" in (tmp_path / "results/current/reports" / name).read_text().split("Corrected sources")[1]


def test_the_ledger_keeps_its_columns_and_their_spelling(tmp_path):
    changes = [change([entry(2, "replaced", 3, 4)]), change([entry((1, 8, 1, -1, 1, 1, 4, 4))], "r.yaml", "Range")]
    write_reports(Review(changes=changes), tmp_path)
    assert (tmp_path / "sizes.csv").read_text().splitlines() == [
        "file,architecture,m,n,batch,k,outcome,reason,source,old_efficiency,new_efficiency,delta_percent,"
        "old_kernel,new_kernel,library,proof,served",
        "a.yaml,gfx942,2,2,1,2,replaced,why,node1/x.yaml,3.0,4.0,33.3333,kold,knew,,figures,unknown",
        "r.yaml,gfx942,1..8,1..,1..1,4..4,added,why,node1/x.yaml,,50.0,,kold,knew,,,unknown",
    ]
    assert [row["added"] for row in csv.DictReader((tmp_path / "files.csv").read_text().splitlines())] == ["0", "1"]


@pytest.mark.parametrize("seed", range(12))
def test_the_headline_has_at_most_15_lines_and_one_of_each_kind(seed):
    chance = random.Random(seed)
    counts = {kind: chance.choice((0, 1, 4, 30)) for kind in ("failed_gates", "skipped", "notes", "settled_conflicts")}
    texts = {kind: [f"{kind}\n{at}" for at in range(count)] for kind, count in counts.items()}
    lines = headline(Frames(Review(changes=[change([entry(1, "replaced", 2, 1)])], library_for="ROCm 7", **texts)))
    printed = "\n".join(lines)
    assert len(printed.splitlines()) <= 15 and "The library is for ROCm 7." in lines
    assert all(f"{kind} 0" in printed for kind, count in counts.items() if count)
    is_whole = all(f"{kind} {at}" in printed for kind, count in counts.items() for at in range(count))
    assert is_whole or "report.html" in printed


@pytest.mark.parametrize("is_release", [True, False])
def test_every_reason_has_its_total_and_something_to_do(is_release):
    entries = [entry(1, outcome, 0, cause=cause) for outcome in ("replaced", "undecided") for cause in Reason]
    frames = Frames(Review(changes=[change([*entries, entries[-1]])], is_release=is_release))
    assert [total.row_count for total in totals(frames, "undecided")] == [2] + [1] * (len(Reason) - 1)
    remedies = [total.remedy for group in ("undecided", "unproven") for total in totals(frames, group)]
    assert all(remedy.endswith(".") and "{" not in remedy for remedy in remedies)
    assert any("--force_merge" in remedy for remedy in remedies) != is_release


def flagged(path, *rows, estimates=(1, 2), in_workload=False):
    """Each of `rows` is the key of an old and of a new row."""
    answers = [[Answer(path if key else "", key) for key in pair] for pair in rows]
    return Impact(
        [path], moves=[Move(path, cube(90 + at), in_workload, *own, estimates) for at, own in enumerate(answers)]
    )


def causes_of(changes, impacts):
    causes = flag_causes(Review(changes=changes, impacts=impacts))
    return [(cause.change.path, cause.subject, len(cause.flagged), len(cause.holds)) for cause in causes]


def test_flags_go_to_the_row_that_causes_them():
    old, tiny, gone = (1, 1, 1), (4, 8, 16), (7, 7, 7)
    rows = [entry((4, 8, 32, 16), **NEW), entry((4, 8, 1, 16), "rejected"), entry(7, "removed", cause=Reason.BANNED)]
    changes = [
        change(rows, "f8.yaml", "Euclidean"),
        change([entry((4, 8, 32, 16), "derived", source="f8.yaml")], "b8.yaml", "Euclidean"),
    ]
    impacts = [
        flagged("f8.yaml", (old, tiny), (old, tiny), (gone, old), (gone, ()), (old, (2, 2, 2))),
        flagged("b8.yaml", (old, tiny)),
    ]
    assert causes_of(changes, impacts) == [
        ("f8.yaml", "added row 4x8x32x16", 3, 1),
        ("f8.yaml", "removed row 7x7x1x7", 2, 0),
        ("f8.yaml", "several changes together", 1, 1),
    ]


def test_causes_rank_by_the_workloads_estimated_loss_and_then_by_that_of_all_sizes():
    move = ((1, 1, 1), (8, 8, 8))
    impacts = [
        flagged("many", *[move] * 5, estimates=(1, 9)),
        flagged("costly", move, estimates=(100, 150)),
        flagged("used", move, in_workload=True),
    ]
    changes = [change([entry(8, **NEW)], impact.paths[0], "Euclidean") for impact in impacts]
    assert [cause[0] for cause in causes_of(changes, impacts)] == ["used", "costly", "many"]


@pytest.mark.parametrize("path", ["a/b.yaml", 'odd [1]*/"é": #?.yaml'])
@pytest.mark.parametrize(("kind", "length"), [("Range", 8), ("Equality", 4)])
def test_a_hold_is_a_valid_setting_for_its_own_file(path, kind, length):
    size = (1, 2, 3, 4, 5, 6, 7, -1)
    (read,) = msgspec.convert(yaml.safe_load(as_setting([hold(path, "why", size, kind)] * 2))["hold"], list[Hold])
    assert read.size == size[:length]
    assert read.fits_file(path, "gfx942") and not read.fits_file(path.replace("*", "x").replace("b", "c"), "gfx942")


def test_installed_kernels_are_compared_by_their_settings_and_the_words_of_their_names():
    old = {"name": "Cijk_MT8x8x4_WG4_2_SU0", "sizeMapping": {"macroTile": [8, 8, 1], "depthU": 4, "staggerU": 0}}
    new = {"name": "Cijk_MT8x8x2_WG4_1_SU0", "sizeMapping": old["sizeMapping"] | {"depthU": 2}}
    swap = installed_swap(("a", "b", 1), old, new)
    assert swap.tiles == ("8x8x4", "8x8x2")
    assert swap.parameters == {"depthU": ("4", "2"), "in the name": ("MT8x8x4 WG4_2", "MT8x8x2 WG4_1")}


def test_short_paths_still_tell_files_apart():
    paths = ["x/gfx942/Equality/aqua_Cijk_Ailk.yaml", "navi31/navi31_b.yaml", "p/y/z/c.yaml", "q/y/z/c.yaml"]
    assert list(short_files(paths).values()) == ["gfx942/Equality/…Ailk", "navi31_b", *paths[2:]]
    sources = ["night/node1/a/x.yaml", "night/node2/a/x.yaml", "night/y.yaml"]
    assert list(short_sources(sources).values()) == ["node1/…", "node2/…", "y"]


def test_a_summary_shows_settings_as_code_and_other_backticks_as_text():
    text = summary(Frames(Review(notes=["Set `merge.unproven: keep`.", "Rename `<b>@x` or a`b."])))
    assert "- Set `merge.unproven: keep`." in text and "\\`&lt;b&gt;&#64;&#8203;x\\` or a\\`b" in text


def test_only_a_reason_that_names_a_partial_speaks_of_another_partial():
    naming = {cause for cause in Reason if "another partial" in cause.in_general()}
    assert naming and all(re.search(r"row from \{\}", cause) for cause in naming)


def test_skipped_inputs_are_counted_by_file_and_only_known_rows_are_summed():
    faults = [f"{name}.yaml: has {at} faults. Mend it." for at, name in enumerate("abc")] + ["a.yaml: is odd."]
    lines = headline(Frames(Review(skipped=faults, skipped_rows={"b.yaml": 2, "c.yaml": 1000})))
    assert "Inputs that were skipped: 3." in lines[0]
    assert lines[1].endswith("That is 3 inputs, with at least 1,002 rows.") and lines[2] == "skipped: a.yaml: is odd."
