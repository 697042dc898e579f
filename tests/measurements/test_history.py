"""The folder of measurements, over several nights."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from benchmark_runs import write_run

import example_data as made
from helpers import CLASSIC, NAME, ROOT, contents, cube, ledger_of, night_here, put, run_night
from tunemerge.api import InputError, load
from tunemerge.logic.kernels import kernels_of
from tunemerge.measurements import history_files
from tunemerge.measurements.history import Past, Recaller
from tunemerge.release.output import OutputFolder
from tunemerge.util import files
from tunemerge.util.cache import Cache
from tunemerge.util.digests import File

KERNELS = {label: made.kernel(CLASSIC, tile) for label, tile in zip("abc", made.WAVE_TILES, strict=False)}
IDS = dict(zip("abc", (each.id for each in kernels_of(made.logic(CLASSIC, list(KERNELS.values()), []))), strict=True))
STORED = ROOT / "tests/stored/history-1"


def logic_by_label(*rows):
    """A row is a side, a kernel's label and a figure."""
    labels = sorted({label for _, label, _ in rows})
    table = [(cube(side), labels.index(label), figure) for side, label, figure in rows]
    return made.logic(CLASSIC, [KERNELS[label] for label in labels], table)


class Site:
    def __init__(self, folder):
        self.folder, self.history = folder, folder / "history"
        put(logic_by_label((64, "a", 100.0), (128, "a", 0.0)), folder / "base" / NAME)

    def send(self, source, *rows):
        shutil.rmtree(self.folder / "night", ignore_errors=True)
        return put(logic_by_label(*rows), self.folder / "night" / source / NAME)

    def night(self, source=None, *rows, **settings):
        if source:
            self.send(source, *rows)
        return night_here(self.folder, **{"history": "history"} | settings)

    @property
    def release(self):
        return (self.folder / "results/current").resolve()

    def kernel(self, side):
        merged = load(self.release / "logic" / NAME)
        (row,) = (row for row in merged.rows if row.size == cube(side))
        return next(label for label in IDS if IDS[label] == kernels_of(merged)[row.position].id)

    def values(self):
        return sorted(pd.read_parquet(self.history)["value"].dropna()) if self.files else []

    @property
    def files(self):
        return sorted(self.history.glob("*.parquet"))

    def commit(self):
        shutil.copyfile(self.release / "logic" / NAME, self.folder / "base" / NAME)

    def reasons(self):
        return ledger_of(self.release)["reason"].tolist()


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_pandas_reads_what_a_night_measured(site):
    site.night("node1", (64, "b", 90.0), (256, "c", 50.0), (512, "c", 0.0), (64, "a", 100.0))
    frame = pd.read_parquet(site.history)
    assert frame.drop(columns=["problem", "run"]).values.tolist() == [
        ["gfx942", "Euclidean", "64x64x1x64", IDS["b"], 90, "logic", 90, f"night/node1/{NAME}", 1],
        ["gfx942", "Euclidean", "256x256x1x256", IDS["c"], 50, "logic", 50, f"night/node1/{NAME}", 1],
    ]
    assert frame["problem"][0].startswith("NN_HHS_")


def test_one_lucky_figure_does_not_beat_the_median(site):
    site.night("node1", (64, "b", 90.0))
    site.night("node2", (64, "b", 91.0))
    site.night("node3", (64, "b", 120.0))
    assert site.kernel(64) == "a"
    (entry,) = ledger_of(site.release).to_dict("records")
    assert entry["reason"].endswith("not as estimated; by the history, 91 (3 measurements) against 100 (1 measurement)")
    assert entry["delta_percent"] == pytest.approx(20)


def test_an_older_and_higher_figure_lets_in_no_row_that_loses_as_measured(site):
    put(logic_by_label((64, "a", 200.0)), site.folder / "base" / NAME)
    site.night("old-rocm", (64, "b", 100.0))
    site.night("old-rocm", (64, "b", 101.0))
    put(logic_by_label((64, "a", 90.0)), site.folder / "base" / NAME)
    site.night("node1", (64, "b", 60.0))
    assert (site.kernel(64), ledger_of(site.release)["outcome"].tolist()) == ("a", ["undecided"])
    site.night("node1", (64, "b", 0.0))
    assert site.kernel(64) == "a"


