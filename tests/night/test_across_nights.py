"""What a night leaves open stays open, until a later one settles it or the base moves on."""

import errno
import json
import shutil

import pandas as pd
import pytest
from benchmark_runs import write_run
from by_depth import kernel, logic_by_params
from msgspec.structs import replace
from nightly import FILE, FLAGGED, NEW, OLD, THIRD, Nightly

import example_data as made
from helpers import CLASSIC, LITE, ROOT, contents, cube, night_here, put, run_night
from tunemerge.api import InputError
from tunemerge.night.plan import Shares
from tunemerge.release.output import OutputFolder

BASE = (256, OLD, 0.0), (512, OLD, 2000.0)
OPENING = (256, NEW, 2500.0), (512, NEW, 0.0)
BOTH = [(256, "unproven", 1), (512, "undecided", 1)]


def opened(folder, **settings):
    """The first night has left an unproven and an undecided row, and its release is the base."""
    tree = Nightly(folder, *BASE, **settings)
    tree.night(*OPENING)
    tree.commit()
    return tree


@pytest.fixture
def tree(tmp_path):
    return opened(tmp_path)


def test_open_rows_outlast_their_night_and_do_not_change_a_later_verdict(tree):
    assert tree.backlog == []
    tree.night((1024, OLD, 0.0))
    printed = tree.quiet_night()
    assert printed.startswith("Ready") and "Rows still open from 2 earlier nights: 1 unproven, 1 undecided." in printed
    assert tree.backlog == BOTH


def test_each_night_leaves_its_totals(tmp_path):
    tree = Nightly(tmp_path, (256, OLD, 100.0), (512, OLD, 100.0))
    tree.night((256, NEW, 110.0), (512, THIRD, 140.0), (1024, OLD, 5.0))
    tree.commit()
    tree.night((1024, NEW, 6.0))
    wanted = {"rows_added": [1, 0], "rows_replaced": [2, 1], "kernels": [3, 2], "kernels_added": [2, 0]}
    wanted |= {"worst_delta_percent": [10, 20], "best_delta_percent": [40, 20], "mean_delta_percent": [24.0967, 20]}
    for name, figures in wanted.items():
        assert tree.totals(name) == pytest.approx(figures, rel=1e-4), name
    assert len(pd.read_parquet(tree.history)) == 4


