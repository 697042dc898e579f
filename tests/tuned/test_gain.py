"""The gain of a tuned folder, as `coverage` and the end of `tune` tell it."""

import csv
import io
import random
import re
import shutil

import pytest
from tuned_folders import LARGE, MIDDLE, OWN_ROW, SMALL, TunedSite, log_of


@pytest.fixture
def site(cli, tmp_path):
    return TunedSite(cli, tmp_path)


def once(*counts):
    return log_of(dict.fromkeys(counts, 1))


def test_only_a_size_that_was_timed_is_measured(site):
    site.tune(site.line(32, SMALL, 1.5), site.line((17, 32), SMALL, 1.25), site.line(40, LARGE, 1))
    assert site.gains(once(16, 17, 31, 32, 33, 40)) == {
        16: (1, "unchanged"),
        17: (1.25, "estimated"),
        31: (1.25, "estimated"),
        32: (1.5, "measured"),
        33: (1, "unchanged"),
        40: (1, "measured"),
    }


def test_the_whole_gain_is_an_estimate_beside_the_share_that_was_measured(site):
    site.tune(site.line(32, SMALL, 2), site.line((17, 32), SMALL, 1.25))
    printed = site.coverage(log_of({32: 2, 20: 5, 8: 3}))  # the install's tile takes as long for each
    assert "Estimated gain against the install, for the workload's GEMMs: 1.25x, or 20.0% less time." in printed
    assert "It is measured for 20.0% of the time." in printed
    assert "estimated: 1.25x on 50.0% of the time (5 calls, 1 distinct), not compared" in printed
    assert "range: 50.0% of the time (5 calls, 1 distinct), tuned, from a range" in printed
    shape = "512x*x1x512 HHS NN n=8..32 3 10 100.0% 70% range near exact 55% 1.25x 20%"
    assert printed.splitlines()[1].split() == shape.split()
    assert "another solution ran" not in printed  # the log is from before the tuning


def test_a_loss_is_told_as_one(site):
    site.tune(site.line((17, 32), SMALL, 0.8))
    assert "0.80x, or 25.0% more time" in site.coverage(once(20))


def test_a_later_search_inside_a_range_keeps_the_gain_of_the_range(site):
    later = [site.line(20, SMALL, 1, source="second"), site.line(24, MIDDLE, 1.05, source="second")]
    site.tune(site.line((17, 32), SMALL, 1.25), *later, site.line((26, 28), SMALL, 1, source="second", revision=2))
    assert site.gains(once(20, 24, 27)) == dict.fromkeys((20, 24, 27), (1.25, "estimated"))


@pytest.mark.parametrize("changes", [{"speedup": 1.1, "revision": 2}, {"speedup": 1}])
def test_a_search_that_met_an_earlier_winner_is_no_measurement_of_the_install(site, changes):
    site.tune(site.line(20, SMALL, **changes))
    assert site.gains(once(20)) == {20: (changes["speedup"], "estimated")}


def test_a_banned_kernels_figures_do_not_count(site):
    site.tune(site.line((17, 32), SMALL, 2), site.line(20, MIDDLE, 1.1))
    site.cli("apply", site.library, site.output, "--ban", SMALL)
    assert site.gains(once(20, 24)) == {20: (1.1, "estimated"), 24: (1, "unchanged")}


def test_a_range_says_nothing_of_a_size_with_a_row_of_its_own(site):
    site.tune(site.line((500, 600), SMALL, 2, source="other"), site.line(OWN_ROW, MIDDLE, 1.1))
    assert site.gains(once(OWN_ROW, 520)) == {OWN_ROW: (1.1, "measured"), 520: (2, "estimated")}


@pytest.mark.parametrize("changes", [{"speedup": None}, {"speedup": 1.5, "build": "bother"}])
def test_a_new_kernel_without_figures_of_this_build_counts_as_no_gain(site, changes):
    site.tune(site.line((17, 32), SMALL, **changes))
    assert site.gains(once(20)) == {20: (1, "untimed")}
    assert "the record has no figures for their new kernel" in site.cli.err


def test_a_call_that_only_shares_the_row_was_not_timed(site):
    site.tune(site.line(20, SMALL, 1.5))
    assert site.gains(log_of({20: 1}, epilogue="--bias_vector --bias_source d")) == {20: (1.5, "estimated")}


def test_an_install_has_no_gain(site):
    assert "gain" not in site.coverage(once(20), library=site.library).replace(str(site.folder), "")


@pytest.mark.parametrize("damage", ["install", "record"])
def test_a_folder_whose_gain_cannot_be_told_still_has_its_coverage(site, damage):
    site.tune(site.line((17, 32), SMALL, 1.25))
    site.cli("apply", site.library, site.output, "--copy")
    shutil.rmtree(site.library) if damage == "install" else (site.output / "tuning.csv").unlink()
    printed = site.coverage(once(20))
    assert "range: 100.0%" in printed and "The gain is not known." in printed and "Estimated gain" not in printed


def test_a_folder_whose_install_has_changed_has_no_gain(site):
    site.tune(site.line((17, 32), SMALL, 1.25))
    (site.library / "new.hsaco").write_text("code")
    assert re.search("The gain is not known. .* has changed since", site.coverage(once(20)))


def test_tune_ends_with_the_figures_of_coverage_and_the_line_to_export(site, monkeypatch):
    site.tune(site.line(32, SMALL, 2), site.line((17, 32), SMALL, 1.25))
    site.coverage(log_of({32: 2, 20: 5}))
    table, _, gain = site.cli.out.split("\n\n")
    monkeypatch.setenv("TUNEMERGE_BENCH", shutil.which("false"))  # nothing is left to search
    for _ in range(2):
        site.cli("tune", site.library, site.log, site.output)
        assert f"{table}\n\n{gain}" in site.cli.out
        assert site.cli.out.splitlines()[-1] == f"  export HIPBLASLT_TENSILE_LIBPATH={site.output}"


@pytest.mark.parametrize("seed", range(3))
def test_the_whole_gain_is_the_time_before_over_the_time_after(site, seed):
    chance = random.Random(seed)
    ends = sorted(chance.sample(range(2, 400), 8))
    spans = {(low, high): chance.uniform(1.1, 2) for low, high in zip(ends[::2], ends[1::2], strict=True)}
    site.tune(*(site.line(span, SMALL, round(speedup, 2)) for span, speedup in spans.items()))
    log = log_of({n: chance.randint(1, 9) for n in chance.sample(range(1, 400), 60)})
    site.coverage(log, "--csv", library=site.library)
    before = {int(row["n"]): float(row["seconds"]) for row in csv.DictReader(io.StringIO(site.cli.out))}
    speedups = {n: round(speedup, 2) for (low, high), speedup in spans.items() for n in range(low, high + 1)}
    after = sum(seconds / speedups.get(n, 1) for n, seconds in before.items())
    (told,) = re.findall(r"([\d.]+)% less time", site.coverage(log))
    assert float(told) == pytest.approx(100 * (1 - after / sum(before.values())), abs=0.06)