def test_a_night_that_is_run_again_with_the_right_scale_mends_the_history(site):
    site.night("node1", (64, "b", 105.0), partials=[{"path": "night", "efficiency_scale": 0.5}])
    site.night()
    assert pd.read_parquet(site.history)["figure"].tolist() == [105]
    site.night("node2", (64, "b", 106.0))
    assert site.kernel(64) == "b"


def test_a_kernel_that_failed_stays_out_of_that_size_until_its_run_is_held(site):
    write_run(site.folder / "night/node1", (list(KERNELS.values()), [(64, [100, -1, 50]), (256, [10, 30, 20])]))
    site.night()
    site.night("node2", (64, "b", 150.0), (256, "b", 31.0))
    assert (site.kernel(64), site.kernel(256)) == ("a", "b")
    assert site.reasons()[0].startswith("its kernel failed validation on this size in night/node1/3_LibraryLogic")
    site.night(hold=[{"source": "node1", "reason": "its reference was wrong"}])
    assert site.kernel(64) == "b"


def test_a_failed_kernel_that_ships_needs_a_person_until_a_row_replaces_it(site):
    write_run(site.folder / "night/node1", ([KERNELS["a"]], [(64, [-1]), (128, [50])]))
    assert "Check before signing off. Sizes whose kernel failed validation and ships: 1" in site.night()
    assert "failed validation and ships: 1" in site.night("node2", (64, "a", 101.0))
    site.night("node3", (64, "b", 50.0))
    assert site.kernel(64) == "b"


def test_reuse_takes_no_kernel_that_failed_on_an_earlier_night(site):
    write_run(site.folder / "night/node1", (list(KERNELS.values()), [(256, [-1, 30, 20])]))
    site.night()
    write_run(site.folder / "later/node2", (list(KERNELS.values()), [(256, [31, 31.1, 20])]))
    site.night(partials=["later"], merge={"reuse_within": 0.02})
    assert site.kernel(256) == "b"


@pytest.mark.parametrize("figure", [0.0, 110.0])
def test_a_shipped_partial_neither_disputes_nor_undoes_a_later_one(site, figure):
    monday = site.send("monday", (128, "b", figure)).read_bytes()
    site.night()
    site.commit()
    put(logic_by_label((128, "c", 0.0)), site.folder / "night/thursday" / NAME)
    site.night(partials=["night/monday", {"path": "night/thursday", "policy": "forced" if figure else None}])
    assert (site.kernel(128), "undecided" in set(ledger_of(site.release)["outcome"])) == ("c", False)
    site.commit()
    site.send("copied-again", (64, "a", 0.0)).write_bytes(monday.replace(b"\n", b"\r\n"))
    site.night()
    assert (site.kernel(128), site.reasons()) == ("c", ["merged on an earlier night, and the base has moved on"])
    site.night(history=None)
    assert site.kernel(128) == "b"


def test_a_partial_that_the_base_had_from_the_start_disputes_nothing_and_undoes_nothing(site):
    site.night("monday", (128, "a", 0.0), (256, "a", 0.0))
    site.commit()
    put(logic_by_label((128, "c", 0.0)), site.folder / "night/thursday" / NAME)
    site.night()
    site.commit()
    site.night("later", (128, "a", 0.0), (256, "a", 0.0))
    assert site.kernel(128) == "c"


@pytest.mark.parametrize(("history", "kernel"), [("history", "b"), (None, "a")])
def test_with_a_history_a_row_that_the_base_has_disputes_nothing(site, history, kernel):
    site.send("monday", (128, "a", 0.0))
    put(logic_by_label((128, "b", 0.0)), site.folder / "night/thursday" / NAME)
    site.night(history=history)
    assert site.kernel(128) == kernel


