"""`diff` of git's revisions, as a pull request's gate."""

import random
import re
import shutil
import subprocess

import pytest
import yaml
from manual import blocks, run_shell
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, REAL, ROOT, cube, needs_real_data, put
from tunemerge.api import dumps
from tunemerge.edits.git.repository import Repository
from tunemerge.logic import tree
from tunemerge.logic.kernels import kernels_of
from tunemerge.report.write import write_reports
from tunemerge.review.records import BanEffect, Review
from tunemerge.review.revisions import may_serve
from tunemerge.util.errors import Faults

TREE = "library/Tensile/Logic/asm_full"
NAME = "aquavanjaram_Cijk_Ailk_Bljk_HHS_BH.yaml"
EXACT, NEAREST = f"{TREE}/gfx942/Equality/{NAME}", f"{TREE}/gfx942/GridBased/{NAME}"
GRID = replace(LITE, kind="GridBased")
LARGE, ALIKE, TINY = (8, 4), (4, 8), (1, 1)  # wave tiles
FIRST, SECOND, THIRD = ((cube(side), LARGE, 50.0) for side in (4096, 6144, 8192))
READY = "Ready."


def logic(*rows, header=LITE, **params):
    """A row is (size, wave tile, efficiency)."""
    tiles = list(dict.fromkeys(tile for _, tile, _ in rows))
    kernels = [made.kernel(header, tile, **params) for tile in tiles]
    return made.logic(header, kernels, [(size, tiles.index(tile), figure) for size, tile, figure in rows])


@pytest.fixture
def clone(git, monkeypatch):
    git.commit("old", {EXACT: logic(FIRST, SECOND), NEAREST: logic((cube(512), ALIKE, 9.0), header=GRID)})
    monkeypatch.chdir(git.top)
    return git


@pytest.fixture
def judge(clone, cli):
    """Commits the files, and judges that commit."""
    subjects = (f"new{number}" for number in range(100))

    def run(files, *words, status):
        clone.commit(next(subjects), files)
        return cli("diff", "HEAD~..HEAD", "--strict", *words, status=status)

    return run


def test_a_faster_kernel_and_a_new_size_pass(judge):
    printed = judge({EXACT: logic((cube(4096), ALIKE, 60.0), SECOND, THIRD)}, status=0)
    assert printed.endswith("Ready. Sizes with another kernel: 1 faster, 0 slower, 1 not compared.\n")


def test_a_lost_row_fails_only_with_strict_and_its_successor_is_named(judge, cli):
    printed = judge({EXACT: logic(FIRST)}, status=1)
    assert "Sizes that are gone: 1." in printed
    assert re.search(rf"6144\] removed: .*now served by k\w+, from the row .* in gfx942/GridBased/{NAME}", printed)
    assert cli("diff", "HEAD~..") == printed


@pytest.mark.parametrize(
    ("new", "concern"),
    [
        (logic((cube(4096), ALIKE, 40.0), SECOND), "Sizes that got slower: 1."),
        (logic((cube(4096), ALIKE, 0.0), SECOND), "Unproven rows: 1."),
        (logic(FIRST, SECOND, (cube(8192), TINY, 0.0)), "Sizes that are flagged: 1."),
        (None, "files that are gone: 1"),
    ],
    ids=["slower", "unproven", "flagged", "no file"],
)
def test_what_a_night_would_have_checked_fails(judge, new, concern):
    assert concern in judge({EXACT: new}, status=1)


def test_a_change_that_cannot_be_read_is_not_called_no_change(judge):
    printed = judge({EXACT: dumps(logic(FIRST, THIRD))[:-400]}, status=1)
    assert "Inputs that were skipped: 1. Nothing else changed." in printed
    assert "No difference" not in printed


def test_a_row_that_an_unchanged_file_hides_fails(judge):
    printed = judge({NEAREST: logic((cube(512), ALIKE, 9.0), (cube(4096), ALIKE, 70.0), header=GRID)}, status=1)
    assert "New rows that the runtime does not pick: 1." in printed
    assert f"Rows that are not picked:\n  gfx942/GridBased/{NAME} [4096, 4096, 1, 4096] added" in printed


