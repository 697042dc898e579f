"""The workflow, `merge`, `apply` and the API decide alike, since one pipeline serves them all."""

import random
import re

import pytest
from installs import DEEP, SHALLOW, Site, logic

import example_data as made
from helpers import contents, ledger_of, night_here, put
from tunemerge.api import InputError, MergeSettings, dumps, load, merge, merge_tree, prune

KERNELS = [{}, DEEP, SHALLOW]
SIDES = range(128, 128 * 9, 128)


def headers(dialect="tensilelite"):
    return {
        f"{name}.yaml": made.header(dialect=dialect, kind="Equality", TransposeA=is_transposed)
        for name, is_transposed in (("plain", False), ("transposed", True))
    }


def random_night(site, chance, dialect):
    """Machines that read high or low, on two files. Returns the base's logic by name."""
    base, speeds = {}, {}
    for name, header in headers(dialect).items():
        speeds[name] = {(side, at): chance.uniform(45, 55) for side in SIDES for at in range(len(KERNELS))}
        rows = [(side, side // 128 % len(KERNELS)) for side in SIDES[:6]]
        base[name] = logic(header, *((side, KERNELS[at], round(speeds[name][side, at], 3)) for side, at in rows))
        put(base[name], site.folder / "base" / name)
    for node in range(chance.randint(1, 3)):
        drift = chance.choice([0.9, 1.01, 1.1])
        for name, header in headers(dialect).items():
            again = [(side, side // 128 % len(KERNELS)) for side in chance.sample(SIDES[:6], 3)]
            others = [(side, chance.randrange(len(KERNELS))) for side in SIDES if side not in dict(again)]
            rows = [(side, KERNELS[at], round(speeds[name][side, at] * drift, 3)) for side, at in again + others[1:]]
            put(logic(header, *rows), site.folder / f"night/node{node}/{name}")
    site.install(*base.values())
    return base


def decisions(release):
    columns = ["m", "source", "outcome", "reason", "old_efficiency", "new_efficiency", "new_kernel", "proof"]
    return sorted(tuple(map(str, row)) for row in ledger_of(release)[columns].itertuples(index=False))


@pytest.mark.parametrize("seed", range(8))
def test_all_four_entry_points_decide_alike(cli, tmp_path, seed):
    chance, site = random.Random(seed), Site(cli, tmp_path)
    random_night(site, chance, chance.choice(["tensile", "tensilelite"]))
    settings = {"policy": chance.choice(["winner", "winner", "forced"]), "min_gain": chance.choice([0, 0.03])}
    options = ["--force-merge", str(settings["policy"] == "forced"), "--min-gain", settings["min_gain"]]

    night_here(tmp_path, output="workflow", merge=settings)
    expected = decisions(tmp_path / "workflow/current")
    assert len({row[2] for row in expected}) > 1

    cli("apply", site.library, tmp_path / "night", site.output, *options)
    assert decisions(site.output) == expected

    merged = merge_tree(tmp_path / "base", tmp_path / "night", settings=MergeSettings(**settings)).files
    entries = [entry for each in merged.values() for entry in each.ledger]
    told = sorted((str(entry.size[0]), entry.source, entry.outcome, entry.reason) for entry in entries)
    assert told == sorted(row[:4] for row in expected)

    printed = cli("merge", tmp_path / "base", tmp_path / "night", tmp_path / "command", "-v2", *options)
    for entry in entries:
        assert re.search(rf"{entry.size[0]}\b.*{entry.outcome}.*{re.escape(entry.reason)}", printed)
    logic_files = {name: dumps(prune(each.logic)) for name, each in merged.items()}
    assert contents(tmp_path / "command") == contents(tmp_path / "workflow/current/logic") == logic_files


@pytest.fixture
def site(cli, tmp_path):
    site = Site(cli, tmp_path)
    base = {
        name: logic(header, *((side, {}, 50.0) for side in SIDES[:4]), (2048, DEEP, 50.0))
        for name, header in headers().items()
    }
    for name, each in base.items():
        put(each, tmp_path / "base" / name)
    site.install(*base.values())
    return site


def test_a_machine_that_reads_high_over_two_files_wins_nowhere(cli, tmp_path, site):
    for name, header in headers().items():
        rows = [*((side, {}, 54.0) for side in SIDES[:3]), (SIDES[3], DEEP, 52.0)]
        put(logic(header, *rows), tmp_path / "night/hot" / name)
    merged = merge_tree(tmp_path / "base", tmp_path / "night")
    assert [each.ledger[-1].outcome for each in merged.files.values()] == ["rejected"] * 2
    assert sum("corrected by 0.9259" in note for note in merged.notes) == 2
    cli("apply", site.library, tmp_path / "night", site.output)
    assert [outcome for side, outcome in site.rows("m", "outcome") if side == SIDES[3]] == ["rejected"] * 2


def test_a_partial_that_cannot_be_compiled_is_refused_everywhere(cli, tmp_path, site):
    (name, header), _ = headers().items()
    partial = put(logic(header, (64, {"DepthU": -1}, 50.0)), tmp_path / "night" / name)
    fault = f"{name}: solution 0 has DepthU: -1"
    with pytest.raises(InputError, match=fault):
        night_here(tmp_path)
    with pytest.raises(InputError, match=fault):
        merge(load(tmp_path / "base" / name), load(partial))
    with pytest.raises(InputError, match=fault):
        merge_tree(tmp_path / "base", tmp_path / "night")
    assert fault in merge_tree(tmp_path / "base", tmp_path / "night", skip_bad=True).skipped[0]
    assert fault in cli("merge", tmp_path / "base", tmp_path / "night", tmp_path / "out", status=1)
    assert fault in cli("apply", site.library, tmp_path / "night", site.output, status=1)
