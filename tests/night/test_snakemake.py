"""The workflow as Snakemake's users know one: targets, resuming, logs, lints and `module`."""

import re
import subprocess
import sys

import pytest
from manual import blocks

from helpers import NAME, ROOT, contents, put, run_night, sides, tuned
from tunemerge.release.manifest import faults_of

pytestmark = pytest.mark.slow

MANY_SHARES = """
from tunemerge.night import plan, survey
survey.count_shares = lambda *_: plan.Shares(3, 2, 2)
include: {!r}
rule top:
    default_target: True
    input: rules.publish.output
"""


@pytest.fixture
def site(tmp_path):
    put(tuned(64), tmp_path / "base" / NAME)
    put(tuned(128), tmp_path / "night" / NAME)
    (tmp_path / "tunemerge.yaml").write_text("base: base\npartials: [night]\n")
    return tmp_path


def snakemake(folder, *options):
    words = [sys.executable, "-m", "snakemake", "--cores", "2", "--scheduler", "greedy", *options]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=600)


def rules_run(site, *options, **settings):
    printed = run_night(site, "--full-log", *options, **settings)
    return set(re.findall(r"^localrule (\w+):", printed, re.MULTILINE))


def test_each_target_builds_its_part_and_only_all_publishes(site):
    run_night(site, "logic")
    (work,) = (site / "results/work").iterdir()
    assert sides(work / "logic" / NAME) == [64, 128]
    assert rules_run(site, "library") == {"link", "library"}
    assert rules_run(site, "reports") == {"describe", "assess", "reports"}
    assert not (site / "results/current").exists()
    assert rules_run(site) == {"publish", "all"}
    assert (site / "results/current").resolve().name == work.name
    assert "1 rows from 1 partials" in (work / "logs/merge-0.log").read_text()
    assert {path.stem for path in work.glob("benchmarks/*")} == {path.stem for path in work.glob("logs/*")}

    before = contents(site / "results/current")
    assert re.search(r"reports/sizes.csv\t.*\treports\t.*\tok\tno update", run_night(site, "--summary"))
    assert rules_run(site, "--forcerun", "link") == {"link", "library", "publish", "all"}
    assert (contents(site / "results/current"), faults_of(site / "results/current")) == (before, [])


def test_a_failed_night_resumes(site):
    (site / "results").mkdir()
    (site / "results/releases").write_text("in the way")
    assert "error: results/releases" in run_night(site, status=1)
    assert "error: results/releases" in next(site.glob("results/work/*/logs/publish.log")).read_text()
    (site / "results/releases").unlink()
    assert rules_run(site) == {"publish", "all"}


def test_work_is_not_resumed_once_its_inputs_have_moved(site):
    run_night(site, "--until", "gather")
    (site / "night").rename(site / "moved")
    assert "gather" in rules_run(site, partials=["moved"])
    assert sides(site / "results/current/logic" / NAME) == [64, 128]


def test_an_edit_in_the_work_folder_is_never_published(site):
    run_night(site, "logic")
    (merged,) = site.glob(f"results/work/*/logic/{NAME}")
    merged.write_text(merged.read_text().replace("50.0", "99.0"))
    assert "was edited after its rule wrote it" in run_night(site, status=1)
    assert not (site / "results/current").exists()


def test_a_module_with_the_manuals_own_rule_on_good_and_on_bad_input(site):
    (text,) = blocks(ROOT / "docs/python-api.md", "snakemake")
    (site / "Snakefile").write_text(text)
    done = snakemake(site)
    assert done.returncode == 0, done.stderr
    assert (site / "pull_request.md").read_bytes() == (site / "results/current/reports/summary.md").read_bytes()
    published = (site / "results/current").resolve()

    (site / "night/broken.yaml").write_text("- [")
    done = snakemake(site)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "error: night/broken.yaml: unreadable YAML" in done.stderr
    assert (site / "results/current").resolve() == published


def test_a_module_with_renamed_and_changed_rules_fails_on_a_gate(site):
    put(tuned(64, speed=10.0, DepthU=32), site / "night" / NAME)
    (site / "Snakefile").write_text(
        f"module m:\n    snakefile: {str(ROOT / 'Snakefile')!r}\n"
        "    config: {'merge': {'policy': 'forced'}, 'gates': {'max_loss': 0}}\n"
        "use rule * from m as night_*\n"
        "use rule merge from m as night_merge with:\n    threads: 2\n"
    )
    done = snakemake(site, "night_all")
    assert (done.returncode, "error: gates.max_loss" in done.stderr) == (1, True), done.stderr
    assert (site / "results/rejected/reports/report.html").exists()


def test_many_shares_through_snakemake_give_the_same_release(example):
    run_night(example, output="one", convert={"create": "all"})
    (example / "Snakefile").write_text(MANY_SHARES.format(str(ROOT / "Snakefile")))
    done = snakemake(example, "--config", "output=many")
    assert (done.returncode, done.stderr.count("localrule merge:")) == (0, 3), done.stderr
    assert contents(example / "many/current") == contents(example / "one/current")


def test_the_only_lint_is_the_one_that_the_manual_explains(site):
    printed = snakemake(site, "--snakefile", ROOT / "Snakefile", "--lint").stderr
    titles = set(re.findall(r"^ +\* (.*):$", printed, re.MULTILINE))
    assert titles == {"Specify a conda environment or container for each rule."}


def test_the_manuals_picture_has_every_rule(site):
    graph = snakemake(site, "--snakefile", ROOT / "Snakefile", "--rulegraph").stdout
    drawn = re.findall(r">(\w+)</text>", (ROOT / "docs/dag.svg").read_text())
    assert sorted(drawn) == sorted(re.findall(r'label = "(\w+)"', graph)), "run `make dag`"