def test_a_removed_row_is_no_loss_if_its_size_keeps_its_kernel(judge, tmp_path):
    (tmp_path / "gates.yaml").write_text("gates: {max_removed: 0}")
    judge({EXACT: logic(FIRST, SECOND, (cube(4096), ALIKE, 10.0))}, status=1)
    assert READY in judge({EXACT: logic(FIRST, SECOND)}, "--config", tmp_path / "gates.yaml", status=0)
    moved = {EXACT: logic(FIRST), EXACT.replace("_BH", "_BH_more"): logic(SECOND)}
    assert READY in judge(moved, status=0)


def test_a_removed_row_that_served_other_calls_is_a_loss(judge):
    narrow, wide = made.kernel(CLASSIC, LARGE, AssertBetaValue=1), made.kernel(CLASSIC, ALIKE)
    rows = [(cube(4096), 0, 60.0), (cube(4096), 1, 50.0)]
    path = "Logic/asm_full/x.yaml"
    judge({path: made.logic(CLASSIC, [narrow, wide], rows)}, status=None)
    assert "izes that are gone: 1" in judge({path: made.logic(CLASSIC, [narrow], rows[:1])}, status=1)


def test_an_edit_of_a_kernel_whose_row_was_hidden_already_passes(judge):
    hidden = (cube(4096), ALIKE, 10.0)
    judge({NEAREST: logic(hidden, header=GRID)}, status=1)
    assert READY in judge({NEAREST: logic(hidden, header=GRID, WorkGroupMapping=3)}, status=0)
    both = {NEAREST: logic(hidden, header=GRID, WorkGroupMapping=5), EXACT: logic(FIRST, SECOND, WorkGroupMapping=5)}
    assert READY in judge(both, status=0)


def test_renaming_files_and_listing_another_device_pass(judge):
    more_devices = replace(LITE, devices=(*LITE.devices, "Device 74a9"))
    printed = judge({EXACT: None, f"{TREE}/moved/x.yaml": logic(FIRST, SECOND, header=more_devices)}, status=0)
    assert f"gfx942/Equality/{NAME} is renamed to moved/x.yaml" in printed


def test_logic_that_is_not_built_is_not_judged_but_leaving_the_build_is(judge):
    trial = f"{TREE}/gfx942/Experimental/{NAME}"
    assert "izes that are gone: 2" in judge({EXACT: None, trial: logic(FIRST, SECOND)}, status=1)
    assert "is not in the library, so its rows are not judged" in judge({trial: logic(THIRD)}, status=0)


def test_only_the_faults_that_the_change_brings_count(judge):
    def with_quotes(*rows):
        header = replace(LITE, cu_count=80, quoted_architecture="{Architecture: gfx942, CUCount: 80}")
        return {f"{TREE}/gfx942_80cu/Equality/{NAME}": logic(*rows, header=header)}

    printed = judge(with_quotes(FIRST), status=1)
    assert "[quoted-architecture]" in printed and "Faults that break a build: 1." in printed
    assert "[quoted-architecture]" not in judge(with_quotes(FIRST, SECOND), status=0)


def test_a_damaged_file_is_an_error_and_its_repair_passes(judge, cli):
    whole = dumps(logic(FIRST, SECOND))
    for damaged in (whole[:-200], b"version https://git-lfs.github.com/spec/v1\n", whole.replace(b"[0, 50", b"[7, 50")):
        printed = judge({EXACT: damaged}, status=1)
        assert re.search(rf"error: [0-9a-f]{{12}}:{EXACT}: ", printed)
        assert "are gone" not in printed
        cli("diff", "HEAD~..HEAD", status=1)
        assert "That was so before this change" in judge({EXACT: whole}, status=0)


def test_a_change_to_other_files_passes(judge):
    config = b"GlobalParameters: {MinimumRequiredVersion: 4.33.0}\nBenchmarkProblems: []\n"
    assert "Ready. No logic changed." in judge(
        {"README": b"x", "tuning/config.yaml": config, "chart.yaml": b"- {{ a }\n"}, status=0
    )