def test_a_night_that_is_fitted_counts_its_kernels_too(tmp_path, cli):
    put(logic_by_params((64, {}, 50.0)), tmp_path / "base" / FILE)
    cli("compile", tmp_path / "base", tmp_path / "library")
    put(logic_by_params((128, {"DepthU": NEW}, 50.0)), tmp_path / "night" / FILE)
    night_here(tmp_path, history="history", compile={"fit": "library"})
    (record,) = tmp_path.glob("history/_nights/*")
    assert json.loads(record.read_text())["totals"]["kernels"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("header", [CLASSIC, LITE], ids=["tensile", "tensilelite"])
@pytest.mark.parametrize("winner", [OLD, NEW])
def test_retune_takes_the_backlog_of_a_removed_release_and_its_results_settle_it(tmp_path, cli, header, winner):
    tree = opened(tmp_path, header=header)
    first = tree.release.resolve()
    tree.night((1024, OLD, 0.0))
    tree.commit()
    assert not first.exists()
    assert "Left out: 2 open rows of earlier nights" in cli("retune", tree.release, tmp_path / "tonights")
    assert tree.retune(cli, winner) == {depth: {cube(256), cube(512)} for depth in (OLD, NEW)}
    assert "from 2 earlier nights: none." in tree.night()
    tree.commit()
    tree.quiet_night()
    assert tree.backlog == []


def test_a_run_settles_only_the_rows_whose_two_kernels_it_timed(tree):
    shutil.rmtree(tree.folder / "night")
    old, new, third = (made.kernel(CLASSIC, DepthU=depth) for depth in (OLD, NEW, THIRD))
    write_run(tree.folder / "night/a", ([new, third], [(256, [2500, 2000])]), ([old, new], [(512, [2000, 1000])]))
    assert "1 unproven. Tonight settled 1 row." in tree.night()
    assert tree.backlog == BOTH[:1]


def test_figures_settle_a_row_too(tree):
    tree.night((256, OLD, 2000.0), (512, THIRD, 1000.0))
    assert tree.backlog == BOTH[1:]
    tree.night((512, NEW, 1000.0))
    assert tree.backlog == []


@pytest.mark.parametrize("winner", [OLD, NEW])
def test_a_row_that_would_take_another_size_is_open_until_that_size_is_timed(tmp_path, cli, winner):
    tree, batched, new = Nightly(tmp_path, (256, OLD, 2000.0)), (256, 256, 8, 256), made.kernel(CLASSIC, DepthU=NEW)
    put(made.logic(CLASSIC, [new], [(batched, 0, 4000.0)]), tmp_path / "night/x.yaml")
    tree.night(merge={"policy": "forced"})
    tree.commit()
    write_run(tmp_path / "later", ([new], [(batched, [4000])]))
    tree.night(partials=["later"])
    assert tree.backlog == [(256, "unproven", 1)]
    assert tree.retune(cli, winner) == {OLD: {cube(256)}, NEW: {cube(256), batched}}
    tree.night()
    assert tree.backlog == []


def test_a_forced_row_that_takes_another_size_is_not_settled_by_figures_for_its_own(tmp_path):
    tree, batched = Nightly(tmp_path, (8, OLD, 1.0)), (256, 256, 8, 256)
    old, new, third = (made.kernel(CLASSIC, DepthU=depth) for depth in (OLD, NEW, THIRD))
    put(made.logic(CLASSIC, [old, third], [(batched, 0, 1000.0), (cube(256), 1, 2000.0)]), tmp_path / "base" / FILE)
    put(made.logic(CLASSIC, [new], [(batched, 0, 4000.0)]), tmp_path / "night/x.yaml")
    assert "nproven rows: 1" in tree.night(merge={"policy": "forced"})
    tree.commit()
    write_run(tmp_path / "later", ([old, new], [(batched, [1000, 4100])]))
    tree.night(partials=["later"])
    put(made.logic(CLASSIC, [old], [(batched, 0, 1001.0)]), tmp_path / "night/x.yaml")
    tree.night()
    assert (256, "unproven", 1) in tree.backlog


@pytest.mark.slow
def test_a_partial_that_stays_settles_nothing_and_its_rows_count_once(tmp_path, cli):
    tree = Nightly(tmp_path, *BASE)
    tree.night(*OPENING)
    for side in (1024, 2048, 4096):
        put(made.logic(CLASSIC, [made.kernel(CLASSIC)], [(cube(side), 0, 0.0)]), tmp_path / f"night/{side}.yaml")
        tree.night()
        assert tree.backlog == BOTH
        cli("retune", tree.release, tmp_path / str(side), "--history", tree.history)
        assert "for 2 rows written" in cli.out
        tree.commit()


def test_a_row_closes_when_the_base_moves_on_from_it(tree):
    tree.set_base((256, THIRD, 0.0), (512, OLD, 2000.0))
    tree.quiet_night()
    assert tree.backlog == BOTH[1:]
    tree.night((512, THIRD, 3000.0))
    assert tree.backlog == []


def test_the_rows_of_a_file_that_is_gone_close(tree):
    (tree.folder / "base" / FILE).unlink()
    put(made.logic(CLASSIC, [made.kernel(CLASSIC)], [(cube(8), 0, 1.0)]), tree.folder / "base/other.yaml")
    tree.quiet_night()
    assert tree.backlog == []


def test_a_row_is_open_while_its_release_may_yet_land_and_not_once_that_is_reverted(tmp_path):
    tree = Nightly(tmp_path, *BASE)
    tree.night(*OPENING)
    shipped = (tree.release / "logic" / FILE).read_bytes()
    tree.quiet_night()
    assert tree.backlog == BOTH
    (tmp_path / "base" / FILE).write_bytes(shipped)
    tree.quiet_night()
    assert tree.backlog == BOTH
    tree.set_base(*BASE)
    tree.night((1024, OLD, 0.0))
    assert tree.backlog == BOTH[1:]


def test_a_hold_decides_an_undecided_row_and_a_ban_any_row_for_as_long_as_they_stand(tree):
    printed = tree.quiet_night(hold=[{"source": "node", "reason": "hot"}])
    assert (tree.backlog, "matches nothing" in printed) == (BOTH[:1], False)
    tree.quiet_night(hold=[{"source": "other", "reason": "hot"}, {"size": list(cube(8)), "reason": "odd"}])
    assert tree.backlog == BOTH
    tree.set_base((256, NEW, 2500.0))
    tree.quiet_night(ban=[{"kernel": kernel({"DepthU": OLD}).id, "reason": "wrong results"}])
    assert tree.backlog == []


@pytest.mark.parametrize("header", [CLASSIC, replace(LITE, kind="GridBased")], ids=["tensile", "tensilelite"])
@pytest.mark.parametrize("winner", [OLD, NEW])
def test_a_flagged_size_stays_until_it_is_timed(tmp_path, cli, header, winner):
    tree = Nightly(tmp_path, (8, OLD, 1.0), header=header)
    tree.flagging_night()
    tree.commit()
    tree.quiet_night()
    assert (FLAGGED[0], "flagged", 1) in tree.backlog and len(tree.backlog) == tree.totals("rows_left_open")[0]
    assert "0 configs" in cli("retune", tree.release, tmp_path / "none", "--history", tree.history, "--unproven")
    sizes = tree.retune(cli, winner, "--flagged")
    assert FLAGGED in sizes[OLD] & sizes[NEW]
    tree.night()
    assert tree.backlog == []


def test_a_flagged_size_closes_when_a_nearer_row_takes_it(tmp_path):
    tree = Nightly(tmp_path, (8, OLD, 1.0))
    tree.flagging_night()
    tree.commit()
    nearer = made.logic(CLASSIC, [made.kernel(CLASSIC, (8, 4))], [((4000, 8000, 1, 7000), 0, 2000.0)])
    put(nearer, tmp_path / "later/x.yaml")
    tree.night(partials=["later"])
    assert tree.backlog and (FLAGGED[0], "flagged", 1) not in tree.backlog


def test_retune_chooses_within_the_backlog(tree, cli):
    tree.quiet_night()
    assert tree.retune(cli, OLD, "--unproven")[OLD] == {cube(256)}
    assert tree.retune(cli, OLD, "--outcome", "undecided")[NEW] == {cube(512)}


def test_retune_refuses_another_history_and_a_release_that_had_none(tree, cli):
    words = (tree.folder / "out", "--history", tree.folder / "other")
    tree.quiet_night()
    assert "other: lacks _nights/000001-" in cli("retune", tree.release, *words, status=1)
    tree.quiet_night(history=None)
    for release in (tree.release, ROOT / "tests/stored/format-2/release"):
        assert "keeps no backlog" in cli("retune", release, *words, status=1)


@pytest.mark.slow
def test_a_night_that_is_run_again_gives_the_same_bytes_and_leaves_one_record(tree):
    tree.send((1024, THIRD, 0.0))
    run_night(tree.folder, **tree.settings)
    stored = contents(tree.history)
    tree.records[1].unlink()
    assert "Nothing has changed" in run_night(tree.folder, **tree.settings)
    tree.night(shares=Shares(2, 2, 2), output="elsewhere")
    assert contents(tree.folder / "elsewhere/current") == contents(tree.release)
    assert contents(tree.history) == stored and len(tree.records) == 2


def test_a_night_that_is_run_again_with_a_hold_replaces_its_record(tmp_path):
    tree = Nightly(tmp_path, *BASE)
    tree.night(*OPENING)
    tree.night(hold=[{"size": list(cube(256)), "reason": "odd"}])
    assert tree.backlog == []
    tree.quiet_night()
    assert (tree.backlog, tree.totals("rows_replaced")) == (BOTH[1:], [0, 0])


@pytest.mark.slow
def test_two_outputs_that_share_a_history_come_to_rest(tree):
    def releases():
        tree.night(output="one")
        tree.quiet_night(output="two")
        return [(tree.folder / name / "current").resolve() for name in ("one", "two")]

    releases()
    assert releases() == releases()


def test_a_night_that_is_stopped_or_dies_leaves_no_record(tree, cli, monkeypatch):
    tree.send((256, OLD, 2000.0), (1024, THIRD, 0.0))
    with pytest.raises(InputError):
        tree.night(gates={"max_new_kernels": 0})
    rejected = tree.folder / "results/rejected"
    assert "1 kernel added, of 0 allowed" in (rejected / "reports/summary.md").read_text()
    assert "for 1 row" in cli("retune", rejected, tree.folder / "out", "--history", tree.history)
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(OutputFolder, "publish", lambda *_: 1 / 0)
        tree.night(gates={"max_new_kernels": 1})
    tree.quiet_night()
    assert (tree.backlog, len(tree.records)) == (BOTH, 2)


def test_a_record_that_cannot_be_written_is_noted_and_fails_no_published_night(tree, monkeypatch, capsys):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tunemerge.night.history.store_night", full_disk)
    tree.quiet_night()
    assert "note: The history lacks tonight's record. No space" in capsys.readouterr().err


@pytest.mark.parametrize(("text", "words"), [("{", "is not as tunemerge writes it"), ('{"format": 2}', "has format 2")])
def test_a_bad_record_is_bad_input(tree, text, words):
    (record,) = tree.records
    record.write_text(text)
    with pytest.raises(InputError, match=f"{record.name} in the history: {words}"):
        tree.quiet_night()
    printed = tree.quiet_night(on_bad_input="skip")
    assert printed.startswith("Check") and words in printed


def test_the_stored_record_opens_and_has_its_kernels(tmp_path, cli):
    tree = Nightly(tmp_path, *BASE)
    shutil.copytree(ROOT / "tests/stored/nights-1", tmp_path, dirs_exist_ok=True)
    tree.quiet_night()
    assert tree.backlog == BOTH[:1]
    assert tree.retune(cli, OLD) == {OLD: {cube(256)}, NEW: {cube(256)}}