def test_partials_that_dispute_each_other_go_on_doing_so(site):
    site.send("one", (128, "b", 0.0), (256, "b", 0.0))
    put(logic_by_label((128, "c", 0.0), (256, "c", 0.0)), site.folder / "night/two" / NAME)
    site.night()
    site.commit()
    assert "No logic changed" in site.night()


def test_a_partial_that_a_later_night_has_undone_does_not_come_back(site):
    for source, label in (("monday", "b"), ("thursday", "a"), ("monday", "b")):
        site.night(source, (128, label, 0.0), *([(256, "c", 0.0)] if label == "b" else []))
        site.commit()
    assert site.kernel(128) == "a"


def test_a_partial_whose_release_never_reached_the_base_competes_again(site):
    site.night("monday", (64, "b", 110.0), (128, "b", 0.0))
    put(logic_by_label((64, "a", 100.0), (128, "a", 0.0), (256, "c", 5.0)), site.folder / "base" / NAME)
    site.night()
    assert (site.kernel(64), site.kernel(128)) == ("b", "b")


def test_an_old_row_fills_the_size_of_a_banned_kernel(site):
    site.night("monday", (64, "b", 120.0), (64, "c", 110.0))
    site.commit()
    site.night(ban=[{"kernel": IDS["b"], "reason": "wrong results"}])
    assert site.kernel(64) == "c"


def test_a_row_is_decided_once_against_a_row_of_the_base_unless_it_is_forced(site):
    site.night("monday", (64, "b", 101.0), (256, "c", 5.0), merge={"min_gain": 0.05})
    site.commit()
    site.night()
    assert site.reasons() == ["an earlier merge has decided it against this row", "the base has this row"]
    site.night(merge={"policy": "forced"})
    assert site.kernel(64) == "b"


def test_a_damaged_record_of_decisions_is_bad_input(site):
    site.night("monday", (128, "b", 0.0))
    site.commit()
    (record,) = site.history.glob("_decided/**/*.json")
    record.write_text("{")
    with pytest.raises(InputError, match=f"{record.name} in the history: is not as tunemerge writes it"):
        site.night()


def test_it_gives_an_unmeasured_row_a_figure_and_never_a_kernel(site):
    site.night("node1", (128, "a", 100.0), (64, "c", 200.0))
    site.night("node2", (128, "b", 90.0), (64, "b", 110.0))
    assert (site.kernel(128), site.kernel(64)) == ("a", "b")
    site.night(history=None)
    assert site.kernel(128) == "b"


def test_a_remembered_figure_shows_that_a_source_reads_high(site):
    sides = range(192, 512, 64)
    site.night("node1", *((side, "c", 50.0) for side in sides))
    site.night("hot", *((side, "c", 54.0) for side in sides), (64, "b", 104.0))
    assert site.kernel(64) == "a"
    frame = pd.read_parquet(site.history).query("value == 104")
    assert frame[["figure", "correction"]].values.tolist() == [[104, 0.9259]]
    site.night("node2", (64, "b", 101.0))
    assert site.kernel(64) == "a"


def test_it_keeps_out_an_unmeasured_row_whose_kernel_it_knows_to_be_slower(site):
    site.night("node1", (128, "a", 100.0), (128, "b", 90.0))
    site.night("node2", (128, "b", 0.0))
    assert (site.kernel(128), site.reasons()[0].split(";")[0]) == ("a", "unmeasured, and no faster as estimated")