def test_three_dots_leave_out_what_the_target_branch_has_gained(clone, cli):
    clone("switch", "--create", "side")
    clone.commit("theirs", {EXACT: logic((cube(4096), ALIKE, 60.0), SECOND)})
    clone("switch", "main")
    clone.commit("ours", {EXACT: logic(FIRST, SECOND, THIRD)})
    assert "Sizes that are gone: 1" in cli("diff", "main..side", "--strict", status=1)
    assert cli("diff", "...side", "--strict") == cli("diff", "old..side")


def test_a_path_limits_the_change_and_keeps_the_neighbours(judge, cli, monkeypatch):
    judge({EXACT: logic(FIRST), NEAREST: logic((cube(512), TINY, 10.0), header=GRID)}, status=1)
    assert "Differences in 1 file" in cli("diff", "old..", EXACT)
    monkeypatch.chdir(f"{TREE}/gfx942/Equality")
    assert "Differences in 1 file" in cli("diff", "old..")
    assert f"in gfx942/GridBased/{NAME}" in cli.out
    assert "is in neither revision" in cli("diff", "old..", "typo", status=1)


def test_trees_of_other_builds_stay_apart(judge, cli):
    lite = EXACT.replace("asm_full", "asm_lite")
    assert "GridBased" not in judge({lite: logic(FIRST)}, status=0)
    assert "several builds" in judge({lite: logic(FIRST, SECOND), EXACT: logic(FIRST, SECOND, THIRD)}, status=1)
    cli("diff", "HEAD~..HEAD", TREE, "--strict")


def test_gates_and_bans_of_a_config_stop_a_change(judge, tmp_path):
    config = tmp_path / "config.yaml"
    banned = kernels_of(logic((cube(1), ALIKE, 1.0)))[0].id
    settings = {
        "gates": {"max_loss": 0.1},
        "ban": [{"kernel": banned, "reason": "hangs"}],
        "hold": [{"file": "x", "reason": "y"}],
    }
    config.write_text(yaml.safe_dump(settings))
    printed = judge({EXACT: logic((cube(4096), ALIKE, 40.0), SECOND)}, "--config", config, status=1)
    assert "Stopped" in printed and "gates.max_loss: more than 10% is lost on 1 size" in printed
    assert f"brings in the banned kernel {banned} (hangs)" in printed
    assert "hold has no effect" in printed and "`hold`" not in printed
    assert READY in judge({EXACT: logic((cube(4096), ALIKE, 40.0), SECOND, THIRD)}, "--config", config, status=0)
    more = logic((cube(4096), ALIKE, 40.0), SECOND, THIRD, (cube(2048), ALIKE, 30.0))
    assert "gives rows to the banned kernel" in judge({EXACT: more}, "--config", config, status=1)


def test_the_gate_on_new_kernels_stops_a_change(judge, cli, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("gates: {max_new_kernels: 0}")
    printed = judge({EXACT: logic((cube(4096), ALIKE, 60.0), SECOND)}, "--config", config, status=1)
    assert f"gates.max_new_kernels: 1 kernel added, of 0 allowed (1 in gfx942/Equality/{NAME})" in printed
    config.write_text("gates: {max_new_kernels: 1}")
    assert READY in cli("diff", "HEAD~..HEAD", "--strict", "--config", config)


def test_the_gate_on_flags_counts_the_workload_and_a_bad_config_is_refused(judge, cli, tmp_path):
    config, sizes = tmp_path / "config.yaml", tmp_path / "sizes.csv"
    config.write_text("base: elsewhere\ngates: {max_flagged: 0}")
    sizes.write_text("m,n,k\n7000,7000,7000\n")
    new = {EXACT: logic(FIRST, SECOND, (cube(7000), TINY, 0.0))}
    assert "1 workload size flagged" in judge(new, "--config", config, "--workload", sizes, status=1)
    config.write_text("gates: {max_los: 0}")
    assert "The nearest is gates.max_loss" in cli("diff", "old..", "--config", config, status=1)


def test_each_revision_has_its_own_custom_kernels(judge):
    from compiler.test_compile import CUSTOM_SOURCE

    def with_kernel(name, figure):
        source = {f"tensilelite/Tensile/CustomKernels/{name}.s": CUSTOM_SOURCE.encode()}
        return source | {EXACT: logic((cube(4096), LARGE, figure), CustomKernelName=name)}

    judge(with_kernel("One", 60.0), status=None)
    printed = judge(with_kernel("Two", 70.0) | {"tensilelite/Tensile/CustomKernels/One.s": None}, status=0)
    assert "note:" not in printed
    assert "[not-compilable]" in judge({EXACT: with_kernel("Absent", 80.0)[EXACT]}, status=1)


def test_only_the_files_that_may_serve_the_same_calls_are_read(clone, cli, monkeypatch):
    others = [NAME.replace("Ailk", "Alik"), NAME.replace("HHS", "HSS"), NAME.replace("HHS", "F8HS")]
    others = [f"{TREE}/gfx942/GridBased/{name}" for name in others] + [f"{TREE}/gfx90a/{NAME}", f"other/{NAME}"]
    clone.commit("more", {path: path.encode() for path in others})
    clone.commit("new", {EXACT: logic(FIRST, SECOND, THIRD)})
    read, blob = [], Repository.blob
    monkeypatch.setattr(Repository, "blob", lambda self, name: read.append(name) or blob(self, name))
    cli("diff", "more..new", "--strict")
    assert sorted(read) == sorted(clone("rev-parse", f"more:{EXACT}", f"new:{EXACT}", f"new:{NEAREST}").split())


@needs_real_data
def test_the_name_of_each_real_file_admits_its_own_header():
    found = [file for name in ("compile", "family", "logic-2026") for file in tree.scan(REAL / name, Faults())]
    assert len(found) > 40
    assert [file.path for file in found if not may_serve(file.path, [file.header])] == []


def test_a_bare_partial_clone_fetches_what_it_needs_or_says_what_it_lacks(clone, cli, tmp_path):
    clone.commit("new", {EXACT: logic(FIRST)})
    clone("config", "uploadpack.allowFilter", "true")
    for name in ("online.git", "offline.git"):
        clone("clone", "--bare", "--filter=blob:none", clone.top.as_uri(), tmp_path / name)
    assert cli("diff", "old..new", tmp_path / "online.git") == cli("diff", "old..new")
    clone("-C", tmp_path / "offline.git", "config", "remote.origin.url", tmp_path / "gone")
    printed = cli("diff", "old..new", tmp_path / "offline.git" / TREE, status=1)
    assert f":{EXACT}: this clone lacks the object" in printed
    assert READY not in printed


def test_a_shallow_clone_and_wrong_words_get_their_remedies(clone, cli, tmp_path):
    clone("tag", "--delete", "old")
    clone.diverge(EXACT, None, logic(FIRST), logic(SECOND))
    clone("clone", "--depth=1", "--no-single-branch", clone.top.as_uri(), tmp_path / "shallow")
    for revisions in ("HEAD~..HEAD", "origin/main...origin/side"):
        assert "git fetch --unshallow" in cli("diff", revisions, tmp_path / "shallow", status=1)
    assert "mian: is no commit" in cli("diff", "mian..side", status=1)
    assert "git finds no repository" in cli("diff", "main..side", tmp_path, status=1)
    assert "no such folder" in cli("diff", "../typo", TREE, status=1)
    assert "give OLD and NEW" in cli("diff", "main", status=2)


def test_a_changed_link_is_not_passed_in_silence(clone, cli):
    (clone.top / TREE / "link.yaml").symlink_to(f"gfx942/Equality/{NAME}")
    clone.commit("new", {})
    assert "is a symbolic link" in cli("diff", "old..new", status=1)


@pytest.mark.parametrize("seed", range(4))
def test_revisions_are_judged_as_their_checkouts_are(clone, cli, tmp_path, seed):
    rng = random.Random(seed)
    for version in ("before", "after"):
        files = {}
        for path, header in ((EXACT, LITE), (NEAREST, GRID))[: 2 if version == "before" else rng.randint(1, 2)]:
            sides = rng.sample(range(1024, 8192, 1024), 4)
            rows = [(cube(side), rng.choice((LARGE, ALIKE, TINY)), rng.choice((0.0, 40.0, 50.0))) for side in sides]
            files[path] = logic(*rows, header=header)
        clone.commit(version, files)
        shutil.copytree(TREE, tmp_path / version)
    of_folders = cli("diff", tmp_path / "before", tmp_path / "after", "--strict", "--all", status=None)
    assert cli("diff", "before..after", "--all") == of_folders


def test_strict_takes_two_files_and_refuses_libraries(cli, tmp_path):
    old, new = put(logic(FIRST, SECOND), tmp_path / "old.yaml"), put(logic(FIRST), tmp_path / "new.yaml")
    assert "izes that are gone: 1" in cli("diff", old, new, "--strict", status=1)
    cli("compile", old, tmp_path / "library")
    assert "--strict needs logic" in cli("diff", tmp_path / "library", tmp_path / "library", "--strict", status=1)


@pytest.mark.slow
def test_the_summary_fits_a_comment_and_names_stay_text(judge, tmp_path):
    name = "@team #1 www.example.com <b>[a](b)|`" + "&" * 190
    paths = [f"{TREE}/{name}/{name}/{number}.yaml" for number in range(12)]
    headers = [replace(LITE, cu_count=number + 1) for number in range(12)]
    old = logic(FIRST, SECOND, THIRD)
    judge({path: replace(old, header=header) for path, header in zip(paths, headers, strict=True)}, status=None)
    new = logic((cube(4096), ALIKE, 40.0), (cube(6144), TINY, 0.0))
    changed = {path: replace(new, header=header) for path, header in zip(paths, headers, strict=True)}
    judge(
        changed | {f"{TREE}/{name}/{name}/x_Cijk_{'y' * n}.yaml": b"[" * (n + 1) for n in range(2)},
        "--report",
        tmp_path / "report",
        status=1,
    )
    summary = (tmp_path / "report/summary.md").read_text()
    assert len(summary) < 65_536 and "sizes that are gone: 12" in summary
    assert not re.search(r"@|&#64;team|#1|www\.|<b>|(?<!\\)\[a", summary)
    assert "tunemerge-" not in summary and "<pre>hold:" not in (tmp_path / "report/report.html").read_text()


def test_a_summary_that_would_be_too_long_is_cut_after_its_verdict(tmp_path):
    write_reports(Review(bans=[BanEffect(f"Ban {number} " + "@" * 900, [], [], []) for number in range(200)]), tmp_path)
    summary = (tmp_path / "summary.md").read_text()
    assert len(summary) < 65_536 and READY in summary
    assert summary.endswith("...\n\nThe rest is in the full report.\n")


def test_the_job_in_the_manual_gates_a_pull_request(clone, tmp_path):
    (text,) = blocks(ROOT / "docs/git.md", "yml")
    (job,) = yaml.safe_load(text)["jobs"].values()
    gate, summary = (step["run"] for step in job["steps"] if "report" in step.get("run", ""))
    clone("switch", "--create", "side")
    clone.commit("theirs", {EXACT: logic(FIRST)})
    clone("switch", "main")
    clone("merge", "--no-ff", "side")
    variables = {"LOGIC": TREE, "RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(tmp_path / "step.md")}
    assert "failed with 1" in run_shell(f"({gate.strip()}) || echo failed with $?\n{summary}", clone.top, **variables)
    assert "Sizes that are gone: 1" in (tmp_path / "step.md").read_text()
    if not shutil.which("actionlint"):
        pytest.skip("the job ran, but there is no actionlint to check its form")
    subprocess.run(["actionlint", "-"], input=text.encode(), check=True)