def test_a_lead_within_the_noise_wins_once_it_is_measured_again(site):
    def noisy(step):
        return [(side, "c", 50 + step * (-1) ** (side // 64)) for side in range(192, 576, 64)]

    site.night("node1", *noisy(0))
    site.night("node2", *noisy(0.5), (64, "b", 101.2))
    assert ledger_of(site.release)["reason"][0] == "faster by too little to tell from noise"
    site.night("node3", *noisy(0.75), (64, "b", 101.22))
    assert site.kernel(64) == "b"


@pytest.mark.parametrize(("speed", "kernel"), [(91, "a"), (96, "b")])
def test_a_slight_lead_in_one_run_needs_the_historys_support_and_a_clear_one_does_not(site, speed, kernel):
    sides = range(192, 576, 64)
    site.night("node1", *((side, "c", 50.0) for side in sides), (64, "b", 80.0))
    lines = [(64, [90, speed, 1]), *((side, [0, 0, 50 + 0.5 * (-1) ** (side // 64)]) for side in sides)]
    write_run(site.folder / "later/node2", (list(KERNELS.values()), lines))
    site.night(partials=["later"])
    assert site.kernel(64) == kernel


@pytest.mark.slow
def test_a_repeated_night_is_the_same_release_and_adds_nothing(site):
    path = site.send("node1", (64, "b", 90.0))
    run_night(site.folder, history="history")
    release, (file,) = site.release, site.files
    before = file.stat()
    assert "Nothing has changed" in run_night(site.folder, history="history")
    site.night(output="elsewhere")
    assert contents(site.folder / "elsewhere/current") == contents(release)
    site.night(merge={"min_gain": 0.01})
    path.write_text(f"# saved again\n{path.read_text()}")
    site.night()
    assert site.values() == [90]
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_the_history_is_an_input_of_the_release(site):
    site.night("node1", (64, "b", 90.0))
    site.night("node2", (64, "b", 105.0))
    first = site.release
    assert site.kernel(64) == "a"
    shutil.rmtree(site.history)
    site.night()
    assert (site.kernel(64), site.release != first) == ("b", True)


def test_a_gated_night_adds_nothing(site):
    with pytest.raises(InputError):
        site.night("node1", (128, "b", 90.0), gates={"max_unproven": 0})
    assert site.values() == []
    site.night()
    assert site.values() == [90]


def test_a_night_that_dies_while_it_publishes_is_finished_by_the_next(site, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(OutputFolder, "publish", lambda *_: 1 / 0)
        site.night("node1", (64, "b", 90.0))
    (site.history / ".0123456789abcdef.tmp").write_bytes(b"PAR1")
    (work,) = (site.folder / "results/work").iterdir()
    site.night()
    assert (site.values(), site.release.name) == ([90], work.name)


@pytest.mark.slow
def test_a_hold_covers_what_is_remembered_and_held_rows_are_not_remembered(site):
    site.night("node7", (64, "b", 50.0), (64 * 3, "b", 10.0))
    site.night("node1", (64, "b", 110.0))
    assert site.kernel(64) == "a"
    printed = site.night(hold=[{"source": "node7", "reason": "hot"}])
    assert (site.kernel(64), "matches nothing" in printed) == ("b", False)
    site.night(hold=[{"source": "node7", "size": list(cube(192)), "reason": "hot"}])
    assert site.kernel(64) == "a"
    site.night("node8", (64, "c", 1000.0), hold=[{"source": "node8", "reason": "hot"}])
    site.night("node9", (64, "c", 99.0), (256, "c", 5.0), hold=[{"size": list(cube(64)), "reason": "odd"}])
    assert site.values() == [5, 10, 50, 110]


def test_a_held_sources_figure_in_the_base_is_to_be_timed_again(site):
    site.night("node1", (256, "a", 100.0))
    site.night("node7", (256, "a", 150.0))
    site.commit()
    site.night("node2", (256, "b", 110.0))
    assert ledger_of(site.release)["outcome"].tolist() == ["rejected"]
    site.night(hold=[{"source": "node7", "reason": "hot"}])
    assert ledger_of(site.release)["outcome"].tolist() == ["undecided"]


@pytest.mark.parametrize("place", ["history", "history/from-there"])
def test_two_sites_combine_by_copying(tmp_path, place):
    here, there = Site(tmp_path / "here"), Site(tmp_path / "there")
    for site in (here, there):
        site.night("node1", (64, "b", 80.0))
    there.night("node2", (64, "b", 90.0))
    shutil.copytree(there.history, here.folder / place, dirs_exist_ok=True)
    here.night("node3", (64, "b", 130.0))
    assert "90 (3 measurements)" in ledger_of(here.release)["reason"][0]


def test_benchmark_data_is_remembered_whole(site, monkeypatch):
    monkeypatch.setattr("tunemerge.measurements.history_files.GROUP_ROWS", 4)
    lines = [(64, [200000.1, 150000.3, -1]), (256, [10.5, 30.25, 20]), (320, [1, 2, 3])]
    path = write_run(site.folder / "night/node1", (list(KERNELS.values()), lines), clock=2000)
    site.night(hold=[{"size": list(cube(320)), "reason": "odd"}])
    path.write_text(f"# saved again\n{path.read_text()}")
    site.night(hold=[{"size": list(cube(320)), "reason": "odd"}])
    frame = pd.read_parquet(site.history)
    assert site.values() == [10.5, 20, 30.25, 150000.3, 200000.1]
    assert frame["unit"].value_counts().to_dict() == {"GFLOPS": 5, "failed": 1}
    site.night("node2", (64, "b", 110.0))
    assert "(2 measurements)" in ledger_of(site.release)["reason"][0]
    assert site.kernel(64) == "a"


def test_made_up_timings_and_bad_partials_are_not_remembered(site):
    write_run(site.folder / "night/node1", (list(KERNELS.values()), [(64, [7, 7, 7]), (256, [7, 7, 7])]))
    put(logic_by_label((64, "b", 1e6)), site.folder / "night/node2" / NAME)
    site.night(on_bad_input="skip")
    assert site.values() == []


def test_a_figure_in_another_unit_is_passed_over(site):
    site.night("node1", (256, "b", 90000.0))
    put(logic_by_label((256, "a", 50.0)), site.folder / "base" / NAME)
    site.night("node2", (256, "b", 45.0))
    assert (site.kernel(256), ledger_of(site.release)["reason"][0]) == ("a", "slower")


def _newer(path, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(history_files, "FORMAT", 3)
        path.write_bytes(history_files.dump(history_files.Topic("a", "b", "c"), "d", "e", []))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path, _: path.write_bytes(path.read_bytes()[:-20]), "is cut off or damaged"),
        (lambda path, _: path.write_bytes(b""), "is cut off or damaged"),
        (lambda path, _: pd.DataFrame({"a": [1]}).to_parquet(path), "is not a file of measurements"),
        (_newer, "has format 3, which is newer"),
    ],
)
def test_a_bad_file_is_bad_input(site, monkeypatch, spoil, words):
    site.night("node1", (64, "b", 80.0))
    (file,) = site.files
    spoil(file, monkeypatch)
    with pytest.raises(InputError, match=f"{file.name} in the history: {words}"):
        site.night("node2", (64, "b", 105.0))
    assert words in site.night(on_bad_input="skip")
    assert site.kernel(64) == "b"


def test_small_files_give_the_same_when_the_cache_joins_them_and_a_bad_one_spoils_no_other(tmp_path):
    topic, one, history = history_files.Topic("a", "b", "c"), np.ones(1), []
    for number in range(6):
        run = f"{number % 2}{number:015}"
        block = history_files.MeasurementBlock(
            history_files.Texts.of(["1x1x1x1"]), history_files.Texts.of([f"k{number % 3}"]), one * number, "", one
        )
        data = history_files.dump(topic, "node", run, [block]) if number < 5 else b"PAR1"
        (tmp_path / run).write_bytes(data)
        history.append(File(topic.file_name(run), str(tmp_path / run), files.digest(data), len(data)))
    cache = Cache.at(tmp_path / "cache")
    for store in (None, cache, cache):
        recaller = Recaller(Past(topic, history, {}, {}), 4, store)
        (found,) = recaller.recall([(cube(1), "k1")]).values()
        assert (sorted(each.value for each in found), len(recaller.skipped)) == ([1, 4], 1)
    assert len(contents(tmp_path / "cache")) == 1


def test_no_flipped_byte_gives_a_traceback_or_another_figure():
    (path, *_) = sorted(STORED.glob("history/*.parquet"))
    data = path.read_bytes()
    values = {each.value for each in history_files.find(data, "x", history_files.Wanted())}
    for at in range(0, len(data), 3):
        try:
            found = history_files.find(
                data[:at] + bytes([data[at] ^ 0x15]) + data[at + 1 :], "x", history_files.Wanted()
            )
        except InputError:
            continue
        assert {each.value for each in found} <= values


def test_a_renamed_file_is_noted(site):
    site.night("node1", (64, "b", 80.0))
    (file,) = site.files
    file.rename(file.with_stem(f"{file.stem} (1)"))
    assert "lack the name that tunemerge gave" in site.night("node2", (64, "b", 105.0))


@pytest.mark.parametrize(
    ("place", "words"),
    [
        ("base/history", "lies inside the base"),
        ("results/work/history", "would mix with the releases"),
        (".", "would mix with the releases"),
        (f"night/node1/{NAME}", "is not a folder"),
    ],
)
def test_a_wrong_place_is_refused(site, place, words):
    with pytest.raises(InputError, match=words):
        site.night("node1", (64, "b", 80.0), history=place)


def test_the_stored_sample_opens_and_decides(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    assert sorted(set(pd.read_parquet(tmp_path / "history")["unit"])) == ["GFLOPS", "logic"]
    night_here(tmp_path, history="history")
    assert ledger_of(tmp_path / "results/current")["reason"].tolist() == [
        "faster as measured, but not as estimated; by the history, 91 (3 measurements) against 100.25 (2 measurements)"
    ]
    assert len(pd.read_parquet(tmp_path / "history")) == len(pd.read_parquet(STORED / "history")) + 1


def test_the_stored_sample_of_format_2_keeps_out_a_failed_kernel_and_an_old_row(tmp_path):
    shutil.copytree(STORED.with_name("history-2"), tmp_path, dirs_exist_ok=True)
    night_here(tmp_path, history="history")
    failed, old = ledger_of(tmp_path / "results/current")["reason"]
    assert "failed validation" in failed and "the base has moved on" in old


def test_files_of_both_formats_are_joined():
    paths = [path for number in "12" for path in sorted(STORED.with_name(f"history-{number}").glob("*/*.parquet"))]
    contents = [(path.name, path.read_bytes()) for path in paths]
    apart = [each for name, data in contents for each in history_files.find(data, name, history_files.Wanted())]
    assert repr(history_files.find(history_files.joined(contents), "", history_files.Wanted())) == repr(apart)


def test_log_lists_the_measurements_of_a_size_even_outside_git(site, cli, monkeypatch):
    for source, figure in (("node1", 80.0), ("node2", 90.0), ("node7", 150.0)):
        site.night(source, (64, "b", figure), (64, "c", figure + 1), (640, "b", figure))
    monkeypatch.chdir(site.folder)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(site.folder.parent))
    cli("log", f"base/{NAME}", "--size", "64x64x1x64", "--history", "history")
    lines = [line.split() for line in cli.out.splitlines()[1:]]
    assert [line[1:4] for line in lines[2:4]] == [[IDS["c"], "91", "151"], [IDS["b"], "90", "80"]]
    assert len(lines) == 6
    (site.folder / "tunemerge.yaml").write_text("{base: base, history: history, hold: [{source: node7, reason: hot}]}")
    for words in (
        ["init"],
        ["add", "base"],
        ["-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-mold"],
    ):
        subprocess.run(["git", *words], check=True, capture_output=True)
    cli("log", f"base/{NAME}", "--size", "64x64x1x64")
    commits, remembered = (table.splitlines()[1:] for table in cli.out.split("\n\n"))
    assert commits[0].split()[-2:] == ["added", "old"]
    assert (remembered[2].split()[2], remembered[2].endswith("(held)")) == ("86", True)
    assert "no such folder" in cli("log", f"base/{NAME}", "--kernel", IDS["a"], "--history", "lost", status=1)


def test_without_a_history_the_merge_does_without_pyarrow():
    code = "import sys, tunemerge.night.run, tunemerge.night.rules.merge, tunemerge.night.rules.publish;"
    code += "assert 'pyarrow' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
